"""Copies and fills within the context's memory. The caller is outside the section."""

from __future__ import annotations

from typing import Any, Final, cast

import numpy as np

from ..adapter import BLOCKING_TRANSFERS
from ..errors import ArgumentError
from ..memory.chunk import Allocation, Chunk, Slab, Use, new_use
from ..memory.ledger import INITIALISE, READ
from ..memory.pool import Pool
from ..memory.work import Store, Target, Work, new_work
from ..streams.driver import BoxCopy, Command, linear_copy, pattern_fill
from ..support.raw import address_of_bytes, copy_memory
from . import geometry
from .copying import repeat
from .pointees import CopiedStore
from .region import Region, allocate, like, new_region

PIECE_BYTES: Final = 16 << 20  # of staging
BRIEF_BYTES: Final = 64 << 10  # a transfer of no more is over in microseconds
_SEED_BYTES: Final = 64 << 10
_SCRATCH_BYTES: Final = 256 << 10
_SCRATCH_UP_TO: Final = 16 << 10


def copy_region(
    target: Target, destination: Region, source: Region, depends_on: Any, mode: int
) -> Any:
    written, read = destination.written(mode), source.use(READ)
    if not source.nbytes:
        return target.submit(new_work([], []), depends_on, False)
    if _overlap(destination, source, written, read):
        raise ArgumentError(
            f"the copy's ranges overlap: {source.nbytes:,} bytes from {source.address:#x} "
            f"to {destination.address:#x}"
        )
    work = transfer_work(copy_commands(destination, source), [written, read], source.nbytes)
    work.initialises = False  # it must follow what wrote the source
    if destination.element.pointer_offsets:
        work.stores = [CopiedStore(destination, source)]
    return target.submit(work, depends_on, False)


def is_direct(destination: Region, source: Region) -> bool:
    """Whether `copy_region` takes them."""
    try:
        geometry.copies(source.shape, destination.strides, source.strides, source.element.size)
    except ArgumentError:
        return False
    return not _overlap(destination, source, destination.use(READ), source.use(READ))


def fill_region(
    target: Target,
    destination: Region,
    pattern: bytearray,
    depends_on: Any,
    mode: int,
    stores: list[Store] | None,
) -> Any:
    """`pattern` is one element."""
    use = destination.written(mode)
    if not destination.nbytes:
        return target.submit(new_work([], []), depends_on, False)
    work = transfer_work([], [use], destination.nbytes)
    work.stores = stores
    period = _period(pattern, destination.address)
    if period and destination.strides is None and _driver_can_fill(target, use.chunk.slab):
        value = 0
        for at in range(period):
            byte: int = pattern[at]
            value |= byte << 8 * at
        repeats = destination.nbytes // period
        work.commands.append(pattern_fill(destination.address, value, period, repeats))
    elif destination.strides is None:
        _fill_by_doubling(target, work, destination, pattern)
    else:
        _fill_by_copying(target, work, destination, pattern)
    return target.submit(work, depends_on, False)


def transfer_work(commands: list[Command], uses: list[Use], nbytes: int) -> Work:
    first: Use = uses[0]
    work = new_work(commands, uses)
    work.is_brief = nbytes <= BRIEF_BYTES
    work.initialises = first.mode & INITIALISE != 0
    return work


def copy_commands(destination: Region, source: Region) -> list[Command]:
    """The regions have one shape and item size."""
    on_host = destination.chunk().slab.is_on_host and source.chunk().slab.is_on_host
    if destination.strides is None and source.strides is None:
        return [linear_copy(destination.address, source.address, source.nbytes, on_host)]
    commands: list[Command] = []
    size = source.element.size
    for to, start, box in geometry.copies(source.shape, destination.strides, source.strides, size):
        to += destination.address
        start += source.address
        if box.height == 1:
            commands.append(linear_copy(to, start, box.width, on_host))
        else:
            commands.append(BoxCopy(to, start, box, on_host))
    return commands


