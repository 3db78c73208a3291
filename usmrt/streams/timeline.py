"""All the streams of one context: handing them out, running host tasks, and the user's waits.

The commands behind a host task are *deferred*: they wait in their stream's backlog, from which a
worker issues them. So no driver stream is ever blocked on Python, and residency is decided after
the task has touched what it will.

Every method but `wait`, `poll` and `check_open` needs the section.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from time import sleep
from typing import Any, final

from ..adapter import Adapter
from ..device import Device, index_of
from ..errors import DeviceError
from ..support.section import Section, shield
from ..support.workers import hand_over
from .driver import Driver, EventPool
from .failures import add_failure, add_lasting_failure, first_error
from .needs import Needs, Point, no_needs
from .stream import Stream, have_finished, stream_of, wait_for


class Deferred:
    """A command in a backlog."""

    stream: Stream
    number: int
    ticket: int  # its place among all of the context's deferred commands
    parent: int  # the ticket of the host task that submitted it, or 0
    needs: Needs
    has_task: bool
    awaited: Needs | None  # by its task, just now

    def run_task(self) -> None:
        """Called outside the section."""
        raise NotImplementedError

    def issue(self) -> None:
        raise NotImplementedError

    def drop(self) -> None:
        """Takes its turn, with nothing to do."""
        raise NotImplementedError


class _ThisThread(threading.local):
    entry: Deferred | None = None  # what this worker is seeing to


_this_thread = _ThisThread()
_deadlock_lock = threading.Lock()  # one for all contexts, since a task may wait for another's

abandoned: deque[Callable[[], bool]] = deque()
"""For each context that was dropped, a function that closes it if it is idle, and says so."""


def close_abandoned() -> None:
    for _ in range(len(abandoned)):
        try:
            close = abandoned.popleft()
        except IndexError:  # closing one waits, which closes the next
            return
        is_closed = False
        try:
            is_closed = close()
        finally:
            if not is_closed:
                abandoned.append(close)


@final
class Timeline:
    adapter: Adapter
    devices: Sequence[Device]
    section: Section
    streams: dict[Stream, None]
    returned: deque[Stream]  # finalisers append, without the lock
    dropped_modules: deque[tuple[Any, ...]]  # the adapter's calls that unload them; likewise
    after_wait: Callable[[], None] | None  # called in the section
    report: Callable[[], None] | None  # after a user's wait, outside the section
    refusal: str | None  # why the context takes no more work
    is_forked: bool
    is_cancelled: bool
    _events: dict[Device, EventPool]
    _own_streams: list[tuple[int, int]]
    _tickets: int

    def __init__(self, adapter: Adapter, devices: Sequence[Device]) -> None:
        self.adapter = adapter
        self.devices = devices
        self._events = {
            device: EventPool(Driver(adapter, index_of(device)), False) for device in devices
        }
        self.section = Section(not self._events[devices[0]].driver.is_native)
        self.streams = {}
        self.returned = deque()
        self.dropped_modules = deque()
        self.after_wait = self.report = self.refusal = None
        self.is_forked = self.is_cancelled = False
        self._own_streams = []
        self._tickets = 0

    def python(self) -> Adapter:
        """The adapter, with signals held back from its methods until the section ends."""
        shield()
        return self.adapter

    def call_unlocked(self, method: str, *arguments: Any) -> Any:
        """For an adapter's methods that take long, or wait for the device."""
        adapter = self.python()
        self.section.unlock()
        try:
            return getattr(adapter, method)(*arguments)
        finally:
            self.section.relock()

    def doze(self) -> None:
        """Lets another thread finish something that is too rare to be worth a signal."""
        self.section.pause()
        try:
            sleep(0.0005)
        finally:
            self.section.resume()

    def check_open(self) -> None:
        if self.refusal is not None:
            raise DeviceError(self.refusal)

    def take_stream(self, device: Device) -> Stream:
        """An idle stream of the context's own."""
        stream: Stream
        for _ in range(min(len(self.returned), 16)):
            stream = self.returned[0]
            is_idle = stream.poll(stream.submitted)
            is_clean = is_idle and first_error(stream, stream.submitted, False) is None
            if is_clean and stream.device is device:
                return self.returned.popleft()
            self.returned.rotate(-1)
        adapter = self.python()
        handle = adapter.create_stream(index_of(device))
        self._own_streams.append((index_of(device), handle))
        stream = self.wrap_stream(device, handle)
        stream.is_shared = False
        return stream

    def wrap_stream(self, device: Device, handle: int) -> Stream:
        stream = Stream(self.section, self._events[device], device, handle)
        stream.is_shared = True
        self.streams[stream] = None
        return stream

    def everything_submitted(self) -> Needs:
        stream: Stream
        needs = no_needs()
        for stream in self.streams:
            needs.add(stream, stream.submitted)
        return needs

    def is_idle(self) -> bool:
        stream: Stream
        for stream in self.streams:
            if not stream.poll(stream.submitted):
                return False
        return True

    def cancel(self) -> None:
        """From now on deferred commands are dropped, and a wait for unfinished work fails."""
        stream: Stream
        entry: Deferred | None = _this_thread.entry
        if entry is not None and entry.stream.section is self.section:
            raise DeviceError("a host task cannot close its own context")
        if self.refusal is None:
            shield()
            for stream in self.streams:
                if not stream.poll(stream.issued) or stream.issued < stream.submitted:
                    error = DeviceError("the work was cancelled when its context was closed")
                    add_lasting_failure(stream, stream.completed + 1, error)
            self.is_cancelled = True
            self.refusal = "the context is closed"

    def wait(self, needs: Needs) -> None:
        """A wait on the user's behalf: it raises what the awaited work raised."""
        if self.is_forked:
            self.check_open()
        self.section.enter()
        try:
            self.wait_inside(needs)
        finally:
            self.leave_after_wait()

    def poll(self, needs: Needs) -> bool:
        """Whether they have finished. Their errors are left for a wait."""
        if self.is_forked:
            self.check_open()
        self.section.enter()
        try:
            has_finished = have_finished(needs)
            if has_finished and self.after_wait is not None:
                self.after_wait()
            return has_finished
        finally:
            self.section.leave()

    def wait_inside(self, needs: Needs) -> None:
        """`wait`, for a caller that is in the section. It ends with `leave_after_wait`."""
        point: Point
        self.wait_quietly(needs)
        if self.after_wait is not None:
            self.after_wait()
        for point in needs.points:
            error = first_error(point.track, point.number, True)
            if error is not None:
                raise error

    def wait_quietly(self, needs: Needs) -> None:
        """Leaves errors for a later wait."""
        entry: Deferred | None = _this_thread.entry if any_deferred(needs) else None
        if entry is None:
            return wait_for(needs)
        outer = entry.awaited
        try:
            _refuse_deadlock(entry, needs)
            wait_for(needs)
        finally:
            entry.awaited = outer

    def leave_after_wait(self) -> None:
        self.section.leave()
        if self.dropped_modules and self.after_wait is not None:
            with self.section:  # leaving it may have dropped the last use of a module
                self.after_wait()
        if (self.report is not None or abandoned) and _this_thread.entry is None:
            if self.report is not None:
                self.report()
            close_abandoned()

    def as_seen_here(self, needs: Needs) -> Needs:
        """Inside a host task, memory is seen as of the task's place among the commands."""
        point: Point
        entry: Deferred | None = _this_thread.entry if any_deferred(needs) else None
        if entry is None or entry.stream.section is not self.section:
            return needs
        visible = no_needs()
        for point in needs.points:
            visible.add(point.track, _last_before(stream_of(point), point.number, entry.ticket))
        return visible

    def task_ticket(self) -> int:
        """The ticket of this context's host task that the thread is running, or 0."""
        entry: Deferred | None = _this_thread.entry if self._tickets else None
        return entry.ticket if entry is not None and entry.stream.section is self.section else 0

    def add_queued_by(self, ticket: int, needs: Needs, candidates: Needs) -> None:
        """Adds the deferred commands among these that one host task submitted."""
        point: Point
        entry: Deferred | None
        for point in candidates.points:
            entry = stream_of(point).backlog.get(point.number)
            if entry is not None and entry.parent == ticket:
                needs.add(point.track, point.number)

    def defer(self, entry: Deferred) -> None:
        """Puts a stream's next command in its backlog."""
        stream = entry.stream
        if not stream.deferred_from:
            try:
                hand_over(partial(self.feed, stream))  # which begins by taking the lock
            except RuntimeError as error:
                raise DeviceError(f"no thread could be started for a host task: {error}") from None
            stream.deferred_from = entry.number
        self._tickets += 1
        entry.ticket = self._tickets
        entry.parent = self.task_ticket()
        stream.backlog[entry.number] = entry

    def feed(self, stream: Stream) -> None:
        """A worker's job: it ends when the backlog is empty."""
        entry: Deferred | None
        has_more = True
        while has_more:
            self.section.enter()
            try:
                _this_thread.entry = entry = stream.backlog[stream.deferred_from]
                assert entry is not None
                self._see_to(entry)
                del stream.backlog[entry.number]
                has_more = bool(stream.backlog)
                stream.deferred_from = entry.number + 1 if has_more else 0
                self.section.discard(entry)
                _this_thread.entry = entry = None
                if has_more:  # finalisers run as the section is left, ahead of the next command
                    _this_thread.entry = stream.backlog[stream.deferred_from]
            finally:
                self.section.leave()

    def destroy(self) -> None:
        while self._own_streams:
            self.call_unlocked("destroy_stream", *self._own_streams.pop())
        for events in self._events.values():
            events.destroy_spare()

    def _see_to(self, entry: Deferred) -> None:
        """No caller is left to raise to, so errors wait for the next wait."""
        point: Point
        stream = entry.stream
        stream.wait_until_issued(entry.number - 1)
        try:
            stream.mark()
        except Exception as error:
            add_failure(stream, entry.number, error)
        for point in entry.needs.points:
            stream_of(point).wait_until_issued(point.number)
        if entry.has_task:
            try:
                self._run_task(entry)
            except BaseException as error:
                add_failure(stream, entry.number, error)
        try:
            if self.is_cancelled:
                entry.drop()
            else:
                entry.issue()
            stream.mark()
            stream.tidy()
        except BaseException as error:
            add_failure(stream, entry.number, error)

    def _run_task(self, entry: Deferred) -> None:
        wait_for(entry.needs)
        entry.stream.wait(entry.number - 1)
        if self.is_cancelled:
            return
        if self.after_wait is not None:
            self.after_wait()
        self.section.leave()
        try:
            entry.run_task()
        finally:
            self.section.enter()


