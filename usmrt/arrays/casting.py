"""The rule for values, over a whole NumPy array: each keeps its meaning, or all are refused.

The only change allowed is rounding to the nearest float. encoding.py has the same rule for single
Python values, and comes here for all but the common ones.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from ..support.dtypes import (
    DType,
    brief,
    complex_parts,
    is_bfloat16,
    is_native,
    is_pointer,
    misplaced_field,
    same_layout,
)
from .elements import BFLOAT16_DIGITS, LEAST_EXPONENT, integer_range
from .region import NDArray


class Mismatch(Exception):
    """Why a value does not fit a type. The caller knows which parameter or field it was for."""


def cast(values: NDArray, dtype: DType) -> NDArray:
    """The values as that dtype. A last axis of numbers becomes the fields of a struct."""
    values = unmasked(values)
    if values.dtype is dtype:
        return values
    if same_layout(values.dtype, dtype):
        return values.view(dtype)
    if dtype.names is not None:
        return _to_records(values, dtype)
    with np.errstate(all="ignore"):
        if is_bfloat16(dtype):
            result = _to_bfloat16(_reals(values))
        elif dtype.isbuiltin == 2:  # another library's kind of number
            result = _unchanged(_reals(values), dtype)
        elif dtype.kind in "biu":
            result = _to_integers(values, dtype)
        elif dtype.kind == "f":
            result = _rounded(_reals(values), dtype)
        elif dtype.kind == "c":
            result = _to_complex(values, dtype)
        else:
            result = _to_other(values, dtype)
    return np.asarray(result).view(dtype)


def unmasked(values: NDArray) -> NDArray:
    """A plain array. Memory has no mask, so a masked element has no value to store."""
    if type(values) is np.ndarray:
        return values
    masked = sys.modules.get("numpy.ma")  # slow to import, and needless if nobody has
    if masked is not None and isinstance(values, masked.MaskedArray):
        mask = np.ascontiguousarray(masked.getmaskarray(values))
        if mask.reshape(-1).view(np.uint8).any():
            raise Mismatch("it has masked elements; choose a value for them with .filled(value)")
    return np.asarray(values)


def plain(values: NDArray) -> NDArray:
    """The same values in a dtype of NumPy's own, whose elements say what they are."""
    values = unmasked(values)
    if is_bfloat16(values.dtype):
        return np.asarray(values.view(np.uint16).astype(np.uint32) << np.uint32(16)).view("f4")
    if values.dtype.isbuiltin == 2 and np.can_cast(values.dtype, np.float64):
        return values.astype(np.float64)
    return values


def readable(values: NDArray) -> NDArray:
    """As `plain`, in the fields of a struct too. The layout is not kept."""
    if values.dtype.names is None:
        return plain(values)
    fields = {name: readable(values[name]) for name in values.dtype.names}
    layout = [(name, field.dtype, field.shape[values.ndim :]) for name, field in fields.items()]
    result = np.empty(values.shape, layout)
    for name, field in fields.items():
        result[name] = field
    return result


def field_sources(given: tuple[str, ...], wanted: tuple[str, ...]) -> tuple[str, ...]:
    """Which given field goes in each wanted one: by name if all match, and otherwise in order."""
    if set(given) == set(wanted):
        return wanted
    if len(given) != len(wanted) or misplaced_field(given, wanted):
        raise Mismatch(f"it takes the fields {', '.join(wanted)}, not {', '.join(given)}")
    return given


def _refuse(values: NDArray, is_bad: Any, reason: str) -> None:
    if np.any(is_bad):
        first = values.reshape(-1)[np.argmax(is_bad)]
        raise Mismatch(f"{reason}, and is given {first!s:.80}" if values.ndim else reason)


def _reals(values: NDArray, wanted: str = "a real number") -> NDArray:
    values = plain(values)
    if values.dtype.kind == "c":
        _refuse(values, values.imag != 0, f"it takes {wanted}, not a complex one")
        return values.real
    if values.dtype.kind not in "biuf":
        raise Mismatch(f"it takes {wanted}, not {values.dtype}")
    return values


def _to_integers(values: NDArray, dtype: DType) -> NDArray:
    values = _reals(values, "an integer")
    if values.size and not (values.dtype.kind != "f" and np.can_cast(values.dtype, dtype)):
        if values.dtype.kind == "f":
            if is_pointer(dtype):
                raise Mismatch(f"it takes addresses, not {values.dtype}")
            is_whole = np.isfinite(values) & (np.rint(values) == values)
            _refuse(values, ~is_whole, "it takes an integer")
        low, high = integer_range(dtype)
        for extreme in (values.min(), values.max()):
            if not low <= int(extreme) <= high:
                _refuse(values, values == extreme, f"its range is {low} to {high}")
    return values.astype(dtype)


