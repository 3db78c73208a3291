"""Python values as a kernel's bytes: scalars, pointers and structs, converted strictly."""

from __future__ import annotations

import numbers
import operator
import struct
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..memory.chunk import Allocation
from ..support.dtypes import brief, same_layout
from ..support.raw import (
    NOT_SMALL,
    address_of_bytes,
    copy_memory,
    put_integer,
    put_real,
    small,
)
from .elements import BFLOAT16, INTEGER, POINTER, REAL, RECORD, SEQUENCE, Element, integer_range
from .placements import placement_of
from .region import HasRegion, Region, region_of

Pointees = dict[int, Region | Allocation | int]
"""What a value's pointers were made from, by their offset. It keeps them alive."""

_UINT64 = np.dtype(np.uint64)
_REALS = (float, int, np.floating, np.integer, np.bool_)
_SEQUENCES = (list, tuple, np.ndarray)
_void: Any = np.void
_ndarray: Any = np.ndarray


class Mismatch(Exception):
    """Why a value does not fit a type. The caller knows which parameter or field it was for."""


class Address(np.uint64):
    """A pointer that was read from an array. It keeps what it points to alive."""

    allocation: Allocation | None = None


class Packed:
    """The base of a struct value. Its names must not hide the struct's fields."""

    _element: Element
    _data: bytearray
    _pointees: Pointees

    def __init__(self, element: Element, data: bytes | bytearray, pointees: Pointees) -> None:
        self._element = element
        self._data = bytearray(data)
        self._pointees = pointees


def encode(value: Any, element: Element, data: bytearray, at: int, pointees: Pointees) -> None:
    """Puts the value's bytes in `data`, which has zeros there, and notes what it points to."""
    if element.form == INTEGER:
        _encode_integer(value, element, data, at)
    elif element.form == REAL:
        _encode_real(value, element.size, element.dtype, data, at)
    elif type(value) is not tuple and isinstance(value, _ndarray) and value.ndim == 0:
        encode(value[()], element, data, at, pointees)
    elif element.form == POINTER:
        _encode_pointer(value, data, at, pointees)
    elif element.form == RECORD:
        _encode_record(value, element, data, at, pointees)
    elif element.form == SEQUENCE:
        _encode_sequence(value, element, data, at, pointees)
    elif element.form == BFLOAT16:
        _encode_bfloat16(value, data, at)
    elif element.dtype.kind == "V":
        _encode_raw(value, element, data, at)
    else:
        _encode_by_numpy(value, element, data, at)


def check_contiguous(region: Region) -> None:
    if region.strides is not None:
        raise Mismatch(
            "it is strided or transposed, and a pointer needs contiguous memory; "
            "q.asarray(it) makes a contiguous copy"
        )


def _encode_integer(value: Any, element: Element, data: bytearray, at: int) -> None:
    number = small(value)
    if number == NOT_SMALL:
        value = _as_integer(value)
        number = small(value)
    if element.low <= number <= element.high:
        put_integer(data, at, element.size, number)
    else:
        _encode_wide_integer(value, element.dtype, data, at)


def _as_integer(value: Any) -> Any:
    try:
        return operator.index(value) + 0
    except TypeError:
        if isinstance(value, (np.bool_, _ndarray)) and value.dtype == bool and not value.ndim:
            return int(value)
        raise Mismatch("it takes an integer") from None


def _encode_wide_integer(number: Any, dtype: Any, data: bytearray, at: int) -> None:
    low, high = integer_range(dtype)
    if not low <= number <= high:
        raise Mismatch(f"its range is {low} to {high}")
    data[at : at + dtype.itemsize] = number.to_bytes(dtype.itemsize, sys.byteorder, signed=low < 0)


def _encode_real(value: Any, size: int, name: Any, data: bytearray, at: int) -> None:
    if type(value) is not float and type(value) is not int:
        if isinstance(value, _ndarray) and value.ndim == 0:
            value = value[()]
        if not isinstance(value, _REALS) and not isinstance(value, numbers.Real):
            raise Mismatch("it takes a real number")
    try:
        put_real(data, at, size, float(value))
    except OverflowError:
        raise Mismatch(f"that overflows {name}") from None


def _encode_bfloat16(value: Any, data: bytearray, at: int) -> None:
    single = bytearray(4)
    _encode_real(value, 4, "bfloat16", single, 0)
    bits: int = struct.unpack("=I", single)[0]
    is_nan = bits & 0x7FFFFFFF > 0x7F800000
    rounded = bits | 0x400000 if is_nan else bits + 0x7FFF + (bits >> 16 & 1)  # ties to even
    put_integer(data, at, 2, rounded >> 16)


