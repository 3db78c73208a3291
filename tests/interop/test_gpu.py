"""CuPy, PyTorch and nvcc's binaries on a real GPU. Skipped where there is none."""

import gc
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import usmrt

HERE = Path(__file__).parent
N = 4096
ROUNDS, CYCLES = 3_000_000, 50_000_000  # each some tens of milliseconds
COUNT = np.arange(N, dtype=np.int32)


@pytest.fixture(scope="module")
def gpu():
    try:
        return usmrt.Device("gpu")
    except usmrt.DeviceError:
        pytest.skip("there is no GPU")


@pytest.fixture(params=[None, "none"], ids=["default migration", "no migration"])
def q(gpu, request):
    with usmrt.Context(gpu, migration=request.param) as context:
        yield usmrt.Queue(context=context)


class CuPy:
    def __init__(self):
        self.module = cupy = pytest.importorskip("cupy")
        self.from_dlpack, self.from_interface = cupy.from_dlpack, cupy.asarray
        self.upload = cupy.asarray
        self._spin = cupy.RawKernel(
            'extern "C" __global__ void spin(long long cycles) {'
            "  for (long long start = clock64(); clock64() - start < cycles;) {} }",
            "spin",
        )

    def new_stream(self):
        return self.module.cuda.Stream(non_blocking=True)

    def using(self, stream):
        return stream

    def delay(self):
        self._spin((1,), (1,), (np.int64(CYCLES),))

    def address(self, array):
        return array.data.ptr

    def download(self, array):
        return array.get()

    def synchronize(self):
        self.module.cuda.runtime.deviceSynchronize()


class PyTorch:
    def __init__(self):
        self.module = torch = pytest.importorskip("torch")
        if not torch.cuda.is_available():
            pytest.skip("this PyTorch has no GPU support")
        self.from_dlpack = torch.from_dlpack
        self.new_stream, self.using = torch.cuda.Stream, torch.cuda.stream
        self.synchronize = torch.cuda.synchronize

    def from_interface(self, array):
        return self.module.as_tensor(array, device="cuda")

    def upload(self, data):
        return self.module.from_numpy(data).cuda()

    def delay(self):
        self.module.cuda._sleep(CYCLES)

    def address(self, array):
        return array.data_ptr()

    def download(self, array):
        return array.cpu().numpy()


@pytest.fixture(scope="module", params=[CuPy, PyTorch])
def peer(gpu, request):
    """Its kernels are loaded here: loading one may wait for the device, and so hide a race."""
    library = request.param()
    array = library.upload(COUNT)
    library.delay()
    array += 1
    library.download(array * 2 + 0)
    yield library
    library.synchronize()


def add_late(q, kernels, array, amount):
    return q.parallel_for(kernels["add_late"], N, array, amount, N, ROUNDS)


class OnlyInterface:
    def __init__(self, array):
        self.array = array

    @property
    def __cuda_array_interface__(self):
        return self.array.__cuda_array_interface__


@pytest.mark.parametrize("kind", ["shared", "device"])
def test_a_consumer_on_another_stream_sees_the_finished_result(q, kernels, peer, kind):
    a = q.asarray(COUNT, kind)
    stream = peer.new_stream()
    event = add_late(q, kernels, a, 5)
    with peer.using(stream):
        theirs = peer.from_dlpack(a)
        was_running = not event.done
        doubled = peer.download(theirs * 2)
    assert peer.address(theirs) == a.device_ptr
    assert np.array_equal(doubled, (COUNT + 5) * 2)
    assert was_running, "the export waited on the host"


@pytest.mark.parametrize("kind", ["shared", "device"])
@pytest.mark.parametrize("protocol", ["from_dlpack", "from_interface"])
def test_both_sides_take_turns_on_an_export(q, kernels, peer, kind, protocol):
    a = q.asarray(COUNT, kind)
    theirs = getattr(peer, protocol)(a)
    assert peer.address(theirs) == a.device_ptr
    for turn in (1, 2):
        peer.delay()
        theirs += 1
        add_late(q, kernels, a, 10)
        assert np.array_equal(peer.download(theirs + 0), COUNT + 11 * turn)
    peer.delay()
    theirs += 1
    assert np.array_equal(a.to_host(), COUNT + 23)
    a[3] = -7
    assert peer.download(theirs)[3] == -7


def test_views_and_an_export_share_one_array(q, peer):
    a = q.asarray(COUNT)
    view = a.numpy()
    theirs = peer.from_dlpack(a)
    theirs += 1
    assert np.array_equal(a.numpy(), COUNT + 1)
    view[0] = 1000
    q.wait()
    theirs += 1
    del theirs
    assert a[0] == 1001
    assert np.array_equal(a.numpy()[1:], COUNT[1:] + 2)


