"""Memory that cannot be pulled from under a kernel or a view, and closing in any order."""

import gc
import itertools
import threading

import numpy as np
import pytest

import usmrt

from .gates import is_held
from .support import KINDS, ints, live_allocations, load_basics, needs, only, over, rule

every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture
def q(new_context):
    """Without check mode, which keeps freed memory out of use for a while."""
    return usmrt.Queue(context=new_context(check=False))


@rule(1)
@every_kind
@pytest.mark.parametrize("ending", ["dropped", "freed"])
def test_a_kernel_keeps_its_memory_from_a_new_array(q, k, new_queue, hold, kind, ending):
    other, a = new_queue(), ints(q, kind=kind)
    with hold(q):
        event = over(q, k.store, a, 1)
        if ending == "freed":
            a.free()
        del a
        fresh = [ints(other, 2, kind=kind) for _ in range(3)]
        assert is_held(event)
    q.wait()
    assert [only(array) for array in fresh] == [2, 2, 2]


@rule(1)
@every_kind
def test_a_copy_keeps_its_source(q, new_queue, hold_transfers, kind):
    other, source, out = new_queue(), ints(q, 1, kind=kind), ints(q, kind=kind)
    with hold_transfers(q):
        q.copy(out, source)
        source.free()
        fresh = ints(other, 2, kind=kind)
    assert (only(out), only(fresh)) == (1, 2)


@rule(1)
@needs("shared_atomics")
def test_an_indirect_kernel_keeps_what_it_can_reach(q, k, new_queue, hold):
    other, counter = new_queue(), ints(q, kind="device")
    table, address = q.asarray([counter], "device"), counter.device_ptr
    q.wait()
    with hold(q):
        q.launch(k.count_through, 1, 64, table)
        del counter, table
        fresh = [other.malloc_device(64, np.int32) for _ in range(3)]
        assert address not in [array.device_ptr for array in fresh]


@rule(2)
@pytest.mark.parametrize("kind", ["shared", "host"])
def test_a_view_outlives_its_array_and_its_context(q, kind):
    a = ints(q, size=1 << 20, kind=kind)
    q.fill(a, 7)
    view = a.numpy()[5:]
    a.free()
    del a
    q.context.trim()
    fresh = ints(q, 1, 1 << 20, kind)
    assert (only(view), only(fresh)) == (7, 1)
    q.context.close()
    view += 1
    assert only(view) == 8


@rule(2)
def test_a_slice_keeps_its_allocation(q):
    part = q.asarray(np.arange(100))[10:][5:7]
    fresh = q.zeros(100, np.int64)
    assert (part.to_host().tolist(), only(fresh)) == ([15, 16], 0)


@rule(3)
@every_kind
def test_live_allocations_are_counted(q, kind):
    arrays = [q.zeros(size, np.uint8, kind) for size in (1, 5000, 3 << 20)]
    assert q.context.stats.live_allocations == 3
    arrays[0].free()
    arrays.pop()
    assert q.context.stats.live_allocations == 1


@rule(4)
@every_kind
def test_a_warm_pool_does_not_call_the_driver(q, kind):
    allocate = getattr(q, f"malloc_{kind}")
    small = [allocate(10, np.float32) for _ in range(300)]
    assert q.context.stats.driver_allocations == 1
    del small
    for _ in range(300):
        allocate(1 << 20, np.float32)
    assert q.context.stats.driver_allocations == 2


@rule(4)
@every_kind
def test_trim_gives_back_unused_memory_and_no_other(q, kind):
    kept, dropped = ints(q, 3, 1 << 20, kind), ints(q, 4, 1 << 20, kind)
    del dropped
    assert q.context.trim() >= 4 << 20
    assert q.context.trim() == 0
    assert only(kept) == 3


