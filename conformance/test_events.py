"""Events: waiting, depending and timing."""

import asyncio
import itertools
import threading

import numpy as np
import pytest

import usmrt

from .gates import comes_true, is_held
from .support import ints, only, over, rule

COMMANDS = {
    "fill": lambda q, a, **how: q.fill(a, 1, **how),
    "copy": lambda q, a, **how: q.copy(a[:8], a[8:16], **how),
    "upload": lambda q, a, **how: q.copy(a, np.ones(a.shape, a.dtype), **how),
    "download": lambda q, a, **how: q.copy(np.ones(a.shape, a.dtype), a, **how),
    "empty copy": lambda q, a, **how: q.copy(a[:0], a[:0], **how),
    "prefetch": lambda q, a, **how: q.prefetch(a, **how),
    "advise": lambda q, a, **how: q.advise(a, "accessed_by", **how),
    "host_task": lambda q, a, **how: q.host_task(lambda: None, **how),
    "barrier": lambda q, a, **how: q.barrier(**how),
}
every_command = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)


@rule(1)
def test_an_event_is_done_only_once_its_command_is(q, hold):
    with hold(q) as event:
        assert isinstance(event, usmrt.Event)
        assert is_held(event)
    assert event.done
    event.wait()


@rule(1)
def test_polling_alone_sees_a_command_finish(q):
    a = q.zeros(1 << 20, np.int32, "host")
    view = a.numpy()
    event = q.fill(a, 7)
    assert comes_true(lambda: event.done)
    assert view[-1] == 7


@rule(1)
def test_many_threads_can_wait_for_one_event(q, hold):
    finished = []
    with hold(q) as event:
        waiters = [threading.Thread(target=lambda: finished.append(event.wait())) for _ in range(4)]
        for waiter in waiters:
            waiter.start()
        assert is_held(event) and not finished
    for waiter in waiters:
        waiter.join()
    assert len(finished) == 4


@rule(2)
def test_an_event_does_not_wait_for_later_commands(q, hold):
    event = q.fill(ints(q), 1)
    with hold(q) as gate:
        event.wait()
        assert not gate.done


@rule(2)
def test_a_kernels_event_does_not_wait_for_later_commands(q, k, hold):
    event = over(q, k.store, ints(q), 1)
    with hold(q) as gate:
        event.wait()
        assert not gate.done


@rule(3)
@every_command
def test_every_command_waits_for_depends_on(q, new_queue, hold, command):
    other, a = new_queue(), ints(q, kind="device")
    command(other, a).wait()  # a first use may allocate, and a driver may then wait for the device
    with hold(q) as gate:
        event = command(other, a, depends_on=[gate])
        assert is_held(event)
    event.wait()
    assert event.done


@rule(3)
@pytest.mark.parametrize("in_order", [True, False])
def test_a_launch_waits_for_each_of_its_events(q, k, new_queue, hold, in_order):
    other, a = new_queue(in_order=in_order), ints(q, kind="host")
    view, finished = a.numpy(), other.barrier()
    with hold(q) as gate:
        events = [
            over(other, k.store, a, 1, depends_on=(each for each in (finished, gate))),
            other.parallel_for(k.nothing, 0, depends_on=gate),
        ]
        assert is_held(*events)
        assert only(view) == 0
    assert only(a) == 1


@rule(3)
def test_dependence_is_transitive_across_queues(q, new_queue, hold):
    queues = [new_queue(), new_queue(in_order=False), new_queue()]
    with hold(q) as event:
        for queue in queues:
            event = queue.barrier(depends_on=event)
        assert is_held(event)
    event.wait()


@rule(4)
@every_command
def test_depends_on_takes_only_this_contexts_events(q, new_context, command):
    a, foreign = ints(q), usmrt.Queue(context=new_context()).barrier()
    with pytest.raises(usmrt.ArgumentError, match="another context"):
        command(q, a, depends_on=[foreign])
    with pytest.raises(usmrt.ArgumentError, match="'soon'"):
        command(q, a, depends_on=["soon"])
    assert only(a) == 0


@rule(5)
def test_profiled_commands_follow_each_other_on_one_clock(new_queue):
    q, other = new_queue(profiling=True), new_queue(profiling=True, in_order=False)
    a = q.zeros(1 << 20, np.int32, "device")
    events = [command(q, a) for command in COMMANDS.values()]
    events.append(other.fill(a, 2, depends_on=events[-1]))
    times = [time for event in events for time in (event.start_ns, event.end_ns)]
    resolution = 2000
    assert all(earlier <= later + resolution for earlier, later in itertools.pairwise(times))
    assert events[0].start_ns < events[0].end_ns


@rule(5)
def test_a_commands_times_enclose_what_ran_while_it_did(new_queue, hold):
    q, other = new_queue(profiling=True), new_queue(profiling=True)
    a = ints(q)
    with hold(q) as gate:
        inner = other.fill(a, 1)
        inner.wait()
        assert is_held(gate)
    assert gate.start_ns < gate.end_ns
    assert inner.start_ns <= inner.end_ns < gate.end_ns


@rule(5)
def test_times_need_a_profiling_queue(q):
    with pytest.raises(usmrt.DeviceError, match="profiling=True"):
        _ = q.barrier().start_ns


@rule(6)
def test_awaiting_an_event_lets_other_tasks_run(q, hold):
    async def main():
        with hold(q) as event:
            waiting = asyncio.ensure_future(event)
            await asyncio.sleep(0.01)
            assert not waiting.done()
        await waiting
        with pytest.raises(ZeroDivisionError):
            await q.host_task(lambda: 1 / 0)

    asyncio.run(main())
