"""Every Adapter method, directly, on the platform that USMRT_DEVICE names (by default, cpu)."""

from __future__ import annotations

import ctypes
import os
import re
import struct
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest

from usmrt import compiler
from usmrt.adapter import (
    CHECK,
    DEVICE_HEAP,
    GRAPHS,
    HOST,
    HOST_ATOMICS,
    KERNELS,
    MANAGED_MEMORY,
    MIRRORED_MEMORY,
    Copy,
    Fill,
    Launch,
    Prefetch,
    Unavailable,
)
from usmrt.adapters import hip
from usmrt.adapters.hip.graphs import SEGMENT_NODES
from usmrt.errors import (
    AllocationError,
    ArgumentError,
    CompileError,
    DeviceError,
    Error,
    LaunchError,
    PointerError,
    UnknownNameError,
)

HERE = Path(__file__).parent
PATIENCE = 30  # seconds after which a wait counts as a hang
MIB = 1 << 20

SOURCE = """
__device__ int total = 5;
static __device__ int hidden = 7;

__global__ void add(int* values, int amount) {
    atomicAdd(&values[blockIdx.x * blockDim.x + threadIdx.x], amount);
}

// Unlike additions, these steps give another result in any other order.
__global__ void step(unsigned* value, unsigned digit) { *value = *value * 31 + digit; }

__global__ void mixed(char a, double b, short c, double* out, float d) {
    out[0] = a; out[1] = b; out[2] = c; out[3] = d;
}

__global__ void shape(unsigned* out) {
    out[0] = gridDim.x; out[1] = gridDim.y; out[2] = gridDim.z;
    out[3] = blockDim.x; out[4] = blockDim.y; out[5] = blockDim.z;
}

__global__ void count(unsigned* counters) {
    atomicAdd(&counters[0], 1u);
    atomicMax(&counters[1], blockIdx.x * blockDim.x + threadIdx.x);
    atomicXor(&counters[2], blockIdx.x * blockDim.x + threadIdx.x + 1);
}

__global__ void __launch_bounds__(128) fill_shared(int* out, int length) {
    __shared__ int fixed[256];
    extern __shared__ int cells[];
    fixed[threadIdx.x] = 1;
    for (int i = threadIdx.x; i < length; i += blockDim.x) cells[i] = i;
    __syncthreads();
    if (threadIdx.x == 0) *out = cells[length - 1] + fixed[blockDim.x - 1];
}

__global__ void bump() { total += hidden++; }

__global__ void follow(int** slot) { **slot += 1; }

// Holds its stream until the host opens the gate. It gives up after some seconds, and says so.
__global__ void hold(volatile int* gate, long long looks) {
    while (gate[0] == 0 && --looks > 0) {}
    gate[1] = gate[0] == 0;
}
"""


