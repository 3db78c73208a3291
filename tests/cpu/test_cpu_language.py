"""The language suite on optimised kernels: conformance/ runs it in check mode."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest
from usmrt_conformance import test_language_threads, test_language_values

import usmrt

pytestmark = pytest.mark.slow

for chapter in (test_language_threads, test_language_values):
    found = vars(chapter).items()
    globals().update(item for item in found if item[0].startswith("test_") or item[0] == "values")


@pytest.fixture
def q():
    with usmrt.Context("cpu", check=False) as context:
        yield usmrt.Queue(context=context)


def test_a_warp_of_64():
    chosen = "shuffles or votes or cooperative or spin_on or coalesced or lanes_around"
    options = ["-q", "-p", "no:cacheprovider", "-m", "slow", "-k", chosen]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *options, __file__],
        env={**os.environ, "USMRT_CPU_WARP_SIZE": "64"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout


def test_printf(q, capfd):
    program = q.compile('__global__ void k(float x) { printf("%u: %.1f\\n", threadIdx.x, x); }')
    q.launch(program["k"], 1, 2, 1.5).wait()
    assert capfd.readouterr().out == "0: 1.5\n1: 1.5\n"


def test_clocks_never_go_back(q):
    program = q.compile("""
    #include <cuda_runtime_api.h>
    __global__ void k(long long* times) {
        times[0] = clock64();
        times[1] = clock();
        times[2] = wall_clock64();
    }""")
    times = q.zeros(3, np.int64)
    before = time.monotonic_ns()
    q.launch(program["k"], 1, 1, times).wait()
    readings = [before, *times.numpy(), time.monotonic_ns()]
    assert readings == sorted(readings)


def test_a_lane_learns_of_the_lanes_around_it(q):
    program = q.compile("""
    __global__ void k(unsigned long long* out) {
        unsigned t = threadIdx.x;
        int are_equal;
        __match_all_sync(~0ull, t / warpSize, &are_equal);
        unsigned long long facts[] = {__lanemask_lt(), __lanemask_eq(), __lanemask_gt(),
                                      __reduce_add_sync(~0ull, t), __reduce_max_sync(~0ull, t),
                                      __popcll(__activemask()), are_equal};
        memcpy(out + 7 * t, facts, sizeof facts);
    }""")
    out, warp = q.zeros((128, 7), np.uint64), q.device.warp_size
    q.launch(program["k"], 1, 128, out)
    for thread, facts in enumerate(out.numpy().tolist()):
        own, first = 1 << thread % warp, thread // warp * warp
        members = range(first, first + warp)
        assert facts == [own - 1, own, 2**warp - 2 * own, sum(members), members[-1], warp, 1]


def test_a_thread_may_spin_on_a_later_one_if_it_sleeps(q):
    program = q.compile("""
    __global__ void k(int* order) {
        __shared__ volatile int turn;
        if (threadIdx.x == 0) turn = blockDim.x - 1;
        __syncthreads();
        while (turn != threadIdx.x) __nanosleep(10);
        order[threadIdx.x] = order[blockDim.x]++;
        turn = threadIdx.x - 1;
    }""")
    order = q.zeros(101, np.int32)
    q.launch(program["k"], 1, 100, order)
    assert np.array_equal(order.numpy()[:100], np.arange(100)[::-1])


def test_coalesced_groups_and_collectives(q):
    program = q.compile("""
    #include <cooperative_groups/reduce.h>
    namespace cg = cooperative_groups;
    __global__ void k(int* sums, int* ranks) {
        if (threadIdx.x % 3) return;
        auto group = cg::coalesced_threads();
        ranks[threadIdx.x] = cg::exclusive_scan(group, 1);
        sums[threadIdx.x] = cg::reduce(group, (int)threadIdx.x, cg::plus<int>());
    }""")
    sums, ranks = q.zeros(128, np.int32), q.zeros(128, np.int32)
    q.launch(program["k"], 1, 128, sums, ranks)
    for warp in np.arange(128).reshape(-1, q.device.warp_size):
        members = warp[warp % 3 == 0]
        assert set(sums.numpy()[members]) == {members.sum()}
        assert np.array_equal(ranks.numpy()[members], np.arange(members.size))


def test_lanes_that_diverged_meet_again(q):
    program = q.compile("""
    __global__ void k(int* counts) {
        int inner = 0;
        for (unsigned turn = 0; turn < threadIdx.x % 4; ++turn) inner += __popcll(__ballot(1));
        counts[threadIdx.x] = inner * 100 + __popcll(__ballot(1));
    }""")
    counts = q.zeros(8, np.int32)
    q.launch(program["k"], 1, 8, counts)
    assert counts.numpy().tolist() == [8, 608, 1008, 1208] * 2


IN_STEP = """
template <class Cell> __device__ int prefix(Cell* cells, int lane) {
    for (int distance = 1; distance < warpSize; distance *= 2) {
        if (lane >= distance) cells[lane] += *(cells + lane - distance);
    }
    cells[lane ^ 1] = cells[lane];
    return cells[lane ^ 1];
}
struct Mail { volatile int last; };
__global__ void k(int* data) {
    __shared__ volatile int cells[128 / warpSize][warpSize];
    __shared__ Mail mail[128 / warpSize];
    int warp = threadIdx.x / warpSize, lane = threadIdx.x % warpSize;
    cells[warp][lane] = data[threadIdx.x];
    int sum = prefix(cells[warp], lane);
    if (lane == warpSize - 1) mail[warp].last = sum;
    data[threadIdx.x] = mail[warp].last - sum;
}"""


@pytest.mark.parametrize("check", [False, True])
def test_volatile_accesses_keep_a_warp_in_step(check):
    with usmrt.Context("cpu", check=check) as context:
        q = usmrt.Queue(context=context)
        values = np.arange(128, dtype=np.int32).reshape(-1, q.device.warp_size)
        data = q.asarray(values)
        q.launch(q.compile(IN_STEP, options=["-DUSMRT_WARP_LOCKSTEP"])["k"], 1, 128, data)
        assert np.array_equal(data.numpy(), values.sum(1, keepdims=True) - values.cumsum(1))
        if check:
            with pytest.raises(usmrt.KernelError, match="race on __shared__"):
                q.launch(q.compile(IN_STEP)["k"], 1, 128, data).wait()


def test_template_arguments_may_be_macros(q):
    program = q.compile(
        """
    #define WIDTH (1 << 3)
    template <class T, int N> __global__ void k(T* out) { *out = N; }""",
        options=["-DREAL=float"],
    )
    out, kernel = q.zeros(1, np.float32), program["k<REAL, WIDTH>"]
    q.launch(kernel, 1, 1, out)
    assert out[0] == 8
    assert kernel.execution.startswith("loops")


def test_objects_on_the_heap_with_virtual_functions(q):
    program = q.compile("""
    struct Shape { __device__ virtual int sides() = 0; __device__ virtual ~Shape() {} };
    struct Square : Shape { __device__ int sides() override { return 4; } };
    struct Line : Shape { __device__ int sides() override { return 1; } };
    __global__ void k(int* sides) {
        Shape* shape = threadIdx.x % 2 ? (Shape*)new Square : new Line;
        sides[threadIdx.x] = shape->sides();
        delete shape;
    }""")
    sides = q.zeros(4, np.int32)
    q.launch(program["k"], 1, 4, sides)
    assert sides.numpy().tolist() == [1, 4, 1, 4]


def test_every_half_converts_as_in_numpy(q):
    program = q.compile("""
    #include <hip/hip_fp16.h>
    __global__ void k(const __half* halves, float* floats, __half* scaled) {
        unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
        floats[i] = halves[i];
        scaled[i] = __double2half(floats[i] * 1.37);
    }""")
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    floats, scaled = q.zeros(2**16, np.float32), q.zeros(2**16, np.float16)
    q.launch(program["k"], 256, 256, q.asarray(halves), floats, scaled)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(floats.numpy(), halves.astype(np.float32))
        np.testing.assert_array_equal(scaled.numpy(), (halves.astype("f8") * 1.37).astype("f2"))


def test_steps_volatile_halves_and_scoped_atomics_on_halves(q):
    program = q.compile("""
    #include <hip/hip_fp16.h>
    __global__ void k(half* out, volatile half* given) {
        half value = given[0];
        int2 pair = make_int2(1, 5);
        given[1] = value++;
        unsafeAtomicAdd(out, value);
        atomicAdd_block((half2*)out + 1, half2(pair++.x, 0));
        out[4] = (--pair).y;
        out[5] = __hmax_nan(value, half(NAN));
        out[6] = __hmin_nan(value, half(1));
    }""")
    out, given = q.zeros(7, np.float16), q.asarray(np.array([2, 0], np.float16))
    q.launch(program["k"], 1, 10, out, given)
    np.testing.assert_array_equal(out.numpy(), [30, 0, 10, 0, 5, np.nan, 1])
    assert given[1] == 2


def test_a_kernel_says_how_it_runs_and_less_common_intrinsics_keep_it_in_loops(q):
    program = q.compile("""
    #include <hip/hip_cooperative_groups.h>
    #include <hip/hip_fp16.h>
    namespace cg = cooperative_groups;
    __device__ int rank() { return cg::this_grid().thread_rank(); }
    __global__ void in_grid(int* out) {
        __builtin_assume(out != nullptr);
        int more = __low2float(__hgt2(half2(2.f, 0.f), half2(1.f, 1.f)));
        __builtin_nontemporal_store(rank() + more + __builtin_nontemporal_load(out + rank()),
                                    out + rank());
    }
    __global__ void tally(int* out) {
        __shared__ int count;
        if (threadIdx.x == 0) count = 0;
        __syncthreads();
        __hip_atomic_fetch_add(&count, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
        __syncthreads();
        out[rank()] += count;
    }
    __global__ void vote(int* out) { *out = cg::coalesced_threads().size(); }""")
    out = q.zeros(50 * 24, np.int32)
    q.launch(program["in_grid"], 50, 24, out)
    q.launch(program["tally"], 50, 24, out)
    assert np.array_equal(out.numpy(), np.arange(out.size) + 25)
    assert program["in_grid"].execution.startswith("loops")
    assert program["tally"].execution.startswith("split at its barriers")
    assert program["vote"].execution.startswith("loops over vectors")


def test_clangs_vector_types_are_vectors(q):
    source = """
    typedef float four __attribute__((ext_vector_type(4)));
    __global__ void k(int* size) { *size = sizeof(four); }"""
    size = q.zeros(1, np.int32)
    q.launch(q.compile(source)["k"], 1, 1, size)
    assert size[0] == 16
