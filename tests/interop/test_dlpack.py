"""NumPy and PyTorch, on the CPU device."""

import ctypes
import gc
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest

import usmrt
from usmrt.arrays.exchange import capsules

N = 64
ROUNDS = 100_000
COUNT = np.arange(N, dtype=np.int32)
DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]


@pytest.fixture(params=["driver", "none"])
def q(request):
    if request.param == "driver" and "managed_memory" not in usmrt.Device("cpu").capabilities:
        pytest.skip("USMRT_MANAGED=0 forbids managed memory")
    with usmrt.Context("cpu", migration=request.param, prefetch="needed", check=False) as context:
        yield usmrt.Queue(context=context)


def add_late(q, kernels, array, amount):
    return q.launch(kernels["add_late"], 1, N, array, amount, len(array), ROUNDS)


def fields_of(capsule):
    return capsules._open(capsule)[1]


@pytest.mark.parametrize("kind", ["shared", "device", "host"])
def test_an_export_waits_and_does_not_copy(q, kernels, torch, kind):
    a = q.asarray(COUNT, kind)
    add_late(q, kernels, a, 1)
    assert np.array_equal(np.from_dlpack(a), COUNT + 1)
    add_late(q, kernels, a, 1)
    tensor = torch.from_dlpack(a)
    assert (tensor.data_ptr(), tensor.tolist()) == (a.device_ptr, (COUNT + 2).tolist())
    tensor *= 2
    assert np.array_equal(a.to_host(), (COUNT + 2) * 2)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_goes_round(q, torch, dtype):
    data = np.arange(12).astype(dtype).reshape(3, 4)
    a = q.asarray(data)
    assert np.array_equal(torch.from_dlpack(a).numpy(), data)
    back = usmrt.from_dlpack(torch.from_numpy(data), q)
    assert (back.dtype, back.ptr) == (data.dtype, data.ctypes.data)
    assert np.array_equal(back.to_host(), data)


@pytest.mark.parametrize(
    "key", [np.s_[...], np.s_[::-1, 1::2], np.s_[1, 2, ...], np.s_[:0], np.s_[:, None, 1]], ids=str
)
def test_slices_go_round(q, key):
    data = np.arange(20.0).reshape(4, 5)
    exported, imported = np.from_dlpack(q.asarray(data)[key]), usmrt.from_dlpack(data[key], q)
    assert exported.shape == imported.shape == data[key].shape
    assert np.array_equal(exported, data[key])
    assert np.array_equal(imported.to_host(), data[key])


def test_bfloat16_reaches_a_kernel_and_goes_back(q, torch):
    tensor = torch.tensor([1.5, -2.0], dtype=torch.bfloat16)
    source = """#include <hip/hip_bf16.h>
    __global__ void swap(__hip_bfloat16* x) { auto t = x[0]; x[0] = x[1]; x[1] = t; }"""
    q.launch(q.compile(source)["swap"], 1, 1, tensor)
    back = torch.from_dlpack(usmrt.from_dlpack(tensor, q))
    assert (back.dtype, back.tolist()) == (torch.bfloat16, [-2.0, 1.5])


def test_an_export_counts_as_host_access_while_it_lives(torch):
    if "managed_memory" not in usmrt.Device("cpu").capabilities:
        pytest.skip("USMRT_MANAGED=0 forbids managed memory")
    q = usmrt.Queue(context=usmrt.Context("cpu", prefetch="needed", check=True))
    add = q.compile(Path(__file__).with_name("kernels.hip"))["add"]
    a = q.zeros(N, np.int32)
    tensor = torch.from_dlpack(a)
    for _ in range(3):
        tensor.zero_()  # check mode reports an atomic after this with no prefetch between
        q.parallel_for(add, N, a, 1, N).wait()
    assert (q.context.stats.prefetches, tensor.tolist()) == (3, [1] * N)
    del tensor
    for _ in range(3):
        q.parallel_for(add, N, a, 1, N).wait()
    assert q.context.stats.prefetches == 4


@pytest.mark.parametrize("kind", ["shared", "device"])
def test_an_export_outlives_free_and_close(q, kind):
    a = q.asarray(COUNT, kind)
    exported = np.from_dlpack(a)
    a.free()
    q.fill(q.zeros(N, np.int32, kind), -1)
    q.context.close()
    assert np.array_equal(exported, COUNT)


