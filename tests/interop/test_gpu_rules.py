"""The GPU's side of an exchange, on a stand-in whose streams run as late as they may.

With runtime migration it keeps the two copies apart, so a missing move or wait gives a wrong value.
"""

import dataclasses
import gc
import importlib.util
import random
import weakref
from collections import deque
from pathlib import Path

import numpy as np
import pytest

import usmrt
from usmrt.adapter import Copy, Fill
from usmrt.arrays.exchange import capsules

_spec = importlib.util.spec_from_file_location(
    "late_device", Path(__file__).parents[1] / "core" / "stand_in.py"
)
stand_in = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(stand_in)

N = 64
COUNT = np.arange(N, dtype=np.int32)


class LateGpu(stand_in.LateDevice):
    def __init__(self, seed, has_mirrors):
        super().__init__(seed, has_mirrors)
        self.info = dataclasses.replace(self.info, is_gpu=True, dlpack_device_type=capsules.CUDA)
        self.streams[0] = deque()
        for _ in range(2):  # handles 1 and 2 name default streams
            self.create_stream(0)


class Theirs:
    """Another library's int32 array, which it works on through one stream."""

    def __init__(self, gpu, address, size, stream=0, keeper=None):
        self.gpu, self.address, self.size, self.stream = gpu, address, size, stream
        self.keeper = keeper

    @classmethod
    def new(cls, gpu, stream=0):
        return cls(gpu, gpu.allocate(0, "device", 4 * N), N, stream)

    @classmethod
    def from_dlpack(cls, gpu, array, stream=0):
        tensor = capsules.consume(array.__dlpack__(stream=stream or 1, max_version=(1, 0)))
        assert tensor.device == array.__dlpack_device__() == (capsules.CUDA, 0)
        return cls(gpu, tensor.address, array.size, stream, tensor.keeper)

    @classmethod
    def from_interface(cls, gpu, array):
        return cls(gpu, array.__cuda_array_interface__["data"][0], array.size, keeper=array)

    def fill(self, value, start=0, stop=None):
        count = (stop or self.size) - start
        fill = Fill(self.address + 4 * start, np.int32(value).tobytes(), count)
        self.gpu.enqueue(0, self.stream, fill)

    def start_reading(self):
        result = self.gpu.allocate(0, "pinned", 4 * self.size)
        self.gpu.enqueue(0, self.stream, Copy(result, self.address, 4 * self.size))
        return stand_in.bytes_at(result, 4 * self.size).view(np.int32)

    def read(self):
        result = self.start_reading()
        self.synchronize()
        return result

    def synchronize(self):
        self.gpu.wait_event(0, self.record(), 1)

    def record(self):
        event = self.gpu.create_event(0, False)
        self.gpu.record_event(0, self.stream, event)
        return event

    @property
    def __cuda_array_interface__(self):
        layout = {"shape": (self.size,), "typestr": "<i4", "data": (self.address, False)}
        return {**layout, "version": 3, "stream": self.stream or 1}


class TheirsByDlpack(Theirs):
    def __dlpack_device__(self):
        return capsules.CUDA, 0

    def __dlpack__(self, *, stream):  # as before DLPack 1.0
        self.gpu.stream_wait(0, stream, self.record())
        memory = stand_in.bytes_at(self.address, 4 * self.size).view(np.int32)
        return capsules.produce(memory, self.__dlpack_device__(), False, False)


class Described:
    def __init__(self, interface):
        self.__cuda_array_interface__ = interface


@pytest.fixture(params=["driver", "runtime", "none"])
def migration(request):
    return request.param


@pytest.fixture(params=range(3))
def gpu(request, migration):
    if migration == "driver" and "managed_memory" not in usmrt.Device("cpu").capabilities:
        pytest.skip("USMRT_MANAGED=0 forbids managed memory")
    return LateGpu(request.param, has_mirrors=migration == "runtime")


@pytest.fixture
def q(gpu, migration):
    with usmrt.Context(gpu, migration=migration, check=False) as context:
        yield usmrt.Queue(context=context)
        Theirs(gpu, 0, 0).synchronize()
        for stream in gpu.streams.values():
            stream.clear()


def plain_queue(**options):
    gpu = LateGpu(0, has_mirrors=True)
    return gpu, usmrt.Queue(context=usmrt.Context(gpu, check=False, **options))


def add(q, kernels, array, amount, **options):
    return q.parallel_for(kernels["add"], N, array, amount, N, **options)


@pytest.mark.parametrize("kind", ["shared", "device"])
def test_a_consumers_stream_waits_and_the_host_does_not(gpu, q, kernels, kind):
    a = q.asarray(COUNT, kind)
    add(q, kernels, a, 5)
    theirs = Theirs.from_dlpack(gpu, a, gpu.create_stream(0))
    assert theirs.address == a.device_ptr
    assert any(gpu.streams.values())
    assert np.array_equal(theirs.read(), COUNT + 5)


