"""Other libraries' streams."""

from __future__ import annotations

import weakref
from threading import get_ident
from typing import Any, Final, final

from ..device import Device
from ..errors import ArgumentError, DeviceError
from ..support.dtypes import brief
from .driver import Command, Driver, EventPool
from .stream import Stream
from .timeline import Timeline

DEFAULT_STREAM: Final = 0
LEGACY_STREAM: Final = 1  # CUDA's other name for the default stream, which DLPack and CuPy use
PER_THREAD_STREAM: Final = 2  # to CUDA and HIP alike, the calling thread's own

_MOST_KNOWN: Final = 64  # beyond it, those with nothing queued are forgotten


def handle_of(stream: Any) -> int:
    """The driver's handle, from an integer or from a stream of PyTorch, CuPy or cuda.core."""
    handle = stream
    if (protocol := getattr(stream, "__cuda_stream__", None)) is not None:
        answer = protocol() if callable(protocol) else protocol
        if not isinstance(answer, tuple) or len(answer) != 2 or answer[0] != 0:
            raise ArgumentError(f"__cuda_stream__ gave {brief(answer)}, not (0, handle)")
        handle = answer[1]
    elif hasattr(stream, "synchronize"):
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", None))
    if isinstance(handle, bool) or not isinstance(handle, int) or not 0 <= handle < 2**63:
        raise ArgumentError(
            f"a stream is an integer handle or an object with __cuda_stream__, not {brief(stream)}"
        )
    return DEFAULT_STREAM if handle == LEGACY_STREAM else handle


@final
class ForeignStreams:
    """Every method needs the section."""

    _timeline: Timeline
    _known: dict[tuple[Device, int, bool, int | None], Stream]
    _wrapped: list[tuple[Any, Stream, object]]

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._known = {}
        self._wrapped = []

    def find(self, device: Device, handle: int, is_observed: bool) -> Stream:
        """A stream to follow, or else one to put launches on."""
        key = (device, handle, is_observed, get_ident() if handle == PER_THREAD_STREAM else None)
        stream: Stream | None = self._known.get(key)
        if stream is None:
            if len(self._known) % _MOST_KNOWN == _MOST_KNOWN - 1:
                self._forget_finished()
            stream = self._timeline.wrap_stream(device, handle)
            stream.is_observed = is_observed
            self._known[key] = stream
        return stream

    def wrap(self, device: Device, handle: int, queue: object, keeper: object) -> Stream:
        """A queue's stream. `keeper` lives until the queue is gone and its work is done."""
        old: Stream
        stream = self._timeline.wrap_stream(device, handle)
        try:
            if handle == PER_THREAD_STREAM:  # a queue is used from other threads, usmrt's too
                raise DeviceError("the per-thread default stream is another on each thread")
            if not stream.driver.is_capturing(handle):
                stream.events.record(handle)
        except DeviceError as error:
            del self._timeline.streams[stream]
            problem = f"{handle:#x} is no stream of {device.selector}: {error}"
            raise ArgumentError(problem) from None
        kept = [(weakref.ref(queue), stream, keeper)]
        for entry in self._wrapped:
            old = entry[1]
            if entry[0]() is None and self._is_finished(old):
                self._timeline.streams.pop(old, None)
                self._timeline.section.discard(entry)
            else:
                kept.append(entry)
        self._wrapped = kept
        return stream

    def _forget_finished(self) -> None:
        stream: Stream
        for key, stream in list(self._known.items()):
            if stream.handle != DEFAULT_STREAM and self._is_finished(stream):
                del self._known[key], self._timeline.streams[stream]

    def _is_finished(self, stream: Stream) -> bool:
        return stream.poll(stream.submitted) and stream.failures is None


@final
class Precede(Command):
    """Makes another library's stream wait for all that one of ours holds."""

    _events: EventPool
    _other: int

    def __init__(self, events: EventPool, other: int) -> None:
        self._events = events
        self._other = other

    def issue(self, driver: Driver, stream: int) -> None:
        marker = self._events.record(stream)
        driver.stream_wait(self._other, marker.handle)