def test_a_capsule_that_nobody_takes_frees_its_memory(q):
    capsule = q.zeros(N).__dlpack__(max_version=(1, 0))
    address = fields_of(capsule).tensor.data
    assert q.context.pointer_info(address) is not None
    del capsule
    assert q.context.stats.live_allocations == 0


def test_the_deleter_runs_on_any_thread_without_the_gil(q):
    capsule = q.zeros(N).__dlpack__()
    managed = fields_of(capsule)
    capsules._rename(capsule, capsules._USED_NAMES[b"dltensor"])
    del capsule
    assert q.context.stats.live_allocations == 1
    libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
    start = ctypes.cast(managed.deleter, ctypes.c_void_p)
    assert libc.pthread_create(ctypes.byref(thread), None, start, ctypes.byref(managed)) == 0
    assert libc.pthread_join(thread, None) == 0
    assert q.context.stats.live_allocations == 0


def test_a_capsule_dropped_by_an_exception_leaves_it_alone(q):
    with pytest.raises(ZeroDivisionError):
        print(q.zeros(4).__dlpack__(), usmrt.from_dlpack(np.ones(4), q), 1 / 0)


def test_exit_with_arrays_shared_both_ways(torch):
    script = """
import numpy, torch, usmrt
q = usmrt.Queue("cpu")
theirs, capsule = torch.from_dlpack(q.zeros(9)), q.zeros(9).__dlpack__()
cycle = [usmrt.from_dlpack(torch.ones(9), q), usmrt.from_dlpack(theirs, q)]
cycle.append(cycle)
q.fill(cycle[0], 2.0)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_versions_and_copies(q):
    a = q.asarray(COUNT)
    assert '"dltensor"' in repr(a.__dlpack__()) + repr(a.__dlpack__(max_version=(0, 8)))
    assert "versioned" not in repr(a.__dlpack__()) + repr(a.__dlpack__(max_version=(0, 8)))
    for copy in (None, False, True):
        capsule = a.__dlpack__(max_version=(7, 0), dl_device=(1, 0), copy=copy)
        managed = fields_of(capsule)
        assert (managed.major, managed.flags) == (1, 2 if copy else 0)
        assert (managed.tensor.data != a.device_ptr) == bool(copy)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"stream": 1}, "stream=None"),
        ({"dl_device": (2, 0)}, r"cannot go to \(2, 0\)"),
        ({"dl_device": "cpu"}, "pair of integers"),
        ({"max_version": 1}, "pair of integers"),
    ],
)
def test_requests_that_cannot_be_met(q, request_, message):
    with pytest.raises(BufferError, match=message):
        q.zeros(4).__dlpack__(**request_)


def test_arrays_that_cannot_be_exported(q):
    records = q.zeros(4, [("tag", "i1"), ("value", "f4")])
    with pytest.raises(BufferError, match="no type for dtype"):
        np.from_dlpack(records)
    with pytest.raises(BufferError, match=r"strides \(5,\).*copy=True"):
        records["value"].__dlpack__()
    assert np.from_dlpack(records["value"], copy=True).tolist() == [0] * 4
    assert not hasattr(records, "__cuda_array_interface__")
    with q.capture(), pytest.raises(usmrt.DeviceError, match="captured"):
        q.fill(records["tag"], 1)
        np.from_dlpack(records["tag"])
    records.free()
    with pytest.raises(usmrt.PointerError, match="freed"):
        records.__dlpack__()


def test_a_tensor_is_an_argument_as_it_is(q, kernels, torch):
    source, result = torch.arange(N, dtype=torch.int32), torch.zeros(N, dtype=torch.int32)
    add_late(q, kernels, source, 1)
    assert source.tolist() == (COUNT + 1).tolist()
    q.parallel_for(kernels["copy"], N, source, result, N)
    q.parallel_for(kernels["copy"], 0, source, result[:0], 0)
    assert torch.equal(source, result)


@pytest.mark.parametrize("route", ["as it is", "imported", "imported backwards"])
def test_a_tensor_follows_a_download_into_its_memory(q, kernels, torch, route):
    source, tensor = q.asarray(COUNT, "device"), torch.zeros(N, dtype=torch.int32)
    add_late(q, kernels, source, 1)
    q.copy(tensor.numpy()[N // 2 :], source[N // 2 :])
    if route == "imported backwards":
        backwards = usmrt.from_dlpack(tensor.numpy()[::-1], q)
        assert backwards[0] == N
    given = tensor if route == "as it is" else usmrt.from_dlpack(tensor, q)
    q.launch(kernels["add"], 1, N, given, 100, N)
    q.wait()
    assert tensor.tolist() == np.where(COUNT < N // 2, 100, COUNT + 101).tolist()


def test_arguments_that_a_kernel_cannot_take(q, kernels, torch):
    def launch(x):
        q.parallel_for(kernels["add"], 2, x, 1, 2)

    for value, message in [
        (COUNT, r"q\.asarray"),
        (torch.zeros(4, dtype=torch.int32)[::2], "strided"),
        (torch.zeros(2), "float32"),
        (torch.zeros(2, requires_grad=True), "detach"),
        (torch.zeros(2, dtype=torch.float8_e5m2), "no dtype"),
    ]:
        with pytest.raises(usmrt.ArgumentError, match=f"(?s)parameter 'x'.*{message}"):
            launch(value)
    with q.capture(), pytest.raises(usmrt.ArgumentError, match="from_dlpack"):
        launch(torch.zeros(2, dtype=torch.int32))
    with pytest.raises(usmrt.ArgumentError, match="from_dlpack"):
        q.zeros(1, usmrt.pointer)[0] = torch.tensor([64])


def test_a_read_only_import_is_only_read(q, kernels):
    data = COUNT.copy()
    data.flags.writeable = False
    a, result = usmrt.from_dlpack(data, q), q.zeros(N, np.int32)
    for _ in range(2):  # the second time, the launch has seen the dtype
        q.parallel_for(kernels["copy"], N, a, result, N)
        with pytest.raises(usmrt.PointerError, match="read-only"):
            q.parallel_for(kernels["copy"], N, result, a, N)
    for write in (lambda: q.fill(a, 1), lambda: q.copy(a, result), lambda: a.__setitem__(0, 1)):
        with pytest.raises(usmrt.PointerError, match="read-only"):
            write()
    assert not a.numpy().flags.writeable
    assert not np.from_dlpack(a).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        a.__dlpack__()
    assert np.array_equal(result.numpy(), data)


def test_commands_on_overlapping_imports_are_ordered(q, kernels):
    data = np.zeros(N, np.int32)
    queues = [usmrt.Queue(context=q.context) for _ in range(3)]
    gate = threading.Event()
    left, right = usmrt.from_dlpack(data[:30], q), usmrt.from_dlpack(data[34:], q)
    for queue, part in zip(queues, (left, right), strict=False):
        queue.host_task(gate.wait)
        queue.fill(part, 1)
    del left, part
    middle, gap = usmrt.from_dlpack(data[20:44], q), usmrt.from_dlpack(data[30:34], q)
    try:
        q.fill(gap, 5).wait()  # it overlaps neither of those that are held
        added = queues[2].parallel_for(kernels["add"], 24, middle, 10, 24)
        assert not added.done
    finally:
        gate.set()
    expected = [1] * 20 + [11] * 10 + [15] * 4 + [11] * 10 + [1] * 20
    assert usmrt.from_dlpack(data, q).to_host().tolist() == expected
    with pytest.raises(usmrt.ArgumentError, match="overlap"):
        q.copy(gap, middle[9:13])


def test_an_import_is_held_for_its_work_and_no_longer(q, kernels):
    data, gate = COUNT.copy(), threading.Event()
    alive, address = weakref.ref(data), data.ctypes.data
    a = usmrt.from_dlpack(data, q)
    assert q.context.pointer_info(address + 8)[:3] == (address, 4 * N, "host")
    q.host_task(gate.wait)
    q.parallel_for(kernels["add"], N, address, 1, N)
    del a, data
    gc.collect()
    was_held = q.context.stats.live_allocations == 0 and alive() is not None
    gate.set()
    q.wait()
    assert was_held
    assert alive() is None
    assert q.context.pointer_info(address) is None


def test_closing_gives_imports_back_unless_they_are_viewed(q):
    first, second = COUNT.copy(), COUNT.copy()
    alive = weakref.ref(first)
    kept, view = usmrt.from_dlpack(first, q), usmrt.from_dlpack(second, q).numpy()
    del first, second
    q.context.close()
    assert alive() is None
    assert np.array_equal(view, COUNT)
    with pytest.raises(usmrt.DeviceError, match="closed"):
        kept.to_host()


def test_our_own_exports_come_back_as_what_they_are(q, kernels, torch):
    a = q.asarray(COUNT)
    for export in (a, torch.from_dlpack(a), torch.from_numpy(a.numpy())):
        back = usmrt.from_dlpack(export[8:], q)
        assert (back.kind, back.device_ptr) == ("shared", a.device_ptr + 32)
    add_late(q, kernels, a, 1)
    assert back[0] == 9
    a.free()
    with pytest.raises(usmrt.PointerError, match="freed"):
        usmrt.from_dlpack(export, q)


def test_another_contexts_array_is_imported(q, kernels):
    with usmrt.Context("cpu") as other:
        a = usmrt.Queue(context=other).asarray(COUNT)
        add_late(q, kernels, usmrt.from_dlpack(a, q), 1).wait()
        assert np.array_equal(a.numpy(), COUNT + 1)


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_a_capsule_is_consumed_once(q, max_version):
    capsule = COUNT.__dlpack__(max_version=max_version)
    assert np.array_equal(usmrt.from_dlpack(capsule, q).to_host(), COUNT)
    with pytest.raises(BufferError, match="consumed already"):
        usmrt.from_dlpack(capsule, q)


def test_lanes_and_byte_offset_are_honoured(q):
    capsule = COUNT[:3].__dlpack__(max_version=(1, 0))
    tensor = fields_of(capsule).tensor
    tensor.lanes, tensor.byte_offset = 2, 4
    assert usmrt.from_dlpack(capsule, q).to_host().tolist() == [[1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("major", 2, "DLPack 2.0"),
        ("ndim", -1, "-1 dimensions"),
        ("bits", 7, "7 bits"),
        ("data", None, "cannot be at 0x0"),
        ("device_type", 4, "type 4"),
    ],
)
def test_a_bad_tensor_is_refused_and_deleted(q, field, value, message):
    data = COUNT.copy()
    alive, capsule = weakref.ref(data), data.__dlpack__(max_version=(1, 0))
    setattr(fields_of(capsule) if field == "major" else fields_of(capsule).tensor, field, value)
    with pytest.raises(BufferError, match=message):
        usmrt.from_dlpack(capsule, q)
    del data
    gc.collect()
    assert alive() is None


def test_what_is_no_array_or_no_queue(q):
    with pytest.raises(usmrt.ArgumentError, match=r"\[1, 2\] has neither"):
        usmrt.from_dlpack([1, 2], q)
    with pytest.raises(usmrt.ArgumentError, match="'cpu'"):
        usmrt.from_dlpack(COUNT, "cpu")


def test_in_check_mode_an_indirect_kernel_reaches_imports_within_their_bounds():
    q = usmrt.Queue(context=usmrt.Context("cpu", check=True))
    add = q.compile(Path(__file__).with_name("kernels.hip"))["add_through"]
    values = np.zeros(4, np.int32)
    imported = usmrt.from_dlpack(values[:3], q)
    q.launch(add, 1, 1, q.asarray([imported[2:]]), 5).wait()
    with pytest.raises(usmrt.KernelError, match="offset 12"):
        q.launch(add, 1, 1, q.asarray([imported.device_ptr + 12], dtype=usmrt.pointer), 1).wait()
    assert values.tolist() == [0, 0, 5, 0]


def test_a_pending_negation_is_refused(q, torch):
    tensor = torch.tensor([1 + 2j]).conj().imag
    with pytest.raises(usmrt.Error, match="resolve_neg"):
        usmrt.from_dlpack(tensor, q)
    assert usmrt.from_dlpack(tensor.resolve_neg(), q)[0] == -2