def _encode_by_numpy(value: Any, element: Element, data: bytearray, at: int) -> None:
    """Complex numbers, long doubles, dates and text."""
    kind = element.dtype.kind
    if kind in "fc" and not isinstance(value, numbers.Complex if kind == "c" else numbers.Real):
        raise Mismatch(f"it takes a {'complex' if kind == 'c' else 'real'} number")
    try:
        converted = np.array(value, element.dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise Mismatch(str(error)) from None
    if converted.ndim:
        raise Mismatch("it takes one value")
    data[at : at + element.size] = converted.tobytes()


def _encode_raw(value: Any, element: Element, data: bytearray, at: int) -> None:
    packed: Packed
    if isinstance(value, Packed):
        packed = value
        value = packed._data
    elif isinstance(value, np.generic):
        value = value.tobytes()
    if not isinstance(value, (bytes, bytearray)) or len(value) != element.size:
        raise Mismatch(f"it takes {element.size} raw bytes, or a value of dtype {element.dtype}")
    data[at : at + element.size] = value


def _encode_pointer(value: Any, data: bytearray, at: int, pointees: Pointees) -> None:
    if isinstance(value, HasRegion):
        region = region_of(value)
        region.chunk()
        if region.strides is not None and placement_of(region) is None:
            check_contiguous(region)
        pointees[at] = region
        return put_integer(data, at, 8, region.address)
    if value is None:
        return None
    if type(value) is not int:
        if isinstance(value, (_ndarray, list, memoryview, bytes, bytearray)):
            raise Mismatch("a kernel cannot reach that memory; copy it with q.asarray(it)")
        if hasattr(value, "__dlpack__"):  # a tensor of one integer would pass for an address
            raise Mismatch("it is another library's array; import it with usmrt.from_dlpack(it, q)")
        if isinstance(value, bool) or not hasattr(value, "__index__"):
            raise Mismatch("it takes a usmrt.Array, an integer address or None")
    number = _as_integer(value)
    if small(number) >= 0:
        put_integer(data, at, 8, number)
    else:
        _encode_wide_integer(number, _UINT64, data, at)
    if not isinstance(value, Address):
        pointees[at] = number
    elif value.allocation is not None:
        pointees[at] = value.allocation
    return None


def _encode_sequence(
    value: Any, element: Element, data: bytearray, at: int, pointees: Pointees
) -> None:
    item: Element = element.parts[0]
    count: int = element.dtype.shape[0]
    if isinstance(value, bytes) and item.size == 1 and len(value) <= count:
        data[at : at + len(value)] = value
        return
    if not isinstance(value, _SEQUENCES) or len(value) != count:
        raise Mismatch(f"it takes a sequence of {count} elements")
    for index in range(count):
        encode(value[index], item, data, at + index * item.size, pointees)


def _encode_record(
    value: Any, element: Element, data: bytearray, at: int, pointees: Pointees
) -> None:
    packed: Packed
    offset: int
    if isinstance(value, Packed):
        packed = value
        _check_layout(packed._element.dtype, element)
        copy_memory(address_of_bytes(data) + at, address_of_bytes(packed._data), element.size)
        for offset, pointee in packed._pointees.items():
            pointees[at + offset] = pointee
        return
    if isinstance(value, _void):
        _check_layout(value.dtype, element)
        data[at : at + element.size] = value.tobytes()
        return
    names = element.names
    is_in_order = isinstance(value, _SEQUENCES) and len(value) == len(names)
    is_mapping = type(value) is dict or (not is_in_order and isinstance(value, Mapping))
    if not is_in_order and not (is_mapping and value.keys() <= set(names)):
        raise Mismatch(f"it takes a struct value, or a tuple or dict of {', '.join(names)}")
    for index in range(len(names)):
        if is_in_order or names[index] in value:
            field = value[index if is_in_order else names[index]]
            offset = element.offsets[index]
            try:
                encode(field, element.parts[index], data, at + offset, pointees)
            except Mismatch as mismatch:
                problem = f"field {names[index]!r} is {brief(field)}, and {mismatch}"
                raise Mismatch(problem) from None


def _check_layout(dtype: Any, element: Element) -> None:
    if dtype is element.dtype or dtype is element.alike:
        return
    if not same_layout(dtype, element.dtype):
        raise Mismatch(f"its layout is {element.dtype}, not {dtype}")
    element.alike = dtype
