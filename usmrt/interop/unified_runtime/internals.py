"""Everything that the adapter needs from the core beyond its public API."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.lib.stride_tricks import as_strided

from ...adapter import DeviceInfo, Function
from ...arrays.array import Array
from ...arrays.region import region_of
from ...context import Context, default_migration, owner_of
from ...device import Device, info_of
from ...graph.graph import Node
from ...kernels.kernel import Kernel, plan_on
from ...kernels.program import Program
from ...memory.ledger import WRITE
from ...queue import Queue, submit_marker, submitted_to
from ...streams.event import Event

__all__ = ["Array", "Context", "Device", "Event", "Kernel", "Program", "Queue"]


def device_info(device: Device) -> DeviceInfo:
    return info_of(device)


def migrates(device: Device) -> bool:
    """Whether shared memory moves to this device, in a context with the default settings."""
    return default_migration([device]) != "none"


def function(kernel: Kernel, device: Device) -> Function:
    """The kernel as the driver has loaded it."""
    return plan_on(kernel, device).function


def queued(outcome: Event | Node) -> Event:
    """What a command gave. The adapter never captures, so it is no graph's node."""
    assert isinstance(outcome, Event)
    return outcome


def marker(queue: Queue, depends_on: Sequence[Event]) -> Event:
    """A command that does nothing. Unlike a barrier, it holds up no other."""
    event: Event = submit_marker(queue, depends_on)
    return event


def is_idle(queue: Queue) -> bool:
    """Whether all that was submitted has finished. Neither waits nor raises the work's errors."""
    return owner_of(queue.context).space.timeline.poll(submitted_to(queue))


def reserved_kind(context: Context, address: int) -> str | None:
    """The kind of the context's memory at an address, whether allocated or only pooled."""
    space = owner_of(context).space
    with space.section:
        slab = space.heap.slabs.find(address)
    return None if slab is None else slab.kind


def base_address(array: Array) -> int:
    """The array's address, without telling usmrt that the host may use it."""
    return region_of(array).address


def rows(array: Array, address: int, height: int, width: int, pitch: int) -> Array:
    """A pitched view of a byte array. The caller has checked that it fits."""
    region = region_of(array)
    start = region.ghost()[address - region.address :]
    return Array(region.part(as_strided(start, (height, width), (pitch, 1))))


def wait_until_unused(array: Array) -> None:
    """Waits for the work on an array. An error of that work stays with its queue."""
    region = region_of(array)
    space = region.space()
    with space.section:
        space.timeline.wait_quietly(space.host_needs(region.use(WRITE)))