class Bench:
    """One device, one stream, and resources that are given back when a test ends."""

    def __init__(self):
        name, _, index = os.environ.get("USMRT_DEVICE", "cpu").lower().partition(":")
        self.adapter = _load(("amd", "nvidia") if name == "gpu" else (name or "cpu",))
        self.device = int(index or 0)
        self.info = self.adapter.devices()[self.device]
        self.stream = self.adapter.create_stream(self.device)
        self.cleanup = ExitStack()

    def call(self, method, *arguments):
        return getattr(self.adapter, method)(self.device, *arguments)

    def need(self, capability):
        if capability not in self.info.capabilities:
            pytest.skip(f"{self.info.name} lacks {capability}")

    def load(self, source):
        toolchain = self.call("toolchain", False)
        image = compiler.build(compiler.Source.load(source), toolchain).image
        module = self.call("load_module", image.code)
        return module, image.symbols

    def allocate(self, memory, nbytes):
        address = self.call("allocate", memory, nbytes)
        self.cleanup.callback(self.call, "free", memory, address)
        self.cleanup.callback(self.finish)
        return address

    def pinned(self, count, dtype=np.int32):
        array = view(self.allocate("pinned", count * np.dtype(dtype).itemsize), count, dtype)
        array[:] = 0
        return array

    def zeros(self, count):
        address = self.allocate("device", 4 * count)
        self.run(Fill(address, bytes(4), count))
        return address

    def read(self, address, count, dtype=np.int32):
        result = self.pinned(count, dtype)
        self.run(Copy(result.ctypes.data, address, result.nbytes))
        return result.copy()

    def new_stream(self):
        stream = self.call("create_stream")
        self.cleanup.callback(self.call, "destroy_stream", stream)
        self.cleanup.callback(self.finish, stream)
        return stream

    def new_graph(self, nodes):
        graph = self.call("create_graph", nodes)
        self.cleanup.callback(self.call, "destroy_graph", graph)
        self.cleanup.callback(self.finish)
        return graph

    def record(self, stream=None, timed=False):
        event = self.call("create_event", timed)
        self.cleanup.callback(self.call, "destroy_event", event)
        self.call("record_event", stream or self.stream, event)
        return event

    def finish(self, stream=None):
        event = self.call("create_event", False)
        self.call("record_event", stream or self.stream, event)
        assert self.call("wait_event", event, PATIENCE), "the stream did not finish"
        self.call("destroy_event", event)

    def submit(self, command, stream=None):
        self.call("enqueue", stream or self.stream, command)

    def run(self, *commands):
        for command in commands:
            self.submit(command)
        self.finish()

    def replay(self, graph):
        self.call("launch_graph", self.stream, graph)
        self.finish()

    def launch(self, name, layout="", *values, grid=(1, 1, 1), block=(1, 1, 1), shared=0):
        """`layout` spells the parameters as the struct module does."""
        offsets = tuple(
            struct.calcsize(layout[: index + 1]) - struct.calcsize(code)
            for index, code in enumerate(layout)
        )
        arguments = struct.pack(layout, *values)
        return Launch(name, self.functions[name].handle, grid, block, shared, arguments, offsets)

    @contextmanager
    def held(self):
        """Nothing put on the stream inside the block starts before the block ends."""
        gate = self.pinned(2)
        looks = 5_000_000 if self.info.is_gpu else 30_000_000_000  # a GPU's crosses the bus
        self.submit(self.launch("hold", "Pq", gate.ctypes.data, looks))
        try:
            yield
        finally:
            gate[0] = 1
            self.finish()
        assert not gate[1], "a call made the host wait for the stream"


def _load(names):
    for name in names[:-1]:
        try:
            return hip.load(name)
        except Unavailable:
            continue
    return hip.load(names[-1])


def view(address, count, dtype=np.int32):
    nbytes = count * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * nbytes).from_address(address), dtype)


def steps(digits, value=0):
    for digit in digits:
        value = (value * 31 + digit) % 2**32
    return value


