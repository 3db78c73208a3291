"""A context's lock, and a stretch of code that neither a signal nor a finaliser can enter.

This is the interface, and what runs where nothing could be compiled. section.pyx does the same
at a hundredth of the cost: compiled code never looks for signals, so there they need holding
back only when a section calls Python.
"""

from __future__ import annotations

import _signal  # `signal` wraps every value in an enum, which costs ten times as much
import gc
import threading
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import Any

from ..errors import DeviceError

REENTERED = "usmrt was called from inside one of its own commands, by a handler or an adapter"


@dataclass(slots=True)
class _Visit:
    section: Section
    turns: int = 0
    is_paused: bool = False


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.visits: list[_Visit] = []


_this_thread = _ThisThread()
_handlers: dict[int, Callable[..., Any]] = {}
_noted: list[int] = []
_signal_holds = 0
_collector_lock = threading.RLock()
_collector_pauses = 0
_collector_was_enabled = False


class Section:
    """Enter it to change a context's state. It is not re-entrant, and nothing waits in it."""

    def __init__(self, calls_python: bool) -> None:
        self._lock = threading.Lock()
        self._holder = 0
        self._garbage: list[object] = []

    def enter(self) -> None:
        visits = _this_thread.visits
        if any(visit.section is self and not visit.is_paused for visit in visits):
            raise DeviceError(REENTERED)
        hold_signals()
        _pause_collector(1)
        visits.append(_Visit(self))
        self.relock()

    def leave(self) -> None:
        garbage, self._garbage = self._garbage, []
        self.unlock()
        _this_thread.visits.pop()
        _pause_collector(-1)
        garbage.clear()
        release_signals()

    def unlock(self) -> None:
        """Lets other threads in, around a driver call that may block."""
        self._holder = 0
        self._lock.release()

    def relock(self) -> None:
        self._lock.acquire()
        self._holder = threading.get_ident()

    def pause(self) -> None:
        """Steps out for a wait. During a turn, only other threads are let in."""
        visit = _this_thread.visits[-1]
        self.unlock()
        if not visit.turns:
            visit.is_paused = True
            _pause_collector(-1)

    def resume(self) -> None:
        """Steps back in, and raises what a signal handler raised meanwhile."""
        visit = _this_thread.visits[-1]
        try:
            if _noted:
                try:
                    release_signals()
                finally:
                    hold_signals()
        finally:
            if visit.is_paused:
                _pause_collector(1)
                visit.is_paused = False
            self.relock()

    def begin_turn(self) -> None:
        """Others now wait for this thread, so its own finalisers must not join them."""
        _this_thread.visits[-1].turns += 1

    def end_turn(self) -> None:
        _this_thread.visits[-1].turns -= 1

    def discard(self, value: object) -> None:
        """Drops a reference once the section is left, since that may run the user's code."""
        self._garbage.append(value)

    def is_held(self) -> bool:
        """Whether this thread has the lock."""
        return self._holder == threading.get_ident()

    def reset_after_fork(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self.enter()

    def __exit__(self, *exception: object) -> None:
        self.leave()


def shield() -> None:
    """Holds signals back for the rest of this thread's section, which is about to call Python."""


def hold_signals() -> None:
    """No handler runs until `release_signals`."""
    global _signal_holds
    if threading.get_ident() != threading.main_thread().ident:
        return
    if not _signal_holds:
        for number in compress(_SIGNALS, map(callable, map(_signal.getsignal, _SIGNALS))):
            if (handler := _signal.getsignal(number)) is not _note:
                _handlers[number] = handler
                _signal.signal(number, _note)
    _signal_holds += 1


def release_signals() -> None:
    global _signal_holds
    if threading.get_ident() != threading.main_thread().ident:
        return
    _signal_holds -= 1
    if not _signal_holds:
        for number, handler in _handlers.items():
            if _signal.getsignal(number) is _note:
                _signal.signal(number, handler)
        while _noted:
            _signal.raise_signal(_noted.pop())


_SIGNALS = sorted(_signal.valid_signals())


def _note(number: int, frame: object) -> None:
    if _signal_holds:
        _noted.append(number)
    else:  # it came while the handlers were being changed
        _handlers[number](number, frame)


def _pause_collector(change: int) -> None:
    global _collector_pauses, _collector_was_enabled
    with _collector_lock:
        if not _collector_pauses:
            _collector_was_enabled = gc.isenabled()
            gc.disable()
        _collector_pauses += change
        if not _collector_pauses and _collector_was_enabled:
            gc.enable()
