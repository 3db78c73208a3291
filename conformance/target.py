"""The device under test, and how the environment says to test it."""

from __future__ import annotations

import os
from typing import Any

import usmrt

MIGRATION_VARIABLE = "USMRT_CONFORMANCE_MIGRATION"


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
    defaults = {
        "prefetch": "needed",
        "check": is_checked(device),
        "migration": os.environ.get(MIGRATION_VARIABLE) or None,
    }
    return usmrt.Context(device if devices is None else devices, **defaults | options)


def capabilities() -> frozenset[str]:
    """What the device declares, and two more that follow from declarations."""
    device = usmrt.Device()
    found = set(device.capabilities)
    if siblings(device):
        found.add("several_devices")
    with new_context() as context:
        if context.migration != "none" or "host_atomics" in found:
            found.add("shared_atomics")
    return frozenset(found)
