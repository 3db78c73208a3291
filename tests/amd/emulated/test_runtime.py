"""What AMD's runtime would do differently, if usmrt left it to."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import usmrt

from . import machine, raw_hip
from .machine import only_on

# Each kernel ends only once all eight have started.
EIGHT_AT_ONCE = """
    import ctypes, os
    import numpy as np, usmrt
    if {is_started_by_another}:
        hip, stream = ctypes.CDLL(os.environ["USMRT_HIP_LIBRARY"]), ctypes.c_void_p()
        assert hip.hipStreamCreate(ctypes.byref(stream)) == 0
    q = usmrt.Queue("amd")
    meet = q.compile('''__global__ void meet(unsigned* arrived, unsigned* seen, int polls) {{
        atomicAdd(arrived, 1);
        while (polls-- && *(volatile unsigned*)arrived < 8) {{}}
        *seen = *(volatile unsigned*)arrived;
    }}''')["meet"]
    arrived, seen = q.zeros(1, np.uint32, "device"), q.zeros(8, np.uint32, "device")
    for index in range(8):
        q.launch(meet, 1, 1, arrived, seen[index : index + 1], {polls}, any_order=True)
    q.wait()
    print(seen.to_host().min(), os.environ.get("GPU_MAX_HW_QUEUES"))