@rule(4)
def test_the_pool_gives_memory_back_under_pressure(new_context):
    q = usmrt.Queue(context=new_context(memory_limit="16M"))
    for megabytes in (12, 10, 14, 9):
        cycle = [q.zeros(megabytes << 20, np.uint8, "device")]
        cycle.append(cycle)
        del cycle
    kept = ints(q, 5, 3 << 20, "device")
    with pytest.raises(usmrt.AllocationError, match="limit"):
        q.malloc_device(8 << 20, np.uint8)
    assert only(kept) == 5


@rule(5)
@needs("kernels")
def test_things_close_in_any_order_and_more_than_once(new_context):
    for order in itertools.permutations(range(4)):
        q = usmrt.Queue(context=new_context())
        k, a = load_basics(q), ints(q)
        view = a.numpy()
        with q.capture() as graph:
            over(q, k.add, a, 1)
        over(q, k.add, a, 1)
        event = q.replay(graph)
        for index in order * 2:
            (q.context, q, k.program, graph)[index].close()
        event.wait()
        assert (event.done, only(view)) == (True, 2), order


@rule(5)
def test_what_is_closed_refuses_work(q, k, new_queue):
    a, other = ints(q), new_queue()
    k.program.close()
    with pytest.raises(usmrt.DeviceError, match=r"program.*closed"):
        over(q, k.add, a, 1)
    q.close()
    for use in (lambda: q.fill(a, 1), q.barrier, lambda: q.malloc_shared(64, np.int32)):
        with pytest.raises(usmrt.DeviceError, match="queue is closed"):
            use()
    other.fill(a, 2)
    assert only(a) == 2
    q.context.close()
    for use in (lambda: other.fill(a, 1), lambda: other.zeros(1), a.to_host, a.numpy, new_queue):
        with pytest.raises(usmrt.DeviceError, match="context is closed"):
            use()


@rule(5)
def test_closing_a_context_finishes_its_work_and_raises_its_error(q):
    out = np.zeros(1 << 20, np.int32)
    q.copy(out, ints(q, 6, out.size, "device"))
    q.host_task(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        q.context.close()
    assert only(out) == 6


@rule(5)
def test_a_context_can_be_closed_while_other_threads_use_it(new_context):
    data = np.ones(3 << 20, np.int32)
    for _ in range(5):
        q, started, endings = usmrt.Queue(context=new_context()), threading.Barrier(4), []
        threads = [
            threading.Thread(target=upload_until_refused, args=(q, data, started, endings))
            for _ in range(3)
        ]
        for thread in threads:
            thread.start()
        started.wait()
        q.context.close()
        for thread in threads:
            thread.join()
        assert set(endings) <= {"the context is closed", "never refused"} and len(endings) == 3


def upload_until_refused(q, data, started, endings):
    a = q.malloc_device(data.shape, data.dtype)
    started.wait()
    try:
        for _ in range(10):
            q.copy(a, data).wait()
        endings.append("never refused")
    except usmrt.DeviceError as error:
        endings.append(str(error))


@rule(6)
def test_work_outlives_the_queue_that_it_came_from(q, new_queue, hold):
    a, queue = ints(q, kind="device"), new_queue()
    with hold(q) as gate:
        event = queue.fill(a, 4, depends_on=gate)
        del queue
        gc.collect()
        new_queue().barrier().wait()
        assert is_held(event)
    assert only(a) == 4


@rule(6)
@needs("kernels")
def test_a_dropped_program_still_runs_its_queued_launch(q, hold):
    a, kernel = ints(q), load_basics(q).store
    with hold(q):
        over(q, kernel, a, 4)
        del kernel
        gc.collect()
    load_basics(q)
    assert only(a) == 4


@rule(6)
def test_an_array_keeps_its_context_open(q):
    a = usmrt.Queue(context=usmrt.Context(q.device)).asarray([1, 2, 3], "device")
    gc.collect()
    usmrt.Context(q.device).close()
    assert (a.to_host().tolist(), live_allocations(q.context)) == ([1, 2, 3], 0)
