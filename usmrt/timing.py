"""`Queue.benchmark`: how long a function's commands take on the device."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

from .errors import ArgumentError
from .support.dtypes import brief

_SECONDS = 0.2  # to go on for, unless a count is given
_FEWEST, _MOST = 5, 1000


class Timings(tuple[float, ...]):
    """Seconds on the device, one for each call."""

    __slots__ = ()

    @property
    def median(self) -> float:
        return statistics.median(self)

    def __repr__(self) -> str:
        figures = (_spelled(seconds) for seconds in (self.median, min(self), max(self)))
        return "<usmrt timings of {} calls: median {}, from {} to {}>".format(len(self), *figures)


def measure(time_once: Callable[[], float], repeat: Any, warmup: Any) -> Timings:
    _check_count("warmup", warmup, 0)
    if repeat is not None:
        _check_count("repeat", repeat, 1)
    for _ in range(warmup):
        time_once()
    fewest, most = (_FEWEST, _MOST) if repeat is None else (repeat, repeat)
    times: list[float] = []
    end = time.monotonic() + _SECONDS
    while len(times) < fewest or (len(times) < most and time.monotonic() < end):
        times.append(time_once())
    return Timings(times)


def _check_count(name: str, count: Any, least: int) -> None:
    if not hasattr(count, "__index__") or count < least:
        raise ArgumentError(f"{name} must be an integer of at least {least}, not {brief(count)}")


def _spelled(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e3)):
        if seconds * scale >= 1:
            return f"{seconds * scale:.4g} {unit}"
    return f"{seconds * 1e6:.4g} µs"
