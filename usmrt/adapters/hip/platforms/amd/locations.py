"""Where AMD's runtime may be. Nothing here loads it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from ...api import NEWEST_MAJOR, OLDEST_MAJOR

RUNTIME = "libamdhip64.so"

# Python packages with a ROCm in their `lib` folder. A PyTorch that has none there uses the second.
_PACKAGES = ("torch", "_rocm_sdk_core")


def candidates(searched: list[str]) -> Iterator[str]:
    """Paths, and then names for the loader, best first. Empty places are added to `searched`.

    Two runtimes in one process would not know each other's memory. So one that is loaded comes
    first, and then any that a Python package would load later.
    """
    if path := os.environ.get("USMRT_HIP_LIBRARY"):
        yield path
        return
    if path := loaded("libamdhip64"):
        yield path
        return
    roots = [os.environ.get("ROCM_PATH"), os.environ.get("HIP_PATH"), sys.prefix, "/opt/rocm"]
    for root in dict.fromkeys(filter(None, [*_package_folders(), *roots])):
        found = sorted(Path(root, "lib").glob(RUNTIME + "*"))
        if found:
            yield str(found[0])
        else:
            searched.append(f"{Path(root, 'lib')}: no {RUNTIME}")
    yield RUNTIME
    for major in range(NEWEST_MAJOR, OLDEST_MAJOR - 1, -1):
        yield f"{RUNTIME}.{major}"


def find_runtime() -> str | None:
    """The best one that is known by its path."""
    return next(filter(os.path.isfile, candidates([])), None)


def loaded(name: str) -> str | None:
    """The path of a library in this process, given how its file's name starts."""
    try:
        mappings = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    except OSError:
        return None
    paths = (line.split(maxsplit=5)[-1] for line in mappings)
    return next((path for path in paths if os.path.basename(path).startswith(name)), None)


def _package_folders() -> Iterator[str]:
    for name in _PACKAGES:
        try:
            spec = find_spec(name)  # which does not import it
        except (ImportError, ValueError):
            continue
        yield from (spec and spec.submodule_search_locations) or ()