def is_in_task() -> bool:
    return _this_thread.entry is not None


def any_deferred(needs: Needs) -> bool:
    point: Point
    for point in needs.points:
        if stream_of(point).is_deferred(point.number):
            return True
    return False


def _last_before(stream: Stream, number: int, ticket: int) -> int:
    """The last command up to `number` that was submitted before that ticket."""
    entry: Deferred
    if not stream.is_deferred(number):
        return number
    low = stream.deferred_from - 1
    while low < number:
        middle = (low + number + 1) >> 1
        entry = stream.backlog[middle]
        if entry.ticket < ticket:
            low = middle
        else:
            number = middle - 1
    return low


def _refuse_deadlock(own: Deferred, needs: Needs) -> None:
    """Follows what the needs wait for, through backlogs and other tasks' waits."""
    point: Point
    entry: Deferred | None
    reached: dict[Stream, int] = {}
    unvisited = list(needs.points)
    shield()
    with _deadlock_lock:
        own.awaited = needs
        while unvisited:
            point = unvisited.pop()
            stream = stream_of(point)
            first: int = reached.get(stream, stream.deferred_from)
            if stream.is_deferred(point.number) and first <= point.number:
                reached[stream] = point.number + 1
                for number in range(first, point.number + 1):
                    entry = stream.backlog.get(number)
                    if entry is own:
                        own.awaited = None
                        raise DeviceError(
                            "a host task cannot wait for its own queue, for work that is queued "
                            "behind it, or for a task that waits for it: the wait would never end"
                        )
                    if entry is not None:
                        unvisited += entry.needs.points
                        unvisited += entry.awaited.points if entry.awaited is not None else ()
