"""A command happens whole or not at all, whatever interrupts it, and the context stays right."""

import contextlib
import gc
import itertools
import random
import signal
import sys
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

import usmrt
from usmrt.memory import pool

from .stand_in import LateDevice
from .support import KERNELS

N = 48
START = np.arange(N, dtype=np.uint32)


class Interrupt(KeyboardInterrupt):
    """pytest ends the whole run on a plain one."""


def scene(context, add, kind, is_behind_task):
    q, other = usmrt.Queue(context=context), usmrt.Queue(context=context, in_order=False)
    s = SimpleNamespace(q=q, other=other, add=add, gate=threading.Event())
    s.a, s.b, s.out = q.asarray(START, kind), q.asarray(START + 100, kind), np.zeros(N, np.uint32)
    with q.capture() as s.graph:
        s.node = q.launch(s.add, 1, N, s.a, N, 1)
        q.fill(s.b, 5)
    q.replay(s.graph)
    q.copy(s.a, START)
    q.copy(s.b, START + 100)
    if is_behind_task:
        q.host_task(s.gate.wait)
    return s


def assign(array, key, value):
    array[key] = value


def update_and_replay(s):
    s.node.update(args=(s.a, N, 9))
    s.q.replay(s.graph)


def changed(array, key, value):
    result = array.copy()
    result[key] = value
    return result


EVERY = slice(None)
# What each does, and what it makes of `a`, `b` and `out`.
COMMANDS = {
    "launch": (lambda s: s.q.launch(s.add, 1, N, s.a, N, 3), {"a": START + 3}),
    "launch elsewhere": (lambda s: s.other.launch(s.add, 1, N, s.a, N, 3), {"a": START + 3}),
    "indirect": (lambda s: s.q.launch(s.add, 1, N, s.a, N, 3, indirect=True), {"a": START + 3}),
    "copy": (lambda s: s.other.copy(s.a, s.b), {"a": START + 100}),
    "reversed copy": (
        lambda s: s.q.copy(s.a[:4], s.b[3::-1]),
        {"a": changed(START, slice(4), START[3::-1] + 100)},
    ),
    "fill": (lambda s: s.q.fill(s.a, 7), {"a": changed(START, EVERY, 7)}),
    "strided fill": (lambda s: s.q.fill(s.a[::2], 7), {"a": changed(START, slice(0, N, 2), 7)}),
    "upload": (lambda s: s.q.copy(s.a, START + 9), {"a": START + 9}),
    "download": (lambda s: s.q.copy(s.out, s.b), {"out": START + 100}),
    "replay": (lambda s: s.q.replay(s.graph), {"a": START + 1, "b": changed(START, EVERY, 5)}),
    "update": (update_and_replay, {"a": START + 9, "b": changed(START, EVERY, 5)}),
    "task": (lambda s: s.q.host_task(lambda: s.out.fill(4)), {"out": changed(START, EVERY, 4)}),
    "barrier": (lambda s: s.other.barrier(), {}),
    "prefetch": (lambda s: s.q.prefetch(s.a), {}),
    "creation": (lambda s: (s.q.zeros(N, kind=s.a.kind), s.q.asarray(START, s.a.kind)), {}),
}
WAITS = {
    "store": (lambda s: assign(s.a, slice(3), 8), {"a": changed(START, slice(3), 8)}),
    "read": (lambda s: (s.a[5], s.b.to_host()), {}),
    "wait": (lambda s: s.q.wait(), {}),
    "trim": (lambda s: s.q.context.trim(), {}),
}


def check_whole_or_not_at_all(s, effects, has_returned):
    s.gate.set()
    s.q.wait()
    s.other.wait()
    before = {"a": START, "b": START + 100, "out": np.zeros(N)}
    found = {"a": s.a.to_host(), "b": s.b.to_host(), "out": s.out.copy()}
    outcomes = [before | effects] if has_returned else [before | effects, before]
    assert any(all((found[name] == each[name]).all() for name in found) for each in outcomes)
    # Nothing is left to run later, and order still holds.
    s.a[0] = 100
    s.other.launch(s.add, 1, N, s.a, N, 1)
    s.q.copy(s.b, s.a)
    assert s.b.to_host().tolist() == [101, *(found["a"][1:] + 1)]
    assert (s.out == found["out"]).all()


def sweep(context, interrupting, kind, name, is_behind_task):
    action, effects = (COMMANDS | WAITS)[name]
    with context:
        add = usmrt.Queue(context=context).compile(KERNELS)["add"]
        for nth in itertools.count(1):
            context.trim()  # so that the command may have to allocate
            s, has_returned = scene(context, add, kind, is_behind_task), False
            with contextlib.suppress(Interrupt), interrupting(context, nth) as points:
                action(s)
                has_returned = True
            check_whole_or_not_at_all(s, effects, has_returned)
            del s
            if next(points) <= nth:
                return


