"""How long a compiler may run."""

from __future__ import annotations

import math

from ..errors import ArgumentError, CompileError
from . import settings

_VARIABLE = "USMRT_COMPILE_TIMEOUT"
_DEFAULT_SECONDS = 600
_LONGEST_SECONDS = 1e6  # a system call's timeout must fit 32 bits of milliseconds


def compile_seconds() -> float:
    text = settings.text(_VARIABLE)
    try:
        seconds = float(text or _DEFAULT_SECONDS)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise ArgumentError(f"{_VARIABLE} must be a positive number of seconds, not {text!r}")
    return min(seconds, _LONGEST_SECONDS)


class CompileTimeout(CompileError):
    """Not a fault in the source, so no other way of compiling it is tried."""


def timed_out(what: str) -> CompileError:
    """`what` is the compiler, or its task."""
    return CompileTimeout(
        f"{what} was stopped at the time limit of {compile_seconds():g} seconds; "
        f"{_VARIABLE} sets another"
    )
