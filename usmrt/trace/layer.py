"""The layer that times every command on its device, and hands the records to a sink."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable

from ..adapter import Adapter, Command, Copy, Mirror, NativeLaunch, Prefetch
from ..errors import ArgumentError, KernelError
from ..streams.clock import Clock, clock_of
from ..support.dtypes import brief
from ..support.intervals import IntervalMap
from ..support.section import Section
from .callback import CallbackSink
from .forwarding import Forwarding
from .record import Record, Sink, described
from .trace_file import FileSink
from .tracks import Point, Track, collect

_COLLECT_EVERY = 256  # commands, so that a run with no waits holds few of them

_context_numbers = itertools.count(1)


class TraceLayer(Forwarding):
    """Brackets each command with two timed events. One thread at a time submits to a stream."""

    def __init__(
        self, adapter: Adapter, sink: str | os.PathLike[str] | Callable[[Record], object]
    ) -> None:
        super().__init__(adapter)
        self._sink = _open(sink)
        self._number = next(_context_numbers)
        self._lock = Section(True)  # never held while waiting for a device or a callback
        self._is_closed = False
        self._commands = 0
        self._clocks: dict[int, Clock] = {}
        self._tracks: dict[tuple[int, int], Track] = {}
        self._points: dict[int, Point] = {}  # by event
        self._host_copies: IntervalMap[bool] = IntervalMap()  # of mirrors

    def deliver(self) -> None:
        """Returns once the sink has every finished command. No usmrt lock may be held."""
        with self._lock:
            if self._is_closed:
                return
            collect(self._tracks.values(), self._sink)
        self._sink.flush()

    def close(self) -> None:
        """Records what has finished. Later commands pass through untimed."""
        with self._lock:
            if self._is_closed:
                return
            self._is_closed = True
            collect(self._tracks.values(), self._sink)
            for track in self._tracks.values():
                track.pending.clear()
        self._sink.close()

    def native_launch(self, device: int) -> NativeLaunch | None:
        return None

    def enqueue(self, device: int, stream: int, command: Command) -> None:
        self._time(device, stream, command, self._inner.enqueue, command)

    def prefetch(self, device: int, stream: int, address: int, nbytes: int, to: int) -> None:
        command = Prefetch(address, nbytes, to)
        self._time(device, stream, command, self._inner.prefetch, *command)

    def _time(
        self, device: int, stream: int, command: Command, issue: Callable[..., None], *rest: object
    ) -> None:
        if self._is_closed:
            return issue(device, stream, *rest)
        if device not in self._clocks:
            self._clocks[device] = clock_of(self._inner, device)
        clock = self._clocks[device]
        start = clock.stamp(stream)
        issue(device, stream, *rest)
        end = clock.stamp(stream)
        with self._lock:
            if self._is_closed:
                return None
            fields = described(command, self._writes_host_copy(command))
            self._track(device, stream).append(fields, start, end)
            self._commands += 1
            if self._commands % _COLLECT_EVERY == 0:
                collect(self._tracks.values(), self._sink)
        return self._sink.throttle()

    def record_event(self, device: int, stream: int, event: int) -> None:
        self._inner.record_event(device, stream, event)
        with self._lock:
            self._points[event] = self._track(device, stream).here()

    def stream_wait(self, device: int, stream: int, event: int) -> None:
        self._inner.stream_wait(device, stream, event)
        with self._lock:
            if point := self._points.get(event):
                self._track(device, stream).wait_at(point)

    def wait_event(self, device: int, event: int, timeout: float) -> bool:
        fault = None
        try:
            if not self._inner.wait_event(device, event, timeout):
                return False
        except KernelError as error:
            fault = error
        with self._lock:
            if point := self._points.get(event):
                fault = point.track.take_fault(point.position) or fault
        if fault is not None:
            raise fault
        return True

    def destroy_event(self, device: int, event: int) -> None:
        with self._lock:
            self._points.pop(event, None)
        self._inner.destroy_event(device, event)

    def create_mirror(self, device: int, nbytes: int) -> Mirror:
        mirror = self._inner.create_mirror(device, nbytes)
        with self._lock:
            self._host_copies.add(mirror.host_alias, mirror.host_alias + nbytes, True)
        return mirror

    def destroy_mirror(self, device: int, mirror: Mirror, nbytes: int) -> None:
        with self._lock:
            self._host_copies.remove(mirror.host_alias)
        self._inner.destroy_mirror(device, mirror, nbytes)

    def _writes_host_copy(self, command: Command) -> bool:
        if not (isinstance(command, Copy) and command.is_migration):
            return False
        return bool(self._host_copies.find(command.destination))

    def _track(self, device: int, stream: int) -> Track:
        if (device, stream) not in self._tracks:
            self._tracks[device, stream] = Track(self._inner, device, self._number)
        return self._tracks[device, stream]


def _open(sink: object) -> Sink:
    if isinstance(sink, (str, os.PathLike)):
        return FileSink(sink)
    if callable(sink):
        return CallbackSink(sink)
    raise ArgumentError(f"trace is a file path or a function of one record, not {brief(sink)}")
