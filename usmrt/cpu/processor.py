"""What /proc/cpuinfo says about the processor."""

from __future__ import annotations

import contextlib
import os
from functools import cache

_DECIDE_THE_CODE = ("vendor_id", "cpu family", "model", "flags", "CPU part", "Features")


@cache
def _first_core() -> dict[str, str]:
    fields = {}
    with contextlib.suppress(OSError), open("/proc/cpuinfo", errors="replace") as file:
        for line in file:
            if not line.strip():
                break
            key, _, value = line.partition(":")
            fields[key.strip()] = value.strip()
    return fields


def architecture() -> str:
    return os.uname().machine


def name() -> str:
    return _first_core().get("model name") or f"{architecture()} CPU"


def features() -> str:
    """All that code compiled for this processor may rely on."""
    return " ".join([architecture(), *(_first_core().get(key, "") for key in _DECIDE_THE_CODE)])
