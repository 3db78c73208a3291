"""Knows when a call comes from a garbage collection that interrupted usmrt.

The collector can destroy a client's objects, and so release handles, between any two bytecodes
of usmrt itself. Such a call must not wait, and must leave the rest to usmrt's finalisers.
"""

from __future__ import annotations

import gc
import inspect
import threading

_thread: int | None = None


def watch() -> None:
    gc.callbacks.append(_note)


def has_interrupted_usmrt() -> bool:
    if _thread != threading.get_ident():
        return False
    frame, modules = inspect.currentframe(), []
    while frame is not None:
        modules.append(str(frame.f_globals.get("__name__")))
        frame = frame.f_back
    server = f"{__package__}.server"  # where this call came in
    interrupted = modules[modules.index(server) + 1 :] if server in modules else modules
    return any(module.startswith("usmrt.") for module in interrupted)


def _note(phase: str, _counts: dict[str, int]) -> None:
    global _thread
    _thread = threading.get_ident() if phase == "start" else None
