"""Commands that run until a test lets them finish, so that overlap is shown by cause.

Every gate gives up by itself in the end, which fails the test. Nothing can wait for ever.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import usmrt

_TASK_PATIENCE = 20.0  # seconds
_KERNEL_PATIENCE = 5.0  # then a timer sets its flag
_KERNEL_BOUND = 60.0  # what its loop's bound comes to, should even that fail
_GAVE_UP = "something waited for a command that was being held back"
_polls: dict[tuple[usmrt.Device, bool], int] = {}


@contextlib.contextmanager
def task_gate(q: usmrt.Queue) -> Iterator[usmrt.Event | usmrt.Node]:
    """A host task on `q` that lasts as long as the `with` block."""
    opened = threading.Event()
    was_opened: list[bool] = []
    try:
        event = q.host_task(lambda: was_opened.append(opened.wait(_TASK_PATIENCE)))
        yield event
    finally:
        opened.set()
    event.wait()
    assert was_opened == [True], _GAVE_UP


@contextlib.contextmanager
def kernel_gate(
    q: usmrt.Queue, wait_for_flag: usmrt.Kernel, **how: Any
) -> Iterator[usmrt.Event | usmrt.Node]:
    """A kernel on `q` that lasts as long as the `with` block."""
    with flag_for(q, wait_for_flag) as arguments:
        event = q.launch(wait_for_flag, 1, 1, *arguments, **how)
        yield event
    event.wait()


@contextlib.contextmanager
def flag_for(q: usmrt.Queue, wait_for_flag: usmrt.Kernel) -> Iterator[tuple[usmrt.Array, int]]:
    """Arguments with which the kernel runs until the `with` block ends."""
    polls = _bound_in_polls(q, wait_for_flag)
    words = q.zeros(2, np.int32, "host")
    flags = words.numpy()
    timer = threading.Timer(_KERNEL_PATIENCE, flags[:1].fill, [1])
    timer.start()
    try:
        yield words, polls
    finally:
        timer.cancel()
        timer.join()
        has_timed_out, flags[0] = flags[0], 1
    has_reached_its_bound = words[1]  # reading waits for the kernel
    assert not (has_timed_out or has_reached_its_bound), _GAVE_UP


def comes_true(condition: Callable[[], object]) -> bool:
    """Polls, for what no event can show."""
    deadline = time.monotonic() + _TASK_PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.001)
    return True


def is_held(*events: usmrt.Event) -> bool:
    """Whether none has finished. The pause only gives a wrong adapter time to show itself."""
    for _ in range(3):
        if any(event.done for event in events):
            return False
        time.sleep(0.005)
    return not any(event.done for event in events)


def _bound_in_polls(q: usmrt.Queue, wait_for_flag: usmrt.Kernel) -> int:
    """A poll takes a nanosecond on a CPU and a microsecond over a bus, so it is measured.

    A busy machine makes the bound too low, hence the wide margin over the timer.
    """
    key = (q.device, q.context.check)
    if key not in _polls:
        idle = usmrt.Queue(q.device, context=q.context)
        words = idle.zeros(2, np.int32, "host")

        def seconds_for(polls: int) -> float:
            start = time.perf_counter()
            idle.launch(wait_for_flag, 1, 1, words, polls).wait()
            return time.perf_counter() - start

        for polls in (2**17, 2**20, 2**23):
            seconds = min(seconds_for(polls) for _ in range(3))
            if seconds > 0.08:
                break
        _polls[key] = int(polls * _KERNEL_BOUND / max(seconds, 0.001))
    return _polls[key]
