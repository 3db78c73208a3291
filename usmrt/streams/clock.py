"""One clock for each device, built from timed driver events.

Drivers give the time between two events as a float32 of milliseconds, which is too coarse
after a few seconds. So each stamp is measured from an anchor event that is seldom older than
a second, and the anchors are chained.
"""

from __future__ import annotations

import threading
from time import monotonic_ns
from typing import Any, Final, final

from ..adapter import Adapter
from ..support.markers import short_lived
from .driver import Command, Driver, DriverEvent, EventPool

_ANCHOR_LIFE_NS: Final = 1_000_000_000


@final
@short_lived
class Stamp:
    """A point in a stream. `ns` may be read once its event has finished."""

    event: DriverEvent
    driver: Driver
    anchor: DriverEvent
    anchor_ns: int

    @property
    def ns(self) -> int:
        adapter, device = self.driver.python(), self.driver.index
        return self.anchor_ns + adapter.elapsed_ns(device, self.anchor.handle, self.event.handle)


@final
class Clock:
    """Starts at the host's monotonic time, so that devices roughly agree."""

    _driver: Driver
    _events: EventPool
    _stream: int
    _lock: Any
    _anchor: tuple[DriverEvent, int]  # one value, since stamps read it without the lock
    _anchored_at: int
    _next_anchor: Stamp | None

    def __init__(self, adapter: Adapter, device: int) -> None:
        self._driver = Driver(adapter, device)
        self._events = EventPool(self._driver, True)
        self._stream = adapter.create_stream(device)
        self._lock = threading.Lock()
        anchor = self._events.record(self._stream)
        while not self._driver.wait_event(anchor.handle, 0.05, 0.0):
            pass
        self._anchored_at = monotonic_ns()
        self._anchor = (anchor, self._anchored_at)
        self._next_anchor = None

    def stamp(self, stream: int) -> Stamp:
        now: int = monotonic_ns()
        if now - self._anchored_at > _ANCHOR_LIFE_NS:
            with self._lock:
                self._move_anchor()
        return self._stamp(stream)

    def _stamp(self, stream: int) -> Stamp:
        stamp: Stamp = Stamp.__new__(Stamp)
        stamp.driver = self._driver
        stamp.anchor, stamp.anchor_ns = self._anchor
        stamp.event = self._events.record(stream)
        return stamp

    def _move_anchor(self) -> None:
        if self._next_anchor is None:
            self._next_anchor = self._stamp(self._stream)
        stamp = self._next_anchor
        # The clock's stream is idle, but it may share a hardware queue with one that is not.
        if self._driver.wait_event(stamp.event.handle, 0.0002, 0.0):
            self._anchor = (stamp.event, stamp.ns)
            self._next_anchor = None
            self._anchored_at = monotonic_ns()


@final
@short_lived
class TakeStamp(Command):
    _clock: Clock
    _stamps: list[Stamp]

    def issue(self, driver: Driver, stream: int) -> None:
        self._stamps.append(self._clock.stamp(stream))


def take_stamp(clock: Clock, stamps: list[Stamp]) -> Command:
    command: TakeStamp = TakeStamp.__new__(TakeStamp)
    command._clock = clock
    command._stamps = stamps
    return command


_creation = threading.RLock()
_clocks: dict[tuple[Adapter, int], Clock] = {}


def clock_of(adapter: Adapter, device: int) -> Clock:
    with _creation:
        if (adapter, device) not in _clocks:
            _clocks[adapter, device] = Clock(adapter, device)
        return _clocks[adapter, device]
