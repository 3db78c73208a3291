"""The adapter's own settings, which `usmrt run` passes to it through the environment."""

from __future__ import annotations

from ...support import settings

BACKEND = "USMRT_UR_BACKEND"
DEVICE_TYPE = "USMRT_UR_DEVICE_TYPE"


def runs_sycl_kernels() -> bool:
    return settings.one_of(BACKEND, settings.text(BACKEND) or "hip", ("hip", "opencl")) == "opencl"


def required_type() -> str | None:
    """The one type of device that the program will take, as Unified Runtime spells it."""
    value = settings.text(DEVICE_TYPE)
    return value and settings.one_of(DEVICE_TYPE, value, ("cpu", "gpu")).upper()
