"""What the kernel headers and the pass over LLVM IR agree on."""

from __future__ import annotations

BARRIER = "@usmrt_barrier"
LANE = "@usmrt_lane"
YIELD = "@usmrt_yield"
WARP_OPERATIONS = ("@usmrt_shuffle", "@usmrt_ballot", "@usmrt_match")
WAITS = frozenset((BARRIER, YIELD, *WARP_OPERATIONS))
"""A thread that calls one lets others run."""

PRIMITIVES = WAITS | {LANE}

INDICES = ("@usmrt_threadIdx", "@usmrt_blockIdx", "@usmrt_blockDim", "@usmrt_gridDim")
THREAD_INDEX, BLOCK_INDEX, BLOCK_SIZE, GRID_SIZE = INDICES


def writable(index: str) -> str:
    """The name under which the headers set an index."""
    return index.replace("usmrt_", "usmrt_own_")


def on_fibres(primitive: str) -> str:
    """The name that a primitive's body has while the optimiser must not see it."""
    return f"{primitive}.body"
