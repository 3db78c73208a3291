"""The kernel language between threads: barriers, warps, groups, atomics and fences."""

import numpy as np
import pytest

from .support import needs

BLOCK = 128


def run(q, source, grid, block, *arrays, shared=0):
    """Launches the kernel `k` on copies of the arrays, and returns them as it leaves them."""
    copies = [q.asarray(array, kind="device") for array in arrays]
    q.launch(q.compile(source)["k"], grid, block, *copies, shared=shared)
    return [copy.to_host() for copy in copies]


def assert_in_block(q, values, cases, preamble="", block=BLOCK):
    """Each thread of one block evaluates each case, with its rank in `t` and its value in `v`."""
    lines = [f"out[{row * BLOCK} + t] = {expression};" for row, expression in enumerate(cases)]
    source = f"""{preamble}
    __global__ void k(const int* values, long long* out) {{
        int t = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
        int v = values[t];
        {chr(10).join(lines)}
    }}"""
    _, out = run(q, source, 1, block, values, np.zeros((len(cases), BLOCK), np.int64))
    for (expression, expected), actual in zip(cases.items(), out, strict=True):
        np.testing.assert_array_equal(actual, expected, err_msg=expression)


def per_group(function, values, size):
    """function(group) for each run of `size` values, repeated for its members."""
    return np.repeat([function(group) for group in values.reshape(-1, size)], size)


def as_bits(flags):
    return np.uint64(sum(1 << int(lane) for lane in np.flatnonzero(flags))).astype(np.int64)


@pytest.fixture
def values():
    return np.random.default_rng(0).integers(1, 1000, BLOCK, np.int32)


