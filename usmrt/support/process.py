"""What a fork does to a driver: its threads are gone in the child, so nothing may call it."""

import os

from ..errors import DeviceError

FORKED = (
    "this process was forked after usmrt had opened a device, and a driver cannot be used "
    "across a fork; start workers with multiprocessing's 'spawn' or 'forkserver' method"
)

_driver_process: int | None = None


def claim_drivers() -> None:
    """Notes that this process uses a driver, unless its parent already did."""
    global _driver_process
    if _driver_process is None:
        _driver_process = os.getpid()
    elif _driver_process != os.getpid():
        raise DeviceError(FORKED)
