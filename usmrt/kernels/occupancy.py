"""The block size with the most resident threads.

HIP's own search does not search, and ignores launch bounds. This one asks the driver about each
whole number of warps, from the largest down, as CUDA's does.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..device import info_of
from ..errors import LaunchError, SharedMemoryError
from .plan import Plan, checked_count

Shared = int | Callable[[int], int]

_MAX_REMEMBERED = 64


def shared_bytes(shared: Any, block: int) -> int:
    if not callable(shared):
        return int(checked_count("shared", shared, 0))
    try:
        nbytes = shared(block)
    except Exception as error:
        raise LaunchError(f"shared({block}) raised {error!r}") from error
    return int(checked_count(f"shared({block})", nbytes, 0))


def best_block_size(plan: Plan, shared: Any, limit: Any) -> tuple[int, int]:
    info = info_of(plan.device)
    largest = plan.max_block_size
    if limit is not None:
        largest = min(largest, checked_count("limit", limit, 1))
    best_blocks = best_size = nbytes = size = 0
    for whole_warps in range(largest + -largest % info.warp_size, 0, -info.warp_size):
        size = min(whole_warps, largest)
        nbytes = shared_bytes(shared, size)
        blocks = plan.resident_blocks(size, nbytes)
        if blocks * size > best_blocks * best_size:
            best_blocks, best_size = blocks, size
        if best_blocks * best_size >= info.max_threads_per_unit:
            break
    if not best_blocks:
        if plan.max_shared < 0:
            raise plan.too_much_shared(nbytes)
        raise SharedMemoryError(
            f"no block size fits {plan.name}: even {size} threads ask for {nbytes} bytes of "
            f"dynamic shared memory, and the limit is {plan.max_shared}"
        )
    return best_blocks * info.compute_units, best_size


def remembered_block_size(plan: Plan, shared: Any) -> int:
    key = shared if callable(shared) else checked_count("shared", shared, 0)
    if getattr(key, "__hash__", None) is None:
        return best_block_size(plan, shared, None)[1]
    block = plan.best_blocks.get(key)
    if block is None:
        if len(plan.best_blocks) >= _MAX_REMEMBERED:
            plan.best_blocks.clear()
        block = plan.best_blocks[key] = best_block_size(plan, shared, None)[1]
    return block
