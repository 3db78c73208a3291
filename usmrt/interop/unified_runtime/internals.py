"""Everything that the adapter needs from the core beyond its public API."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.lib.stride_tricks import as_strided

from ...adapter import DeviceInfo, Function
from ...arrays.array import Array
from ...context import Context, default_migration
from ...device import Device
from ...kernels.kernel import Kernel
from ...kernels.program import Program
from ...memory.block import WRITE
from ...queue import Queue
from ...scheduler import Work
from ...streams.event import Event
from ...streams.lane import have_finished, wait_for

__all__ = ["Array", "Context", "Device", "Event", "Kernel", "Program", "Queue"]


def device_info(device: Device) -> DeviceInfo:
    return device._info


def migrates(device: Device) -> bool:
    """Whether shared memory moves to this device, in a context with the default settings."""
    return default_migration([device]) != "none"


def function(kernel: Kernel, device: Device) -> Function:
    """The kernel as the driver has loaded it."""
    return kernel._plan(device).function


def marker(queue: Queue, depends_on: Sequence[Event]) -> Event:
    """A command that does nothing. Unlike a barrier, it holds up no other."""
    event: Event = queue._submit(Work(), depends_on)
    return event


def is_idle(queue: Queue) -> bool:
    """Whether all that was submitted has finished. Neither waits nor raises the work's errors."""
    scheduler = queue._scheduler
    with scheduler.lock:
        has_finished = have_finished(scheduler.everything_submitted())
        scheduler.timeline.after_wait()
        return has_finished


def reserved_kind(context: Context, address: int) -> str | None:
    """The kind of the context's memory at an address, whether allocated or only pooled."""
    runtime = context._runtime
    with runtime.lock:
        slab = runtime.heap.slabs.find(address)
    return None if slab is None else slab.kind


def base_address(array: Array) -> int:
    """The array's address, without telling usmrt that the host may use it."""
    return array._region.address


def rows(array: Array, address: int, height: int, width: int, pitch: int) -> Array:
    """A pitched view of a byte array. The caller has checked that it fits."""
    region = array._region
    start = region.ghost()[address - region.address :]
    return Array(region.part(as_strided(start, (height, width), (pitch, 1))))


def wait_until_unused(array: Array) -> None:
    """Waits for the work on an array. An error of that work stays with its queue."""
    region = array._region
    with region.runtime.lock:
        needs = region.runtime.history.conflicts([region.use(WRITE)])
        needs = region.runtime.timeline.as_seen_here(needs)
    wait_for(needs)
