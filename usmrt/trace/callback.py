"""Hands records to the user's function, on a thread of its own.

Records turn up in the middle of a submission, under the context's lock. On its own thread the
function is one more user of usmrt, free to call anything.
"""

from __future__ import annotations

import inspect
import threading
import warnings
from collections import deque
from collections.abc import Callable, Sequence

from ..errors import ArgumentError
from ..support.dtypes import brief
from .record import Record

_MAX_BACKLOG = 4096
_PAUSE = 0.05  # seconds; the function may need the lock that a paused submitter holds


class _ThisThread(threading.local):
    runs_callbacks = False


_this_thread = _ThisThread()


class CallbackSink:
    def __init__(self, callback: Callable[[Record], object]) -> None:
        _check_takes_a_record(callback)
        self._changed = threading.Condition()
        self._backlog: deque[Record] = deque()
        self._added = self._delivered = 0
        self._is_closed = self._has_failed = False
        self._warning: str | None = None
        name = "usmrt-trace"
        threading.Thread(target=self._run, args=(callback,), name=name, daemon=True).start()

    def add(self, record: Record, sources: Sequence[Record]) -> None:
        with self._changed:
            self._added += 1
            self._backlog.append(record)
            self._changed.notify_all()

    def throttle(self) -> None:
        if len(self._backlog) > _MAX_BACKLOG and not _this_thread.runs_callbacks:
            with self._changed:
                self._changed.wait_for(lambda: len(self._backlog) <= _MAX_BACKLOG, _PAUSE)

    def flush(self) -> None:
        if _this_thread.runs_callbacks:
            return  # it would wait for itself, or for a callback that waits for it
        with self._changed:
            goal = self._added
            self._changed.wait_for(lambda: self._delivered >= goal)
            warning, self._warning = self._warning, None
        if warning is not None:
            warnings.warn(warning, RuntimeWarning, stacklevel=1)

    def close(self) -> None:
        """Does not wait: the caller may hold the context's lock, and its last wait has flushed."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _run(self, callback: Callable[[Record], object]) -> None:
        _this_thread.runs_callbacks = True
        while record := self._next():
            try:
                callback(record)
            except BaseException as error:
                self._note_failure(error)
            with self._changed:
                self._delivered = self._added - len(self._backlog)
                self._changed.notify_all()

    def _next(self) -> Record | None:
        with self._changed:
            self._changed.wait_for(lambda: self._backlog or self._is_closed)
            return self._backlog.popleft() if self._backlog else None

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
