"""Launches whose whole grid can synchronise."""

import numpy as np
import pytest

import usmrt

from .support import needs, rule

pytestmark = [needs("kernels"), rule(10)]

SOURCE = """
#include <hip/hip_cooperative_groups.h>
__device__ void meet(cooperative_groups::grid_group grid) { grid.sync(); }
__global__ void rotate(int* values, int rounds) {
    auto grid = cooperative_groups::this_grid();
    int own = grid.thread_rank(), next = (own + blockDim.x + 1) % grid.size();
    for (int round = 0; round < rounds; ++round) {
        int value = values[next];
        meet(grid);
        values[own] = value;
        cooperative_groups::sync(grid);
    }
}
__global__ void ranks(int* values) { *values = cooperative_groups::this_grid().size(); }
"""
BLOCK = 64


def test_every_resident_block_meets_the_others(q, new_queue):
    kernel = q.compile(SOURCE)["rotate"]
    blocks = kernel.max_cooperative_blocks(BLOCK)
    start = np.arange(blocks * BLOCK, dtype=np.int32)
    arrays = [q.asarray(start, kind="device") for _ in range(2)]
    for queue, values in zip((q, new_queue()), arrays, strict=True):
        queue.launch(kernel, blocks, BLOCK, values, 3, cooperative=True)
    for values in arrays:
        np.testing.assert_array_equal(values.to_host(), np.roll(start, -3 * (BLOCK + 1)))


def test_a_launch_that_could_hang_is_refused(q):
    program, values = q.compile(SOURCE), q.zeros(BLOCK, np.int32)
    kernel = program["rotate"]
    most = kernel.max_cooperative_blocks(BLOCK)
    with pytest.raises(usmrt.LaunchError, match=f"limit is {most}"):
        q.launch(kernel, (most, 2), BLOCK, values, 0, cooperative=True)
    with pytest.raises(usmrt.LaunchError, match="cooperative=True"):
        q.launch(kernel, 1, BLOCK, values, 0)
    with pytest.raises(usmrt.LaunchError, match="cooperative=True"):
        q.parallel_for(kernel, BLOCK, values, 0)
    with pytest.raises(usmrt.LaunchError, match="any_order"):
        q.launch(kernel, 1, BLOCK, values, 0, cooperative=True, any_order=True)
    q.launch(program["ranks"], 3, BLOCK, values)
    assert values[0] == 3 * BLOCK