def _rounded(values: NDArray, dtype: DType) -> NDArray:
    result = values.astype(dtype)
    if not np.can_cast(values.dtype, dtype) and np.isinf(result).any():
        _refuse(values, np.isinf(result) & np.isfinite(values), f"that overflows {dtype}")
    return result


def _to_bfloat16(values: NDArray) -> NDArray:
    # Straight to the nearest: by way of a float32, some would be rounded twice.
    is_long = values.dtype.kind in "iu" and values.itemsize == 8
    wide = values.astype(np.longdouble if is_long else np.promote_types(values.dtype, np.float64))
    step = np.maximum(np.frexp(wide)[1], LEAST_EXPONENT) - BFLOAT16_DIGITS
    single = np.ldexp(np.rint(np.ldexp(wide, -step)), step).astype(np.float32)
    _refuse(values, np.isinf(single) & np.isfinite(values), "that overflows bfloat16")
    return np.asarray(single.view(np.uint32) >> np.uint32(16), np.uint16)


def _to_complex(values: NDArray, dtype: DType) -> NDArray:
    result = np.zeros(values.shape, dtype)
    if names := complex_parts(values.dtype):
        real, imaginary = _reals(values[names[0]]), _reals(values[names[1]])
    else:
        values = values if values.dtype.kind == "c" else _reals(values, "a complex number")
        real, imaginary = values.real, values.imag
    result.real = _rounded(real, result.real.dtype)
    result.imag = _rounded(imaginary, result.real.dtype)
    return result


def _to_other(values: NDArray, dtype: DType) -> NDArray:
    """Text, dates and raw bytes."""
    kind = values.dtype.kind
    if dtype.kind == "V":
        if values.itemsize != dtype.itemsize:
            raise Mismatch(f"it takes {dtype.itemsize} raw bytes, not {values.dtype}")
        return values if is_native(values.dtype) else values.astype(values.dtype.newbyteorder("="))
    if dtype.kind in "mM" and kind in "iu":  # a count of its units
        return _to_integers(values, np.dtype(np.int64))
    if dtype.kind in "mM" and kind in "SU":
        return _to_other(_parsed_times(values, dtype), dtype)
    if kind != dtype.kind and not {kind, dtype.kind} <= {"S", "U"}:
        raise Mismatch(f"it takes a value of dtype {dtype}, not {values.dtype}")
    return _unchanged(values, dtype)


def _parsed_times(text: NDArray, dtype: DType) -> NDArray:
    """In the unit that the text has. A date wraps around when that is too fine to reach it."""
    times = _by_numpy(text, np.dtype(dtype.kind))
    if dtype.kind == "M" and np.datetime_data(times.dtype)[0] in ("ns", "ps", "fs", "as"):
        coarse = np.dtype("M8[us]")
        is_wrapped = (_by_numpy(times, coarse) != _by_numpy(text, coarse)) & ~np.isnat(times)
        _refuse(text, is_wrapped, f"{times.dtype} does not reach that date")
    return times


def _unchanged(values: NDArray, dtype: DType) -> NDArray:
    result = _by_numpy(values, dtype)
    back = _by_numpy(result, values.dtype)
    is_kept = (back == values) | ((back != back) & (values != values))
    _refuse(values, ~is_kept, f"{dtype} cannot hold it exactly")
    return result


def _by_numpy(values: NDArray, dtype: DType) -> NDArray:
    try:
        return values.astype(dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise Mismatch(str(error)) from None


def _to_records(values: NDArray, dtype: DType) -> NDArray:
    names, shape = dtype.names or (), values.shape
    parts: dict[str, NDArray]
    if values.dtype.names is not None:
        sources = field_sources(values.dtype.names, names)
        parts = {name: values[source] for name, source in zip(names, sources, strict=True)}
    elif values.dtype.kind == "c" and (pair := complex_parts(dtype)):
        parts = {pair[0]: values.real, pair[1]: values.imag}
    elif shape[-1:] == (len(names),):
        shape, parts = shape[:-1], {name: values[..., at] for at, name in enumerate(names)}
    else:
        raise Mismatch(
            f"it takes records, or a last axis of {len(names)} for the fields "
            f"{', '.join(names)}, not shape {brief(shape)} of {values.dtype}"
        )
    result = np.zeros(shape, dtype)
    for name, part in parts.items():
        try:
            result[name] = _to_field(part, shape, dtype[name])
        except Mismatch as mismatch:
            raise Mismatch(f"in field {name!r}, {mismatch}") from None
    return result


def _to_field(values: NDArray, shape: tuple[int, ...], field: DType) -> NDArray:
    if values.dtype.names and field.shape == (len(values.dtype.names),) and values.shape == shape:
        # A float3 for a float[3].
        return np.stack([_to_field(values[n], shape, field.base) for n in values.dtype.names], -1)
    result = cast(values, field.base)
    if result.shape != shape + field.shape:
        raise Mismatch(f"it takes shape {field.shape}, not {values.shape[len(shape) :]}")
    return result
