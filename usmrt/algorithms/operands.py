"""Checking arrays."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import ArgumentError, Array, Queue
from .elements import DType


def require_queue(q: object) -> None:
    if not isinstance(q, Queue):
        raise ArgumentError(f"the first argument must be a usmrt.Queue, not {type(q).__name__}")


def require_array(name: str, array: object) -> None:
    if not isinstance(array, Array):
        raise ArgumentError(
            f"{name} must be a usmrt.Array, not {type(array).__name__}; q.asarray copies data "
            "into one, and usmrt.from_dlpack shares another library's memory"
        )


def require_flag(name: str, flag: object) -> None:
    if not isinstance(flag, (bool, np.bool_)):
        raise ArgumentError(f"{name} must be True or False, not {flag!r:.80}")


def allocate_like(q: Queue, array: Array, shape: Any, dtype: DType) -> Array:
    kind = array.kind
    if kind == "device":
        return q.malloc_device(shape, dtype)
    return q.malloc_shared(shape, dtype) if kind == "shared" else q.malloc_host(shape, dtype)


def is_plain(array: Array) -> bool:
    """Whether the elements lie in C order with no gaps."""
    step, strides = array.dtype.itemsize, array.strides
    if strides == (step,):
        return True
    for extent, stride in zip(array.shape[::-1], strides[::-1], strict=True):
        if stride != step and extent > 1:
            return False
        step *= extent
    return True


def require_distinct(name: str, array: Array) -> None:
    """An import may be a broadcast, or windows that slide over each other."""
    rest = _outline(array)
    while rest.ndim and rest.size:
        if np.shares_memory(rest[:1], rest[1:]):
            raise ArgumentError(
                f"the elements of {name} overlap each other: it has shape {array.shape} and "
                f"strides {array.strides}"
            )
        rest = rest[0, ...]


def require_writable(q: Queue, array: Array) -> None:
    """An array does not say that it is read-only, but it refuses even an empty copy."""
    nothing = array[:0]
    q.copy(nothing, nothing)


def is_same(first: Array, second: Array) -> bool:
    """Whether each element of one has exactly the bytes of that element of the other."""
    return (
        first.device_ptr == second.device_ptr
        and first.dtype.itemsize == second.dtype.itemsize
        and (
            (first.shape, first.strides) == (second.shape, second.strides)
            or (is_plain(first) and is_plain(second))
        )
    )


def overlap(first: Array, second: Array) -> bool:
    """Whether they share a byte. Two fields of one array of structs do not."""
    if is_plain(first) and is_plain(second):
        distance = second.device_ptr - first.device_ptr
        return -second.nbytes < distance < first.nbytes and bool(first.nbytes and second.nbytes)
    return bool(np.shares_memory(_outline(first), _outline(second)))


def _outline(array: Array) -> Any:
    """A NumPy array with the same addresses, which must never be read."""
    interface = {
        "version": 3,
        "shape": array.shape,
        "strides": array.strides,
        "typestr": f"V{array.dtype.itemsize}",
        "data": (array.device_ptr, True),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