def run_alone(body):
    """Runs code in a process of its own, with `bench` defined, and gives its output."""
    script = "from test_adapter import *\nbench = Bench()\n" + textwrap.dedent(body)
    path = os.pathsep.join([str(HERE), str(Path(hip.__file__).parents[3]), *sys.path])
    result = subprocess.run(
        [sys.executable, "-c", script],
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=4 * PATIENCE,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def loaded_bench():
    bench = Bench()
    bench.module, bench.symbols = bench.load(SOURCE)
    bench.functions = {
        name: bench.call("function", bench.module, symbol)
        for name, symbol in bench.symbols.items()
        if name not in ("total", "hidden")
    }
    yield bench
    bench.call("unload_module", bench.module)
    bench.call("destroy_stream", bench.stream)


@pytest.fixture
def bench(loaded_bench):
    with loaded_bench.cleanup:
        yield loaded_bench


@pytest.fixture(params=["device", "pinned", "managed"])
def memory(request, bench):
    if request.param == "managed":
        bench.need(MANAGED_MEMORY)
    return request.param


# Devices and memory


def test_device_is_described(bench):
    info = bench.info
    assert info.name and KERNELS in info.capabilities, info
    assert info.is_gpu == (bench.adapter.name != "cpu")
    assert info.total_memory > MIB and info.compute_units >= 1, info
    assert info.warp_size <= info.max_block_size <= info.max_threads_per_unit, info
    assert info.max_shared_memory >= 48 * 1024 and min(info.max_grid) >= 65535, info
    assert info.mirrors_by_default == (bench.adapter.name == "nvidia")


@pytest.mark.parametrize("device", [-1, 999])
def test_unknown_device_is_refused(bench, device):
    with pytest.raises(DeviceError, match=f"no device {device}"):
        bench.adapter.create_stream(device)


def test_memory_is_aligned_and_kernels_reach_it(bench, memory):
    address = bench.allocate(memory, 1000)
    assert address % 256 == 0
    add = bench.launch("add", "Pi", address, 3, grid=(2, 1, 1), block=(125, 1, 1))
    bench.run(Fill(address, struct.pack("i", 4), 250), add)
    assert bench.read(address, 250).tolist() == [7] * 250


@pytest.mark.parametrize("nbytes", [0, -1, 2**55, 2**64])
def test_impossible_size_is_refused(bench, memory, nbytes):
    with pytest.raises(AllocationError, match=str(nbytes)):
        bench.call("allocate", memory, nbytes)
    assert bench.read(bench.zeros(1), 1) == 0


def test_managed_memory_can_be_forbidden(bench, monkeypatch):
    monkeypatch.setenv("USMRT_MANAGED", "0")
    adapter = hip.load(bench.adapter.name)
    assert not any(MANAGED_MEMORY in info.capabilities for info in adapter.devices())
    for refusing in (adapter, bench.adapter):
        monkeypatch.setattr(refusing._api, "hipMallocManaged", pytest.fail, raising=False)
        with pytest.raises(DeviceError, match="USMRT_MANAGED=0"):
            refusing.allocate(bench.device, "managed", 4096)


def test_prefetch_and_advice(bench):
    bench.need(MANAGED_MEMORY)
    address = bench.allocate("managed", 8192)
    view(address, 2048)[:] = 1
    for advice in ("read_mostly", "preferred_location", "accessed_by"):
        bench.call("advise", address, 8192, advice)
        bench.call("advise", address, 8192, "unset_" + advice)
    add = bench.launch("add", "Pi", address, 2, grid=(8, 1, 1), block=(256, 1, 1))
    bench.run(Prefetch(address, 8192, bench.device), add, Prefetch(address, 8192, HOST))
    assert (view(address, 2048) == 3).all()
    with pytest.raises(PointerError, match="hipMemPrefetchAsync"):
        bench.submit(Prefetch(address, 1 << 40, bench.device))
    with pytest.raises(ArgumentError, match="'often'"):
        bench.call("advise", address, 8192, "often")


def test_atomics_on_host_memory(bench):
    bench.need(HOST_ATOMICS)
    counters = bench.pinned(3, np.uint32)
    bench.run(bench.launch("count", "P", counters.ctypes.data, grid=(64, 1, 1), block=(256, 1, 1)))
    assert counters.tolist() == [16384, 16383, 16384]


def test_peer_access(bench):
    assert bench.call("enable_peer_access", bench.device)
    for peer in range(len(bench.adapter.devices())):
        if peer != bench.device and bench.call("enable_peer_access", peer):
            assert bench.call("enable_peer_access", peer), "asking twice must give the same answer"
            address = bench.adapter.allocate(peer, "device", 4)
            bench.run(Fill(address, bytes(4), 1), bench.launch("add", "Pi", address, 9))
            assert bench.read(address, 1) == 9
            bench.adapter.free(peer, "device", address)
    with pytest.raises(DeviceError, match="no device 999"):
        bench.call("enable_peer_access", 999)


# Fills and copies


@pytest.mark.parametrize("pattern", [b"\xfe", b"\x01\xfe", b"\x01\x02\x03\xfe"])
@pytest.mark.parametrize("in_graph", [False, True])
def test_fill(bench, memory, pattern, in_graph):
    address = bench.allocate(memory, 64)
    commands = [Fill(address, b"\0", 64), Fill(address + 4, pattern, 5), Fill(address, pattern, 0)]
    _perform(bench, commands, in_graph)
    assert bench.read(address, 64, np.uint8).tobytes() == (bytes(4) + pattern * 5).ljust(64, b"\0")


def _perform(bench, commands, in_graph):
    if not in_graph:
        bench.run(*commands)
        return
    bench.need(GRAPHS)
    chain = [(command, [index - 1] if index else []) for index, command in enumerate(commands)]
    bench.replay(bench.new_graph(chain))


# Parts of a (4, 6, 10) array and of a (5, 7, 13) one. The first of each pair ends on its last byte.
_REGIONS = {
    "linear": (np.s_[3:, 5:, 1:], np.s_[1:2, 2:3, 3:12]),
    "rows": (np.s_[3:, 1:, 3:], np.s_[1:2, :5, 2:9]),
    "one row of each plane": (np.s_[:, 5:, 3:], np.s_[1:, 2:3, :7]),
    "box": (np.s_[1:, 2:, 3:], np.s_[:3, 1:5, 2:9]),
    "whole": (np.s_[:, :, :], np.s_[:4, :6, :10]),
}


def _copy_between(destination, destination_address, source, source_address):
    """The Copy for two slices, if the arrays that they are cut from lay at those addresses."""
    depth, height, width = source.shape
    return Copy(
        destination_address + destination.ctypes.data - destination.base.ctypes.data,
        source_address + source.ctypes.data - source.base.ctypes.data,
        *(width, height, depth),
        destination.strides[1::-1],
        source.strides[1::-1],
    )


@pytest.mark.parametrize("other_memory", ["device", "pinned"])
@pytest.mark.parametrize("in_graph", [False, True])
def test_copies_of_every_shape(bench, memory, other_memory, in_graph):
    random = np.random.default_rng(1)
    addresses = bench.allocate(memory, 240), bench.allocate(other_memory, 455)
    staging = bench.pinned(240, np.uint8), bench.pinned(455, np.uint8)
    for name, regions in _REGIONS.items():
        for to, origin in ((0, 1), (1, 0)):
            models = [
                random.integers(256, size=s, dtype=np.uint8) for s in ((4, 6, 10), (5, 7, 13))
            ]
            for address, stage, model in zip(addresses, staging, models, strict=True):
                stage[:] = model.ravel()
                bench.run(Copy(address, stage.ctypes.data, stage.size))
            destination, source = models[to][regions[to]], models[origin][regions[origin]]
            copy = _copy_between(destination, addresses[to], source, addresses[origin])
            _perform(bench, [copy], in_graph)
            destination[...] = source
            result = bench.read(addresses[to], models[to].size, np.uint8)
            assert (result == models[to].ravel()).all(), f"{name}: {copy}"


@pytest.mark.parametrize("in_graph", [False, True])
def test_copy_with_more_rows_than_a_grid_has(bench, in_graph):
    rows = 70_000
    host, device, packed = bench.pinned(2 * rows), bench.zeros(3 * rows), bench.zeros(rows)
    host[:] = np.arange(2 * rows)
    upload = Copy(device, host.ctypes.data, 4, rows, 1, (12, 0), (8, 0))
    _perform(bench, [upload, Copy(packed, device, 4, rows, 1, (4, 0), (12, 0))], in_graph)
    assert (bench.read(packed, rows) == host[::2]).all()


@pytest.mark.parametrize("in_graph", [False, True])
def test_copy_with_a_pitch_beyond_the_limit(bench, in_graph):
    pitch = 2**31 + 4096
    if bench.info.total_memory < 4 * pitch:
        pytest.skip("the device is too small")
    wide, host = bench.allocate("device", pitch + 4), bench.pinned(4)
    host[:2] = 11, 12
    there = Copy(wide, host.ctypes.data, 4, 2, 1, (pitch, 0), (4, 0))
    back = Copy(host.ctypes.data + 8, wide, 4, 2, 1, (4, 0), (pitch, 0))
    _perform(bench, [there, back], in_graph)
    assert host.tolist() == [11, 12, 11, 12]


@pytest.mark.parametrize("source_memory", ["device", "pinned"])
@pytest.mark.parametrize("destination_memory", ["device", "pinned"])
def test_copies_and_fills_do_not_block_the_host(bench, source_memory, destination_memory):
    source = bench.allocate(source_memory, MIB)
    destination = bench.allocate(destination_memory, MIB)
    with bench.held():
        bench.submit(Fill(source, b"\x05", MIB))
        bench.submit(Copy(destination, source, MIB))
        bench.submit(Fill(source, b"\x06", MIB))
        bench.submit(Copy(destination, source, 2, 2, 2, (4, 16), (8, 64)))
    expected = np.full(MIB, 5)
    expected[[0, 1, 4, 5, 16, 17, 20, 21]] = 6
    assert (bench.read(destination, MIB, np.uint8) == expected).all()


def test_large_copy_within_pinned_memory(bench):
    source, destination = (bench.pinned(9 * MIB + 3) for _ in range(2))
    source[:] = np.arange(source.size)
    with bench.held():
        bench.submit(Copy(destination.ctypes.data, source.ctypes.data, source.nbytes))
    assert (destination == source).all()


def test_bad_fills_and_copies_are_refused(bench):
    address = bench.zeros(4)
    with pytest.raises(ArgumentError, match="not 3"):
        bench.submit(Fill(address, b"abc", 1))
    with pytest.raises(PointerError, match="-4 bytes"):
        bench.submit(Copy(address, address + 8, -4))
    with pytest.raises(PointerError, match="hipMemsetD8Async"):
        bench.submit(Fill(address, b"a", 1 << 40))
    assert not bench.read(address, 4).any()


# Streams and events


def test_streams_are_independent_until_told_to_wait(bench):
    free, waiting = bench.new_stream(), bench.new_stream()
    marks = bench.pinned(2)
    with bench.held():
        first = bench.record()
        bench.call("stream_wait", waiting, first)
        bench.submit(Fill(marks.ctypes.data, b"\x01", 1), waiting)
        bench.submit(Fill(marks.ctypes.data + 4, b"\x01", 1), free)
        second = bench.record(waiting)
        assert not bench.call("wait_event", first, 0)
        assert not bench.call("wait_event", second, 0.02)
        assert marks[0] == 0
        if bench.info.compute_units > 1:
            bench.finish(free)
            assert marks.tolist() == [0, 1]
    assert bench.call("wait_event", second, float("inf"))
    assert marks[0] == 1 and bench.call("wait_event", first, 0)


def test_timed_events_are_in_order(bench):
    with bench.held():
        start = bench.record(timed=True)
        bench.submit(bench.launch("bump"))
    middle = bench.record(timed=True)
    bench.run(bench.launch("bump"))
    end = bench.record(timed=True)
    bench.finish()
    assert 0 < bench.call("elapsed_ns", start, middle) < bench.call("elapsed_ns", start, end)


def test_any_thread_may_call(bench):
    total = bench.zeros(1)

    def work(amount):
        stream = bench.call("create_stream")
        scratch = bench.call("allocate", "device", 4)
        for _ in range(50):
            bench.submit(bench.launch("add", "Pi", total, amount), stream)
        bench.finish(stream)
        bench.call("free", "device", scratch)
        bench.call("destroy_stream", stream)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))
    assert bench.read(total, 1) == 50 * sum(range(8))