@contextlib.contextmanager
def raising_from_python(context, nth):
    """At the nth place where the interpreter looks for signals."""
    points = itertools.count(1)

    def hook(frame, event, _):
        is_ours = frame.f_code.co_filename in (__file__, contextlib.__file__)
        if event in ("call", "c_return") and not is_ours and next(points) == nth:
            raise Interrupt

    sys.setprofile(hook)
    try:
        yield points
    finally:
        sys.setprofile(None)


class Signalling(LateDevice):
    """Sends a real signal before or after its nth call."""

    points, nth = None, 0

    def __getattribute__(self, name):
        method = super().__getattribute__(name)
        if not hasattr(usmrt.Adapter, name) or not callable(method) or name.startswith("_"):
            return method

        def signalling(*arguments):
            self.maybe_signal()
            result = method(*arguments)
            self.maybe_signal()
            return result

        return signalling

    def maybe_signal(self):
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and self.points and next(self.points) == self.nth:
            signal.raise_signal(signal.SIGUSR1)


@contextlib.contextmanager
def handling(number, handler):
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


def interrupt(*_):
    raise Interrupt


@contextlib.contextmanager
def signalled_by_the_adapter(context, nth):
    adapter = context.devices[0]._adapter
    adapter.points, adapter.nth = itertools.count(1), nth
    try:
        with handling(signal.SIGUSR1, interrupt):
            yield adapter.points
    finally:
        adapter.points = None


CASES = [*((name, False) for name in COMMANDS | WAITS), *((name, True) for name in COMMANDS)]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("kind", ["shared", "device"])
@pytest.mark.parametrize(("name", "is_behind_task"), CASES)
def test_an_exception_wherever_python_runs(kind, name, is_behind_task):
    if usmrt.queue.__file__.endswith(".py"):
        pytest.skip("uncompiled, only real signals are held back")
    sweep(usmrt.Context("cpu", check=False), raising_from_python, kind, name, is_behind_task)


@pytest.mark.parametrize(
    ("kind", "has_mirrors"), [("shared", True), ("shared", False), ("device", False)]
)
@pytest.mark.parametrize("name", COMMANDS | WAITS)
def test_a_signal_around_each_call_of_the_adapter(monkeypatch, kind, has_mirrors, name):
    monkeypatch.setattr(pool, "SLAB_BYTES", 1 << 16)
    context = usmrt.Context(Signalling(len(name), has_mirrors), check=False)
    sweep(context, signalled_by_the_adapter, kind, name, False)


@pytest.mark.timeout(300, method="thread")  # the other method takes the timer's signal
@pytest.mark.parametrize("size", [1000, 5 << 20])
def test_transfers_under_a_timer_lose_nothing(size):
    q, chance = usmrt.Queue(context=usmrt.Context()), random.Random(0)
    a, out = q.zeros(size, np.int32, "device"), np.zeros(size, np.int32)
    state = SimpleNamespace(is_armed=False, span=0.01)

    def maybe_interrupt(*_):
        if state.is_armed:
            state.is_armed = False
            raise Interrupt

    with handling(signal.SIGALRM, maybe_interrupt):
        for value in range(1, 1000 if size == 1000 else 15):
            source, began = np.full(size, value, np.int32), time.perf_counter()
            with contextlib.suppress(Interrupt):
                state.is_armed = True
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-6, state.span))
                q.copy(a, source)
                q.copy(out, a)
                q.wait()
                state.is_armed, state.span = False, time.perf_counter() - began
            q.wait()
            on_device = a.to_host()
            assert on_device.min() == on_device.max() and out.min() == out.max()
        signal.setitimer(signal.ITIMER_REAL, 0)


@pytest.mark.parametrize("name", COMMANDS | WAITS)
@pytest.mark.parametrize(
    "options",
    [{"check": False}, {"check": True}, {"trace": lambda record: None}],
    ids=["plain", "check", "trace"],
)
def test_a_finaliser_that_uses_the_queue_at_each_allocation(name, options):
    action, effects = (COMMANDS | WAITS)[name]
    thresholds, ran = gc.get_threshold(), []
    with usmrt.Context("cpu", **options) as context:
        s = scene(context, usmrt.Queue(context=context).compile(KERNELS)["add"], "shared", False)
        scratch = s.q.zeros(1, np.int32)

        class Model:
            def __init__(self):
                self.cycle = self

            def __del__(self):
                s.q.fill(scratch, len(ran)).wait()
                ran.append(scratch[0] == len(ran))

        for nth in range(1, 25):
            s.out[:] = 0
            s.q.copy(s.a, START)
            s.q.copy(s.b, START + 100)
            gc.collect(0)
            try:
                gc.disable()
                Model()
                gc.set_threshold(gc.get_count()[0] + nth, 10**6, 10**6)
                gc.enable()
                with collecting_here_only():
                    action(s)
            finally:
                gc.set_threshold(*thresholds)
            check_whole_or_not_at_all(s, effects, True)
    assert ran == [True] * 24


@contextlib.contextmanager
def collecting_here_only():
    """A finaliser that ran on a host task's thread could not wait for that task's queue."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1)
    try:
        yield
        gc.collect(0)
    finally:
        sys.setswitchinterval(interval)
