"""Runs libclang so that no source can crash the process or keep it waiting.

libclang cannot be interrupted, and recurses over an expression's terms. So source that could be
too much for it is first tried in another process, on half the stack that it then gets here.
"""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clang import cindex

from ..errors import CompileError
from ..support.isolation import Crashed, Workers

_STACK_BYTES = 256 * 2**20
_KEEP_GOING = 0x200  # a missing header is an ordinary error

library = cindex.conf.lib
os.putenv("LIBCLANG_NOTHREADS", "1")  # else it parses on a thread of its own, with 8 MiB of stack

_trials = Workers(Path(__file__).with_name("trial.py"), "libclang", _STACK_BYTES // 2)
_lock = threading.Lock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def bind(name: str, result: Any, *parameters: Any) -> Any:
    """A libclang function that the Python bindings leave out."""
    return ctypes.CFUNCTYPE(result, *parameters)((name, library))


_set_crash_recovery = bind("clang_toggleCrashRecovery", None, ctypes.c_uint)


def try_first(name: str, main: str, arguments: Sequence[str], files: dict[str, str]) -> None:
    """Raises if `parse` would crash, or pass the time limit. `name` is what the user calls it."""
    texts = [(os.fsencode(path), os.fsencode(text)) for path, text in files.items()]
    options = [os.fsencode(item) for item in arguments]
    try:
        _trials.call("parse", library._name, os.fsencode(main), options, texts, _KEEP_GOING)
    except Crashed as crash:
        raise CompileError(
            f"{name} is too large or too deeply nested to read: an expression may have about "
            f"100,000 terms, or 20,000 levels ({crash})"
        ) from None


def parse(main: str, arguments: Sequence[str], files: dict[str, str]) -> Any:
    """A translation unit, or None if libclang gave none. `files` exist only in memory."""
    outcome: list[Any] = []

    def run() -> None:
        options = [os.fsencode(item) for item in arguments]
        texts = [(path, os.fsencode(text)) for path, text in files.items()]
        try:
            outcome.append(index.parse(main, options, texts, _KEEP_GOING))
        except cindex.TranslationUnitLoadError:
            outcome.append(None)

    thread = threading.Thread(target=run, name="usmrt-libclang")
    with _lock:
        index = cindex.Index.create()
        _set_crash_recovery(0)  # gives the process its signal handlers back
        usual = threading.stack_size(_STACK_BYTES)
        try:
            thread.start()
        except RuntimeError:  # address space is limited, or the interpreter is ending
            run()
            return outcome[0]
        finally:
            threading.stack_size(usual)
    thread.join()
    return outcome[0]
