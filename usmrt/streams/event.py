"""The completion of one command."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, NoReturn

from ..errors import ArgumentError, DeviceError
from ..support.dtypes import brief
from ..support.handles import refuse_pickling
from ..support.markers import short_lived
from .clock import Stamp
from .needs import Needs, just, no_needs
from .stream import Stream
from .timeline import Timeline


@short_lived
class Event:
    """A queued command. Wait for it, `await` it, or name it in another's `depends_on`."""

    _timeline: Timeline
    _stream: Stream
    _number: int
    _first_stamps: list[Stamp] | None  # of its first step and its last, once those are issued
    _last_stamps: list[Stamp] | None

    def __init__(self) -> None:
        self._number = 0
        raise ArgumentError("an Event comes from a queue's command")

    def wait(self) -> None:
        """Blocks until the command has finished, and raises any error of the work up to it."""
        self._timeline.wait(just(self._stream, self._number))

    @property
    def done(self) -> bool:
        """Whether the command has finished. An error is left for the next wait."""
        return self._timeline.poll(just(self._stream, self._number))

    @property
    def start_ns(self) -> int:
        """When the command began, on its device's clock. Waits for the command."""
        return self._time(self._first_stamps, 0)

    @property
    def end_ns(self) -> int:
        """When the command ended, on its device's clock. Waits for the command."""
        return self._time(self._last_stamps, -1)

    def update(self, **changes: Any) -> NoReturn:
        raise DeviceError("only a captured launch can be updated, and this command was queued")

    def __await__(self) -> Generator[Any, None, None]:
        return self._finish().__await__()

    async def _finish(self) -> None:
        import asyncio  # late: slow to import

        pause = 0.0
        while not self.done:
            await asyncio.sleep(pause)
            pause = min(pause * 1.2 + 2e-5, 0.005)
        self.wait()

    def _time(self, stamps: list[Stamp] | None, which: int) -> int:
        if stamps is None:
            raise DeviceError("this event has no times: make its queue with profiling=True")
        self.wait()
        if not stamps:
            raise DeviceError("this event has no times: its command failed")
        return stamps[which].ns

    def __del__(self) -> None:
        if self._number and self._stream.watched == self._number:
            self._stream.watched = 0

    def __copy__(self) -> Event:
        return self

    def __reduce__(self) -> Any:
        refuse_pickling(self, "wait for it here")

    def __repr__(self) -> str:
        return f"<usmrt.Event {self._number} on {self._stream.device.selector}>"


def new_event(timeline: Timeline, stream: Stream, number: int, stamps: list[Stamp] | None) -> Event:
    """While it lives, the command does not come to wait for those after it."""
    event: Event = Event.__new__(Event)
    event._timeline = timeline
    event._stream = stream
    event._number = stream.watched = number
    event._first_stamps = event._last_stamps = stamps
    return event


def spanning(first: Event, last: Event) -> Event:
    """The event of a command of several steps."""
    last._first_stamps = first._first_stamps
    return last


def place_of(event: Event) -> Needs:
    return just(event._stream, event._number)


def as_list(depends_on: Any) -> list[Any]:
    """`depends_on` may be one event, several, or None."""
    if type(depends_on) is list:
        return depends_on
    if not isinstance(depends_on, (Event, str)) and hasattr(depends_on, "__iter__"):
        return list(depends_on)
    return [] if depends_on is None else [depends_on]


def needs_of(depends_on: Any, timeline: Timeline) -> Needs:
    event: Event
    needs = no_needs()
    if type(depends_on) is tuple and not depends_on:
        return needs
    for given in as_list(depends_on):
        if not isinstance(given, Event):
            raise ArgumentError(f"depends_on takes events of queued commands, not {brief(given)}")
        event = given
        if event._timeline is not timeline:
            raise ArgumentError(f"{event!r} in depends_on belongs to another context")
        needs.add(event._stream, event._number)
    return needs
