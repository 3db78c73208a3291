"""Where the shim enters Python. No exception goes back the other way."""

from __future__ import annotations

import atexit
import contextlib
import json
import signal
import sys
from typing import Any

from ... import errors
from . import collector, entries, handles, raw, spec
from .calls import Entry, entries_of
from .entries.platform import Adapter
from .reporting import report

_INTERRUPTED = -1  # the shim raises Ctrl-C again, once the call is back in the client's code
_CODES: dict[type[BaseException], str] = {
    errors.PointerError: "INVALID_MEM_OBJECT",
    errors.LaunchError: "INVALID_WORK_GROUP_SIZE",
    errors.ArgumentError: "INVALID_VALUE",
    MemoryError: "OUT_OF_HOST_MEMORY",
}

_served: list[tuple[str, Entry]] = []
_callbacks: list[Any] = []  # kept for the life of the process


class _AfterExitHandlers:
    """Any exit handler may still use SYCL. Python drops the handlers once it has run the last."""

    def __init__(self, function: int) -> None:
        self._function = function
        self._is_exiting = False

    def __call__(self) -> None:
        self._is_exiting = True

    def __del__(self) -> None:
        if self._is_exiting:
            raw.call(self._function)


def start(tables: int, description: str, is_embedded: int, before_shutdown: int = 0) -> int:
    """Gives the address of `int dispatch(int index, const uint64_t *words)`, or null.

    A shim that an earlier version built gives no `before_shutdown`.
    """
    if is_embedded and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # importing `signal` took it from the host
    if _callbacks:
        raise errors.DeviceError("UR_ADAPTERS_FORCE_LOAD names two builds of usmrt's adapter")
    described = json.loads(description)
    entries.load()
    served = entries_of(described.get("revision", "2026"))
    if described["served"] != list(served):
        raise errors.DeviceError("another version of usmrt built this adapter: run usmrt ur-path")
    _served[:] = served.items()
    spec.load(described["enums"], described["types"])
    handles.set_tables(tables)
    collector.watch()
    try:
        Adapter.start()
    except errors.Error as error:  # such as a USMRT_DEVICE that names no device
        print(f"usmrt: {error}", file=sys.stderr)
        return 0
    if before_shutdown and not is_embedded:
        atexit.register(_AfterExitHandlers(before_shutdown))
    signature = "int (*)(int, uintptr_t)"
    on_escape: Any = _on_escape  # cffi's stubs do not know that it may give the result
    _callbacks.append(raw.ffi.callback(signature, _dispatch, _unknown(), on_escape))
    return int(raw.ffi.cast("uintptr_t", _callbacks[0]))


def finish() -> None:
    """A host that is not Python is exiting: finish queued work and close trace files."""
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()


def _dispatch(index: int, words: int) -> int:
    name, entry = _served[index]
    try:
        entry.call(raw.words(words, entry.word_count))
    except spec.Refusal as refusal:
        return report(name, refusal.code, str(refusal))
    except Exception as error:
        codes = (code for kind, code in _CODES.items() if isinstance(error, kind))
        reason = str(error) if isinstance(error, errors.Error) else repr(error)
        return report(name, next(codes, "ADAPTER_SPECIFIC"), reason)
    return 0


def _on_escape(kind: type[BaseException], _error: BaseException, _traceback: Any) -> int:
    return _INTERRUPTED if issubclass(kind, KeyboardInterrupt) else _unknown()


def _unknown() -> int:
    return spec.ENUMS["result"]["ERROR_UNKNOWN"]