@pytest.mark.parametrize("protocol", [Theirs.from_dlpack, Theirs.from_interface])
def test_both_sides_take_turns(gpu, q, kernels, protocol):
    a = q.asarray(COUNT)
    theirs = protocol(gpu, a)
    assert np.array_equal(theirs.read(), COUNT)
    for value in (10, 20):
        theirs.fill(value)
        add(q, kernels, a, 1)
        assert (theirs.read() == value + 1).all()
        theirs.fill(value + 2)
        assert (a.numpy() == value + 2).all()
        theirs.fill(value + 3, stop=8)
        a[7] = value + 2  # the value that the host's copy has already
        assert theirs.read()[6:9].tolist() == [value + 3, value + 2, value + 2]


def test_an_indirect_kernel_is_ordered_against_the_consumer(gpu, q, kernels):
    a = q.zeros(N, np.int32)
    table = q.asarray([a])
    theirs = Theirs.from_dlpack(gpu, a)
    theirs.fill(4)
    q.launch(kernels["add_through"], 1, 1, table, 1)
    assert theirs.read()[:2].tolist() == [5, 4]


def test_writes_through_a_kept_view_and_the_consumers_both_stay(gpu, q, kernels):
    a = q.zeros(N, np.int32)
    view = a.numpy()
    theirs = Theirs.from_dlpack(gpu, a)
    q.wait()
    view[0] = 1
    theirs.fill(2, start=1)
    add(q, kernels, a, 10)
    q.wait()
    assert view.tolist() == [11] + [12] * (N - 1)
    view[1] = 3
    q.wait()
    assert theirs.read()[:3].tolist() == [11, 3, 12]
    theirs.fill(4, start=2)
    theirs.read()
    del theirs
    q.wait()
    assert view[:3].tolist() == [11, 3, 4]
    view[2] = 5
    add(q, kernels, a, 1)
    assert a.to_host()[:4].tolist() == [12, 4, 6, 5]


@pytest.mark.parametrize("host_looked", [False, True])
def test_the_last_writes_of_a_consumer_that_has_gone_come_back(gpu, q, host_looked):
    a = q.asarray(COUNT)
    theirs = Theirs.from_dlpack(gpu, a)
    if host_looked:
        assert a.numpy()[1] == 1
    theirs.fill(7)
    del theirs
    q.wait()
    assert (a.numpy() == 7).all()


@pytest.mark.parametrize("kind", ["shared", "device"])
def test_memory_is_not_reused_under_the_consumer(gpu, q, kind):
    a = q.asarray(COUNT, kind)
    theirs = Theirs.from_dlpack(gpu, a)
    a.free()
    q.fill(q.zeros(N, np.int32, kind), -1).wait()
    result, finished = theirs.start_reading(), theirs.record()
    del theirs
    for other in [q.zeros(N, np.int32, kind) for _ in range(3)]:
        q.fill(other, -1).wait()
    gpu.wait_event(0, finished, 1)
    assert np.array_equal(result, COUNT)


@pytest.mark.parametrize("library", [Theirs, TheirsByDlpack])
@pytest.mark.parametrize("any_order", [False, True])
def test_an_argument_is_ordered_both_ways(gpu, q, kernels, library, any_order):
    theirs = library.new(gpu, gpu.create_stream(0))
    for value in range(3):
        theirs.fill(value)
        add(q, kernels, theirs, 1, any_order=any_order)
        assert any(gpu.streams.values())
        assert (theirs.read() == value + 1).all()


@pytest.mark.parametrize("library", [Theirs, TheirsByDlpack])
def test_an_import_follows_its_producer_and_then_the_default_stream(gpu, q, kernels, library):
    theirs = library.new(gpu, gpu.create_stream(0))
    theirs.fill(1)
    a = usmrt.from_dlpack(theirs, q)
    assert (a.kind, a.device_ptr) == ("device", theirs.address)
    assert (a.to_host() == 1).all()
    theirs.stream = 0
    theirs.fill(2)
    add(q, kernels, a, 1)
    assert (theirs.read() == 3).all()


def test_our_export_as_an_argument_is_our_allocation(gpu, q, kernels):
    a = q.asarray(COUNT)
    theirs = Theirs.from_dlpack(gpu, a)
    assert usmrt.from_dlpack(theirs, q).kind == "shared"
    add(q, kernels, theirs, 1)
    assert np.array_equal(a.numpy(), COUNT + 1)


