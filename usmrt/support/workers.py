"""Threads that wait for a job. Handing one over runs no Python code, so nothing interrupts it."""

from __future__ import annotations

import os
import threading
from _thread import start_new_thread
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, Final

_PATIENCE: Final = 1.0  # seconds for which an idle worker stays

_idle: list[SimpleQueue[Callable[[], None]]] = []


def hand_over(job: Callable[[], None]) -> None:
    """Raises RuntimeError if no thread can be had."""
    try:
        worker = _idle.pop()
    except IndexError:
        worker = SimpleQueue()
        start_new_thread(_start, (worker,))
    worker.put(job)


def _start(worker: Any) -> None:
    """Starts a proper thread, which debuggers and the `threading` module know of."""
    try:
        threading.Thread(target=_serve, args=(worker,), name="usmrt", daemon=True).start()
    except RuntimeError:
        _serve(worker)


def _serve(worker: Any) -> None:
    while True:
        try:
            job = worker.get(timeout=_PATIENCE)
        except Empty:
            try:
                return _idle.remove(worker)
            except ValueError:  # it has just been taken
                continue
        job()
        job = None
        _idle.append(worker)


os.register_at_fork(after_in_child=_idle.clear)
