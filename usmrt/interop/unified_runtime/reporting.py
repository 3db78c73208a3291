"""Why a call failed: kept for `urAdapterGetLastError`, and sent to the client's logger."""

from __future__ import annotations

import ctypes
import os
import threading
from dataclasses import dataclass

from ...support import settings
from . import options, raw, spec

# SYCL shows its user only a code, so the reasons for all others are printed.
_ROUTINE = ("UNSUPPORTED_ENUMERATION", "INVALID_BINARY")


class _LastError(threading.local):
    def __init__(self) -> None:
        self.message = ctypes.create_string_buffer(1)
        self.code = 0


@dataclass
class _Logger:
    function: int = 0
    data: int = 0
    level: str = "QUIET"


last_error = _LastError()
logger = _Logger()


def _is_printed(code: str) -> bool:
    if (setting := settings.text("USMRT_UR_LOG")) is not None:
        return setting != "0"
    return code not in _ROUTINE and options.runs_sycl_kernels()


def report(function: str, code: str, reason: str) -> int:
    """Gives the result for the call to return."""
    result = spec.ENUMS["result"][f"ERROR_{code}"]
    message = ctypes.create_string_buffer(raw.c_string(f"{function}: {reason}"))
    if _is_printed(code):
        os.write(2, b"usmrt: %s (%s)\n" % (message.value, code.encode()))
    if logger.function and logger.level != "QUIET":
        level = spec.ENUMS["logger_level"]["ERROR"]
        raw.call(logger.function, level, ctypes.addressof(message), logger.data)
    last_error.message, last_error.code = message, result
    return result
