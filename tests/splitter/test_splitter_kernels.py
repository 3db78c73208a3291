"""Each kernel runs the way that its name says, and gives the same bytes split and unsplit."""

import re
from pathlib import Path

import numpy as np
import pytest

import usmrt

SOURCE = Path(__file__).with_name("kernels.hip")
NAMES = [
    *re.findall(r"^KERNEL\((\w+)\)", SOURCE.read_text(), re.MULTILINE),
    "outer::split_template<int, true>",
]
BLOCKS = [1, 7, 64, 250, 1024, (16, 16), (5, 3, 2), (1, 9)]


@pytest.fixture(scope="module")
def programs(compile_both_ways):
    return compile_both_ways(SOURCE)


@pytest.mark.parametrize("name", NAMES)
def test_both_ways_give_the_same_bytes(programs, run, name):
    split, unsplit = (program[name] for program in programs)
    way = name.removeprefix("outer::").partition("_")[0]
    assert split.execution.startswith(way), split.execution
    assert unsplit.execution.startswith("plain loops" if way == "loops" else "fibres")
    for block in BLOCKS:
        expected = run(unsplit, block)
        assert expected.any()
        np.testing.assert_array_equal(run(split, block), expected, f"block {block}")


def line_of(text):
    source = SOURCE.read_text()
    return source.count("\n", 0, source.index(text)) + 1


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("fibres_varying_loop", f"line {line_of('k < 2 * SIZE')} .* may differ between threads"),
        ("fibres_shuffle", f"line {line_of('__shfl')} reaches __shfl"),
        ("fibres_counting_barrier", "__syncthreads_count"),
        ("fibres_lambda", f"line {line_of('auto wait')} has a lambda"),
        ("fibres_destructor", "destructor"),
    ],
)
def test_a_kernel_on_fibres_says_why(programs, name, reason):
    assert re.search(reason, programs[0][name].execution)


def test_the_option_is_given_as_the_reason(programs):
    assert "-fno-split-kernels" in programs[1]["split_reduction"].execution


def test_a_loop_with_an_atomic_or_a_volatile_access_is_not_simd(queue):
    program = queue.compile("""
    __device__ void add(int* p) { atomicAdd(p, 1); }
    __global__ void direct(int* p) { atomicAdd(p, 1); }
    __global__ void called(int* p) { add(p); }
    __global__ void polled(volatile int* p) { p[threadIdx.x] = 1; }
    __global__ void neither(int* p) { p[threadIdx.x] = 1; }
    """)
    marked = [program[name].execution.split()[1] for name in ("direct", "called", "polled")]
    assert marked == ["0"] * 3
    assert program["neither"].execution == "loops: 1 of 1 marked for vectorising"


def test_a_failed_assertion_names_its_own_text_line_and_thread(queue):
    program = queue.compile("""
    __global__ void k(int limit) {
        int t = threadIdx.x;
        __syncthreads();
        assert(t < limit);
    }""")
    assert program["k"].execution.startswith("split")
    with pytest.raises(usmrt.KernelError, match=r"kernel\.hip:5.*thread \(9, 0, 0\).*t < limit"):
        queue.launch(program["k"], 1, 64, 9).wait()


def test_an_overload_declared_later_does_not_change_a_call(queue, run):
    program = queue.compile("""
    __device__ int pick(double) { return 1; }
    __global__ void k(const int* in, int* out, int n) { out[0] = pick(1.0f); }
    __device__ int pick(float) { return 2; }
    """)
    assert run(program["k"], 1)[0] == 1
