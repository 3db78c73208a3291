"""Callbacks that misbehave, or that use usmrt themselves."""

import threading
import time
from types import SimpleNamespace

import pytest

import usmrt
from usmrt.trace import callback

pytestmark = pytest.mark.timeout(60)


async def coroutine(record):
    pass


@pytest.mark.parametrize(
    ("sink", "cause"),
    [
        (42, "not 42"),
        (True, "not True"),
        ([], r"not \[\]"),
        (lambda: None, "takes one record"),
        (coroutine, "coroutine"),
    ],
)
def test_a_bad_sink_is_refused_at_once(sink, cause):
    with pytest.raises(usmrt.ArgumentError, match=cause):
        usmrt.Context("cpu", trace=sink)


@pytest.mark.parametrize("error", [ZeroDivisionError("mine"), SystemExit("mine")])
def test_a_callback_that_raises_warns_once_and_gets_every_record(rig, recwarn, error):
    records = []

    def failing(record):
        records.append(record)
        raise error

    traced = rig(failing)
    traced.add(3).wait()
    traced.add(2).wait()
    assert len(records) == traced.counter[0] == 5
    [warning] = recwarn
    assert warning.category is RuntimeWarning and repr(error) in str(warning.message)


def test_a_callback_may_submit_wait_and_read(rig):
    seen = []

    def reentrant(record):
        if record.name == "add":
            traced.launch("assign", copy, traced.counter).wait()
            seen.append((copy[0], traced.context.stats.launches))

    traced = rig(reentrant)
    copy = traced.cell()
    traced.add(600)  # enough that records turn up in the middle of a submission
    traced.q.wait()
    assert len(seen) == traced.counter[0] == 600
    assert seen[-1] == (600, 1200)


def test_a_callback_may_close_its_context(rig):
    traced = rig(lambda record: traced.context.close())
    traced.add().wait()
    with pytest.raises(usmrt.DeviceError, match="closed"):
        traced.add()


def test_a_host_task_may_wait_while_the_callback_waits_for_it(rig):
    entered, seen = threading.Event(), []

    def waiting(record):
        entered.set()
        tasks.wait()
        seen.append(record.name)

    def task():
        entered.wait()
        traced.q.wait()

    traced = rig(waiting)
    tasks = traced.queue()
    tasks.host_task(task)
    traced.add().wait()
    assert seen == ["add"]


def test_a_stalled_callback_pauses_submission_but_does_not_stop_it(rig, monkeypatch):
    monkeypatch.setattr(callback, "_MAX_BACKLOG", 10)
    pauses, records, may_go = [], [], threading.Event()

    monkeypatch.setattr(callback, "_PAUSE", 0.0005)
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=pauses.append)
    monkeypatch.setattr(callback, "time", clock)
    traced = rig(lambda record: may_go.wait() and records.append(record))
    event = traced.add(100)
    while not event.done:
        time.sleep(0.001)
    traced.add(200)
    may_go.set()
    traced.q.wait()
    assert pauses and len(records) == 300


def test_closing_delivers_the_rest_and_ends_the_thread(rig):
    records, threads = [], set()
    traced = rig(lambda record: (records.append(record), threads.add(threading.current_thread())))
    traced.add(5)
    traced.context.close()
    assert len(records) == 5
    [thread] = threads
    thread.join()
