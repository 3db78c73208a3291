"""The language suite on optimised kernels: conformance/ runs it in check mode."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import usmrt

SUITE = sorted((Path(__file__).parents[2] / "conformance").glob("test_language*.py"))
for path in SUITE:
    found = runpy.run_path(str(path)).items()
    globals().update(item for item in found if item[0].startswith("test_") or item[0] == "values")


@pytest.fixture
def q():
    with usmrt.Context("cpu", check=False) as context:
        yield usmrt.Queue(context=context)


def test_a_warp_of_64():
    chosen = "shuffles or votes or cooperative or spin_on or coalesced"
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", chosen],
        env={**os.environ, "USMRT_CPU_WARP_SIZE": "64"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout


def test_printf(q, capfd):
    program = q.compile('__global__ void k(float x) { printf("%u: %.1f\\n", threadIdx.x, x); }')
    q.launch(program["k"], 1, 2, 1.5).wait()
    assert capfd.readouterr().out == "0: 1.5\n1: 1.5\n"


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


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("*p = tex2D<int>(0, 1, 2);", r"textures and surfaces \(tex2D\)"),
        ("*p = __builtin_amdgcn_readfirstlane(*p);", r"builtins \(__builtin_amdgcn_readfirstlane"),
        ('asm volatile("bar.sync 0;");', "inline GPU assembly"),
        ('asm("mov.u32 %0, %%laneid;" : "=r"(*p));', "inline GPU assembly"),
        ("cooperative_groups::this_grid().sync();", "synchronising a grid"),
    ],
)
def test_what_is_missing_is_named(q, statement, named):
    with pytest.raises(usmrt.CompileError, match=f"{named}.*which the CPU device lacks"):
        q.compile(
            f"#include <hip/hip_cooperative_groups.h>\n__global__ void k(int* p) {{ {statement} }}"
        )
