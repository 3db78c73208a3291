"""The adapter's own settings, which `usmrt run` passes to it through the environment."""

from __future__ import annotations

from ...support import settings

BACKEND = "USMRT_UR_BACKEND"
AS_GPU = "USMRT_UR_AS_GPU"


def runs_sycl_kernels() -> bool:
    return settings.one_of(BACKEND, settings.text(BACKEND) or "hip", ("hip", "opencl")) == "opencl"


def poses_as_gpu() -> bool:
    return settings.switch(AS_GPU)
