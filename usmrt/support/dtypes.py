"""Questions about dtypes and shapes."""

from __future__ import annotations

import math
import operator
import reprlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import AllocationError, ArgumentError

DType = np.dtype[Any]

pointer: DType = np.dtype(np.uint64, metadata={"usmrt": "pointer"})
"""The dtype of a bare pointer. It equals uint64; only `is_pointer` tells them apart."""

bfloat16_bits: DType = np.dtype(np.uint16, metadata={"usmrt": "bfloat16"})
"""NumPy has no bfloat16. This equals uint16; only `is_bfloat16` tells them apart."""

_COMPLEX_NAMES = (("x", "y"), ("re", "im"), ("real", "imag"), ("r", "i"))
_MAX_DIMENSIONS = 32
_MAX_BYTES = 2**62
_pointer_offsets: dict[int, tuple[DType, tuple[int, ...]]] = {}


class _Brief(reprlib.Repr):
    def repr_instance(self, x: Any, level: int) -> str:
        """An array's own repr would read its memory."""
        describe = getattr(type(x), "__brief__", None)
        return super().repr_instance(x, level) if describe is None else str(describe(x))


_brief = _Brief()
_brief.maxother = _brief.maxstring = 80


def is_pointer(dtype: DType) -> bool:
    return dtype.metadata is not None and dtype.metadata.get("usmrt") == "pointer"


def is_bfloat16(dtype: DType) -> bool:
    """Ours, or that of ml_dtypes."""
    if dtype.metadata is not None and dtype.metadata.get("usmrt") == "bfloat16":
        return True
    return dtype.isbuiltin == 2 and dtype.name == "bfloat16"


def spelled(dtype: DType) -> str:
    return "bfloat16" if is_bfloat16(dtype) else "pointer" if is_pointer(dtype) else str(dtype)


def brief(value: object) -> str:
    """A value for a message, cut short."""
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length()} bits"
    return _brief.repr(value)


def checked_layout(shape: Any, dtype: Any) -> tuple[tuple[int, ...], DType, int]:
    """The shape, dtype and size in bytes of a new array."""
    element = checked_dtype(dtype)
    extents = (*checked_shape(shape), *element.shape)
    if any(extent < 0 for extent in extents):
        raise ArgumentError(f"a shape cannot be negative: {brief(shape)}")
    if len(extents) > _MAX_DIMENSIONS:
        raise ArgumentError(f"{len(extents)} dimensions are more than {_MAX_DIMENSIONS}")
    element = element.base
    if math.prod(filter(None, extents)) * element.itemsize >= _MAX_BYTES:
        raise AllocationError(f"shape {brief(shape)} of {element} overflows the address space")
    return extents, element, math.prod(extents) * element.itemsize


def checked_shape(shape: Any) -> tuple[int, ...]:
    try:
        is_sequence = isinstance(shape, (tuple, list)) or getattr(shape, "ndim", 0) == 1
        return tuple(map(operator.index, shape if is_sequence else (shape,)))
    except TypeError:
        raise ArgumentError(f"a shape is one or more integers, not {brief(shape)}") from None


def checked_dtype(dtype: Any) -> DType:
    try:
        checked: DType = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError) as error:
        raise ArgumentError(f"{brief(dtype)} is not a dtype: {error}") from None
    if checked.hasobject or not checked.itemsize or not is_native(checked):
        raise ArgumentError(
            f"a device cannot hold dtype {checked}: it needs plain bytes of a fixed size, in the "
            "machine's byte order"
        )
    return checked


def is_native(dtype: DType) -> bool:
    """NumPy's `isnative` does not look inside an array field."""
    if dtype.base.names is None:
        return dtype.base.isnative
    return all(is_native(kind) for _, kind, _ in fields(dtype.base))


def fields(dtype: DType) -> Iterator[tuple[str, DType, int]]:
    """Each field's name, dtype and offset."""
    for name in dtype.names or ():
        assert dtype.fields is not None
        yield name, dtype.fields[name][0], dtype.fields[name][1]


def pointer_offsets(dtype: DType) -> tuple[int, ...]:
    if dtype.names is None and dtype.subdtype is None:
        return (0,) if is_pointer(dtype) else ()
    # By identity: a struct of pointers equals, and hashes as, the same struct of integers.
    known = _pointer_offsets.get(id(dtype))
    if known is None:
        if len(_pointer_offsets) > 1024:
            _pointer_offsets.clear()
        known = _pointer_offsets[id(dtype)] = (dtype, _find_pointers(dtype))
    return known[1]


def _find_pointers(dtype: DType) -> tuple[int, ...]:
    if dtype.subdtype is not None:
        inner = pointer_offsets(dtype.base)
        starts = range(0, dtype.itemsize, dtype.base.itemsize) if inner else ()
        return tuple(start + offset for start in starts for offset in inner)
    return tuple(at + offset for _, kind, at in fields(dtype) for offset in pointer_offsets(kind))


def same_layout(first: DType, second: DType) -> bool:
    """Whether one dtype's bytes mean the same in the other.

    They have the same types at the same offsets. Names may differ, but none may be in two places.
    """
    if first.itemsize != second.itemsize or first.shape != second.shape:
        return False
    first, second = first.base, second.base
    for number, pair in ((first, second), (second, first)):
        if number.kind == "c" and pair.names is not None:
            return complex_parts(pair) == pair.names and pair[0].itemsize * 2 == number.itemsize
    if first.names is None or second.names is None:
        return bool(first == second) or (is_bfloat16(first) and is_bfloat16(second))
    if len(first.names) != len(second.names) or misplaced_field(first.names, second.names):
        return False
    return all(
        ours[2] == theirs[2] and same_layout(ours[1], theirs[1])
        for ours, theirs in zip(fields(first), fields(second), strict=True)
    )


def misplaced_field(first: tuple[str, ...], second: tuple[str, ...]) -> str | None:
    """A name that both have, in different positions."""
    if first != second:
        for ours, theirs in zip(first, second, strict=True):
            if ours != theirs and ours in second:
                return ours
    return None


def complex_parts(dtype: DType) -> tuple[str, str] | None:
    """The real and imaginary fields of a struct that is a complex number, as hipComplex is."""
    by_name = {name.lower().strip("_"): name for name in dtype.names or ()}
    if len(dtype.names or ()) == 2 and dtype[0] == dtype[1] and dtype[0].kind == "f":
        for real, imaginary in _COMPLEX_NAMES:
            if by_name.keys() == {real, imaginary}:
                return by_name[real], by_name[imaginary]
    return None


def uniform_scalar(dtype: DType) -> DType | None:
    """The one scalar type that fills a vector, array or struct with no gap, if there is one."""
    if dtype.base.names is None:
        return dtype.base
    parts = [kind for _, kind, _ in fields(dtype.base)]
    scalars = [uniform_scalar(part) for part in parts]
    is_filled = sum(part.itemsize for part in parts) == dtype.base.itemsize
    if not parts or not is_filled or any(s is None or s != scalars[0] for s in scalars):
        return None
    return scalars[0]