@pytest.mark.parametrize("side", ["host", "device"])
def test_with_no_stream_shared_memory_can_be_used_from_either_side(gpu, q, kernels, side):
    a = q.asarray(COUNT)
    add(q, kernels, a, 1)
    tensor = capsules.consume(a.__dlpack__(stream=-1))
    theirs, memory = Theirs(gpu, tensor.address, N), stand_in.bytes_at(tensor.address, 4 * N)
    assert np.array_equal(memory.view(np.int32), COUNT + 1)
    assert np.array_equal(theirs.read(), COUNT + 1)
    if side == "host":
        memory.view(np.int32)[:] = 9
    else:
        theirs.fill(9)
    del tensor
    add(q, kernels, a, 1)
    assert (a.to_host() == 10).all()


def test_a_wrapped_stream_carries_the_queues_commands(gpu, q, kernels):
    a = q.zeros(N, np.int32, "device")
    q.wait()
    theirs = Theirs(gpu, a.device_ptr, N, gpu.create_stream(0))
    theirs.fill(3)
    add(usmrt.Queue(context=q.context, stream=theirs.stream), kernels, a, 1)
    assert (theirs.read() == 4).all()


def test_an_argument_needs_no_event(gpu, q, kernels, monkeypatch):
    theirs = Theirs.new(gpu, gpu.create_stream(0))
    wrapped = usmrt.Queue(context=q.context, stream=theirs.stream)
    theirs.fill(1)
    with monkeypatch.context() as patch:
        for method in ("record_event", "stream_wait"):
            patch.setattr(gpu, method, None)
        for _ in range(5):
            add(wrapped, kernels, theirs, 2)
    assert (theirs.read() == 11).all()


def test_a_stream_that_its_owner_captures_gets_bare_launches(gpu, q, kernels, monkeypatch):
    theirs, ours = Theirs.new(gpu, gpu.create_stream(0)), q.zeros(N, np.int32)
    wrapped = usmrt.Queue(context=q.context, stream=theirs.stream)
    theirs.fill(1)
    with monkeypatch.context() as patch:
        patch.setattr(gpu, "is_capturing", lambda _, stream: stream == theirs.stream)
        patch.setattr(gpu, "record_event", None)
        add(q, kernels, theirs, 2).wait()
        with pytest.raises(usmrt.DeviceError, match="captured by another library"):
            add(wrapped, kernels, ours, 2)
        q.wait()
    assert (theirs.read() == 3).all()
    assert not ours.to_host().any()


def test_random_turns_agree_with_numpy(gpu, q, kernels):
    chance, model = random.Random(gpu.random.random()), COUNT.copy()
    a, exports, views = q.asarray(COUNT), [], []
    for step in range(400):
        start = chance.randrange(N)
        part = slice(start, stop := chance.randrange(start, N) + 1)
        value = chance.choice([0, 1, 0x01010101, step])
        match chance.randrange(10), exports, views:
            case 0, _, _:
                exports.append(Theirs.from_dlpack(gpu, a))
                del exports[:-2]
            case 1, [_, *_], _:
                del exports[0]
            case 2, [_, *_], _:
                exports[-1].fill(value, start, stop)
                model[part] = value
            case 3, [_, *_], _:
                assert np.array_equal(exports[-1].read(), model)
            case 4, _, _:
                q.parallel_for(kernels["add"], stop - start, a[part], 1, stop - start)
                model[part] += 1
            case 5, _, _:
                a[part] = model[part] = value
            case 6, _, _:
                assert np.array_equal(a[part].to_host(), model[part])
            case 7, _, _:
                views = [(part, a[part].numpy()), *views[: chance.randrange(2)]]
            case 8, _, [_, *_]:
                Theirs(gpu, 0, 0).synchronize()
                q.wait()
                assert np.array_equal(views[-1][1], model[views[-1][0]])
                views[-1][1][0] = model[views[-1][0].start] = value
                q.wait()
            case 9, _, _:
                views = []
    assert np.array_equal(a.to_host(), model)


def test_an_import_may_repeat_its_elements():
    gpu, q = plain_queue()
    theirs = Theirs.new(gpu)
    theirs.fill(3, stop=1)
    theirs.fill(4, start=1)
    layout = {"shape": (3, 2), "strides": (0, 4)}
    a = usmrt.from_dlpack(Described(theirs.__cuda_array_interface__ | layout), q)
    assert a.to_host().tolist() == [[3, 4]] * 3


def test_an_export_is_not_evicted_until_it_ends():
    gpu, q = plain_queue(memory_limit="4M")
    a, *others = [q.malloc_shared(1 << 19, np.int32) for _ in range(4)]
    theirs = Theirs.from_dlpack(gpu, a)
    for other in others:
        q.fill(other, 1)
    theirs.fill(5)
    with pytest.raises(usmrt.AllocationError):
        q.copy(others[0], others[1])
    del theirs
    q.copy(others[0], others[1]).wait()
    assert (a.to_host() == 5).all()


