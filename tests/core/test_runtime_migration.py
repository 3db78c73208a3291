"""`migration="runtime"`: on the device under test if it has mirrors, else on the stand-in."""

import ctypes
import io

import numpy as np
import pytest

import usmrt

from .stand_in import LateDevice
from .support import KERNELS

MIB = 1 << 20


def queue(**options):
    device = usmrt.Device()
    if "mirrored_memory" not in device.capabilities:
        device = LateDevice(has_mirrors=True)
    return usmrt.Queue(context=usmrt.Context(device, migration="runtime", **options))


@pytest.fixture
def q():
    q = queue()
    yield q
    q.context.close()


def add(q, a, amount=1, kernel="add"):
    return q.parallel_for(q.compile(KERNELS)[kernel], a.size, a, a.size, amount)


def moved(q):
    return q.context.stats.migrated_bytes


def test_it_is_the_default_without_managed_memory():
    assert usmrt.Context(LateDevice(has_mirrors=True)).migration == "runtime"
    assert usmrt.Context(LateDevice(lacking={"managed_memory"})).migration == "none"


def test_a_device_without_mirrors_refuses_it():
    with pytest.raises(usmrt.DeviceError, match="mirrored_memory"):
        usmrt.Context("cpu", migration="runtime")


def test_data_stays_on_the_device(q):
    a = q.asarray(np.arange(1000, dtype=np.uint32))
    kernel = q.compile(KERNELS)["add"]
    for _ in range(50):
        q.parallel_for(kernel, a.size, a, a.size, 1)
    q.wait()
    assert (q.context.stats.prefetches, moved(q)) == (1, a.nbytes)
    assert (a.numpy() == np.arange(1000) + 50).all()
    assert moved(q) == 2 * a.nbytes


def test_without_a_prefetch_the_count_is_wrong():
    q = queue(prefetch="never")
    a = q.zeros(1, np.uint32)
    counts = []
    for _ in range(2):
        a[0] = 0
        add(q, a, 5)
        counts.append(a[0])
    assert counts != [5, 5]
    a[0] = 0
    q.prefetch(a)
    add(q, a, 5)
    assert a[0] == 5


def test_const_memory_is_never_copied_back(q):
    source, target = q.asarray(np.ones(5000, np.uint32)), q.zeros(5000, np.uint32, "device")
    q.parallel_for(q.compile(KERNELS)["mix"], 5000, source, target, 5000)
    q.wait()
    before = moved(q)
    assert source.numpy().sum() == target.to_host().sum() == 5000
    assert moved(q) == before


