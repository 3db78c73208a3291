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
__global__ void gather(int* count, int* seen) {
    if (threadIdx.x) return;
    atomicAdd(count, 1);
    for (int left = 1 << 24; left && atomicAdd(count, 0) < gridDim.x; --left) __nanosleep(20);
    seen[blockIdx.x] = atomicAdd(count, 0);
}
__global__ void ranks(int* values) { *values = cooperative_groups::this_grid().size(); }
"""
OPTIONS = ["-DUSMRT_GRID_SYNC_POLLS=10000000"]  # so that a broken barrier fails in seconds
BLOCK = 64


def test_every_resident_block_meets_the_others(q, new_queue):
    kernel = q.compile(SOURCE, options=OPTIONS)["rotate"]
    blocks = kernel.max_cooperative_blocks(BLOCK)
    start = np.arange(blocks * BLOCK, dtype=np.int32)
    arrays = [q.asarray(start, kind="device") for _ in range(2)]
    for queue, values in zip((q, new_queue()), arrays, strict=True):
        queue.launch(kernel, blocks, BLOCK, values, 3, cooperative=True)
    for values in arrays:
        np.testing.assert_array_equal(values.to_host(), np.roll(start, -3 * (BLOCK + 1)))


def test_blocks_may_wait_for_each_other_in_their_own_way(q):
    kernel = q.compile(SOURCE, options=OPTIONS)["gather"]
    blocks = min(kernel.max_cooperative_blocks(BLOCK), 16)
    count, seen = (q.zeros(size, np.int32, kind="device") for size in (1, blocks))
    q.launch(kernel, blocks, BLOCK, count, seen, cooperative=True)
    assert seen.to_host().tolist() == [blocks] * blocks


@needs("graphs")
def test_a_captured_launch_stays_cooperative(q):
    kernel = q.compile(SOURCE, options=OPTIONS)["rotate"]
    most = kernel.max_cooperative_blocks(BLOCK)
    blocks = min(most, 4)
    start = np.arange(blocks * BLOCK, dtype=np.int32)
    values = q.asarray(start, kind="device")
    with q.capture() as graph:
        node = q.launch(kernel, blocks, BLOCK, values, 1, cooperative=True)
    q.replay(graph)
    node.update(kernel=kernel, args=(values, 2))
    q.replay(graph)
    np.testing.assert_array_equal(values.to_host(), np.roll(start, -3 * (BLOCK + 1)))
    with pytest.raises(usmrt.LaunchError, match=f"limit is {most}"):
        node.update(grid=most + 1)


def test_a_launch_that_could_hang_is_refused(q):
    program, values = q.compile(SOURCE, options=OPTIONS), q.zeros(BLOCK, np.int32)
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
