"""Hands records to the user's function, on a thread of its own.

Records turn up in the middle of a submission, under the context's lock. On its own thread the
function is one more user of usmrt, free to call anything.
"""

from __future__ import annotations

import contextlib
import inspect
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue

from ..errors import ArgumentError
from ..support.dtypes import brief
from .record import Record

_MAX_BACKLOG = 4096
_PAUSE = 0.05  # seconds; the function may need the lock that a paused submitter holds


class _ThisThread(threading.local):
    runs_callbacks = False


_this_thread = _ThisThread()


class CallbackSink:
    """It has no lock, so a finaliser that uses the queue may run anywhere in it."""

    def __init__(self, callback: Callable[[Record], object]) -> None:
        _check_takes_a_record(callback)
        # Among the records are the replies that flushes wait for. None is the end.
        self._backlog: SimpleQueue[Record | SimpleQueue[None] | None] = SimpleQueue()
        self._added = self._delivered = 0
        self._has_failed = False
        self._warning: str | None = None
        self._thread = threading.Thread(
            target=self._run, args=(callback,), name="usmrt-trace", daemon=True
        )
        self._thread.start()

    def add(self, record: Record, sources: Sequence[Record]) -> None:
        self._added += 1
        self._backlog.put(record)

    def throttle(self) -> None:
        if not _this_thread.runs_callbacks:
            deadline = time.monotonic() + _PAUSE
            while self._added - self._delivered > _MAX_BACKLOG and time.monotonic() < deadline:
                time.sleep(_PAUSE / 500)

    def flush(self) -> None:
        if _this_thread.runs_callbacks:
            return  # it would wait for itself, or for a callback that waits for it
        if self._delivered < self._added:
            reply: SimpleQueue[None] = SimpleQueue()
            self._backlog.put(reply)
            while self._thread.is_alive():  # another thread may have closed the sink
                with contextlib.suppress(Empty):
                    reply.get(timeout=_PAUSE)
                    break
        warning, self._warning = self._warning, None
        if warning is not None:
            warnings.warn(warning, RuntimeWarning, stacklevel=1)

    def close(self) -> None:
        """Does not wait: the caller may hold the context's lock, and its last wait has flushed."""
        self._backlog.put(None)

    def _run(self, callback: Callable[[Record], object]) -> None:
        _this_thread.runs_callbacks = True
        while (item := self._backlog.get()) is not None:
            if isinstance(item, SimpleQueue):
                item.put(None)
                continue
            try:
                callback(item)
            except BaseException as error:
                self._note_failure(error)
            self._delivered += 1

    def _note_failure(self, error: BaseException) -> None:
        if not self._has_failed:
            self._has_failed = True
            self._warning = (
                f"the trace callback raised {brief(error)}; it still gets every record, and its "
                "later errors are not reported"
            )


def _check_takes_a_record(callback: Callable[..., object]) -> None:
    if inspect.iscoroutinefunction(callback):
        raise ArgumentError(f"a trace callback cannot be a coroutine function: {brief(callback)}")
    try:
        inspect.signature(callback).bind(None)
    except ValueError:
        pass  # a built-in that states no signature
    except TypeError as error:
        raise ArgumentError(
            f"a trace callback takes one record, and {brief(callback)} does not: {error}"
        ) from None
