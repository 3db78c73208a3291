"""The pools, and the warning about atomics on host memory."""

import gc
import tracemalloc
import warnings

import numpy as np
import pytest

import usmrt
from usmrt.adapter import HOST, Prefetch
from usmrt.memory import pool

from .stand_in import LateDevice
from .support import KERNELS, checked_context

MIB = 1 << 20


@pytest.fixture
def late():
    device = LateDevice()
    if "managed_memory" not in device.info.capabilities:
        pytest.skip("needs managed memory")
    return device


def test_chunks_hold_their_request_and_waste_little():
    for nbytes in [*range(1, 9000, 37), *(int(1.37**power) for power in range(25, 80))]:
        size = pool.chunk_size(nbytes, 4096)
        assert nbytes <= size <= max(64, 2 * nbytes if nbytes < 32768 else 1.125 * nbytes)
        assert size % 4096 == 0 or 4096 % size == 0


@pytest.mark.parametrize("kind", ["shared", "device", "host"])
def test_a_warm_pool_makes_no_driver_call_and_trim_gives_it_back(kind):
    q = usmrt.Queue(context=usmrt.Context())
    allocate = getattr(q, f"malloc_{kind}")
    for _ in range(200):
        allocate(100, "f4"), allocate(3 * MIB, "u1")
    assert q.context.stats.driver_allocations == 2
    kept = allocate(100, "f4")
    assert q.context.trim() >= 3 * MIB
    assert q.context.trim() == 0
    assert q.context.pointer_info(kept.device_ptr).nbytes == 400


def test_cached_and_cyclic_memory_is_given_back_under_pressure():
    q = usmrt.Queue(context=usmrt.Context(memory_limit=10 * MIB))
    gc.disable()
    try:
        first, second = (q.malloc_device(MIB // 2, usmrt.pointer) for _ in range(2))
        first[0], second[0] = second, first
        del first, second
        large = q.zeros(9 * MIB, np.uint8, "device")
    finally:
        gc.enable()
    with pytest.raises(usmrt.AllocationError, match="10,485,760"):
        q.malloc_device(2 * MIB, np.uint8)
    assert not large.to_host().any()


def test_temporaries_of_queued_work_are_reused_once_it_ends():
    q = usmrt.Queue(context=usmrt.Context())
    add = q.compile(KERNELS)["add"]
    for _ in range(300):
        q.launch(add, 1, 1, q.malloc_device(MIB, np.uint32), 1, 1)
        q.wait()
    assert q.context.stats.driver_allocations == 1


def test_a_dropped_context_is_freed_when_the_next_is_made():
    device = LateDevice()
    usmrt.Queue(context=usmrt.Context(device)).zeros(5, "u4")
    assert device.streams
    gc.collect()
    usmrt.Context()
    assert not device.streams


def test_small_allocations_take_under_500_bytes_of_bookkeeping():
    q = usmrt.Queue(context=usmrt.Context())
    count = 30_000
    tracemalloc.start()
    try:
        arrays = [q.malloc_shared(4, np.uint32) for _ in range(count)]
        used = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert q.context.stats.live_allocations == len(arrays)
    assert used / count < 500


def test_prefetches_merge_within_a_slab_and_never_across(late):
    q = usmrt.Queue(context=usmrt.Context(late))
    arrays = [q.malloc_shared(MIB // 4, np.uint8) for _ in range(16)]
    q.launch(q.compile(KERNELS)["add"], 1, 1, None, 0, 0, indirect=arrays)
    assert [c.nbytes for c in late.log if isinstance(c, Prefetch)] == [2 * MIB, 2 * MIB]
    q.wait()


@pytest.mark.usefixtures("late")
def test_large_pages_do_not_make_small_prefetches_large():
    device = LateDevice(page_size=2 * MIB)
    q = usmrt.Queue(context=usmrt.Context(device))
    arrays = [q.zeros(n, np.uint32) for n in (1, 1, 5000)]
    q.launch(q.compile(KERNELS)["add"], 1, 1, arrays[0], 1, 1, indirect=arrays)
    assert arrays[0][0] == 1
    assert [c.nbytes for c in device.log if isinstance(c, Prefetch)] == [4096, 4096, 20480]
    assert q.context.stats.driver_allocations == 1


def test_a_large_host_access_prefetches_back_in_bulk(late):
    q = usmrt.Queue(context=usmrt.Context(late))
    a = q.asarray(np.zeros(MIB, np.uint32))
    q.launch(q.compile(KERNELS)["add"], 1, 1, a, 1, 1)
    assert a[0] == a.numpy()[0] == a.numpy()[0] == 1
    back = [c for c in late.log if isinstance(c, Prefetch) and c.device == HOST]
    assert back == [Prefetch(a.device_ptr, a.nbytes, HOST)]


def test_a_host_write_waits_for_a_neighbour_s_atomics(late, monkeypatch):
    monkeypatch.setattr(pool, "PRIVATE_PAGES", 0)
    q = usmrt.Queue(context=usmrt.Context(late))
    program = q.compile(KERNELS)
    counter, neighbour = q.zeros(1, np.uint32), q.zeros(1, np.uint32)
    assert counter.device_ptr // 4096 == neighbour.device_ptr // 4096
    q.launch(program["scale"], 1, 1, counter, 1, 1)
    neighbour[0] = 1
    assert any(late.streams.values())
    q.launch(program["add"], 1, 1, counter, 1, 1)
    neighbour[0] = 2
    assert not any(late.streams.values())


def test_the_first_small_allocations_have_pages_of_their_own():
    q = usmrt.Queue(context=checked_context())
    if q.context.migration != "driver":
        pytest.skip("only managed pages move as one")
    arrays = [q.malloc_shared(1, np.uint32) for _ in range(pool.PRIVATE_PAGES + 64)]
    pages = [a.device_ptr // 4096 for a in arrays]
    assert len(set(pages[: pool.PRIVATE_PAGES])) == pool.PRIVATE_PAGES
    assert len(set(pages[pool.PRIVATE_PAGES :])) <= 2


@pytest.mark.parametrize("reach", ["host", "shared", "indirect"])
def test_atomics_on_host_memory_warn_once_where_they_can_be_lost(reach):
    device = LateDevice(lacking={"host_atomics"})
    q = usmrt.Queue(context=usmrt.Context(device, migration="none"))
    program = q.compile(KERNELS)
    pinned = q.zeros(1, np.uint32, "shared" if reach == "shared" else "host")
    safe = q.zeros(1, np.uint32, "device")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        q.launch(program["scale"], 1, 1, pinned, 1, 0)
        q.launch(program["add"], 1, 1, safe, 1, 1)
        assert not caught
        for _ in range(3):
            target = safe if reach == "indirect" else pinned
            q.launch(program["add"], 1, 1, target, 1, 1, indirect=reach == "indirect")
    [warning] = caught
    assert warning.category is usmrt.HostAtomicsWarning
    assert "add uses atomics" in str(warning.message)
    assert warning.filename == __file__
    q.wait()
