"""Queues, host tasks and barriers."""

import threading

import numpy as np
import pytest

import usmrt

from .gates import is_held, task_gate
from .support import ints, only, over, rule

either_order = pytest.mark.parametrize("in_order", [True, False], ids=["in order", "out of order"])


@rule(1)
def test_an_in_order_queue_holds_unrelated_commands_back(q, hold):
    a, b, calls = ints(q, kind="device"), ints(q, kind="device"), []
    with hold(q):
        events = [q.fill(a, 1), q.fill(b, 2), q.host_task(lambda: calls.append("ran"))]
        assert is_held(*events)
        assert calls == []
    q.wait()
    assert (only(a), only(b), calls) == (1, 2, ["ran"])


@rule(1)
def test_kernels_copies_and_tasks_run_in_the_order_given(q, k):
    a, b, seen = ints(q), ints(q), []
    for digit in range(1, 5):
        over(q, k.append_digit, a, digit)
        q.copy(b, a)
        q.host_task(lambda: seen.append(only(b)))
    q.wait()
    assert seen == [1, 12, 123, 1234]


@rule(2)
def test_one_queue_does_not_hold_another_back(q, new_queue, hold):
    other, a = new_queue(), ints(q)
    with hold(q) as gate:
        other.fill(a, 1)
        other.wait()
        assert (only(a), gate.done) == (1, False)


@rule(3)
@either_order
def test_wait_covers_every_command_of_the_queue(q, new_queue, in_order):
    queue = new_queue(in_order=in_order)
    arrays = [q.zeros(1 << 18, np.int32, "host") for _ in range(12)]
    views = [a.numpy() for a in arrays]
    events = [queue.fill(a, value) for value in range(1, 4) for a in arrays]
    queue.wait()
    assert [view[-1] for view in reversed(views)] == [3] * 12
    assert all(event.done for event in events)


@rule(3)
def test_wait_does_not_return_early(q, hold):
    returned = threading.Event()
    waiter = threading.Thread(target=lambda: (q.wait(), returned.set()))
    with hold(q):
        waiter.start()
        assert not returned.wait(0.03)
    waiter.join()
    assert returned.is_set()


@rule(4)
@pytest.mark.parametrize("kind", ["shared", "device", "host"])
def test_a_host_task_sees_earlier_commands_and_later_ones_see_it(q, kind):
    a, b, threads = ints(q, kind=kind), ints(q, kind=kind), []

    def double():
        threads.append(threading.current_thread())
        a[...] = a.to_host() * 2

    q.fill(a, 21)
    q.host_task(double)
    q.copy(b, a)
    q.fill(a, -1)
    assert (only(b), only(a)) == (42, -1)
    assert threads != [threading.current_thread()]


@rule(4)
def test_a_host_task_may_queue_more_work(q):
    a = ints(q)
    q.host_task(lambda: q.fill(a, 9)).wait()
    assert only(a) == 9


@rule(4)
def test_a_host_task_must_be_a_function_that_runs_when_called(q):
    async def never_awaited():
        pass

    with pytest.raises(usmrt.ArgumentError, match="42"):
        q.host_task(42)
    with pytest.raises(usmrt.ArgumentError, match="never_awaited"):
        q.host_task(never_awaited).wait()


@rule(5)
@either_order
@pytest.mark.parametrize("waiter", ["queue", "event", "dependent"])
def test_a_host_tasks_exception_surfaces_once_at_the_next_wait(new_queue, in_order, waiter):
    q = new_queue(in_order=in_order)
    event = q.host_task(lambda: {}["missing"])
    waited = {"queue": q, "event": event, "dependent": new_queue().barrier(depends_on=event)}
    with pytest.raises(KeyError, match="missing"):
        waited[waiter].wait()
    for each in waited.values():
        each.wait()
    a = ints(q)
    q.fill(a, 1)
    assert only(a) == 1


@rule(6)
@either_order
def test_a_host_task_that_waits_for_its_own_queue_gets_an_error(new_queue, in_order):
    q = new_queue(in_order=in_order)
    q.host_task(q.wait)
    with pytest.raises(usmrt.DeviceError, match="own queue"):
        q.wait()


@rule(6)
def test_so_does_one_that_waits_for_work_behind_it(q, new_queue):
    behind = []
    with task_gate(q):
        task = q.host_task(lambda: behind[0].wait())
        behind.append(new_queue().barrier(depends_on=task))
    with pytest.raises(usmrt.DeviceError, match="behind"):
        task.wait()


@rule(7)
def test_a_barrier_orders_an_out_of_order_queue(q, new_queue, hold):
    queue, a, b = new_queue(in_order=False), ints(q, kind="device"), ints(q, kind="device")
    with hold(q) as gate:
        queue.fill(a, 1, depends_on=gate)
        barrier = queue.barrier()
        assert is_held(barrier, queue.fill(b, 2))
    barrier.wait()
    assert (only(a), only(b)) == (1, 2)


@rule(7)
def test_a_barrier_leaves_other_queues_alone(q, new_queue, hold):
    with hold(q) as gate:
        new_queue(in_order=False).barrier().wait()
        assert not gate.done


@rule(8)
@either_order
def test_threads_can_share_a_queue(new_queue, in_order):
    q, results = new_queue(in_order=in_order), {}

    def work(value):
        for kind in ("shared", "device", "host") * 5:
            a, b = q.asarray(np.full(500, value), kind), q.malloc_shared(500, np.int64)
            q.copy(b, a)
            q.fill(a, -1)
            results.setdefault(value, []).append(only(b))

    threads = [threading.Thread(target=work, args=(value,)) for value in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {value: [value] * 15 for value in range(6)}


@rule(9)
def test_queues_made_without_a_context_share_the_devices_default_one(q):
    first, second = usmrt.Queue(q.device), usmrt.Queue(q.device.selector)
    assert first.context is second.context is not q.context
    a = first.zeros(4, np.int32)
    second.fill(a, 6)
    assert (only(a), second.device) == (6, q.device)