@pytest.mark.parametrize("block", [BLOCK, (8, 4, 4)])
def test_shuffles(q, values, block):
    warp, t = q.device.warp_size, np.arange(BLOCK)
    cases = {
        "warpSize": warp,
        "__shfl(v, 3)": values[t // warp * warp + 3],
        "__shfl(v, v, 8)": values[t // 8 * 8 + values % 8],
        "__shfl_up(v, 5)": values[np.where(t % warp >= 5, t - 5, t)],
        "__shfl_up(v, 3, 16)": values[np.where(t % 16 >= 3, t - 3, t)],
        "__shfl_down(v, 7)": values[np.where(t % warp + 7 < warp, t + 7, t)],
        "__shfl_down(v, 2, 4)": values[np.where(t % 4 < 2, t + 2, t)],
        "__shfl_xor(v, 21)": values[t ^ 21],
        "2 * __shfl_xor(v + 0.5, 1)": 2 * values[t ^ 1] + 1,
        "__shfl_xor((long long)v << 33, 2)": values[t ^ 2].astype(np.int64) << 33,
    }
    assert_in_block(q, values, cases, block=block)


def test_votes(q, values):
    warp = q.device.warp_size
    is_odd = values % 2 == 1
    cases = {
        "__ballot(v % 2)": per_group(as_bits, is_odd, warp),
        "__any(v > 985)": per_group(np.any, values > 985, warp),
        "__all(v > 15)": per_group(np.all, values > 15, warp),
        "v % 2 ? __ballot(v > 500) : 0": per_group(as_bits, is_odd & (values > 500), warp) * is_odd,
    }
    assert_in_block(q, values, cases)


@needs("warps_of_32", "cuda_intrinsics")
def test_warp_operations_with_masks(q, values):
    t = np.arange(BLOCK)
    keys = values.reshape(-1, 32) % 4
    cases = {
        "__shfl_down_sync(~0u, v, 1)": values[np.where(t % 32 < 31, t + 1, t)],
        "t % 32 < 16 ? __shfl_xor_sync(0xffff, v, 1) : __shfl_xor_sync(0xffff0000, v, 2)": values[
            np.where(t % 32 < 16, t ^ 1, t ^ 2)
        ],
        "__ballot_sync(~0u, v % 3)": per_group(as_bits, values % 3, 32),
        "__any_sync(~0u, v > 985)": per_group(np.any, values > 985, 32),
        "__match_any_sync(~0u, v % 4)": [as_bits(warp == key) for warp in keys for key in warp],
        "through_shared(t, v)": values[t ^ 9],
    }
    preamble = """
    __device__ int through_shared(int t, int v) {
        __shared__ int cells[128];
        cells[t] = v;
        __syncwarp();
        return cells[t ^ 9];
    }"""
    assert_in_block(q, values, cases, preamble)


def test_barriers_that_count(q, values):
    cases = {
        "__syncthreads_count(v % 2)": np.sum(values % 2),
        "__syncthreads_and(v) != 0": 1,
        "__syncthreads_and(t != 77) != 0": 0,
        "__syncthreads_or(t == 77) != 0": 1,
        "__syncthreads_or(v < 0) != 0": 0,
    }
    assert_in_block(q, values, cases)


def test_cooperative_groups(q, values):
    t = np.arange(BLOCK)
    preamble = """
    #include <hip/hip_cooperative_groups.h>
    namespace cg = cooperative_groups;
    #define TILE(size) cg::tiled_partition<size>(cg::this_thread_block())
    __device__ int sum(cg::thread_group group, int v) {
        __shared__ int cells[128];
        int* own = cells + cg::this_thread_block().thread_rank() - group.thread_rank();
        __syncthreads();
        own[group.thread_rank()] = v;
        group.sync();
        int total = 0;
        for (unsigned i = 0; i < group.size(); ++i) total += own[i];
        return total;
    }
    __device__ int with_parent(cg::thread_block_tile<4, cg::thread_block>& tile, int v) {
        return tile.shfl_xor(v, 1);
    }
    __device__ int by_either_name(int v) {
        auto tile = TILE(4);
        const cg::thread_block_tile<4> plain = tile;
        return plain.shfl_xor(with_parent(tile, v), 2);
    }"""
    cases = {
        "cg::this_thread_block().thread_rank()": t,
        "TILE(16).thread_rank()": t % 16,
        "TILE(16).meta_group_rank()": t // 16,
        "TILE(8).shfl(v, 2)": values[t // 8 * 8 + 2],
        "TILE(4).shfl_down(v, 1)": values[np.where(t % 4 < 3, t + 1, t)],
        "TILE(32).shfl_xor(v, 17)": values[t ^ 17],
        "by_either_name(v)": values[t ^ 3],
        "sum(cg::this_thread_block(), v)": values.sum(),
        "sum(cg::tiled_partition(cg::this_thread_block(), 8), v)": per_group(np.sum, values, 8),
    }
    assert_in_block(q, values, cases, preamble, block=(32, 4))


@needs("cuda_intrinsics")
def test_votes_in_a_tile(q, values):
    preamble = """
    #include <hip/hip_cooperative_groups.h>
    namespace cg = cooperative_groups;
    #define TILE(size) cg::tiled_partition<size>(cg::this_thread_block())"""
    cases = {
        "TILE(4).any(v > 800) != 0": per_group(np.any, values > 800, 4),
        "TILE(8).ballot(v % 2)": per_group(as_bits, values % 2, 8),
    }
    assert_in_block(q, values, cases, preamble, block=(32, 4))


def test_threads_that_have_returned_are_not_waited_for(q):
    source = """
    __global__ void k(int* data) {
        __shared__ int cells[256];
        if (threadIdx.x >= 100) return;
        cells[threadIdx.x] = data[threadIdx.x];
        __syncthreads();
        data[threadIdx.x] = cells[99 - threadIdx.x];
    }"""
    (data,) = run(q, source, 1, 256, np.arange(100, dtype=np.int32))
    assert np.array_equal(data, np.arange(100)[::-1])


def test_a_scan_in_dynamic_shared_memory_with_a_constant_and_bounds(q):
    source = """
    __constant__ int weights[4] = {1, 10, 100, 1000};
    __global__ void __launch_bounds__(192) k(int* data) {
        extern __shared__ int cells[];
        int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
        cells[t] = data[i] * weights[t % 4];
        for (int distance = 1; distance < blockDim.x; distance *= 2) {
            __syncthreads();
            int before = t >= distance ? cells[t - distance] : 0;
            __syncthreads();
            cells[t] += before;
        }
        data[i] = cells[t];
    }"""
    data = np.random.default_rng(1).integers(0, 100, (5, 192), np.int32)
    (scanned,) = run(q, source, 5, 192, data, shared=192 * 4)
    assert np.array_equal(scanned, np.cumsum(data * np.tile([1, 10, 100, 1000], 48), axis=1))


@pytest.mark.parametrize(
    ("c_type", "dtype"),
    [
        ("int", np.int32),
        ("unsigned", np.uint32),
        ("unsigned long long", np.uint64),
        ("float", np.float32),
        ("double", np.float64),
    ],
)
def test_atomics(q, c_type, dtype):
    """The values are small whole numbers, so a floating-point sum is exact in any order."""
    is_integer = np.issubdtype(dtype, np.integer)
    source = f"""
    typedef {c_type} T;
    __global__ void k(const T* values, T* out, T* swapped, T* tickets) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        T v = values[i];
        __shared__ T partial;
        if (threadIdx.x == 0) partial = 0;
        __syncthreads();
        atomicAdd(&partial, v);
        __syncthreads();
        if (threadIdx.x == 0) atomicAdd_system(&out[0], partial);
        tickets[i] = atomicAdd(&out[1], (T)1);
        atomicSub(&out[2], v);
        atomicMin(&out[3], v);
        atomicMax(&out[4], v);
        swapped[i] = atomicExch(&out[5], v);
        if (atomicCAS(&out[6], (T)0, v) == 0) atomicAdd(&out[7], (T)1);
    #if {is_integer:d}
        atomicAnd(&out[8], v | 0x155);
        atomicOr(&out[9], v);
        atomicXor(&out[10], v);
    #endif
    }}"""
    values = np.random.default_rng(2).integers(7, 1000, 4096).astype(dtype)
    start = np.array([0, 0, 2**23, 5000, 0, 3, 0, 0, 0xFFFF, 0, 0], dtype)
    blank = np.zeros_like(values)
    _, out, swapped, tickets = run(q, source, 32, 128, values, start, blank, blank)
    total = int(values.sum())
    assert list(out[:5]) == [total, 4096, 2**23 - total, values.min(), values.max()]
    assert np.array_equal(np.sort(tickets), np.arange(4096))
    assert sorted([*swapped, out[5]]) == sorted([*values, 3])
    assert out[6] in values
    assert out[7] == 1
    if is_integer:
        assert out[8] == np.bitwise_and.reduce(values | 0x155)
        assert out[9] == np.bitwise_or.reduce(values)
        assert out[10] == np.bitwise_xor.reduce(values)


def test_wrapping_and_scoped_atomics(q):
    source = """
    #define ORDER(order) __ATOMIC_##order, __HIP_MEMORY_SCOPE_AGENT
    __global__ void k(unsigned* out) {
        atomicInc(&out[0], 99u);
        atomicDec(&out[1], 99u);
        __hip_atomic_fetch_add(&out[2], 2u, ORDER(ACQ_REL));
        __hip_atomic_fetch_max(&out[3], threadIdx.x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM);
        __hip_atomic_fetch_or(&out[4], 1u << blockIdx.x, ORDER(RELAXED));
        __hip_atomic_store(&out[5], 7u, ORDER(RELEASE));
        unsigned seen = __hip_atomic_load(&out[6], ORDER(ACQUIRE));
        if (threadIdx.x == 0) {
            while (!__hip_atomic_compare_exchange_strong(&out[6], &seen, seen + 3, __ATOMIC_RELAXED,
                                                         ORDER(RELAXED))) {}
        }
    }"""
    (out,) = run(q, source, 10, 103, np.zeros(7, np.uint32))
    assert list(out) == [30, 70, 2060, 102, 1023, 7, 30]


def test_the_last_block_sees_what_the_others_fenced(q):
    source = """
    __global__ void k(volatile int* partial, unsigned* arrived, int* total) {
        partial[blockIdx.x] = blockIdx.x + 1;
        __threadfence();
        if (atomicAdd(arrived, 1u) == gridDim.x - 1) {
            __threadfence();
            for (unsigned block = 0; block < gridDim.x; ++block) *total += partial[block];
        }
    }"""
    arrays = np.zeros(500, np.int32), np.zeros(1, np.uint32), np.zeros(1, np.int32)
    assert run(q, source, 500, 1, *arrays)[2] == 500 * 501 // 2