"""


@only_on("single")
@pytest.mark.parametrize("is_started_by_another", [False, True])
def test_eight_kernels_run_at_once_with_no_variable_set(is_started_by_another, monkeypatch):
    monkeypatch.delenv("GPU_MAX_HW_QUEUES", raising=False)
    script = EIGHT_AT_ONCE.format(is_started_by_another=is_started_by_another, polls=10**8)
    result = machine.run_script(script)
    assert result.stdout == "8 None\n", result.stderr


@only_on("single")
def test_the_users_own_limit_on_hardware_queues_is_kept():
    script = EIGHT_AT_ONCE.format(is_started_by_another=False, polls=10**4)
    result = machine.run_script(script, GPU_MAX_HW_QUEUES="1")
    assert result.stdout == "1 1\n", result.stderr


WAIT = """__global__ void wait(volatile int* words) {
    for (int polls = 0; polls < 20000000 && !words[0]; ++polls) {}
    words[1] = words[0];
}"""


@only_on("single", "no-hmm")
@pytest.mark.parametrize("kind", ["shared", "host"])
def test_a_replay_of_copies_and_fills_does_not_hold_up_its_caller(q, kind):
    a, b, words = (q.zeros(8, np.int32, each) for each in (kind, kind, "host"))
    with q.capture() as graph:
        q.fill(a, 3)
        q.copy(b[::2], a[:4])
    flag = words.numpy()
    q.launch(q.compile(WAIT)["wait"], 1, 1, words)
    q.replay(graph)
    flag[0] = 1
    assert (words[1], b.to_host().tolist()) == (1, [3, 0] * 4)


def slices(length):
    return st.builds(slice, st.integers(0, 2), st.just(length), st.sampled_from([1, 1, 2, 3]))


@only_on("single")
@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.sampled_from(["u1", "u2", "u4", "u8", "c16"]),
    st.sampled_from(["shared", "host"]),
    st.tuples(slices(4), slices(5), slices(48)),
)
def test_a_graphs_copy_moves_exactly_its_bytes(dtype, kind, box):
    q = usmrt.Queue("amd")
    data = (np.arange(4 * 5 * 48) % 251 + 1).astype(dtype).reshape(4, 5, 48)
    source, spread = q.asarray(data, kind), q.zeros(data.shape, dtype, kind)
    packed = q.zeros(data[box].shape, dtype, "host")
    with q.capture() as graph:
        q.copy(packed, source[box])
        q.copy(spread[box], packed)
    q.replay(graph)
    expected = np.zeros_like(data)
    expected[box] = data[box]
    np.testing.assert_array_equal(spread.to_host(), expected)


RECURSIVE = """
__device__ __noinline__ int depth(volatile int* above, int left) {
    volatile int frame[8] = {*above + 1};
    return left ? depth(frame, left - 1) + frame[1] : frame[0];
}
__global__ void descend(int* out, int levels) { *out = depth(out, levels - 1); }
"""


@only_on("single")
def test_a_kernel_may_recurse_beyond_the_stack_that_hip_starts_with(q):
    out = q.zeros(1, np.int32)
    q.launch(q.compile(RECURSIVE)["descend"], 1, 1, out, 150)
    assert out[0] == 150


HALVES = """
__global__ void convert(const __half* h, const int* n, long long* whole, float* rounded) {
    int i = threadIdx.x;
    long long wholes[] = {__half2int_rn(h[i]), __half2ll_rd(h[i]), __half2short_ru(h[i]),
                          __half2uint_rz(h[i]), __hadd(n[i], n[i] ^ 5), __urhadd(n[i], ~0u)};
    __half halves[] = {__int2half_rd(n[i] >> 16), __int2half_ru(n[i] >> 16), __hadd(h[i], h[i])};
    for (int k = 0; k < 6; ++k) whole[6 * i + k] = wholes[k];
    for (int k = 0; k < 3; ++k) rounded[3 * i + k] = halves[k];
}
"""


@only_on("single")
def test_intrinsics_that_amds_headers_get_wrong(q):
    generator = np.random.default_rng(0)
    h = generator.uniform(-40, 40, 64).astype("f2")
    n = generator.integers(-(2**31), 2**31, 64)
    whole, rounded = q.zeros((64, 6), np.int64), q.zeros((64, 3), np.float32)
    inputs = q.asarray(h), q.asarray(n.astype("i4"))
    q.launch(q.compile(HALVES)["convert"], 1, 64, *inputs, whole, rounded)

    to_whole = [np.rint(h), np.floor(h), np.ceil(h), np.trunc(h).clip(0)]
    averages = [n + (n ^ 5) >> 1, n % 2**32 + 2**32 >> 1]
    np.testing.assert_array_equal(whole.to_host().T, [*to_whole, *averages])
    step = 2.0 ** (np.frexp(n >> 16)[1] - 11).clip(0)
    down, up = np.floor((n >> 16) / step) * step, np.ceil((n >> 16) / step) * step
    np.testing.assert_array_equal(rounded.to_host().T, [down, up, h + h])


OWN_ATOMICS = """
__device__ float atomicMax(float* address, float) { return *address = -1; }
template <class T> __device__ T atomicMin(T* address, T) { return *address = -2; }
__global__ void k(float* real, int* whole) {
    atomicMax(&real[0], 5.0f);
    atomicMin(&real[1], 5.0f);
    atomicMin(whole, -7);
}
"""


@only_on("single")
def test_a_program_may_define_the_atomics_that_cuda_lacks(q):
    real, whole = q.zeros(2, np.float32), q.zeros(1, np.int32)
    q.launch(q.compile(OWN_ATOMICS)["k"], 1, 1, real, whole)
    assert (real.to_host().tolist(), whole[0]) == ([-1, -2], -7)


def test_the_list_of_devices_says_what_protects_atomics():
    listing = machine.run_script("from usmrt.cli import main; main(['devices'])").stdout
    assert "compiler: hiprtc" in listing
    assert ("atomics: the bus has none" in listing) == (machine.NAME == "no-pcie-atomics")
    assert ("by compare-and-swap" in listing) == (machine.NAME != "no-pcie-atomics")
    assert ("has no XGMI link" in listing) == (machine.NAME == "unlinked-pair")


@only_on("single")
def test_a_larger_stack_is_given_or_refused():
    result = machine.run_script(f"""
        import usmrt
        usmrt.Context("amd", stack_size="16K")
        q = usmrt.Queue(context=usmrt.Context("amd", stack_size="100K"))
        out = q.zeros(1, "int32")
        q.launch(q.compile({RECURSIVE!r})["descend"], 1, 1, out, 1000)
        print(out[0])
    """)
    if raw_hip.version() >= (6, 4):
        assert result.stdout == "1000\n", result.stderr
    else:
        assert "stack_size of 102400 bytes is too large: amd:0 allows 16384" in result.stderr
    with pytest.raises(usmrt.ArgumentError, match="stack_size of 1048576 bytes"):
        usmrt.Context("amd", stack_size="1M")


@only_on("no-pcie-atomics")
def test_a_kernel_that_calls_the_host_is_refused_with_the_cause(q):
    kernel = q.compile('__global__ void k() { printf("%d", threadIdx.x); }')["k"]
    with pytest.raises(usmrt.DeviceError, match="needs PCIe atomics"):
        q.launch(kernel, 1, 1).wait()


@only_on("single")
@pytest.mark.parametrize("order", ["usmrt.Queue(); import torch", "import torch; usmrt.Queue()"])
def test_a_process_shares_pytorchs_runtime_whichever_comes_first(tmp_path, monkeypatch, order):
    runtime = Path(os.environ["USMRT_HIP_LIBRARY"])
    bundled = tmp_path / "torch" / "lib"
    bundled.mkdir(parents=True)
    for library in runtime.parent.glob("*.so*"):
        if not library.name.startswith("libamdhip64"):
            (bundled / library.name).symlink_to(library)
    own = shutil.copy(runtime, bundled / "libamdhip64.so")
    (bundled.parent / "__init__.py").write_text(f"import ctypes; ctypes.CDLL({str(own)!r})")
    monkeypatch.delenv("USMRT_HIP_LIBRARY")
    script = f"""
        import usmrt
        {order}
        print(*{{line.split()[-1] for line in open("/proc/self/maps") if "libamdhip64" in line}})
    """
    variables = {"PYTHONPATH": str(tmp_path), "ROCM_PATH": str(runtime.parents[1])}
    result = machine.run_script(script, **variables)
    assert result.stdout == f"{own}\n", result.stderr
