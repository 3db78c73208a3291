"""Other libraries' streams."""

from __future__ import annotations

import sys
import weakref
from typing import Any

from ..errors import ArgumentError, DeviceError
from ..memory.visitors import DEFAULT_STREAM
from ..runtime import Runtime
from ..support.dtypes import brief
from .event import Event
from .lane import Lane

LEGACY_STREAM = 1  # CUDA's other name for the default stream, which DLPack and CuPy use
PER_THREAD_STREAM = 2  # to CUDA and HIP alike, the calling thread's own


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
    if isinstance(handle, bool) or not isinstance(handle, int) or not 0 <= handle < 2**64:
        raise ArgumentError(
            f"a stream is an integer handle or an object with __cuda_stream__, not {brief(stream)}"
        )
    return DEFAULT_STREAM if handle == LEGACY_STREAM else handle


def hold(runtime: Runtime, queue: object, lane: Lane, stream: Any) -> None:
    """Keeps a wrapped stream's object alive until its queue is gone and its work is done."""
    with runtime.lock:
        try:
            if lane.stream == PER_THREAD_STREAM:  # a queue is used from other threads, usmrt's too
                raise DeviceError("the per-thread default stream is another on each thread")
            lane.events.record(lane.stream)
        except DeviceError as error:
            runtime.timeline.lanes.remove(lane)
            problem = f"{lane.stream:#x} is no stream of {lane.device.selector}: {error}"
            raise ArgumentError(problem) from None
        kept = [(weakref.ref(queue), lane, stream)]
        for entry in runtime.wrapped_streams:
            owner, old, _ = entry
            if owner() is None and old.poll(old.submitted) and not old.failures:
                runtime.timeline.lanes.remove(old)
            else:
                kept.append(entry)
        runtime.wrapped_streams = kept


def current_stream_of(array: Any) -> int | None:
    """Where an array's library will queue its next work, if it says."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        return int(torch.cuda.current_stream(array.device).cuda_stream)
    try:
        stream = array.__cuda_array_interface__.get("stream")
    except Exception:  # such as a dtype that the interface cannot spell
        return None
    return None if stream is None else handle_of(stream)


def order_before(stream: int, lane: Lane) -> None:
    """Makes the lane's later commands wait for what the stream holds now. Needs the lock."""
    marker = lane.events.record(stream)
    lane.adapter.stream_wait(lane.index, lane.stream, marker.handle)


def order_after(event: Event, stream: int | None) -> None:
    """Makes the stream's later work wait for a command. With no stream, the host waits."""
    lane = event._lane
    with lane.lock:
        if stream is not None and event._number <= lane.issued:
            lane.precede(stream)
            return
    event.wait()  # a command behind a host task has no driver event yet
