"""Kernels give the right bytes when they run a warp at a time, and say how they run."""

import re
from pathlib import Path

import numpy as np
import pytest
import random_kernels

import usmrt
from usmrt.cpu.compiler.warps import values

WHOLE_LANGUAGE = Path(__file__).with_name("whole_language.hip")
CONTROL_FLOW = Path(__file__).with_name("control_flow.hip")
AS_WRITTEN = ["-fno-split-kernels"]

T = np.arange(64)
FACTORIALS = 64 * np.array([1, 1, 2, 6])[T % 4]
EXPECTED = {
    "destructor": 0 * T + 22,
    "elvis": T + 1,
    "braces": T,
    "halves": np.full(64, 4, np.float16).view(np.int32),
    "scaled": 0 * T + 32,
    "fused": 0 * T + 32,
    "points_to_itself": T,
    "member_points_to_itself": T,
    "own_store_then_load": np.stack([T + 1, 2 * T + 2], 1),
    "component": np.stack([T + 5, 0 * T + 7], 1),
    "in_place": np.stack([T + 1, 2 * T + 2], 1),
    "mutable_member": T + 5,
    "const_cast_away": T + 1,
    "one_shared_word": 0 * T + 3,
    "stores_before_it_returns": np.where(T % 2, 0, T + 1),
    "address_of_an_index": T + np.where(T % 2, 1, 64),
    "local_arrays": 10 * T + T % 2 * (5 * T + 9 * (T % 5)),
    "index_wraps_within_a_warp": T[10:] >= 16,
    "recursion_and_pointers_to_functions": np.where(T % 2, 3 * FACTORIALS, 2 * FACTORIALS + T),
    "casts_saturate": [[-1, 0, 2**31 - 1, -(2**31)] * 16, [0, 0, 3 * 10**9 >> 8, 0] * 16],
    "warp_in_step": T % 32 + 1,
    "lock_within_a_warp": [3 * 64],
    "spins_on_a_later_thread": T + 1,
    "spins_on_a_volatile_flag": T + 1,
    "lock_and_shuffle": 0 * T + 64,
    "meets_across_a_branch": np.where(T % 2, T - 1, -T - 1),
    "enters_a_loop_midway": np.where(T % 2, 34, 44),
}
# The others run as vectors. The line is the first of the kernel's that holds this text.
REASONS = {
    "lock_within_a_warp": ("single threads", "while", "ends a loop that may wait"),
    "spins_on_a_later_thread": ("single threads", "while", "ends a loop that may wait"),
    "spins_on_a_volatile_flag": ("fibres", "while", "ends a loop that may wait"),
    "lock_and_shuffle": ("fibres", "while", "ends a loop that may wait"),
    "meets_across_a_branch": ("fibres", None, "has a warp operation that may meet one on another"),
    "enters_a_loop_midway": ("plain loops", None, "ends a loop that can be entered in two places"),
}


@pytest.fixture(scope="module")
def q():
    with usmrt.Context("cpu") as context:
        yield usmrt.Queue(context=context)


@pytest.fixture(scope="module")
def whole_language(q):
    return [q.compile(WHOLE_LANGUAGE, options=options) for options in ([], AS_WRITTEN)]


def test_every_kernel_has_an_expected_result(whole_language):
    assert set(whole_language[0].kernels) == set(EXPECTED)


@pytest.mark.parametrize("name", EXPECTED)
def test_the_whole_language(q, whole_language, name):
    expected = np.zeros(128, np.int32)
    expected[: np.size(EXPECTED[name])] = np.ravel(EXPECTED[name])
    # Plain loops run a block's threads in order, so there one cannot wait for a later one.
    for program in whole_language[: 1 if name == "spins_on_a_later_thread" else 2]:
        out = q.zeros(128, np.int32)
        q.launch(program[name], 1, 64, out, 0)
        np.testing.assert_array_equal(out.to_host(), expected, program[name].execution)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_kernel_says_how_it_runs_and_why(whole_language, name):
    execution = whole_language[0][name].execution
    assert "-fno-split-kernels" in whole_language[1][name].execution
    if name not in REASONS:
        assert re.match(
            r"(split at its barriers into )?loops over vectors of \d+ threads", execution
        )
        return
    way, text, reason = REASONS[name]
    source, line = WHOLE_LANGUAGE.read_text(), r"\d+"
    if text:
        line = source.count("\n", 0, source.index(text, source.index(f"({name})"))) + 1
    assert re.search(f"{way}: line {line} {reason}", execution)


@pytest.fixture(scope="module")
def control_flow(q):
    return [q.compile(CONTROL_FLOW, options=options) for options in ([], AS_WRITTEN)]


