"""Cooperative launches on the CPU device: a block that fails leaves no other waiting."""

import numpy as np
import pytest

import usmrt

SOURCE = """
namespace cg = cooperative_groups;
__global__ void sums(int* parts, int* totals, int failing, int returning) {
    __shared__ int own[64];
    own[threadIdx.x] = blockIdx.x + 1;
    assert(blockIdx.x != failing);
    if (blockIdx.x == returning) return;
    if (threadIdx.x == 0) parts[blockIdx.x] = own[0];
    cg::this_grid().sync();
    int total = own[63 - threadIdx.x];
    for (int block = 0; block < gridDim.x; ++block) total += parts[block];
    totals[cg::this_grid().thread_rank()] = total;
}
__global__ void spins(int* flag, int failing) {
    assert(blockIdx.x != failing);
    while (!atomicAdd(flag, 0)) {}
}
__global__ void with_new(int* out) { delete new int(*out); }
"""


@pytest.fixture(params=[False, True], ids=["plain", "checked"])
def q(request):
    with usmrt.Context("cpu", check=request.param) as context:
        yield usmrt.Queue(context=context)


def test_a_failure_ends_the_blocks_that_wait_and_the_device_goes_on(q):
    program = q.compile(SOURCE)
    parts, totals = q.zeros(4, np.int32), q.zeros((4, 64), np.int32)
    for kernel, args, cause in [
        ("sums", (parts, totals, 3, -1), "assertion failed"),
        ("sums", (parts, totals, -1, 2), "another block has returned"),
        ("spins", (q.zeros(1, np.int32), 3), "assertion failed"),
    ]:
        with pytest.raises(usmrt.KernelError, match=cause):
            q.launch(program[kernel], 4, 64, *args, cooperative=True).wait()
    q.launch(program["sums"], 4, 64, parts, totals, -1, -1, cooperative=True)
    assert totals.to_host().tolist() == [[total] * 64 for total in (11, 12, 13, 14)]
    assert "vectors" in program["sums"].execution
    q.launch(program["with_new"], 1, 1, parts).wait()  # needs no cooperative=True