def test_managed_memory_is_prefetched_only_while_it_is_exported():
    gpu = LateGpu(0, has_mirrors=False)
    if "managed_memory" not in gpu.info.capabilities:
        pytest.skip("USMRT_MANAGED=0 forbids managed memory")
    q = usmrt.Queue(context=usmrt.Context(gpu, prefetch="needed", check=False))
    kernels, a = q.compile(Path(__file__).with_name("kernels.hip")), q.asarray(COUNT)

    def prefetches_of_three_launches():
        before = q.context.stats.prefetches
        for _ in range(3):
            add(q, kernels, a, 1).wait()
        return q.context.stats.prefetches - before

    theirs = Theirs.from_dlpack(gpu, a)
    assert prefetches_of_three_launches() == 3
    del theirs
    assert prefetches_of_three_launches() == 1


def test_copies_and_the_host_on_request():
    gpu, q = plain_queue()
    shared, device = q.asarray(COUNT), q.asarray(COUNT, "device")
    assert np.from_dlpack(shared, device="cpu", copy=False).ctypes.data == shared.device_ptr
    assert np.array_equal(np.from_dlpack(device, device="cpu"), COUNT)
    with pytest.raises(BufferError, match="cannot view device memory"):
        np.from_dlpack(device, device="cpu", copy=False)
    copy = capsules.consume(device[::2].__dlpack__(copy=True))
    assert copy.address != device.device_ptr
    assert np.array_equal(Theirs(gpu, copy.address, N // 2).read(), COUNT[::2])
    assert q.asarray(COUNT, "host").__dlpack_device__() == (capsules.CPU, 0)


@pytest.mark.parametrize("stream", [0, -2, 2**64, "1", True])
def test_streams_that_dlpack_forbids(stream):
    with pytest.raises(BufferError, match="does not allow stream"):
        plain_queue()[1].zeros(4).__dlpack__(stream=stream)


def test_the_interface_describes_strides_structs_and_nothing():
    _, q = plain_queue()
    dtype = np.dtype([("tag", "i1"), ("value", "f8")], align=True)
    a = q.zeros((4, 6), dtype)[:, ::2]
    other = usmrt.Queue(context=usmrt.Context(q.device, check=False))
    b = usmrt.from_dlpack(Described(a.__cuda_array_interface__), other)
    assert (b.shape, b.strides, b.dtype, b.device_ptr) == ((4, 3), (96, 32), dtype, a.device_ptr)
    assert q.zeros(4).__cuda_array_interface__["strides"] is None
    assert q.zeros(4)[:0].__cuda_array_interface__["data"] == (0, False)
    assert not hasattr(q.zeros(4, kind="host"), "__cuda_array_interface__")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mask": object()}, "mask"),
        ({"stream": 0}, "stream 0"),
        ({"typestr": "|O"}, "cannot hold"),
        ({"typestr": ">i4"}, "byte order"),
        ({"data": (0, False)}, "cannot be at 0x0"),
        ({"data": 5}, "unpack"),
        ({"shape": (-1,)}, "negative"),
        ({"strides": (4, 4)}, "do not fit"),
        ({"strides": (2**63,)}, "cannot be at"),
    ],
)
def test_bad_interfaces(change, message):
    gpu, q = plain_queue()
    with pytest.raises(usmrt.Error, match=message):
        usmrt.from_dlpack(Described(Theirs.new(gpu).__cuda_array_interface__ | change), q)


def test_a_gpu_refuses_memory_that_it_cannot_reach():
    gpu, q = plain_queue()
    with pytest.raises(BufferError, match=r"not pinned; q\.asarray"):
        usmrt.from_dlpack(COUNT, q)
    elsewhere = capsules.produce(COUNT, (capsules.CUDA, 3), True, False)
    with pytest.raises(BufferError, match="device 3"):
        usmrt.from_dlpack(elsewhere, q)
    with pytest.raises(BufferError, match="cpu:0 cannot reach"):
        usmrt.from_dlpack(Theirs.new(gpu), usmrt.Queue("cpu"))


def test_a_wrapped_streams_object_lives_as_long_as_its_work():
    gpu, q = plain_queue()

    class Stream:
        handle = gpu.create_stream(0)

        def __cuda_stream__(self):
            return 0, self.handle

    stream = Stream()
    alive = weakref.ref(stream)
    a = q.zeros(4, kind="device")
    usmrt.Queue(context=q.context, stream=stream).fill(a, 1.0)
    del stream
    gc.collect()
    assert alive() is not None
    assert a[0] == 1
    usmrt.Queue(context=q.context, stream=0)
    assert alive() is None
