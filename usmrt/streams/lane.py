"""A lane is a driver stream whose commands are numbered.

A command is known by its lane and number, so most never need a driver event. One is recorded
(a marker) only when somebody waits for, polls or depends on the command.

A lane is *held* while a host task, or a command that follows one, has yet to reach the driver.
Held commands wait in the lane's backlog. So no driver stream is ever blocked on Python, and
residency is decided after the task has touched what it will.

Every method but `wait` needs the context's lock.
"""

from __future__ import annotations

import functools
import threading
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from ..adapter import Adapter, Command
from ..device import Device
from ..errors import KernelError
from .clock import DriverEvent, EventPool

Lock = AbstractContextManager[Any]
Needs = dict["Lane", int]
"""Commands to wait for: on each lane, all up to this number."""

_WAIT_SLICE = 0.05  # seconds between looks at Ctrl-C
_TIDY_AT = 64  # markers or epilogues, beyond which finished ones are looked for


@dataclass(slots=True, eq=False)
class Failure:
    """An error from queued work. Dependent lanes share it, and it is raised once."""

    error: BaseException | None


@dataclass(slots=True, eq=False)
class Deferred:
    """A command in a backlog."""

    number: int
    ticket: int  # its place among all of the context's deferred commands
    needs: Needs
    issue: Callable[[], None]
    task: Callable[[], None] | None  # runs on the host, before `issue`