@pytest.mark.parametrize("name", re.findall(r"^KERNEL\((\w+)\)", CONTROL_FLOW.read_text(), re.M))
def test_both_ways_give_the_same_bytes(q, control_flow, name):
    assert "loops over" in control_flow[0][name].execution
    for block in [1, 7, 64, 250, 1024, (16, 16), (5, 3, 2), (1, 9)]:
        threads = 3 * int(np.prod(block))
        numbers = np.random.default_rng(threads).integers(0, 1000, 4 * threads + 2048, np.int32)
        given, outputs = q.asarray(numbers), [q.zeros(numbers.size, np.int32) for _ in range(2)]
        for program, out in zip(control_flow, outputs, strict=True):
            q.launch(program[name], 3, block, given, out, threads - threads // 7, shared=8192)
        assert outputs[1].numpy().any()
        np.testing.assert_array_equal(outputs[0].numpy(), outputs[1].numpy(), f"block {block}")


def test_random_kernels_agree_with_unoptimised_fibres(q):
    """CI runs hundreds more, with both widths of warp."""
    different, executions = random_kernels.compare(q, range(8))
    assert not different
    assert sum("vectors" in text for text in executions) >= 6


def test_a_loops_result_is_kept_in_a_kernel_that_also_spins(q):
    different, executions = random_kernels.compare(q, [10652, 12248])
    assert not different and all("vectors" in text for text in executions)


def test_the_comparison_notices_a_broken_mask(q, monkeypatch, tmp_path):
    monkeypatch.setenv("USMRT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(values.Values, "blend", lambda self, kind, mask, chosen, other: chosen)
    assert random_kernels.compare(q, [1, 3])[0]


ADDS = """
#define X (blockIdx.x * blockDim.x + threadIdx.x)
#define KERNEL(name) __global__ void name(const int* in, int* out, int n)
KERNEL(to_few) { if (X < n) atomicAdd(&out[in[X] % 100], in[X] - 500); }
KERNEL(to_many) { if (X < n) atomicAdd(out + (in[X] * 77 + X) % n, 1); }
KERNEL(to_one) { if (X < n) atomicAdd(out, in[X]); }
KERNEL(extremes) { if (X < n) atomicMin(out, -in[X]), atomicMax(out + 1 + X % 3, in[X]); }
KERNEL(read_back) { if (X < n) atomicAdd(&out[X], 3), out[X] *= 2; }
KERNEL(ticket) { if (X < n && atomicAdd(out, 1) == 5) atomicAdd(out + 1, 1); }
"""


def test_cheaper_atomics_are_exact(q):
    programs = [q.compile(ADDS, options=options) for options in ([], AS_WRITTEN)]
    for grid, block in [(5, 7), (4400, 48)]:
        n = grid * block - 5
        given = q.asarray(np.random.default_rng(n).integers(0, 1000, n, np.int32))
        for name in programs[0].kernels:
            outputs = [q.zeros(n, np.int32) for _ in programs]
            for program, out in zip(programs, outputs, strict=True):
                q.launch(program[name], grid, block, given, out, n)
            assert outputs[1].numpy().any()
            np.testing.assert_array_equal(outputs[0].numpy(), outputs[1].numpy(), name)
    with pytest.raises(usmrt.KernelError, match="null"):
        q.launch(programs[0]["to_few"], 4400, 48, given, None, n).wait()


def test_a_lane_that_is_off_touches_no_memory_and_divides_by_nothing(rig):
    module = rig.compile("""__global__ void k(int* last, int n) {
        int i = threadIdx.x;
        if (i < n) last[i] = 60 / (n - i) + last[i] + ((char*)last)[4 * i] + last[i / (n - i) % n];
    }""")
    page = rig.zeros(1024)  # the page after it is not mapped
    module.run("k", 1, 32, page[-3:], 3)
    assert page[-4:].tolist() == [0, 20, 30, 60]


def test_maths_on_vectors_is_accurate(q):
    names = {"exp": np.exp, "log": np.log, "sin": np.sin, "tanh": np.tanh, "cbrt": np.cbrt}
    calls = "".join(f"out[{at} * 100 + i] = {name}(x[i]);" for at, name in enumerate(names))
    program = q.compile(f"""template <class T> __global__ void k(const T* x, T* out) {{
        int i = threadIdx.x;
        if (i % 7) {{ {calls} }}
    }}""")
    for kind, dtype in (("float", np.float32), ("double", np.float64)):
        x, out = np.linspace(0.1, 20, 100, dtype=dtype), q.zeros((len(names), 100), dtype)
        q.launch(program[f"k<{kind}>"], 1, 100, q.asarray(x), out)
        exact = np.array([function(x.astype(np.longdouble)) for function in names.values()])
        expected = (exact * (np.arange(100) % 7 != 0)).astype(dtype) + 0
        np.testing.assert_array_max_ulp(out.to_host(), expected, 4)


def test_many_scattered_accesses_are_made_a_thread_at_a_time(q):
    terms = " + ".join(f"a[threadIdx.x * BY + {at}]" for at in range(48))
    source = f"__global__ void k(const int* a, int* out) {{ out[threadIdx.x] = {terms}; }}"
    numbers, out = np.arange(1000, dtype=np.int32), q.zeros(64, np.int32)
    for stride, way in ((1, "vectors of"), (7, "single threads: line 1 has the first of 48")):
        kernel = q.compile(source, options=[f"-DBY={stride}"])["k"]
        q.launch(kernel, 1, 64, q.asarray(numbers), out)
        assert way in kernel.execution
        np.testing.assert_array_equal(out.to_host(), 48 * stride * T + sum(range(48)))


@pytest.mark.parametrize(
    "body",
    [
        "for (int i = 0; i < n; ++i) x = x * x + 1; x += TERMS;",
        "for (int i = 0; i < n; ++i) { x = x * x + 1; if (x == 12345) x += TERMS; }",
    ],
    ids=["after the loop", "seldom in the loop"],
)
def test_a_loop_of_arithmetic_keeps_its_vectors_beside_scattered_accesses(q, body):
    terms = " + ".join(f"a[x * 7 + {at}]" for at in range(48))
    source = f"""__global__ void k(const unsigned* a, unsigned* out, int n) {{
        unsigned x = out[threadIdx.x]; {body.replace("TERMS", terms)} out[threadIdx.x] = x; }}"""
    assert "vectors of" in q.compile(source)["k"].execution


def test_a_large_stride_makes_no_more_code(rig):
    source = "__global__ void k(float* c, float* a) { c[AT] = a[AT * BY] + a[AT * BY + 1]; }"
    usual, large = (
        len(rig.compile(source, ["-DAT=(int)threadIdx.x", f"-DBY={stride}"]).build.image.code)
        for stride in (4095, 1024)
    )
    assert large < 1.5 * usual
