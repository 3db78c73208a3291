"""The grid and block for a range of threads, in up to three dimensions."""

from __future__ import annotations

import itertools
import math
from typing import Any

from ..device import info_of
from ..errors import LaunchError
from ..support.dtypes import brief
from . import occupancy
from .plan import Plan, checked_count

Extents = tuple[int, ...]

_MAX_REMEMBERED = 256


def shape_for(
    plan: Plan, n: Any, block: Any, exact: Any, shared: Any
) -> tuple[Extents, Extents, int] | None:
    """The grid, the block and the bytes of shared memory; None for an empty range."""
    if exact not in (True, False):
        raise LaunchError(f"exact must be True or False, not {brief(exact)}")
    threads = _extents("n", n, 0)
    chosen = None if block is None else _extents("block", block, 1)
    if not all(threads):
        return None
    if chosen is None:
        chosen = _remembered(plan, threads, bool(exact), shared)
    elif exact and any(count % size for count, size in zip(threads, chosen, strict=True)):
        raise LaunchError(
            f"with exact=True the block must divide n, and {brief(block)} does not divide "
            f"{brief(n)}; leave block out to have one chosen"
        )
    grid = tuple(-(-count // size) for count, size in zip(threads, chosen, strict=True))
    return grid, chosen, occupancy.shared_bytes(shared, math.prod(chosen))


def _extents(what: str, value: Any, least: int) -> Extents:
    is_sequence = isinstance(value, (tuple, list)) or getattr(value, "ndim", 0) == 1
    given = tuple(value) if is_sequence else (value,)
    if not 1 <= len(given) <= 3:
        raise LaunchError(f"{what} has one to three dimensions, not {brief(value)}")
    return (*[int(checked_count(what, extent, least)) for extent in given], 1, 1)[:3]


def _remembered(plan: Plan, threads: Extents, is_exact: bool, shared: Any) -> Extents:
    size = occupancy.remembered_block_size(plan, shared)
    key = (threads, is_exact, size)
    block = plan.range_blocks.get(key)
    if block is None:
        if len(plan.range_blocks) >= _MAX_REMEMBERED:
            plan.range_blocks.clear()
        block = plan.range_blocks[key] = _best_block(plan, threads, is_exact, size)
    return block


def _best_block(plan: Plan, threads: Extents, is_exact: bool, size: int) -> Extents:
    """`size` is the count of threads with the best occupancy."""
    info = info_of(plan.device)
    if not is_exact and threads[1:] == (1, 1):
        return size, 1, 1
    axes = [
        _choices(count, is_exact, min(most, plan.max_block_size), most_blocks)
        for count, most, most_blocks in zip(threads, info.max_block, info.max_grid, strict=True)
    ]
    blocks = [each for each in itertools.product(*axes) if math.prod(each) <= plan.max_block_size]
    if not blocks:
        manner = "exactly " * is_exact
        raise LaunchError(
            f"no grid has {manner}{brief(threads)} threads: the limit is {info.max_grid} blocks, "
            f"of up to {plan.max_block_size} threads"
        )

    def merit(block: Extents) -> tuple[float, ...]:
        count = math.prod(block)
        run = math.prod(-(-n // extent) * extent for n, extent in zip(threads, block, strict=True))
        is_thrifty = run <= 1.25 * math.prod(threads)
        # A warp along x reads neighbouring addresses. Past that, a squarer tile shares more.
        return (-max(count, size), is_thrifty, count, min(block[0], info.warp_size), -max(block))

    return max(blocks, key=merit)


def _choices(count: int, is_exact: bool, most: int, most_blocks: int) -> list[int]:
    """The extents that a block may have along one axis."""
    if is_exact:
        extents = [extent for extent in range(1, min(count, most) + 1) if count % extent == 0]
    else:
        extents = [2**power for power in range(most.bit_length()) if 2**power < 2 * count]
    return [extent for extent in extents if extent * most_blocks >= count]
