"""What the chapters share: marks, kernels, and small arrays."""

from __future__ import annotations

import gc
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytest

import usmrt

rule = pytest.mark.rule
"""`@rule(3)`: the test holds rule 3 of its chapter in the specification."""
needs = pytest.mark.needs
"""`@needs("check")`: the only way in which a test may be skipped."""

KINDS = ("shared", "device", "host")
GRID, BLOCK = 256, 256
THREADS = GRID * BLOCK


def source(name: str) -> Path:
    return Path(__file__).parent / "kernels" / f"{name}.hip"


def load_basics(q: usmrt.Queue) -> SimpleNamespace:
    """Loads every kernel now, since a driver may load one only once the device is idle."""
    program = q.compile(source("basics"))
    return SimpleNamespace(program=program, **{name: program[name] for name in program})


def over(q: usmrt.Queue, kernel: usmrt.Kernel, data: usmrt.Array, *args: Any, **how: Any) -> Any:
    """Launches `kernel(data, *args, data.size)` with a thread for each element."""
    return q.launch(kernel, -(-data.size // 64), 64, data, *args, data.size, **how)


def ints(q: usmrt.Queue, value: int = 0, size: int = 64, kind: Any = "shared") -> usmrt.Array:
    """An int32 array that is already where kernels need it."""
    array = q.asarray(np.full(size, value, np.int32), kind)
    q.prefetch(array).wait()
    return array


def only(array: Any) -> Any:
    """The value of every element, or the distinct values if they differ."""
    values = np.unique(array.to_host() if isinstance(array, usmrt.Array) else array).tolist()
    return values[0] if len(values) == 1 else values


def live_allocations(context: usmrt.Context) -> int:
    """With arrays that only the garbage collector can free left out."""
    if context.stats.live_allocations:
        gc.collect()
    return context.stats.live_allocations
