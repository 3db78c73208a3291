"""The environment variables that shape the CPU device."""

from __future__ import annotations

import os
from collections.abc import Container
from typing import NamedTuple

from .....errors import ArgumentError

_MAX_DEVICES = 64
_MAX_THREADS = 1024


class Settings(NamedTuple):
    devices: int
    threads: int
    warp_size: int

    @classmethod
    def from_environment(cls) -> Settings:
        cores = min(len(os.sched_getaffinity(0)), _MAX_THREADS)
        return cls(
            _count("USMRT_CPU_DEVICES", 1, _MAX_DEVICES),
            _count("USMRT_CPU_THREADS", cores, _MAX_THREADS),
            _number("USMRT_CPU_WARP_SIZE", 32, (32, 64), "32 or 64"),
        )


def _count(name: str, default: int, most: int) -> int:
    return _number(name, default, range(1, most + 1), f"a whole number from 1 to {most}")


def _number(name: str, default: int, allowed: Container[int], wanted: str) -> int:
    text = os.environ.get(name, "").strip()
    if not text:
        return default
    try:
        if int(text) in allowed:
            return int(text)
    except ValueError:
        pass
    raise ArgumentError(f"{name} must be {wanted}, not {text!r}")
