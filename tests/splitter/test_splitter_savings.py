"""Merged blocks and cheaper atomics: used only where they cannot show, and exact there."""

import numpy as np
import pytest

import usmrt

SOURCE = """
#define X (blockIdx.x * blockDim.x + threadIdx.x)
#define Y (blockIdx.y * blockDim.y + threadIdx.y)
#define KERNEL(name) __global__ void name(const int* in, int* out, int n)
__device__ int own_block() { return blockIdx.x; }
__shared__ int scratch[1024];

KERNEL(merged_flat) { if (Y == 0 && X < n) out[X] = in[X] + blockDim.x; }
KERNEL(merged_wide) {
    size_t x = threadIdx.x + (size_t)blockDim.x * blockIdx.x;
    if (x >= n) return;
    int sum = Y;
    for (int k = 0; k < n % 50; ++k) sum += in[k] * x;
    out[Y * n + x] = sum;
}
KERNEL(merged_stride) {
    for (int i = X; i < 3 * n && Y == 0; i += gridDim.x * blockDim.x) out[i] = in[i] + X;
}
KERNEL(apart_thread) { if (X < n) out[Y * n + X] = threadIdx.x; }
KERNEL(apart_block) { if (X < n) out[Y * n + X] = blockIdx.x; }
KERNEL(apart_called) { if (X < n) out[Y * n + X] = own_block(); }
KERNEL(apart_shared) {
    if (Y > 0 || X >= n) return;
    scratch[X % blockDim.x] = X;
    if (X > 1) out[X] = scratch[X % blockDim.x];
}

KERNEL(gathered_few) { if (X < n) atomicAdd(&out[in[X] % 100], in[X] - 500); }
KERNEL(gathered_many) { if (X < n) atomicAdd(out + (in[X] * 77 + X) % n, 1); }
KERNEL(gathered_after_shared) {
    __shared__ int bins[4];
    if (threadIdx.y == 0) for (int k = threadIdx.x; k < 4; k += blockDim.x) bins[k] = 0;
    __syncthreads();
    atomicAdd(&bins[in[X] % 4], 1);
    __syncthreads();
    if (threadIdx.x < 4) atomicAdd(&out[threadIdx.x], bins[threadIdx.x]);
}
KERNEL(immediate_read_back) {
    if (Y > 0 || X >= n) return;
    atomicAdd(&out[X], 3);
    out[X] *= 2;
}
KERNEL(immediate_ticket) { if (X < n && atomicAdd(out, 1) == 5) atomicAdd(out + 1, 1); }
"""
NAMES = [line[7:].partition(")")[0] for line in SOURCE.splitlines() if line.startswith("KERNEL")]
REMARKS = {"merged": "run as one", "gathered": "are gathered"}


@pytest.fixture(scope="module")
def programs(compile_both_ways):
    return compile_both_ways(SOURCE)


@pytest.mark.parametrize("name", NAMES)
def test_savings_are_exact(queue, programs, name):
    for way, remark in REMARKS.items():
        assert (remark in programs[0][name].execution) == name.startswith(way)
    for grid, block in [((5, 2), (7, 3)), ((1100, 1), (48, 1)), ((3, 2), (1024, 1))]:
        n = grid[0] * block[0] - 5
        given = queue.asarray(np.random.default_rng(n).integers(0, 1000, 6 * n + 64, np.int32))
        outputs = [queue.zeros(given.size, np.int32) for _ in programs]
        for program, out in zip(programs, outputs, strict=True):
            queue.launch(program[name], grid, block, given, out, n)
        assert outputs[1].numpy().any()
        np.testing.assert_array_equal(outputs[0].numpy(), outputs[1].numpy(), f"{grid} {block}")


def test_a_gathered_add_through_a_null_pointer_still_fails(queue, programs):
    given = queue.zeros(2**17, np.int32)
    with pytest.raises(usmrt.KernelError, match="null"):
        queue.launch(programs[0]["gathered_few"], 512, 256, given, None, given.size).wait()
