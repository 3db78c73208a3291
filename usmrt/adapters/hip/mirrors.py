"""One address that is device memory to the GPU and a host copy to the CPU.

The two have separate page tables. The driver reserves a range in both, and leaves the CPU's
side inaccessible; the host copy is mapped over that placeholder. To the driver the range is
device memory, so the host copy has a second address for copies, pinned a piece at a
time as it is used. That one is never
remapped, and so keeps the data whatever happens to the first.

A driver may touch the CPU's side of its range when it maps or unmaps device memory, so the
host copy is put back after both. Before the range is freed, the placeholder is.
"""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from ...adapter import Mirror
from ...errors import AllocationError
from . import host_memory
from .api import Constant
from .driver import Driver

_PIN_FLAGS = Constant.hipHostRegisterPortable | Constant.hipHostRegisterMapped


def granularity(driver: Driver, device: int) -> int:
    driver.activate(device)
    return driver.query(
        "hipMemGetAllocationGranularity",
        "size_t",
        _properties(driver, device),
        Constant.hipMemAllocationGranularityMinimum,
        subject=f"device {device}",
    )


def create(driver: Driver, device: int, nbytes: int) -> Mirror:
    unit = granularity(driver, device)
    if not 0 < nbytes < 2**63 or nbytes % unit:
        raise AllocationError(f"a mirror's size is a positive multiple of {unit}, not {nbytes}")
    subject = f"a mirror of {nbytes} bytes"
    with ExitStack() as undo:
        address = driver.query(
            "hipMemAddressReserve",
            "address",
            *(nbytes, unit, 0, 0),
            subject=subject,
            refused=AllocationError,
        )
        undo.callback(_free_range, driver, device, address, nbytes)
        alias = host_memory.create(nbytes)
        undo.callback(host_memory.unmap, alias, nbytes)
        host_memory.map_again(alias, address, nbytes)
        undo.pop_all()
    return Mirror(address, alias)


def pin(driver: Driver, device: int, mirror: Mirror, offset: int, nbytes: int) -> bool:
    """False where the driver's pinning is capped, as under WSL2."""
    host_memory.check_pinnable(nbytes)
    driver.activate(device)
    status = driver.api.hipHostRegister(mirror.host_alias + offset, nbytes, _PIN_FLAGS)
    driver.forget_error()
    host_memory.prefault(mirror.address + offset, nbytes)
    return not status


def attach(driver: Driver, device: int, mirror: Mirror, nbytes: int) -> None:
    driver.activate(device)
    subject = f"{nbytes} bytes on device {device}"
    memory = driver.query(
        "hipMemCreate",
        "hipMemGenericAllocationHandle_t",
        *(nbytes, _properties(driver, device), 0),
        subject=subject,
    )
    access = driver.ffi.new(
        "hipMemAccessDesc*", (_location(device), Constant.hipMemAccessFlagsProtReadWrite)
    )
    try:
        with ExitStack() as undo:
            driver.call("hipMemMap", mirror.address, nbytes, 0, memory, 0, subject=subject)
            undo.callback(driver.release, device, "hipMemUnmap", mirror.address, nbytes)
            driver.call("hipMemSetAccess", mirror.address, nbytes, access, 1, subject=subject)
            undo.pop_all()
    finally:
        driver.release(device, "hipMemRelease", memory)  # from here on the mapping holds it
        host_memory.map_again(mirror.host_alias, mirror.address, nbytes)


def detach(driver: Driver, device: int, mirror: Mirror, nbytes: int) -> None:
    try:
        driver.release(device, "hipMemUnmap", mirror.address, nbytes)
    finally:
        host_memory.map_again(mirror.host_alias, mirror.address, nbytes)


def destroy(driver: Driver, device: int, mirror: Mirror, nbytes: int, pinned: list[int]) -> None:
    for offset in pinned:
        driver.release(device, "hipHostUnregister", mirror.host_alias + offset)
    host_memory.unmap(mirror.host_alias, nbytes)
    _free_range(driver, device, mirror.address, nbytes)


def _free_range(driver: Driver, device: int, address: int, nbytes: int) -> None:
    host_memory.reserve_again(address, nbytes)
    driver.release(device, "hipMemAddressFree", address, nbytes)


def _location(device: int) -> tuple[int, int]:
    return (Constant.hipMemLocationTypeDevice, device)


def _properties(driver: Driver, device: int) -> Any:
    # In this API, "pinned" means memory that stays where it is: plain device memory.
    fields = {"type": Constant.hipMemAllocationTypePinned, "location": _location(device)}
    return driver.ffi.new("hipMemAllocationProp*", fields)
