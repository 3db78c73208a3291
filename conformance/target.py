"""The device under test, and how the environment says to test it."""

from __future__ import annotations

import os
from typing import Any

import usmrt

MIGRATION_VARIABLE = "USMRT_CONFORMANCE_MIGRATION"


def ask_for_two_cpu_devices() -> None:
    """For the chapter on several devices. It counts only before the CPU platform has started."""
    os.environ.setdefault("USMRT_CPU_DEVICES", "2")


def siblings(device: usmrt.Device) -> list[usmrt.Device]:
    """The other devices of its platform."""
    found = usmrt.devices()
    return [other for other in found if other.platform == device.platform and other is not device]


def is_checked(device: usmrt.Device) -> bool:
    """Check mode is on wherever it exists, unless USMRT_CHECK turns it off."""
    is_off = os.environ.get("USMRT_CHECK", "").strip().lower() in ("0", "false", "no", "off")
    return "check" in device.capabilities and not is_off


def new_context(devices: Any = None, **options: Any) -> usmrt.Context:
    device = usmrt.Device()
    defaults: dict[str, Any] = {
        "prefetch": "needed",
        "check": is_checked(device),
        "migration": os.environ.get(MIGRATION_VARIABLE) or None,
    }
    return usmrt.Context(device if devices is None else devices, **defaults | options)


def migration_for(device: usmrt.Device, chosen: str | None = None) -> str:
    """The migration that tests will get. Raises if the device cannot have the chosen one."""
    migration: Any = chosen or os.environ.get(MIGRATION_VARIABLE) or None
    with usmrt.Context(device, migration=migration, check=False) as context:
        return context.migration


def capabilities(device: usmrt.Device, migration: str) -> frozenset[str]:
    """What the device declares, and the suite's names for what follows from its declarations."""
    has_kernels = "kernels" in device.capabilities
    keeps_atomics = migration != "none" or "host_atomics" in device.capabilities
    derived = {
        "queued_transfers": "blocking_transfers" not in device.capabilities,
        "several_devices": bool(siblings(device)),
        "shared_atomics": has_kernels and keeps_atomics,
        "warps_of_32": has_kernels and device.warp_size == 32,
    }
    return device.capabilities | {name for name, is_true in derived.items() if is_true}
