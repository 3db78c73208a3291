"""NumPy arrays on the context's memory, and copies of awkward shapes."""

import ctypes
import threading

import numpy as np
import pytest

import usmrt

from .stand_in import LateDevice
from .support import KERNELS


@pytest.fixture
def q():
    with usmrt.Context("cpu", check=False) as context:
        yield usmrt.Queue(context=context)


def aliases(q):
    a = q.zeros(4, np.uint32)
    yield a, np.frombuffer(a.numpy().data, np.uint32)
    yield a, np.lib.stride_tricks.as_strided(a.numpy())
    yield a, np.ctypeslib.as_array((ctypes.c_uint32 * 4).from_address(a.ptr))
    data = np.zeros(4, np.uint32)
    yield usmrt.from_dlpack(data, q), data


def test_a_copy_through_any_alias_is_ordered_as_one_of_the_array():
    with usmrt.Context(LateDevice(), check=False) as context:
        q = usmrt.Queue(context=context)
        add = q.compile(KERNELS)["add"]
        for a, alias in aliases(q):
            other = q.asarray(np.full(4, 7, np.uint32), "device")
            q.copy(alias, other)
            q.launch(add, 1, 4, a, 4, 1)
            q.copy(other, alias)
            assert other.to_host().tolist() == a.to_host().tolist() == [8] * 4


def test_importing_an_array_refuses_no_copy_into_it(q):
    data = np.zeros(70_000, np.uint32)
    imported = usmrt.from_dlpack(data, q)
    q.copy(data[::-1], q.asarray(np.arange(data.size, dtype=np.uint32))).wait()
    assert (imported.to_host()[::-1] == np.arange(data.size)).all()


def test_imports_are_found_by_address_among_others(q):
    data = np.zeros(100, np.uint8)
    spans = [(0, 10), (5, 40), (8, 9), (20, 60), (20, 60), (70, 100)]
    imports = [usmrt.from_dlpack(data[low:high], q) for low, high in spans]
    while imports:
        for at in range(100):
            sizes = [high - low for low, high in spans if low <= at < high]
            info = q.context.pointer_info(data.ctypes.data + at)
            assert (info and info.nbytes) == max(sizes, default=None)
        del imports[-1], spans[-1]
        q.wait()


def test_a_destination_that_is_frozen_later_is_still_filled():
    with usmrt.Context(LateDevice(), check=False) as context:
        q = usmrt.Queue(context=context)
        result = np.zeros(8)[::2]
        q.copy(result, q.asarray(np.ones(4), "device"))
        result.flags.writeable = False
        q.wait()
        assert result.tolist() == [1] * 4


def test_tall_strided_arrays_are_copied_along_their_long_axis(q):
    data = np.arange(70_000 * 5, dtype=np.uint32).reshape(70_000, 5)
    a = q.asarray(data, "device")
    for select in (lambda x: x[:, ::2], lambda x: x[:, ::-1], lambda x: x.reshape(5, -1).T):
        assert (select(a).to_host() == select(data)).all()
        assert (select(a).copy().to_host() == select(data)).all()
    q.fill(a[:, ::2], 1)
    data[:, ::2] = 1
    assert (a.to_host() == data).all()


def sevens(q, count=8):
    return q.asarray(np.full(count, 7, np.uint32), "device")


@pytest.mark.parametrize("is_imported_first", [False, True])
@pytest.mark.parametrize("is_one_queue", [False, True])
def test_an_import_of_a_part_follows_a_download_of_the_whole(q, is_imported_first, is_one_queue):
    other = q if is_one_queue else usmrt.Queue(context=q.context)
    add, source, data = q.compile(KERNELS)["add"], sevens(q), np.zeros(8, np.uint32)
    gate = threading.Event()
    part = usmrt.from_dlpack(data[:4], q) if is_imported_first else None
    other.host_task(gate.wait)
    other.copy(data, source)
    part = part if is_imported_first else usmrt.from_dlpack(data[:4], q)
    launched = q.launch(add, 1, 4, part, 4, 100)
    assert not launched.done
    gate.set()
    q.wait()
    other.wait()
    assert data.tolist() == [107] * 4 + [7] * 4


def test_a_download_of_the_whole_follows_a_kernel_on_an_import_of_a_part(q):
    other, gate = usmrt.Queue(context=q.context), threading.Event()
    add, source, data = q.compile(KERNELS)["add"], sevens(q), np.zeros(8, np.uint32)
    other.host_task(lambda: gate.wait(0.1))
    other.launch(add, 1, 4, usmrt.from_dlpack(data[:4], q), 4, 100)
    q.copy(data, source).wait()
    other.wait()
    assert data.tolist() == [7] * 8


def test_a_host_task_may_download_and_launch(q):
    add, source, data = q.compile(KERNELS)["add"], sevens(q), np.zeros(8, np.uint32)

    def task():
        q.copy(data, source)
        q.launch(add, 1, 8, usmrt.from_dlpack(data, q), 8, 100)

    q.host_task(task).wait()
    q.wait()
    assert data.tolist() == [107] * 8


def test_a_graph_orders_a_download_and_a_later_import(q):
    add, source, data = q.compile(KERNELS)["add"], sevens(q), np.zeros(8, np.uint32)
    unordered = usmrt.Queue(context=q.context, in_order=False)
    with unordered.capture() as graph:
        unordered.copy(data, source)
        unordered.launch(add, 1, 8, usmrt.from_dlpack(data, q), 8, 100)
    unordered.replay(graph).wait()
    assert data.tolist() == [107] * 8


def test_an_import_leaves_a_downloads_error_to_its_queue(q):
    source, data = sevens(q), np.zeros(8, np.uint32)
    q.host_task(lambda: 1 / 0)
    q.copy(data, source)
    usmrt.from_dlpack(data, q)
    with pytest.raises(ZeroDivisionError):
        q.wait()


def test_many_downloads_do_not_hold_up_the_arrays_between_theirs(q):
    other, gate = usmrt.Queue(context=q.context), threading.Event()
    source, target, rows = sevens(q), sevens(q), np.zeros((600, 8), np.uint32)
    blocker = other.host_task(lambda: gate.wait(20))
    for row in rows[::2]:
        other.copy(row, source)
    q.copy(target, rows[1])
    q.fill(usmrt.from_dlpack(rows[3], q), 1).wait()
    assert not blocker.done
    gate.set()
    other.wait()
    assert rows[:5, 0].tolist() == [7, 0, 7, 1, 7]
