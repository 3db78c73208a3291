"""Copies and fills.

A driver copies pageable memory only by blocking, so NumPy arrays go through pinned staging, a
piece at a time. An upload's source is read during the call. A download's last step, from
staging into the NumPy array, runs when the command is found to have finished.
"""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..adapter import BLOCKING_TRANSFERS, Command, Copy, Fill
from ..errors import ArgumentError, PointerError
from ..memory.block import READ, WRITE, Allocation, Use
from ..memory.heap import STAGING
from ..scheduler import Scheduler, Target, Work, as_list
from ..streams.event import Event
from . import geometry, holds
from .copying import assign
from .region import NDArray, Region, allocate

_PIECE_BYTES = 16 << 20
_PIECES_IN_FLIGHT = 16  # a longer copy waits for its early pieces, so staging stays bounded
_SEED_BYTES = 64 << 10


def copy(target: Target, destination: Region, source: Region, depends_on: Any) -> Any:
    with destination.runtime.lock:
        uses = [written(destination), source.use(READ)]
        if not source.nbytes:
            return target.submit(Work(), depends_on)
        may_overlap = uses[0][0] is uses[1][0] or uses[0][0] in uses[1][0].slab.aliases
        if may_overlap and _overlap(destination.ghost(), source.ghost()):
            raise ArgumentError(
                f"the copy's ranges overlap: {source.nbytes:,} bytes from {source.address:#x} "
                f"to {destination.address:#x}"
            )
        commands = geometry.copies(destination.ghost(), source.ghost())
        work = Work(commands, uses, allocations=(destination.allocation, source.allocation))
        event = target.submit(work, depends_on)
        holds.note_copy(destination, source)
        return event


def upload(
    target: Target,
    destination: Region,
    source: NDArray,
    depends_on: Any = (),
    mode: int = WRITE,
    any_order: bool = False,
) -> Any:
    runtime = destination.runtime
    is_live = isinstance(target, Scheduler)
    use = written(destination, mode)
    if is_live and runtime.pageable.accesses:
        with runtime.lock:
            downloads = runtime.history.matching([runtime.pageable], *byte_bounds(source), WRITE)
            downloads = runtime.timeline.as_seen_here(downloads)
        runtime.timeline.wait(downloads)

    def steps() -> Iterator[Work]:
        for part, data in _pieces(destination, source):
            staging = _staging(destination, part)
            stage = functools.partial(_stage, staging, data)
            if is_live:
                stage()
            else:  # a graph reads the source anew at each replay
                yield Work(
                    uses=[staging.use(WRITE), _pageable(destination, data, READ)], task=stage
                )
            commands = geometry.copies(part, staging.ghost())
            allocations = (destination.allocation, staging.allocation)
            yield Work(commands, [use, staging.use(READ)], allocations=allocations)

    event = _submit_chain(target, destination, steps(), depends_on, any_order)
    with runtime.lock:
        holds.note_store(destination, source)
    return event


def download(
    target: Target,
    destination: NDArray,
    source: Region,
    depends_on: Any = (),
    any_order: bool = False,
) -> Any:
    use = source.use(READ)

    def steps() -> Iterator[Work]:
        for part, data in _pieces(source, destination):
            staging = _staging(source, part)
            deliver = functools.partial(_deliver, data, staging)
            commands = geometry.copies(staging.ghost(), part)
            uses = [use, staging.use(WRITE), _pageable(source, destination, WRITE)]
            work = Work(commands, uses, allocations=(source.allocation, staging.allocation))
            if isinstance(target, Scheduler):
                work.epilogue = deliver
                yield work
            else:
                yield work
                yield Work(uses=uses[1:], task=deliver)

    return _submit_chain(target, source, steps(), depends_on, any_order)


def fill(
    target: Target,
    destination: Region,
    pattern: bytes,
    depends_on: Any = (),
    mode: int = WRITE,
    pointees: Iterable[Allocation] = (),
) -> Any:
    """`pattern` is one element. A graph holds its `pointees`, since each replay stores them."""
    element = np.frombuffer(pattern, destination.dtype).reshape(())
    with destination.runtime.lock:
        allocations = [destination.allocation, *pointees]
        work = Work(uses=[written(destination, mode)], allocations=allocations)
        period = _period(pattern, destination.address)
        if not destination.nbytes:
            work = Work()
        elif period and destination.strides is None and _driver_can_fill(target, destination):
            repeats = destination.nbytes // period
            work.commands = [Fill(destination.address, pattern[:period], repeats)]
        else:
            _fill_by_copying(work, destination, element)
        event = target.submit(work, depends_on)
        holds.note_store(destination, np.broadcast_to(element, destination.shape))
        return event


