"""Knows when a call comes from the garbage collector.

The collector can destroy a client's objects, and so release handles, between any two bytecodes
of usmrt itself. Such a call must not wait, and must leave the rest to usmrt's finalisers.
"""

from __future__ import annotations

import gc
import threading

_thread: int | None = None


def watch() -> None:
    gc.callbacks.append(_note)


def is_calling() -> bool:
    return _thread == threading.get_ident()


def _note(phase: str, _counts: dict[str, int]) -> None:
    global _thread
    _thread = threading.get_ident() if phase == "start" else None