class Lane:
    __slots__ = (
        "adapter", "device", "index", "stream", "lock", "progress", "events",
        "submitted", "touched", "initialised", "completed", "newest", "is_held", "backlog",
        "markers", "waited", "epilogues", "failures",
    )  # fmt: skip

    def __init__(
        self,
        adapter: Adapter,
        device: Device,
        stream: int,
        lock: Lock,
        events: EventPool,
    ) -> None:
        self.adapter = adapter
        self.device = device
        self.index = device._index  # of the device, in its adapter
        self.stream = stream
        self.lock = lock
        self.events = events
        self.progress = threading.Condition()  # notified as the backlog moves
        self.submitted = 0
        self.touched = 0  # the last command that uses memory
        self.initialised = 0  # the last that gives a new array its contents
        self.completed = 0  # as far as we know
        self.newest: object = None  # the last command's Event
        self.is_held = False
        self.backlog: deque[Deferred] = deque()
        self.markers: deque[tuple[int, DriverEvent]] = deque()
        self.waited: Needs = {}  # what the stream has been told to wait for
        self.epilogues: deque[tuple[int, Callable[[], None]]] = deque()
        self.failures: list[tuple[int, Failure]] = []

    @property
    def issued(self) -> int:
        """The last command that has reached the driver."""
        return self.backlog[0].number - 1 if self.backlog else self.submitted

    def enqueue(self, command: Command) -> None:
        self.adapter.enqueue(self.index, self.stream, command)

    def mark(self) -> None:
        """Puts a marker behind the issued commands, so that later ones do not delay them."""
        number = self.issued
        if number > (self.markers[-1][0] if self.markers else self.completed):
            self.markers.append((number, self.events.record(self.stream)))
            if len(self.markers) % _TIDY_AT == 0:
                self.poll(self.markers[_TIDY_AT // 2][0])
                self._poll_newest()

    def is_after(self, other: Lane, number: int) -> bool:
        """Whether this lane's next command is sure to start after that one has finished."""
        return other is self or number <= max(other.completed, self.waited.get(other, 0))

    def follow(self, other: Lane, number: int) -> None:
        """Makes the command that is being issued wait for an issued one of another lane."""
        if self.is_after(other, number):
            return
        if marker := other._marker_behind(number):
            self.adapter.stream_wait(self.index, self.stream, marker[1].handle)
            self.waited[other] = marker[0]
            self.after(functools.partial(self._learn_from, other, number, self.issued + 1))

    def precede(self, stream: int) -> None:
        """Makes a stream that is not usmrt's own wait for all that this one holds."""
        marker = self.events.record(self.stream)
        self.adapter.stream_wait(self.index, stream, marker.handle)

    def inherit_failures(self, other: Lane, number: int, own_number: int) -> None:
        for failed_at, failure in other.failures:
            known = any(failure is own for _, own in self.failures)
            if failed_at <= number and failure.error is not None and not known:
                self.failures.append((own_number, failure))

    def after(self, epilogue: Callable[[], None]) -> None:
        """Runs `epilogue` when the command that is being issued is found to have finished."""
        self.epilogues.append((self.issued + 1, epilogue))
        if len(self.epilogues) % _TIDY_AT == 0:
            self.poll(self.epilogues[_TIDY_AT // 2][0])
            self.mark()

    def poll(self, number: int) -> bool:
        """Whether a command has finished. Does not block."""
        if self.completed < number <= self.issued and (marker := self._marker_behind(number)):
            self._await(*marker, timeout=0)
        return number <= self.completed

    def wait(self, number: int) -> None:
        """Blocks until a command has finished. With the lock held, it must be an issued one."""
        while self.completed < number:
            self.wait_until_issued(number)
            with self.lock:
                # Stop at each epilogue, so that it overlaps the commands behind it.
                stop = min(number, self.epilogues[0][0]) if self.epilogues else number
                marker = self._marker_behind(max(stop, self.completed + 1))
            if marker:
                self._await(*marker, timeout=_WAIT_SLICE)

    def wait_until_issued(self, number: int) -> None:
        while self.is_held:
            with self.lock:
                if number <= self.issued:
                    return
                head = self.backlog[0]
            with self.progress:
                if self.backlog and self.backlog[0] is head:
                    self.progress.wait(_WAIT_SLICE)

    def take_failure(self, number: int) -> BaseException | None:
        """The first error, not yet raised, of the commands up to this one."""
        self.failures = [entry for entry in self.failures if entry[1].error is not None]
        for failed_at, failure in self.failures:
            if failed_at <= number:
                error, failure.error = failure.error, None
                return error
        return None

    def _learn_from(self, other: Lane, number: int, own_number: int) -> None:
        other.poll(number)
        self.inherit_failures(other, number, own_number)

    def _marker_behind(self, number: int) -> tuple[int, DriverEvent] | None:
        """The first marker that covers an issued command; None if that has finished."""
        if not self.markers or self.markers[-1][0] < number:
            self.mark()
        if number <= self.completed or not self.markers:
            return None
        return self.markers[bisect_left(self.markers, number, key=itemgetter(0))]

    def _poll_newest(self) -> None:
        if len(self.markers) > _TIDY_AT:
            self.poll(self.markers[-_TIDY_AT][0])

    def _await(self, number: int, event: DriverEvent, timeout: float) -> None:
        failure = None
        try:
            if not self.adapter.wait_event(self.index, event.handle, timeout):
                return
        except KernelError as error:
            failure = Failure(error.with_traceback(None))
        with self.lock:
            if failure:
                self.failures.append((min(number, self.completed + 1), failure))
            self.completed = max(self.completed, number)
            while self.markers and self.markers[0][0] <= number:
                self.markers.popleft()
            while self.epilogues and self.epilogues[0][0] <= number:
                self.epilogues.popleft()[1]()


def require(needs: Needs, lane: Lane, number: int) -> None:
    if number > needs.get(lane, 0):
        needs[lane] = number


def issued_part(needs: Needs) -> Needs:
    """The needs that finish with no help from Python, and so may be awaited under the lock."""
    return {lane: min(number, lane.issued) for lane, number in needs.items()}


def have_finished(needs: Needs) -> bool:
    return all(lane.poll(number) for lane, number in needs.items())


def wait_for(needs: Needs) -> None:
    if len(needs) > 1:
        for lane, number in needs.items():  # all the markers first, while the work still runs
            if number > lane.completed:
                with lane.lock:
                    lane.poll(number)
    for lane, number in needs.items():
        lane.wait(number)
