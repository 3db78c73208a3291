"""The least that a usmrt adapter does: memory, streams and events. It runs no kernels.

pip install ./examples/adapter
usmrt conformance --adapter threads
"""

from __future__ import annotations

import ctypes
import itertools
import mmap
import queue
import threading
import time
from collections.abc import Callable, Sequence

import usmrt
from usmrt.adapter import Command, Copy, DeviceInfo, Fill, Memory


class _Record:
    """One recording of an event. An event can be recorded again while a stream waits for it."""

    def __init__(self) -> None:
        self.reached = threading.Event()
        self.ns = 0

    def reach(self) -> None:
        self.ns = time.monotonic_ns()
        self.reached.set()


class ThreadAdapter(usmrt.Adapter):
    name = "threads"

    def __init__(self) -> None:
        self._handles = itertools.count(1)
        self._memory: dict[int, mmap.mmap] = {}
        self._streams: dict[int, queue.SimpleQueue[Callable[[], object] | None]] = {}
        self._events: dict[int, _Record] = {}

    def devices(self) -> Sequence[DeviceInfo]:
        return [DeviceInfo(name="Python threads", is_gpu=False, capabilities=frozenset())]

    def allocate(self, device: int, memory: Memory, nbytes: int) -> int:
        try:
            pages = mmap.mmap(-1, nbytes)
        except OSError as error:
            raise usmrt.AllocationError(f"cannot map {nbytes} bytes: {error.strerror}") from None
        address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        self._memory[address] = pages
        return address

    def free(self, device: int, memory: Memory, address: int) -> None:
        self._memory.pop(address).close()

    def create_stream(self, device: int) -> int:
        stream = next(self._handles)
        steps = self._streams[stream] = queue.SimpleQueue()

        def work() -> None:
            while step := steps.get():
                step()

        threading.Thread(target=work, daemon=True).start()
        return stream

    def destroy_stream(self, device: int, stream: int) -> None:
        self._streams.pop(stream).put(None)

    def enqueue(self, device: int, stream: int, command: Command) -> None:
        if isinstance(command, Copy):
            self._streams[stream].put(lambda: _copy(command))
        elif isinstance(command, Fill):
            self._streams[stream].put(lambda: _fill(command))
        else:
            raise usmrt.DeviceError(f"the threads platform cannot run a {type(command).__name__}")

    def create_event(self, device: int, timed: bool) -> int:
        return next(self._handles)

    def destroy_event(self, device: int, event: int) -> None:
        self._events.pop(event, None)

    def record_event(self, device: int, stream: int, event: int) -> None:
        record = self._events[event] = _Record()
        self._streams[stream].put(record.reach)

    def stream_wait(self, device: int, stream: int, event: int) -> None:
        self._streams[stream].put(self._events[event].reached.wait)

    def wait_event(self, device: int, event: int, timeout: float) -> bool:
        return self._events[event].reached.wait(timeout)

    def elapsed_ns(self, device: int, start: int, end: int) -> int:
        return self._events[end].ns - self._events[start].ns


def _copy(copy: Copy) -> None:
    (to_row, to_plane), (from_row, from_plane) = copy.destination_pitches, copy.source_pitches
    for plane, row in itertools.product(range(copy.depth), range(copy.height)):
        ctypes.memmove(
            copy.destination + plane * to_plane + row * to_row,
            copy.source + plane * from_plane + row * from_row,
            copy.width,
        )


def _fill(fill: Fill) -> None:
    data = fill.pattern * fill.repeats
    ctypes.memmove(fill.address, data, len(data))