def test_indexing_brings_back_only_a_part(q):
    a = q.zeros(MIB, np.uint32)
    add(q, a, 3)
    before = moved(q)
    assert a[MIB // 2] == 3
    assert (a[1000:1100].numpy() == 3).all()
    assert moved(q) - before <= 128 * 1024


def test_a_small_host_write_uploads_only_a_part(q):
    a = q.zeros(MIB, np.uint32)
    add(q, a)
    a[7] = 100
    add(q, a)
    assert q.context.stats.prefetched_bytes <= 64 * 1024
    assert a[6:9].to_host().tolist() == [2, 101, 2]


@pytest.mark.parametrize("way", ["queue", "event", "done", "later event", "other queue", "task"])
def test_a_view_is_current_after_any_wait_that_covers_its_last_use(q, way):
    a = q.zeros(100, np.uint32)
    view, seen = a.numpy(), []
    for turn in (10, 20):
        view[...] = turn
        add(q, a)
        event = add(q, a)
        if way == "queue":
            q.wait()
        elif way == "event":
            event.wait()
        elif way == "done":
            while not event.done:
                pass
        elif way == "later event":
            q.barrier().wait()
        elif way == "other queue":
            usmrt.Queue(context=q.context).barrier(depends_on=event).wait()
        else:
            q.host_task(lambda: seen.append(int(view[0]))).wait()
        assert (view == turn + 2).all()
    assert seen == ([12, 22] if way == "task" else [])


def test_an_earlier_wait_does_not_take_back_what_a_later_kernel_uses(q):
    a = q.zeros(100, np.uint32)
    view = a.numpy()
    first = add(q, a)
    add(q, a)
    first.wait()
    add(q, a)
    q.wait()
    assert (view == 3).all()


def test_a_raw_pointer_is_current_too(q):
    a = q.zeros(1, np.uint32)
    add(q, a, 4).wait()
    cell = ctypes.c_uint32.from_address(a.ptr)
    assert cell.value == 4
    cell.value = 40
    add(q, a, 2).wait()
    assert cell.value == 42


def test_the_system_can_write_into_a_view(q, tmp_path):
    (tmp_path / "data").write_bytes(np.arange(3000, dtype=np.uint32).tobytes())
    a = q.zeros(3000, np.uint32)
    add(q, a)
    with io.FileIO(tmp_path / "data") as file:
        assert file.readinto(a.numpy()) == a.nbytes
    add(q, a)
    assert (a.to_host() == np.arange(3000) + 1).all()


def test_neighbours_do_not_overwrite_each_other(q):
    arrays = [q.zeros(3, np.uint32) for _ in range(6)]
    assert arrays[1].device_ptr - arrays[0].device_ptr < 4096
    for turn in range(1, 4):
        for a in arrays[::2]:
            add(q, a)
        for a in arrays[1::2]:
            a[...] = turn * 100
        add(q, arrays[1])
    assert [int(a[2]) for a in arrays] == [3, 301, 3, 300, 3, 300]


def test_neighbours_go_up_in_one_copy(q):
    program = q.compile(KERNELS)
    span = program.struct("Span")
    leaves = [q.zeros(3, np.uint32) for _ in range(200)]
    table = q.asarray([span(leaf, 3) for leaf in leaves])
    q.launch(program["add_through"], 1, 32, table, len(leaves), 9)
    assert q.context.stats.prefetches == 2
    assert all(leaf[1] == 9 for leaf in leaves)


def test_idle_allocations_are_evicted_and_come_back():
    q = queue(memory_limit=5 * MIB)
    size = MIB // 2
    arrays = [q.asarray(np.full(size, i, np.uint32)) for i in range(5)]
    addresses = [a.device_ptr for a in arrays]
    for _ in range(3):
        for a in arrays:
            add(q, a, 10)
            assert q.context._owner.space.residency.device_bytes() <= 5 * MIB
    assert q.context.stats.prefetched_bytes == 15 * 2 * MIB
    assert [a.device_ptr for a in arrays] == addresses
    assert all((a.numpy() == i + 30).all() for i, a in enumerate(arrays))


def test_a_full_device_evicts_as_a_limit_does():
    device = LateDevice(has_mirrors=True, device_bytes=4 * MIB)
    q = usmrt.Queue(context=usmrt.Context(device))
    arrays = [q.zeros(MIB // 2, np.uint32) for _ in range(3)]
    for a in arrays * 2:
        add(q, a)
    assert all((a.numpy() == 2).all() for a in arrays)


def test_a_device_allocation_evicts_shared_memory():
    q = queue(memory_limit="4M")
    shared = q.zeros(MIB, np.uint32)
    add(q, shared, 7)
    on_device = q.zeros(MIB, np.uint32, "device")
    assert (shared.to_host() == 7).all()
    del on_device
    add(q, shared)
    assert (shared.to_host() == 8).all()


def test_a_launch_that_cannot_fit_is_refused_with_nothing_lost():
    q = queue(memory_limit=3 * MIB)
    first, second = (q.asarray(np.full(MIB // 2, i, np.uint32)) for i in (1, 2))
    program = q.compile(KERNELS)
    add(q, first)
    for _ in range(2):
        with pytest.raises(usmrt.AllocationError, match="4,194,304 bytes"):
            q.parallel_for(program["mix"], first.size, first, second, first.size)
    with pytest.raises(usmrt.AllocationError):
        q.parallel_for(program["add"], 1, first, 1, 1, indirect=True)
    add(q, second)
    assert (first.numpy() == 2).all()
    assert (second.numpy() == 3).all()


def test_a_view_outlives_its_context_with_the_last_result():
    q = queue()
    a = q.zeros(10, np.uint32)
    view = a.numpy()
    add(q, a, 6)
    q.context.close()
    assert (view == 6).all()


def test_the_rows_of_one_view_come_and_go_separately(q):
    a = q.zeros((8, 256), np.uint32)
    view, kernel, events = a.numpy(), q.compile(KERNELS)["add"], []
    for row in range(8):
        view[row] = 10 * row
        events.append(q.launch(kernel, 1, 256, a[row], 256, 1))
    assert q.context.stats.prefetched_bytes == a.nbytes + 7 * a[0].nbytes
    for row in range(8):
        events[row].wait()
        assert (view[row] == 10 * row + 1).all()
        view[row] += 2
        q.launch(kernel, 1, 256, a[row], 256, 4)
    q.wait()
    assert (10 * np.arange(8) + 7 == view.T).all()
