"""A driver stream whose commands are numbered.

A command is known by its stream and number, so most never need a driver event. One is recorded
(a marker) only when somebody waits for, polls or depends on the command.

A command is *submitted* when it has its number, *decided* when its waits and prefetches are
chosen, and *issued* when the driver has it. The driver is called without the lock, so a thread
may find an earlier command still on its way, and then waits for its turn.

Every method needs the section. Those named `wait` let other threads in meanwhile.
"""

from __future__ import annotations

from collections import deque
from threading import Lock
from time import monotonic
from typing import Any, Final, cast, final

from ..device import Device
from ..errors import DeviceError, KernelError
from ..support.markers import short_lived
from ..support.section import Section, shield
from .driver import Command, Driver, DriverEvent, EventPool, issue_all
from .failures import add_failure, inherit_failures
from .needs import Needs, Point, Track, no_needs

_WAIT_SLICE: Final = 0.05  # seconds between looks at Ctrl-C
_STREAM_POLL: Final = 2e-4  # seconds, after which a wait goes over to a marker
_TIDY_AT: Final = 64  # markers or epilogues, beyond which finished ones are looked for


class Epilogue:
    """What is left to do when a command is found to have finished. It may be run twice."""

    number: int

    def run(self, stream: Stream) -> None:
        raise NotImplementedError


@final
@short_lived
class _Followed(Epilogue):
    """The command waited for another stream's, which has therefore finished too."""

    other: Stream
    other_number: int
    was_asked: bool

    def run(self, stream: Stream) -> None:
        inherit_failures(stream, self.number, self.other, self.other_number)


