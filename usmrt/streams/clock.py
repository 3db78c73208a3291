"""One clock for each device, built from timed driver events.

Drivers give the time between two events as a float32 of milliseconds, which is too coarse
after a few seconds. So each stamp is measured from an anchor event that is seldom older than
a second, and the anchors are chained.
"""

from __future__ import annotations

import functools
import threading
import time

from ..adapter import Adapter

_ANCHOR_LIFE_NS = 1_000_000_000


class DriverEvent:
    """A driver event on loan. It goes back to its pool when nothing refers to it."""

    __slots__ = ("handle", "_spare")

    def __init__(self, handle: int, spare: list[int]) -> None:
        self.handle = handle
        self._spare = spare

    def __del__(self) -> None:
        self._spare.append(self.handle)


class EventPool:
    def __init__(self, adapter: Adapter, device: int, timed: bool) -> None:
        self._adapter, self._device, self._timed = adapter, device, timed
        self._spare: list[int] = []

    def record(self, stream: int) -> DriverEvent:
        try:
            handle = self._spare.pop()
        except IndexError:
            handle = self._adapter.create_event(self._device, self._timed)
        event = DriverEvent(handle, self._spare)
        self._adapter.record_event(self._device, stream, handle)
        return event

    def destroy_spare(self) -> None:
        while self._spare:
            self._adapter.destroy_event(self._device, self._spare.pop())


class Stamp:
    """A point in a stream. `ns` may be read once its event has finished."""

    __slots__ = ("event", "_clock", "_anchor", "_anchor_ns")

    def __init__(self, clock: Clock, event: DriverEvent, anchor: DriverEvent, ns: int) -> None:
        self.event, self._clock, self._anchor, self._anchor_ns = event, clock, anchor, ns

    @property
    def ns(self) -> int:
        adapter, device = self._clock.adapter, self._clock.device
        return self._anchor_ns + adapter.elapsed_ns(device, self._anchor.handle, self.event.handle)


class Clock:
    """Starts at the host's monotonic time, so that devices roughly agree."""

    def __init__(self, adapter: Adapter, device: int) -> None:
        self.adapter, self.device = adapter, device
        self._lock = threading.Lock()
        self._events = EventPool(adapter, device, timed=True)
        self._stream = adapter.create_stream(device)
        self._anchor = self._events.record(self._stream)
        while not adapter.wait_event(device, self._anchor.handle, 0.05):
            pass
        self._anchor_ns = self._anchored_at = time.monotonic_ns()
        self._next_anchor: DriverEvent | None = None

    def stamp(self, stream: int) -> Stamp:
        with self._lock:
            if time.monotonic_ns() - self._anchored_at > _ANCHOR_LIFE_NS:
                self._move_anchor()
            return Stamp(self, self._events.record(stream), self._anchor, self._anchor_ns)

    def _move_anchor(self) -> None:
        anchor = self._next_anchor = self._next_anchor or self._events.record(self._stream)
        # The clock's stream is idle, but it may share a hardware queue with one that is not.
        if self.adapter.wait_event(self.device, anchor.handle, 0.0002):
            self._anchor_ns = Stamp(self, anchor, self._anchor, self._anchor_ns).ns
            self._anchor, self._next_anchor = anchor, None
            self._anchored_at = time.monotonic_ns()


_creation = threading.Lock()
_clocks = functools.cache(Clock)


def clock_of(adapter: Adapter, device: int) -> Clock:
    with _creation:
        return _clocks(adapter, device)
