"""The grid and block for a range of threads, in up to three dimensions."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

import numpy as np

from ..device import info_of
from ..errors import LaunchError
from ..support.dtypes import brief
from . import occupancy
from .plan import Plan, checked_count

Extents = tuple[int, ...]
Shape = tuple[Extents, Extents, int]

_MAX_REMEMBERED = 256
_INT = frozenset([int])


def shape_for(plan: Plan, n: Any, block: Any, exact: Any, shared: Any) -> Shape | None:
    """The grid, the block and the bytes of shared memory; None for an empty range."""
    # 8.0 equals 8, so a range that was checked before vouches only for integers.
    is_plain = _is_plain(n) and (block is None or _is_plain(block))
    if not (is_plain and type(exact) is bool and type(shared) is int):
        return _shape_for(plan, n, block, exact, shared)
    key = (n, block, exact, shared)
    shape = plan.range_shapes.get(key)
    if shape is None:
        if len(plan.range_shapes) >= _MAX_REMEMBERED:
            plan.range_shapes.clear()
        shape = plan.range_shapes[key] = _shape_for(plan, n, block, exact, shared)
    return shape


def _is_plain(value: Any) -> bool:
    return type(value) is int or (type(value) is tuple and _INT.issuperset(map(type, value)))


def _shape_for(plan: Plan, n: Any, block: Any, exact: Any, shared: Any) -> Shape | None:
    if getattr(exact, "ndim", 0) or exact not in (True, False):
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
    axes = tuple(
        _choices(count, is_exact, min(most, plan.max_block_size), most_blocks)
        for count, most, most_blocks in zip(threads, info.max_block, info.max_grid, strict=True)
    )
    blocks = _ranked(axes, size, plan.max_block_size, info.warp_size)
    if not blocks:
        manner = "exactly " * is_exact
        raise LaunchError(
            f"no grid has {manner}{brief(threads)} threads: the limit is {info.max_grid} blocks, "
            f"of up to {plan.max_block_size} threads"
        )
    nx, ny, nz = threads
    for x, y, z in blocks:  # the first that wastes few threads
        if 4 * (nx + -nx % x) * (ny + -ny % y) * (nz + -nz % z) <= 5 * nx * ny * nz:
            return x, y, z
    return blocks[0]


@functools.lru_cache(_MAX_REMEMBERED)
def _ranked(axes: tuple[Extents, ...], size: int, most: int, warp_size: int) -> list[Extents]:
    """The blocks of up to `size` threads, or else the smallest that there are, best first."""
    counts = {block: math.prod(block) for block in itertools.product(*axes)}
    limit = min(most, max(size, min(counts.values(), default=0)))
    blocks = [block for block, count in counts.items() if count <= limit]
    # A warp along x reads neighbouring addresses. Past that, a squarer tile shares more.
    return sorted(blocks, key=lambda block: (-counts[block], -min(block[0], warp_size), max(block)))


def _choices(count: int, is_exact: bool, most: int, most_blocks: int) -> Extents:
    """The extents that a block may have along one axis."""
    if count > most * most_blocks:
        return ()
    if count == 1:
        return (1,)
    if is_exact:
        extents = (np.flatnonzero(count % np.arange(1, min(count, most) + 1) == 0) + 1).tolist()
    else:
        extents = [2**power for power in range(most.bit_length()) if 2**power < 2 * count]
    return tuple([extent for extent in extents if extent * most_blocks >= count])