def _driver_can_fill(target: Target, region: Region) -> bool:
    slab = region.block().slab
    if slab.aliases and slab.kind == "host":
        return False  # imported, and a driver fills only memory that it knows
    if isinstance(target, Scheduler) or BLOCKING_TRANSFERS not in slab.device.capabilities:
        return True
    # AMD's runtime would carry out a node that fills pinned memory once, as it builds the graph.
    memory = region.runtime.residency.memory if slab.kind == "shared" else slab.kind
    return memory not in ("host", "pinned")


def _fill_by_copying(work: Work, destination: Region, element: NDArray) -> None:
    is_contiguous = destination.strides is None
    ghost = destination.ghost().reshape(-1) if is_contiguous else destination.ghost()
    ghost, _ = geometry.oriented(ghost, ghost)
    pieces = geometry.pieces(ghost, ghost, _SEED_BYTES if is_contiguous else _PIECE_BYTES)
    first = next(pieces)[0]
    staging = _staging(destination, first)
    seed = staging.ghost().reshape(-1)
    assign(seed, element)
    commands: list[Command] = [*geometry.copies(first, staging.ghost())]
    if is_contiguous:
        done = first.nbytes
        while done < destination.nbytes:  # each copy doubles what is there
            width = min(done, destination.nbytes - done)
            commands.append(Copy(destination.address + done, destination.address, width))
            done += width
    else:
        for part, _ in pieces:
            commands += geometry.copies(part, seed[: part.size].reshape(part.shape))
    work.commands = commands
    work.uses = [*work.uses, staging.use(READ)]
    work.allocations = [*work.allocations, staging.allocation]


def _submit_chain(
    target: Target, region: Region, steps: Iterable[Work], depends_on: Any, any_order: bool
) -> Any:
    """Submits steps one behind the other, and gives an event that spans them."""
    depends_on = as_list(depends_on)
    in_flight: deque[Event] = deque()
    first: Any = None
    last: Any = None
    for work in steps if region.nbytes else [Work()]:
        with region.runtime.lock:
            region.block()  # another thread may have freed it
            last = target.submit(work, depends_on if last is None else last, any_order)
        first = first or last
        if isinstance(last, Event):
            in_flight.append(last)
        if len(in_flight) > _PIECES_IN_FLIGHT:
            oldest = in_flight.popleft()
            if not oldest._lane.is_held:
                oldest._lane.wait(oldest._number)
    return last._spanning_from(first) if isinstance(last, Event) else last


def _pieces(region: Region, array: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
    return geometry.pieces(*geometry.oriented(region.ghost(), array), _PIECE_BYTES)


def _staging(beside: Region, like: NDArray) -> Region:
    pool = beside.runtime.heap.pools[beside.block().slab.device, STAGING]
    return allocate(beside.allocation.context, pool, like.shape, like.dtype, like.nbytes)


def _stage(staging: Region, source: NDArray) -> None:
    """Copies without the lock. Meanwhile it counts as a view, so a close leaves the memory."""
    residency = staging.runtime.residency
    with staging.runtime.lock:
        block, start, end, _ = staging.use(WRITE)
        residency.expose(block, (start, end))
    try:
        assign(staging.ghost(), source)
    finally:
        residency.closed_views.append((block, start, end))


def _deliver(destination: NDArray, staging: Region) -> None:
    assign(destination, staging.ghost())


def _pageable(beside: Region, array: NDArray, mode: int) -> Use:
    return beside.runtime.pageable, *byte_bounds(array), mode


def written(region: Region, mode: int = WRITE) -> Use:
    use = region.use(mode)
    if use[0].slab.is_read_only:
        raise PointerError(f"the array at {region.address:#x} is read-only")
    return use


def _overlap(first: NDArray, second: NDArray) -> bool:
    try:
        return bool(np.shares_memory(first, second, max_work=100_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _period(pattern: bytes, address: int) -> int:
    """The length of a driver's fill pattern that gives these bytes, or 0."""
    for period in (1, 2, 4):
        if address % period == 0 and pattern[:period] * (len(pattern) // period) == pattern:
            return period
    return 0