@final
class Stream(Track):
    section: Section
    events: EventPool
    driver: Driver
    device: Device
    handle: int
    is_shared: bool  # another library may put work on it, or capture it
    is_observed: bool  # its commands only stand for another library's work
    submitted: int
    decided: int
    issued: int
    deferred_from: int  # the first command that waits for a host task, or 0
    backlog: dict[int, Any]  # that one and all after it, by number
    watched: int  # the newest command, while its Event lives
    preparations: list[Command]  # to be issued ahead of the command that is being decided
    _marked: int
    _markers: list[DriverEvent]
    _wants_marker: bool
    _ends_in_transfer: bool
    _is_in_driver: bool
    _followed: dict[Stream, int]
    _epilogues: deque[Epilogue]
    _untidy: int
    _waiters: dict[int, list[Any]]

    def __init__(self, section: Section, events: EventPool, device: Device, handle: int) -> None:
        Track.__init__(self)
        self.section = section
        self.events = events
        self.driver = events.driver
        self.device = device
        self.handle = handle
        self.is_shared = self.is_observed = False
        self._wants_marker = self._ends_in_transfer = self._is_in_driver = False
        self.submitted = self.decided = self.issued = self.deferred_from = self.watched = 0
        self._marked = self._untidy = 0
        self.backlog = {}
        self.preparations = []
        self._markers = []
        self._followed = {}
        self._epilogues = deque()
        self._waiters = {}

    def is_deferred(self, number: int) -> bool:
        return 0 < self.deferred_from <= number

    def is_on(self, other: Stream) -> bool:
        """Whether the two stand for one driver stream."""
        return self.handle == other.handle and self.device is other.device

    def ends_with(self, number: int) -> bool:
        """Whether a command added now would run right behind this one."""
        return number == self.submitted == self.issued and not self.is_shared

    def is_after(self, other: Stream, number: int) -> bool:
        """Whether this stream's next command is sure to start after that one has finished."""
        return other is self or number <= other.completed or number <= self._followed.get(other, 0)

    def follow(self, other: Stream, number: int) -> None:
        """Makes the command that is being decided wait for another stream's.

        It lets other threads in, unless `other.can_be_followed(number)`.
        """
        assert self.section.is_held()
        if other is self or (other.is_observed and self.is_on(other)):
            return
        while not other.can_be_followed(number):
            other.wait_for_turn(max(number, other.decided))
        if not self.is_after(other, number):
            marker = other._marker_behind(number)
            assert marker is not None
            self.preparations.append(marker)
            self._followed[other] = marker.number
        if number <= other.completed:
            inherit_failures(self, self.issued + 1, other, number)
            return
        followed: _Followed = _Followed.__new__(_Followed)
        followed.other = other
        followed.other_number = number
        followed.was_asked = False
        self.after(self.issued + 1, followed)

    def can_be_followed(self, number: int) -> bool:
        """Whether a marker stands behind the command, or can be put there with no wait."""
        if number <= self._marked or number <= self.completed:
            return True
        if number > self.issued or self._is_in_driver:
            self._wants_marker = True
            return False
        return True

    def cover(self, number: int) -> bool:
        """Puts a marker behind a command, unless that takes a wait."""
        if not self.can_be_followed(number):
            return False
        if self._marked < number:
            self.mark()
        return True

    def after(self, number: int, epilogue: Epilogue) -> None:
        """Runs `epilogue` once the latest command has finished."""
        epilogue.number = number
        self._epilogues.append(epilogue)
        self._untidy += 1

    def issue(self, commands: list[Command], is_transfer: bool, is_brief: bool) -> Any:
        """Gives the driver the next command, behind its preparations, without the lock.

        It counts as issued even if the driver refuses it. `is_brief` promises that it is soon
        done. The result is None, or an interruption that the caller is to raise.
        """
        assert self.section.is_held()
        marker = interruption = None
        needs_marker = self._must_mark(is_brief)
        if self.preparations:
            commands, self.preparations = self.preparations + commands, []
        self.decided = self.issued + 1
        self._is_in_driver = True
        self.section.unlock()
        try:
            if needs_marker:
                try:
                    marker = self.events.record(self.handle)
                except BaseException as error:  # the waits among the commands must still be made
                    interruption = error
            return issue_all(commands, self.driver, self.handle) or interruption
        finally:
            self.section.relock()
            self._end_issue(marker, is_transfer)

    def tidy(self) -> None:
        """Follows each command, so that a stream that nobody waits for holds little."""
        if self._wants_marker:
            self.mark()
        if self._untidy >= _TIDY_AT:
            self._untidy = 0
            if len(self._markers) > _TIDY_AT:
                self.poll(self._markers[-_TIDY_AT // 2].number)
            if self._markers:
                self.poll(self._markers[len(self._markers) // 2].number)
            self.mark()

    def add_command(self, command: Command | None) -> int:
        """Issues a command at once, with the lock held. None stands for another library's work."""
        assert self.issued == self.submitted
        if self.watched and self.watched == self.issued:
            self.mark()
        self.submitted = self.decided = self.issued = self.submitted + 1
        self._ends_in_transfer = True
        if command is not None:
            command.issue(self.driver, self.handle)
        return self.submitted

    def mark(self) -> None:
        """Puts a marker behind the issued commands."""
        assert self.section.is_held()
        if self._is_in_driver:
            self._wants_marker = True
            return
        if self.issued > self._marked and self.issued > self.completed:
            if self.is_shared and self.driver.is_capturing(self.handle):
                raise DeviceError(
                    f"stream {self.handle:#x} is being captured by another library, and has "
                    "commands that nothing has waited for: wait before the capture begins"
                )
            self._add_marker(self.events.record(self.handle))
        self._wants_marker = False

    def poll(self, number: int) -> bool:
        """Whether a command has finished. Does not block."""
        if self.completed < number <= self.issued:
            self._finish(self._ask(number))
        return number <= self.completed

    def wait(self, number: int) -> None:
        stop: int
        began = 0.0
        waited = 0.0
        may_poll_stream = self.driver.can_poll_streams and not self.is_shared
        while self.completed < number:
            # Stop at each epilogue, so that it overlaps the commands behind it.
            stop = number
            if self._epilogues and self._marked > self.completed:
                stop = max(min(number, self._epilogues[0].number), self.completed + 1)
            if not self.can_be_followed(stop):
                self.wait_until_issued(max(stop, self.decided))
            elif may_poll_stream and self._marked < stop and number == self.submitted:
                may_poll_stream = False
                self._wait_for(number, None, 0.0)
            else:
                marker = self._marker_behind(stop)
                assert marker is not None
                if not self._wait_for(marker.number, marker, waited):
                    began = began or monotonic() - 0.01
                    waited = monotonic() - began

    def wait_until_issued(self, number: int) -> None:
        if self.issued < number:
            waiter = self._waiter(number)
            while self.issued < number:
                self.section.pause()
                try:
                    waiter.acquire(True, _WAIT_SLICE)
                finally:
                    self.section.resume()

    def wait_for_turn(self, number: int) -> None:
        """For a command that another thread is issuing. Like the driver, this ignores Ctrl-C."""
        if self.issued < number:
            shield()
            waiter = self._waiter(number)
            self.section.unlock()
            try:
                waiter.acquire()
            finally:
                self.section.relock()

    def _must_mark(self, is_brief: bool) -> bool:
        """Whether the next command would delay a wait for those before it, and that matters."""
        if self.issued <= self._marked or self.issued <= self.completed:
            return False
        if self.watched == self.issued or self._wants_marker:
            return True
        return self._ends_in_transfer and not (is_brief and not self.preparations)

    def _end_issue(self, marker: DriverEvent | None, is_transfer: bool) -> None:
        if marker is not None:
            self._add_marker(marker)
        self._is_in_driver = False
        self._ends_in_transfer = is_transfer
        self.issued += 1
        if self._waiters:
            for waiter in self._waiters.pop(self.issued, ()):
                waiter.release()

    def _waiter(self, number: int) -> Any:
        waiter = Lock()
        waiter.acquire()
        self._waiters.setdefault(number, []).append(waiter)
        return waiter

    def _add_marker(self, marker: DriverEvent) -> None:
        marker.number = self._marked = self.issued
        self._markers.append(marker)
        self._untidy += 1

    def _marker_behind(self, number: int) -> DriverEvent | None:
        """The first marker that covers an issued command. None while the driver is busy."""
        marker: DriverEvent
        if self._marked < number:
            self.mark()
            if self._marked < number:
                return None
        low, high = 0, len(self._markers) - 1
        while low < high:
            middle = (low + high) >> 1
            marker = self._markers[middle]
            if marker.number < number:
                low = middle + 1
            else:
                high = middle
        return self._markers[low]

    def _ask(self, number: int) -> int:
        """How far the stream has got, if that is past this command; otherwise 0."""
        marker = self._marker_behind(number)
        if marker is None:
            return 0
        try:
            if not self.driver.wait_event(marker.handle, 0.0, 0.0):
                return 0
        except KernelError as error:
            self._note_fault(marker.number, error)
        return marker.number

    def _wait_for(self, number: int, marker: DriverEvent | None, waited: float) -> bool:
        """One slice of a wait, on a marker or else on the stream itself."""
        has_finished = False
        fault = None
        if marker is None:
            self._wants_marker = True  # should another command come meanwhile
        self.section.pause()
        try:
            if marker is None:
                has_finished = self.driver.poll_stream(self.handle, _STREAM_POLL)
            else:
                has_finished = self.driver.wait_event(marker.handle, _WAIT_SLICE, waited)
        except KernelError as error:
            has_finished, fault = True, error
        finally:
            try:
                self.section.resume()
            finally:  # a driver reports a fault only once
                if fault is not None:
                    self._note_fault(number, fault)
        if has_finished:
            self._finish(number)
            if number == self.submitted:
                self._wants_marker = False
        return has_finished

    def _note_fault(self, number: int, error: Any) -> None:
        add_failure(self, min(number, self.completed + 1), error.with_traceback(None))

    def _finish(self, number: int) -> None:
        """Runs the epilogues up to a finished command, each after those of what it followed."""
        epilogue: Epilogue | None
        followed: _Followed
        stream: Stream = self
        interrupted = None  # no recursion: a chain may lead through thousands of queues
        while True:
            epilogue = stream._epilogues[0] if stream._epilogues else None
            if epilogue is None or epilogue.number > number:
                stream._set_completed(number)
                if not interrupted:
                    return
                stream, number = interrupted.pop()
                continue
            stream._set_completed(epilogue.number - 1)
            if isinstance(epilogue, _Followed):
                followed = epilogue
                if not followed.was_asked and followed.other.completed < followed.other_number:
                    reached = followed.other._ask(followed.other_number)
                    followed.was_asked = True
                    interrupted = interrupted or []
                    interrupted.append((stream, number))
                    stream, number = followed.other, reached
                    continue
            epilogue.run(stream)
            stream._epilogues.popleft()

    def _set_completed(self, number: int) -> None:
        marker: DriverEvent
        if number > self.completed:
            self.completed = number
            count = 0
            for marker in self._markers:
                if marker.number > number:
                    break
                count += 1
            del self._markers[:count]


def stream_of(point: Point) -> Stream:
    return cast(Stream, point.track)


def decided_part(needs: Needs) -> Needs:
    """The needs that finish with no help from the user, and so may be awaited in their stead."""
    point: Point
    part = no_needs()
    for point in needs.points:
        part.add(point.track, min(point.number, stream_of(point).decided))
    return part


def have_finished(needs: Needs) -> bool:
    point: Point
    for point in needs.points:
        if not stream_of(point).poll(point.number):
            return False
    return True


def wait_for(needs: Needs) -> None:
    point: Point
    if len(needs.points) > 1:
        for point in needs.points:  # all the markers first, while the work still runs
            stream_of(point).poll(point.number)
    for point in needs.points:
        stream_of(point).wait(point.number)