# Kernels


def test_arguments_and_shape_reach_the_kernel(bench):
    values, sizes = bench.pinned(4, np.float64), bench.pinned(6)
    bench.run(
        bench.launch("mixed", "bdhPf", 3, 0.25, -7, values.ctypes.data, 1.5),
        bench.launch("shape", "P", sizes.ctypes.data, grid=(2, 3, 4), block=(5, 6, 7)),
    )
    assert values.tolist() == [3, 0.25, -7, 1.5]
    assert sizes.tolist() == [2, 3, 4, 5, 6, 7]


def test_a_kernel_may_use_all_shared_memory(bench):
    function, out = bench.functions["fill_shared"], bench.pinned(1)
    assert (function.max_block_size, function.static_shared) == (128, 1024)
    shared = bench.info.max_shared_memory - function.static_shared
    launch = bench.launch("fill_shared", "Pi", out.ctypes.data, shared // 4, block=(128, 1, 1))
    bench.run(launch._replace(shared=shared))
    assert out[0] == shared // 4


def test_occupancy_falls_as_shared_memory_grows(bench):
    function, most = bench.functions["add"].handle, bench.info.max_shared_memory
    blocks = [bench.call("occupancy", function, 64, shared) for shared in (0, most, most + 1)]
    assert blocks[0] >= blocks[1] >= 1 and blocks[2] == 0, blocks
    assert bench.call("occupancy", function, 2**40, 0) == 0
    with pytest.raises(LaunchError, match="0 threads"):
        bench.call("occupancy", function, 0, 0)


@pytest.mark.parametrize(
    "change",
    [{"block": (4096, 1, 1)}, {"grid": (0, 1, 1)}, {"grid": (-1, 1, 1)}, {"shared": 1 << 30}],
    ids=str,
)
def test_impossible_launch_is_refused(bench, change):
    value = bench.zeros(1)
    launch = bench.launch("add", "Pi", value, 1)
    with pytest.raises(LaunchError, match=re.escape(str(*change.values()))):
        bench.submit(launch._replace(**change))
    bench.run(launch)
    assert bench.read(value, 1) == 1


def test_native_launch_works_on_a_new_thread(bench):
    native, value = bench.call("native_launch"), bench.pinned(1)
    word, unsigned = ctypes.c_size_t, ctypes.c_uint
    activate = ctypes.CFUNCTYPE(ctypes.c_int, word)(native.activate)
    launch = ctypes.CFUNCTYPE(ctypes.c_int, word, *[unsigned] * 7, word, word, word)(native.launch)
    arguments = word(value.ctypes.data), unsigned(6)
    pointers = (word * 2)(*map(ctypes.addressof, arguments))

    def submit(threads):
        shape = (1, 1, 1, threads, 1, 1)
        function = bench.functions["step"].handle
        return activate(native.activate_argument) or launch(
            function, *shape, 0, bench.stream, ctypes.addressof(pointers), 0
        )

    with ThreadPoolExecutor(1) as pool:
        accepted, refused = pool.map(submit, (1, 4096))
    bench.finish()
    assert (accepted, value[0]) == (0, 6)
    assert isinstance(bench.adapter.launch_error(refused), LaunchError)


def test_variables(bench):
    places = [bench.call("variable", bench.module, bench.symbols[n]) for n in ("total", "hidden")]
    (total, _), (hidden, _) = places
    assert [size for _, size in places] == [4, 4]
    start = bench.pinned(2)
    start[:] = 100, 20
    bench.run(Copy(total, start.ctypes.data, 4), Copy(hidden, start.ctypes.data + 4, 4))
    bench.run(bench.launch("bump"))
    assert (bench.read(total, 1), bench.read(hidden, 1)) == (120, 21)


@pytest.mark.parametrize("method", ["function", "variable"])
@pytest.mark.parametrize("symbol", ["absent", "total\0"])
def test_unknown_symbol_is_refused(bench, method, symbol):
    with pytest.raises(UnknownNameError, match=re.escape(repr(symbol))):
        bench.call(method, bench.module, symbol)


@pytest.mark.parametrize(
    "code", [b"", b"nonsense" * 100, Path(sys.executable).read_bytes()[:200]], ids=len
)
def test_code_that_is_no_module_is_refused(bench, code):
    with pytest.raises(Error, match=f"{len(code)} bytes"):
        bench.call("load_module", code)


def test_compile_error_gives_the_users_line(bench):
    with pytest.raises(CompileError, match=r"kernel\.hip[:(]3\b.*missing"):
        bench.load("\n\n__global__ void broken(int* out) { *out = missing; }")


def test_gpu_dialect(bench):
    if not bench.info.is_gpu:
        pytest.skip("the CPU's headers have tests of their own")
    module, symbols = bench.load(HERE / "dialect.hip")
    bench.cleanup.callback(bench.call, "unload_module", module)
    failed_lines = {}
    for name, symbol in symbols.items():
        bench.functions[name] = bench.call("function", module, symbol)
        failed, scratch = bench.zeros(1), bench.zeros(64)
        bench.run(bench.launch(name, "PP", failed, scratch, block=(64, 1, 1), shared=256))
        failed_lines[name] = int(bench.read(failed, 1)[0])
    assert len(failed_lines) == 7 and not any(failed_lines.values()), failed_lines


def test_failed_assertion_is_a_kernel_error(bench):
    if bench.adapter.name == "amd":
        pytest.skip("AMD's runtime ends the process when a kernel faults")
    output = run_alone("""
        module, symbols = bench.load("__global__ void fail(int n) { assert(n == 1); }")
        bench.functions = {"fail": bench.call("function", module, symbols["fail"])}
        address = bench.call("allocate", "device", 4)
        try:
            bench.run(bench.launch("fail", "i", 2))
        except Error as error:
            print(type(error).__name__, error)
        bench.call("free", "device", address)
    """)
    assert "KernelError a kernel failed" in output


def test_heap_size_is_set_and_works_in_a_first_replay(bench):
    bench.need(DEVICE_HEAP)
    bench.need(GRAPHS)
    with pytest.raises(AllocationError, match="-1 bytes"):
        bench.call("set_heap_size", -1)
    # A process of its own, since the size is fixed once any kernel has used the heap.
    output = run_alone("""
        bench.call("set_heap_size", 64 * MIB)
        module, symbols = bench.load('''__global__ void take(size_t* out, size_t size) {
            void* block = malloc(size);
            *out = (size_t)block;
            free(block);
        }''')
        bench.functions = {"take": bench.call("function", module, symbols["take"])}
        out = bench.pinned(1, np.uint64)
        bench.replay(bench.new_graph([(bench.launch("take", "PN", out.ctypes.data, 24 * MIB), [])]))
        print(out[0])
    """)
    assert int(output) != 0


def test_descriptions_follow_the_capability(bench):
    address = bench.zeros(4)
    if CHECK not in bench.info.capabilities:
        with pytest.raises(DeviceError, match="'check'"):
            bench.adapter.describe_allocation(address, 16, True)
        with pytest.raises(DeviceError, match="'check'"):
            bench.adapter.describe_arguments([])
        return
    image = compiler.build(compiler.Source.load(SOURCE), bench.call("toolchain", True)).image
    module = bench.call("load_module", image.code)
    bench.cleanup.callback(bench.call, "unload_module", module)
    checked = bench.call("function", module, image.symbols["add"]).handle
    bench.adapter.describe_allocation(address, 16, True)
    bench.cleanup.callback(bench.adapter.describe_allocation, address, 16, False)
    bench.run(Fill(address, bytes(4), 4))  # a new allocation counts as unwritten
    bench.adapter.describe_arguments([(address, 16, True)])
    bench.run(bench.launch("add", "Pi", address, 1, block=(4, 1, 1))._replace(function=checked))
    assert bench.read(address, 4).tolist() == [1] * 4


# Graphs


def test_graph_follows_its_edges(bench):
    bench.need(GRAPHS)
    values, out = bench.zeros(2), bench.pinned(2, np.uint32)
    nodes = [
        (Fill(values, struct.pack("I", 1), 2), []),
        (bench.launch("step", "PI", values, 2), [0]),
        (bench.launch("step", "PI", values + 4, 3), [0, 0]),
        (None, [1, 2]),
        (bench.launch("bump"), []),
        (bench.launch("step", "PI", values, 4), [3]),
        (Copy(out.ctypes.data, values, 8), [5]),
    ]
    graph = bench.new_graph(nodes)
    for _ in range(2):
        out[:] = 0
        bench.replay(graph)
        assert out.tolist() == [steps([1, 2, 4]), steps([1, 3])]
    bench.replay(bench.new_graph([]))


def test_graph_of_several_segments_keeps_its_order(bench):
    bench.need(GRAPHS)
    value, count = bench.zeros(1), 2 * SEGMENT_NODES + 5
    chain = [(bench.launch("step", "PI", value, i), [i - 1] if i else []) for i in range(count)]
    graph, digits = bench.new_graph(chain), list(range(count))
    if bench.call("update_graph", graph, count - 2, bench.launch("step", "PI", value, 1)):
        digits[-2] = 1
    bench.replay(graph)
    assert bench.read(value, 1, np.uint32) == steps(digits)


def test_wide_graph_joins(bench):
    bench.need(GRAPHS)
    value, out, count = bench.zeros(1), bench.pinned(1), SEGMENT_NODES + 100
    fan = [(bench.launch("add", "Pi", value, 1), [0])] * count
    nodes = [(None, []), *fan, (Copy(out.ctypes.data, value, 4), range(1, count + 1))]
    bench.replay(bench.new_graph(nodes))
    assert out[0] == count


def test_update_leaves_a_launch_in_flight_alone(bench):
    bench.need(GRAPHS)
    value = bench.zeros(1)
    graph = bench.new_graph([(bench.launch("step", "PI", value, 1), [])])
    bench.replay(graph)
    with bench.held():
        bench.call("launch_graph", bench.stream, graph)
        assert bench.call("update_graph", graph, 0, bench.launch("step", "PI", value, 2))
    bench.replay(graph)
    assert bench.read(value, 1) == steps([1, 1, 2])


def test_update_to_a_kernel_with_larger_parameters(bench):
    bench.need(GRAPHS)
    value, out = bench.zeros(1), bench.pinned(4, np.float64)
    graph = bench.new_graph([(bench.launch("step", "PI", value, 1), [])])
    bench.replay(graph)
    larger = bench.launch("mixed", "bdhPf", 1, 2, 3, out.ctypes.data, 4, grid=(2, 1, 1))
    updated = bench.call("update_graph", graph, 0, larger)
    assert updated == (bench.adapter.name != "amd")
    bench.replay(graph)
    assert out.tolist() == ([1, 2, 3, 4] if updated else [0] * 4)
    assert bench.read(value, 1) == steps([1] if updated else [1, 1])


def test_refused_update_changes_nothing(bench):
    bench.need(GRAPHS)
    value = bench.zeros(1)
    graph = bench.new_graph([(bench.launch("step", "PI", value, 1), []), (None, [0])])
    impossible = bench.launch("step", "PI", value, 2, block=(4096, 1, 1))
    assert not bench.call("update_graph", graph, 0, impossible)
    with pytest.raises(ArgumentError, match="node 1"):
        bench.call("update_graph", graph, 1, impossible)
    bench.replay(graph)
    assert bench.read(value, 1) == 1


def test_many_updates_leave_memory_flat(bench):
    bench.need(GRAPHS)
    value = bench.zeros(1)
    launches = [bench.launch(name, "Pi", value, 1) for name in ("add", "step")]
    graph = bench.new_graph([(launches[0], [])])
    resident = []
    for rounds in (2, 20):
        for _ in range(rounds):
            for index in range(1000):
                bench.call("update_graph", graph, 0, launches[index % 2])
            bench.replay(graph)
        resident.append(int(Path("/proc/self/statm").read_text().split()[1]) * 4096)
    assert resident[1] - resident[0] < MIB, resident


def test_bad_graph_is_refused(bench):
    bench.need(GRAPHS)
    with pytest.raises(ArgumentError, match=r"node 1 follows \[1\]"):
        bench.call("create_graph", [(None, []), (None, [1])])
    with pytest.raises(LaunchError, match="4096"):
        bench.call("create_graph", [(bench.launch("bump", block=(4096, 1, 1)), [])])
    with pytest.raises(DeviceError, match="no graph 0"):
        bench.call("launch_graph", bench.stream, 0)


# Mirrors


@contextmanager
def attached(bench, mirror, nbytes):
    bench.call("attach_mirror", mirror, nbytes)
    try:
        yield
    finally:
        bench.finish()
        bench.call("detach_mirror", mirror, nbytes)


@pytest.fixture
def mirror(bench):
    bench.need(MIRRORED_MEMORY)
    nbytes = 2 * bench.call("mirror_granularity")
    mirror = bench.call("create_mirror", nbytes)
    assert bench.call("pin_mirror", mirror, 0, nbytes)  # or a copy of it may block
    yield mirror, nbytes
    bench.call("destroy_mirror", mirror, nbytes)


def test_mirror_keeps_two_copies_at_one_address(bench, mirror):
    mirror, nbytes = mirror
    host, alias = (view(address, nbytes // 4) for address in mirror)
    last = mirror.address + nbytes - 4
    host[-1] = 10
    view(mirror.address, 1, np.uint64)[0] = last  # a pointer that is valid on both sides
    for expected in (10, 11, 12):
        with attached(bench, mirror, nbytes):
            assert host[-1] == alias[-1] == expected, "attaching disturbed the host copy"
            with bench.held():
                bench.submit(Copy(mirror.address, mirror.host_alias, nbytes))
                bench.submit(bench.launch("follow", "P", mirror.address))
            assert host[-1] == expected, "a kernel wrote the host copy"
            assert bench.read(last, 1) == expected + 1
            with bench.held():
                bench.submit(Copy(mirror.host_alias + nbytes - 4, last, 4))
        assert host[-1] == expected + 1, "detaching disturbed the host copy"


def test_graph_follows_a_mirror_that_is_attached_again(bench, mirror):
    bench.need(GRAPHS)
    mirror, nbytes = mirror
    out = bench.pinned(2)
    nodes = [
        (Fill(mirror.address, struct.pack("i", 3), 2), []),
        (bench.launch("add", "Pi", mirror.address, 4), [0]),
        (Copy(out.ctypes.data, mirror.address, 8), [1]),
    ]
    with attached(bench, mirror, nbytes):
        graph = bench.new_graph(nodes)
        bench.replay(graph)
    out[:] = 0
    bench.allocate("device", nbytes)  # likely to take the memory that the mirror had
    with attached(bench, mirror, nbytes):
        bench.replay(graph)
        assert out.tolist() == bench.read(mirror.address, 2).tolist() == [7, 3]


def test_mirrors_leave_nothing_behind(bench):
    bench.need(MIRRORED_MEMORY)
    nbytes = bench.call("mirror_granularity")
    descriptors = []
    for round_number in range(20):
        mirror = bench.call("create_mirror", nbytes)
        host = view(mirror.address, 1)
        assert host[0] == 0, "a new mirror shows an old one's memory"
        host[0] = round_number + 1
        with attached(bench, mirror, nbytes):
            bench.run(Copy(mirror.address, mirror.host_alias, 4))
        bench.call("destroy_mirror", mirror, nbytes)
        descriptors.append(len(os.listdir("/proc/self/fd")))
    assert descriptors[0] == descriptors[-1]
    assert "usmrt-mirror" not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("nbytes", [0, 100, 2**50, 2**70])
def test_impossible_mirror_is_refused(bench, nbytes):
    bench.need(MIRRORED_MEMORY)
    with pytest.raises(AllocationError, match=str(nbytes)):
        bench.call("create_mirror", nbytes)