def staging_for(target: Target, beside: Region, planned: Region) -> Region:
    """Small transfers take the next bytes of one allocation, which is replaced when full."""
    space = beside.space()
    pool: Pool = space.heap.staging[beside.chunk().slab.device]
    if planned.nbytes > _SCRATCH_UP_TO or not target.is_live:
        return allocate(planned, beside.owner(), pool)
    space.section.enter()
    try:
        space.timeline.check_open()
        if pool.scratch is None or pool.scratch_used + planned.nbytes > _SCRATCH_BYTES:
            pool.scratch = space.heap.allocate(pool, _SCRATCH_BYTES, space.scratch_owner)
            pool.scratch_used = 0
        planned.allocation = pool.scratch
        planned.address = cast(Chunk, pool.scratch.chunk).address + pool.scratch_used
        pool.scratch_used += planned.nbytes + -planned.nbytes % 64
    finally:
        space.section.leave()
    return planned


def staging_use(staging: Region, mode: int) -> Use:
    """No byte of the scratch is used twice, so a use of it only has to keep it."""
    allocation: Allocation = staging.allocation
    if allocation.owner is not staging.space().scratch_owner:
        return staging.use(mode)
    chunk = staging.chunk()
    return new_use(chunk, chunk.address, chunk.end, READ, allocation)


def forwards(region: Region) -> Region:
    """A strided region's elements, in the order of their addresses."""
    offset, shape, strides = geometry.forwards(region.shape, region.strides)
    address = region.address + offset
    turned = new_region(region.allocation, address, shape, region.element, region.nbytes)
    turned.strides = strides
    return turned


def _driver_can_fill(target: Target, slab: Slab) -> bool:
    if slab.is_import and slab.is_on_host:
        return False  # a driver fills only memory that it knows
    # AMD's runtime would carry out a node that fills pinned memory once, as it builds the graph.
    return target.is_live or not (
        slab.is_on_host and BLOCKING_TRANSFERS in slab.device.capabilities
    )


def _fill_by_doubling(target: Target, work: Work, destination: Region, pattern: bytearray) -> None:
    size, address = destination.element.size, destination.address
    planned = like(destination)
    planned.nbytes = done = min(destination.nbytes, max(_SEED_BYTES // size, 1) * size)
    seed = _seed(work, staging_for(target, destination, planned), pattern)
    on_host = destination.chunk().slab.is_on_host
    work.commands.append(linear_copy(address, seed.address, done, on_host))
    while done < destination.nbytes:
        width = min(done, destination.nbytes - done)
        work.commands.append(linear_copy(address + done, address, width, on_host))
        done += width


def _fill_by_copying(target: Target, work: Work, destination: Region, pattern: bytearray) -> None:
    part: Region
    destination = forwards(destination)
    parts = [destination]
    if destination.nbytes > PIECE_BYTES:
        ghost = destination.ghost()
        parts = [destination.part(each) for each, _ in geometry.pieces(ghost, ghost, PIECE_BYTES)]
    seed = _seed(work, staging_for(target, destination, like(parts[0])), pattern)
    for part in parts:
        source = new_region(seed.allocation, seed.address, part.shape, part.element, part.nbytes)
        work.commands += copy_commands(part, source)


def _seed(work: Work, seed: Region, pattern: bytearray) -> Region:
    section = seed.space().section
    section.enter()
    try:
        work.uses.append(staging_use(seed, READ))
        copy_memory(seed.address, address_of_bytes(pattern), len(pattern))
        repeat(seed.address, len(pattern), seed.nbytes)
    finally:
        section.leave()
    return seed


def _overlap(first: Region, second: Region, first_use: Use, second_use: Use) -> bool:
    if first_use.end <= second_use.start or second_use.end <= first_use.start:
        return False
    if first.strides is None and second.strides is None:
        return True
    try:
        return bool(np.shares_memory(first.ghost(), second.ghost(), max_work=100_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _period(pattern: bytearray, address: int) -> int:
    """The length of a driver's fill pattern that gives these bytes, or 0."""
    period = 1
    while period <= 4 and address % period == 0 and len(pattern) % period == 0:
        for at in range(period, len(pattern)):
            if pattern[at] != pattern[at - period]:
                break
        else:
            return period
        period *= 2
    return 0
