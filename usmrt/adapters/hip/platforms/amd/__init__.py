"""AMD GPUs, through libamdhip64 and hiprtc."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .....adapter import Unavailable
from ...api import NEWEST_MAJOR, OLDEST_MAJOR
from ...library import open_first

if TYPE_CHECKING:
    from ..base import Platform

_RUNTIME = "libamdhip64.so"


def load() -> Platform:
    searched: list[str] = []
    library = open_first(_candidates(searched), searched)
    if library is None:
        reason = f"AMD's HIP runtime ({_RUNTIME}) was not found or did not load"
        raise Unavailable(f"{reason}; USMRT_HIP_LIBRARY can give its path", searched)

    from .platform import AmdPlatform

    return AmdPlatform(library, searched)


def _candidates(searched: list[str]) -> Iterator[str]:
    if path := os.environ.get("USMRT_HIP_LIBRARY"):
        yield path
        return
    # Two runtimes in one process would not know each other's memory, so PyTorch's is shared.
    yield from _already_loaded()
    roots = [os.environ.get("ROCM_PATH"), os.environ.get("HIP_PATH"), sys.prefix, "/opt/rocm"]
    for root in dict.fromkeys(filter(None, roots)):
        found = sorted(Path(root, "lib").glob(_RUNTIME + "*"))
        if found:
            yield str(found[0])
        else:
            searched.append(f"{Path(root, 'lib')}: no {_RUNTIME}")
    yield _RUNTIME
    for major in range(NEWEST_MAJOR, OLDEST_MAJOR - 1, -1):
        yield f"{_RUNTIME}.{major}"


def _already_loaded() -> list[str]:
    try:
        mappings = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    except OSError:
        return []
    return [line.split(maxsplit=5)[5] for line in mappings if f"/{_RUNTIME}" in line][:1]