@pytest.mark.parametrize("kind", ["shared", "device"])
def test_memory_is_not_reused_under_the_consumer(q, peer, kind):
    theirs = peer.from_dlpack(q.asarray(COUNT, kind))
    peer.delay()
    doubled = theirs * 2
    del theirs
    others = [q.zeros(N, np.int32, kind) for _ in range(4)]
    for other in others:
        q.fill(other, -1)
    q.wait()
    assert np.array_equal(peer.download(doubled), COUNT * 2)


def test_an_export_is_not_evicted(gpu, peer):
    with usmrt.Context(gpu, migration="runtime", memory_limit="16M") as context:
        q = usmrt.Queue(context=context)
        a = q.asarray(np.ones(1 << 20, np.int32))
        theirs = peer.from_dlpack(a)
        others = [q.malloc_shared(1 << 20, np.int32) for _ in range(8)]
        for other in others:
            q.fill(other, 3)
        q.wait()
        theirs += 1
        assert (a.to_host() == 2).all()
        assert all((other.to_host() == 3).all() for other in others)


@pytest.mark.parametrize("on_default_stream", [True, False])
@pytest.mark.parametrize("in_order", [True, False])
def test_their_array_as_an_argument_is_ordered_both_ways(
    q, kernels, peer, in_order, on_default_stream
):
    queue = usmrt.Queue(context=q.context, in_order=in_order)
    theirs = peer.upload(COUNT)
    peer.synchronize()

    def take_turns():
        peer.delay()
        doubled = theirs * 2
        event = add_late(queue, kernels, doubled, 1)
        assert not event.done, "the launch waited on the host"
        return peer.download(doubled * 2)

    if on_default_stream:
        result = take_turns()
    else:
        with peer.using(peer.new_stream()):
            result = take_turns()
    assert np.array_equal(result, (COUNT * 2 + 1) * 2)


def test_an_import_shares_memory_and_follows_the_producer(q, kernels, peer):
    theirs = peer.upload(COUNT)
    peer.synchronize()
    with peer.using(stream := peer.new_stream()):
        peer.delay()
        theirs += 1
        a = usmrt.from_dlpack(theirs, q)
    assert (a.device_ptr, a.kind, a.shape) == (peer.address(theirs), "device", (N,))
    assert np.array_equal(a.to_host(), COUNT + 1)
    add_late(q, kernels, a, 1)
    assert np.array_equal(peer.download(theirs), COUNT + 2)
    assert np.array_equal(usmrt.from_dlpack(theirs[1::2], q).to_host(), COUNT[1::2] + 2)
    q.fill(a[:8], 9)
    assert list(peer.download(theirs)[7:9]) == [9, 10]
    stream.synchronize()


def test_an_import_by_the_array_interface(q, kernels, peer):
    theirs = peer.upload(COUNT)
    peer.delay()
    theirs += 1
    assert np.array_equal(usmrt.from_dlpack(OnlyInterface(theirs), q).to_host(), COUNT + 1)
    add_late(q, kernels, OnlyInterface(theirs), 1)
    assert np.array_equal(peer.download(theirs), COUNT + 2)


def test_a_round_trip_comes_back_as_the_same_allocation(q, kernels, peer):
    a = q.asarray(COUNT)
    theirs = peer.from_dlpack(a)
    back = usmrt.from_dlpack(theirs[8:], q)
    assert (back.kind, back.device_ptr) == ("shared", a.device_ptr + 32)
    add_late(q, kernels, theirs, 2)
    assert np.array_equal(back.to_host(), COUNT[8:] + 2)


def test_arrays_that_a_kernel_cannot_take(q, kernels, peer):
    theirs = peer.upload(COUNT)
    with pytest.raises(usmrt.ArgumentError, match="strided"):
        q.parallel_for(kernels["add"], 4, theirs[::2], 1, 4)
    with pytest.raises(usmrt.ArgumentError, match="float32"):
        q.parallel_for(kernels["add"], 4, peer.upload(np.zeros(4, np.float32)), 1, 4)
    with pytest.raises(BufferError, match="asarray"):
        usmrt.from_dlpack(COUNT, q)


def test_pytorch_host_tensors(q, kernels):
    torch = PyTorch().module
    pinned = torch.from_numpy(COUNT).pin_memory()
    add_late(q, kernels, pinned, 1)
    assert np.array_equal(pinned.numpy(), COUNT + 1)
    with pytest.raises(usmrt.ArgumentError, match="not pinned"):
        add_late(q, kernels, torch.from_numpy(COUNT), 1)
    a = q.asarray(COUNT, "host")
    add_late(q, kernels, a, 1)
    assert np.array_equal(torch.from_dlpack(a).numpy(), COUNT + 1)


