"""The commands of each stream that are still to be recorded, and what they wait for.

Asking whether a command has finished also takes its kernel fault from the driver, which reports
it only once. The track keeps the fault until the core waits for an event behind it.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..adapter import Adapter
from ..errors import Error, KernelError
from ..streams.clock import Stamp
from .record import Record, Sink

_MAX_FAULTS = 64  # unreported, on one stream

_record_ids = itertools.count(1)
_stream_numbers = itertools.count(1)


@dataclass(slots=True, eq=False)
class Traced:
    """A command, from its submission for as long as another may come to follow it."""

    position: int  # in its stream
    fields: dict[str, Any]
    sources: tuple[Traced, ...]
    stamps: tuple[Stamp, Stamp] | None  # None once it has finished
    record: Record | None = None  # stays None if the device can no longer give its times


class Point(NamedTuple):
    """Where an event was recorded."""

    track: Track
    position: int
    sources: dict[Track, Traced]  # what a stream that waits here comes to follow


class Track:
    """Every method needs the layer's lock."""

    def __init__(self, adapter: Adapter, device: int, context: int) -> None:
        self._adapter, self._device = adapter, device
        self._place = {
            "context": context,
            "device": f"{adapter.name}:{device}",
            "stream": next(_stream_numbers),
        }
        self.pending: deque[Traced] = deque()
        self._last: Traced | None = None
        self._position = 0
        self._awaited: dict[Track, Traced] = {}  # since the last command
        self._faults: deque[tuple[int, KernelError]] = deque()
        self._end_ns = 0

    def append(self, fields: dict[str, Any], start: Stamp, end: Stamp) -> None:
        self._position += 1
        self._last = Traced(self._position, fields, tuple(self._awaited.values()), (start, end))
        self._awaited = {}
        self.pending.append(self._last)

    def here(self) -> Point:
        own = {} if self._last is None else {self: self._last}
        return Point(self, self._position, self._awaited | own)

    def wait_at(self, point: Point) -> None:
        for track, source in point.sources.items():
            known = self._awaited.get(track)
            if track is not self and (known is None or known.position < source.position):
                self._awaited[track] = source

    def take_fault(self, position: int) -> KernelError | None:
        """The first of the kept faults up to a position. A driver, too, forgets the others."""
        first = None
        while self._faults and self._faults[0][0] <= position:
            fault = self._faults.popleft()[1]
            first = first or fault
        return first

    def is_blocked(self) -> bool:
        """Whether the next command follows one that has yet to be recorded."""
        return any(source.stamps is not None for source in self.pending[0].sources)

    def finish_next(self, sink: Sink) -> bool:
        """Records the oldest command, if it has finished."""
        traced = self.pending[0]
        if traced.stamps is None:  # Ctrl-C came between the steps below
            self.pending.popleft()
            return True
        start, end = traced.stamps
        sources = [source.record for source in traced.sources if source.record is not None]
        try:
            if not self._has_finished(end, traced.position):
                return False
            # Rounding must not make neighbours overlap: viewers would take them for nested.
            start_ns = max(start.ns, self._end_ns + 1, *(source.end_ns for source in sources))
            times = {"start_ns": start_ns, "end_ns": max(end.ns, start_ns + 2)}
        except Error:  # the device is lost, which the core's own calls will find
            times = {}
        if times:
            follows = tuple(source.id for source in sources)
            fields: dict[str, Any] = traced.fields | self._place | times
            traced.record = Record(next(_record_ids), follows=follows, **fields)
            self._end_ns = traced.record.end_ns
        traced.sources, traced.stamps = (), None
        self.pending.popleft()
        if traced.record is not None:
            sink.add(traced.record, sources)
        return True

    def _has_finished(self, end: Stamp, position: int) -> bool:
        try:
            return self._adapter.wait_event(self._device, end.event.handle, 0)
        except KernelError as fault:
            if len(self._faults) < _MAX_FAULTS:
                self._faults.append((position, fault.with_traceback(None)))
            return True


def collect(tracks: Iterable[Track], sink: Sink) -> None:
    """Records every finished command, each after those that it follows."""
    waiting = [track for track in tracks if track.pending]
    has_advanced = True
    while has_advanced:
        has_advanced, blocked = False, []
        for track in waiting:
            while track.pending:
                if track.is_blocked():
                    blocked.append(track)
                    break
                if not track.finish_next(sink):
                    break
                has_advanced = True
        waiting = blocked