@pytest.mark.parametrize("kind", ["shared", "device"])
def test_numpy_asks_for_the_host(q, kernels, kind):
    a = q.asarray(COUNT, kind)
    add_late(q, kernels, a, 1)
    ours = np.from_dlpack(a, device="cpu")
    assert np.array_equal(ours, COUNT + 1)
    assert (ours.ctypes.data == a.device_ptr) == (kind == "shared")


def test_a_queue_wraps_their_stream(q, kernels, peer):
    a = q.asarray(COUNT, "device")
    theirs = peer.from_dlpack(a)
    peer.synchronize()
    stream = peer.new_stream()
    wrapped = usmrt.Queue(context=q.context, stream=stream)
    assert wrapped.stream == (stream.ptr if isinstance(peer, CuPy) else stream.cuda_stream)
    with peer.using(stream):
        peer.delay()
        theirs *= 2
        add_late(wrapped, kernels, a, 1)
        assert np.array_equal(peer.download(theirs * 2), (COUNT * 2 + 1) * 2)
    add_late(wrapped, kernels, a, 1)
    del stream, wrapped
    gc.collect()
    assert np.array_equal(a.to_host(), COUNT * 2 + 2)


def test_a_queue_wraps_the_default_stream(q, kernels):
    a = q.asarray(COUNT)
    add_late(usmrt.Queue(context=q.context, stream=0), kernels, a, 1)
    assert np.array_equal(a.numpy(), COUNT + 1)


def test_pytorch_works_on_a_queues_stream(q, kernels):
    torch = PyTorch().module
    a = q.asarray(COUNT, "device")
    theirs = torch.from_dlpack(a)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.ExternalStream(q.stream)):
        add_late(q, kernels, a, 1)
        theirs *= 2
    q.barrier().wait()
    assert np.array_equal(a.to_host(), (COUNT + 1) * 2)
    assert q.__cuda_stream__() == (0, q.stream)


@pytest.mark.parametrize(
    "options",
    [("-cubin", "-arch=native"), ("-fatbin", "-arch=native"), ("-fatbin",), ("-ptx",)],
    ids=["cubin", "fatbin", "fatbin of PTX", "PTX"],
)
def test_nvccs_binaries_run(gpu, request, options):
    if gpu.platform != "nvidia":
        pytest.skip("the GPU is not NVIDIA's")
    path = request.getfixturevalue("nvcc")(*options)
    q = usmrt.Queue(gpu)
    program = q.load(path, HERE / "prebuilt.cu")
    x, y = q.asarray(np.arange(100, dtype=np.float32)), q.zeros(100, np.float32)
    q.parallel_for(program["axpy"], 100, 2, x, y, 100)
    program.variable("weights")[...] = [1, -1]
    q.parallel_for(program["weigh"], 100, y, 100)
    assert np.array_equal(y.numpy(), np.arange(100) * 2 * np.tile([1, -1], 50))
    values, calls = q.zeros(4), q.zeros(1, np.int32)
    how = program.struct("Shift")(by=1.5, times=4, calls=calls)
    q.launch(program["ops::shift<double>"], 1, 32, values, 3, how)
    assert (values.numpy().tolist(), calls[0]) == ([6, 6, 6, 0], 1)

    data = path.read_bytes()
    with pytest.raises(usmrt.ArgumentError, match="cut short"):
        q.load(data[: len(data) - 40])
    q.launch(q.load(data)["first_lane"], 1, 1, x[4:8], y)
    assert y[0] == 4


@pytest.mark.parametrize("stream", ["None", "torch.cuda.Stream()"])
def test_a_launch_in_pytorchs_capture_replays_and_leaves_no_error(gpu, stream):
    PyTorch()
    script = f"""
import pathlib, torch, usmrt
stream = {stream}
q = usmrt.Queue("gpu", stream=stream)
add = q.compile(pathlib.Path({str(HERE / "kernels.hip")!r}))["add"]
t, graph = torch.zeros(8, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
q.parallel_for(add, 8, t, 1, 8).wait()
with torch.cuda.graph(graph, stream=stream):
    t *= 2
    q.parallel_for(add, 8, t, 1, 8)
for _ in range(3):
    graph.replay()
torch.cuda.synchronize()
q.parallel_for(add, 8, t, 100, 8)
q.wait()
print(t[7].item())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "115\n", "")


def test_exit_with_arrays_shared_both_ways(gpu):
    pytest.importorskip("cupy")
    script = """
import cupy, numpy, usmrt
q = usmrt.Queue("gpu")
theirs = cupy.from_dlpack(q.asarray(numpy.arange(9.0)))
ours = usmrt.from_dlpack(cupy.arange(9.0), q)
theirs += cupy.asarray(ours)
print(theirs.sum())
q.fill(ours, 1.0)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "72.0\n", "")
