"""One Python value as a kernel's bytes. It keeps its meaning, or is refused.

casting.py has the same rule for whole arrays, and takes the rare values from here.
"""

from __future__ import annotations

import datetime
import math
import numbers
import operator
import sys
from collections.abc import Mapping
from typing import Any, Final

import numpy as np

from ..memory.chunk import Allocation
from ..support.dtypes import brief, same_layout
from ..support.raw import (
    NOT_SMALL,
    address_of_bytes,
    copy_memory,
    get_word,
    new_bytes,
    put_integer,
    put_real,
    small,
)
from . import casting
from .casting import Mismatch
from .elements import (
    BFLOAT16,
    BFLOAT16_DIGITS,
    INTEGER,
    LEAST_EXPONENT,
    POINTER,
    REAL,
    RECORD,
    SEQUENCE,
    Element,
    integer_range,
)
from .placements import placement_of
from .region import HasRegion, Region, region_of

Pointees = dict[int, Region | Allocation | int]
"""What a value's pointers were made from, by their offset. It keeps them alive."""

_UINT64 = np.dtype(np.uint64)
_DOUBLES = frozenset([bool, np.bool_, np.float16, np.float32, np.float64])  # none can overflow one
_COMPLEX = frozenset([complex, np.complex64, np.complex128])
_NUMPYS = (np.ndarray, np.generic)
_SEQUENCES = (list, tuple, np.ndarray)
_FEW_ITEMS: Final = 64  # NumPy converts more than these sooner than a loop does
_EXACT_UP_TO: Final = 2**53  # a double holds every integer as large
_void: Any = np.void
_ndarray: Any = np.ndarray
_uint16: Any = np.uint16


class Address(np.uint64):
    """A pointer that was read from an array. It keeps what it points to alive."""

    allocation: Allocation | None = None

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, HasRegion):
            other = region_of(other).address
        return super().__eq__(0 if other is None else other)

    def __ne__(self, other: Any) -> Any:
        is_equal = self.__eq__(other)
        return is_equal if is_equal is NotImplemented else np.logical_not(is_equal)

    def __hash__(self) -> int:
        return hash(int(self))

    def __repr__(self) -> str:
        return f"{int(self):#x}"


class Packed:
    """The base of a struct's value, and an array field's. Its names must not hide their fields."""

    _element: Element
    _data: bytearray
    _pointees: Pointees

    def _refresh(self) -> None:
        """Brings `_data` up to date with the memory that the value stands for, if any."""


def element_in(packed: Packed) -> Element:
    return packed._element


def encode(value: Any, element: Element, data: bytearray, at: int, pointees: Pointees) -> None:
    """Puts the value's bytes in `data`, which has zeros there, and notes what it points to."""
    if element.form == INTEGER:
        _encode_integer(value, element, data, at)
    elif element.form == REAL:
        _encode_real(value, element.size, element.dtype, data, at)
    elif element.form == POINTER:
        _encode_pointer(value, data, at, pointees)
    elif element.form == RECORD:
        _encode_record(value, element, data, at, pointees)
    elif element.form == SEQUENCE:
        _encode_sequence(value, element, data, at, pointees)
    elif element.form == BFLOAT16:
        _encode_bfloat16(value, element, data, at)
    elif element.complex_offsets and type(value) in _COMPLEX:
        _encode_complex(value, element, data, at)
    else:
        _encode_array(_rare_value(value, element), element, data, at)


def check_contiguous(region: Region) -> None:
    if region.strides is not None:
        raise Mismatch(
            f"it is strided or transposed (its strides are {region.strides} bytes), and a pointer "
            "needs contiguous memory; q.asarray(it) makes a contiguous copy, or pass "
            "it.device_ptr to a kernel that applies it.strides itself"
        )


def _encode_integer(value: Any, element: Element, data: bytearray, at: int) -> None:
    number = small(value)
    if number == NOT_SMALL:
        value = _as_integer(value, not element.is_parameter)
        number = small(value)
    if element.low <= number <= element.high:
        put_integer(data, at, element.size, number)
    else:
        _encode_wide_integer(value, element.dtype, data, at)


def _as_integer(value: Any, may_be_float: bool) -> Any:
    if not isinstance(value, _ndarray):  # a masked one would give what is under its mask
        try:
            return operator.index(value) + 0
        except TypeError:
            pass
    number = _as_real(value, "an integer")
    if isinstance(number, (np.integer, np.bool_)):
        return int(number)
    if may_be_float and number == number and abs(number) != math.inf and int(number) == number:
        return int(number)
    raise Mismatch("it takes an integer")


def _as_real(value: Any, wanted: str) -> Any:
    if isinstance(value, _NUMPYS):
        array: Any = casting.plain(np.asanyarray(value))
        if array.ndim or array.dtype.kind not in "biufcO":
            raise Mismatch(f"it takes {wanted}")
        value = array[()]
    if isinstance(value, HasRegion):
        raise Mismatch(f"it takes {wanted}; it.item() waits for an array's one element")
    if not isinstance(value, (numbers.Number, np.bool_)):
        raise Mismatch(f"it takes {wanted}")
    number: Any = value
    if number.imag != 0:
        raise Mismatch(f"it takes {wanted}, not a complex one")
    return number.real


def _encode_wide_integer(number: Any, dtype: Any, data: bytearray, at: int) -> None:
    low, high = integer_range(dtype)
    if not low <= number <= high:
        raise Mismatch(f"its range is {low} to {high}")
    data[at : at + dtype.itemsize] = number.to_bytes(dtype.itemsize, sys.byteorder, signed=low < 0)


def _as_double(value: Any) -> float:
    """Raises OverflowError for a finite value that does not fit."""
    if type(value) is float or type(value) is int or type(value) in _DOUBLES:
        return float(value)
    if not isinstance(value, np.integer) or isinstance(value, np.timedelta64):
        value = _as_real(value, "a real number")
    try:
        double = float(value)
    except ValueError as error:  # a Decimal that signals
        raise Mismatch(str(error)) from None
    if math.isinf(double) and value != double:
        raise OverflowError
    return double


def _as_double_to_narrow(value: Any) -> float:
    """Rounded to an odd last bit, so that a narrower float made from it is still the nearest."""
    double = _as_double(value)
    if type(value) is float or type(value) in _DOUBLES or not math.isfinite(double):
        return double
    if isinstance(value, (int, np.integer)) and abs(double) < 2.0**53:
        return double
    exact = _as_real(value, "a real number")
    exact = int(exact) if isinstance(exact, np.integer) else exact
    if exact == double or double / math.ulp(double) % 2:
        return double
    return math.nextafter(double, math.inf if exact > double else -math.inf)


def _encode_real(value: Any, size: int, name: Any, data: bytearray, at: int) -> None:
    double: float
    try:
        if type(value) is float:
            double = value
        elif -_EXACT_UP_TO <= small(value) <= _EXACT_UP_TO:
            double = float(small(value))
        else:
            double = _as_double(value) if size == 8 else _as_double_to_narrow(value)
        put_real(data, at, size, double)
    except OverflowError:
        raise Mismatch(f"that overflows {name}") from None


def _encode_bfloat16(value: Any, element: Element, data: bytearray, at: int) -> None:
    if type(value) is not float and isinstance(value, _NUMPYS) and value.dtype.type is _uint16:
        if element.is_parameter and value.dtype.metadata is None:
            raise Mismatch("a uint16 could be its bits or its value; give a float")
        return _encode_array(np.asanyarray(value), element, data, at)
    single = new_bytes(8)
    try:
        double = _as_double_to_narrow(value)
        if math.isfinite(double):  # straight to the nearest, so that it is rounded only once
            step = max(math.frexp(double)[1], LEAST_EXPONENT) - BFLOAT16_DIGITS
            double = math.copysign(math.ldexp(round(math.ldexp(double, -step)), step), double)
        put_real(single, 0, 4, double)
    except OverflowError:
        raise Mismatch("that overflows bfloat16") from None
    put_integer(data, at, 2, get_word(single, 0) >> 16)


def _encode_complex(value: Any, element: Element, data: bytearray, at: int) -> None:
    real_at: int = element.complex_offsets[0]
    imaginary_at: int = element.complex_offsets[1]
    size = element.size // 2
    _encode_real(value.real, size, element.dtype, data, at + real_at)
    _encode_real(value.imag, size, element.dtype, data, at + imaginary_at)


def _rare_value(value: Any, element: Element) -> Any:
    """As an array, a value for raw bytes, text, a date, a long double or a complex number."""
    kind = element.dtype.kind
    if isinstance(value, (_ndarray, np.generic, Packed)):
        return np.asanyarray(value)
    if kind == "V" and element.dtype.isbuiltin != 2:
        if not isinstance(value, (bytes, bytearray)) or len(value) != element.size:
            raise Mismatch(
                f"it takes {element.size} raw bytes, or a value of dtype {element.dtype}"
            )
        return np.frombuffer(value, element.dtype).reshape(())
    if isinstance(value, (datetime.date, datetime.timedelta)):
        return _as_time(value)
    if isinstance(value, (str, bytes, complex)) or small(value) != NOT_SMALL:
        return np.asarray(value)
    try:
        double = _as_double(value)
        is_wide = kind in "fc" and element.size > (8 if kind == "f" else 16)
        return np.asarray(np.longdouble(value) if is_wide and isinstance(value, int) else double)
    except OverflowError:
        raise Mismatch(f"that overflows {element.dtype}") from None
    except Mismatch:
        raise Mismatch(f"it takes a value of dtype {element.dtype}") from None


def _as_time(value: Any) -> Any:
    """NumPy counts microseconds: it drops a subclass's finer part, and wraps a long span."""
    if isinstance(value, datetime.datetime) and value.utcoffset() is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    time: Any = (np.timedelta64 if isinstance(value, datetime.timedelta) else np.datetime64)(value)
    if time.item() != value:
        raise Mismatch(f"{time.dtype} cannot hold it exactly; give a NumPy value")
    return np.asarray(time)


def _encode_array(values: Any, element: Element, data: bytearray, at: int) -> None:
    converted = casting.cast(values, element.dtype.base)
    if converted.shape != element.dtype.shape:
        wanted = f"shape {element.dtype.shape}" if element.form == SEQUENCE else "one value"
        raise Mismatch(f"it takes {wanted}, not shape {values.shape}")
    data[at : at + element.size] = converted.tobytes()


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
    if type(value) is not int and type(value) is not Address:
        if isinstance(value, _ndarray) and value.ndim == 0:
            return _encode_pointer(casting.plain(value)[()], data, at, pointees)
        if isinstance(value, (_ndarray, list, memoryview, bytes, bytearray)):
            raise Mismatch("a kernel cannot reach that memory; copy it with q.asarray(it)")
        if hasattr(value, "__dlpack__"):  # a tensor of one integer would pass for an address
            raise Mismatch("it is another library's array; import it with usmrt.from_dlpack(it, q)")
        if isinstance(value, bool) or not hasattr(value, "__index__"):
            raise Mismatch("it takes a usmrt.Array, an integer address or None")
    number = _as_integer(value, False)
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
    count: int = element.count
    if type(value) is not tuple and type(value) is not list:
        if isinstance(value, Packed):
            return _encode_packed(value, element, data, at, pointees)
        if isinstance(value, bytes) and item.size == 1 and item.high != 1 and len(value) <= count:
            data[at : at + len(value)] = value
            return None
        if isinstance(value, _ndarray) and not _is_few_numbers(value):
            return _encode_array(value, element, data, at)
    if not isinstance(value, _SEQUENCES) or len(value) != count:
        raise Mismatch(f"it takes a sequence of {count} elements")
    for index in range(count):
        encode(value[index], item, data, at + index * item.size, pointees)
    return None


def _is_few_numbers(array: Any) -> bool:
    """Whether an array is better taken item by item."""
    if array.dtype.hasobject:
        return bool(array.ndim)
    is_plain = type(array) is _ndarray and array.dtype.kind in "biuf" and not array.dtype.metadata
    return bool(is_plain and array.ndim and array.size <= _FEW_ITEMS)


def _encode_record(
    value: Any, element: Element, data: bytearray, at: int, pointees: Pointees
) -> None:
    names = element.names
    if type(value) is dict:
        return encode_by_name(value, element, data, at, pointees)
    if type(value) is not tuple:
        if isinstance(value, Packed):
            return _encode_packed(value, element, data, at, pointees)
        if type(value) is _void and _has_layout(element, value.dtype):
            data[at : at + element.size] = value.tobytes()
            return None
        if element.complex_offsets and type(value) in _COMPLEX:
            return _encode_complex(value, element, data, at)
        if isinstance(value, _NUMPYS) and _is_one_record(value, element):
            return _encode_array(np.asanyarray(value).reshape(()), element, data, at)
        if isinstance(value, _ndarray):
            value = casting.plain(value) if value.ndim else None
        elif isinstance(value, Mapping):
            return encode_by_name(dict(value), element, data, at, pointees)
        elif isinstance(value, tuple) and hasattr(value, "_fields"):
            value = [getattr(value, name) for name in casting.field_sources(value._fields, names)]
    if not isinstance(value, _SEQUENCES) or len(value) != len(names):
        raise Mismatch(_what_it_takes(element))
    for index in range(len(names)):
        _encode_field(value[index], element, index, data, at, pointees)
    return None


def encode_by_name(
    fields: dict[Any, Any], element: Element, data: bytearray, at: int, pointees: Pointees
) -> None:
    for name, value in fields.items():
        index = element.index_of.get(name)
        if index is None:
            raise Mismatch(f"it has no field {brief(name)}: {_what_it_takes(element)}")
        _encode_field(value, element, index, data, at, pointees)


def _encode_field(
    value: Any, record: Element, index: int, data: bytearray, at: int, pointees: Pointees
) -> None:
    offset: int = record.offsets[index]
    try:
        encode(value, record.parts[index], data, at + offset, pointees)
    except Mismatch as mismatch:
        raise Mismatch(f"field {record.names[index]!r} is {brief(value)}, and {mismatch}") from None


def _what_it_takes(record: Element) -> str:
    return f"it takes a struct value, or a tuple or dict of {', '.join(record.names)}"


def _is_one_record(value: Any, record: Element) -> bool:
    """As against one value for each of the record's fields."""
    if value.size != 1:
        return False
    if value.dtype.kind == "c":
        return len(record.names) == 2
    return value.dtype.names is not None and (
        not value.ndim or len(value.dtype) == len(record.names)
    )


def _encode_packed(
    packed: Packed, element: Element, data: bytearray, at: int, pointees: Pointees
) -> None:
    offset: int
    if not _has_layout(element, packed._element.dtype):
        # Two structs of C++ that share neither layout nor names have nothing to do with each other.
        names = packed._element.names
        if names and set(names) != set(element.names):
            raise Mismatch(f"its layout is {element.dtype}, not {packed._element.dtype}")
        return _encode_array(np.asarray(packed), element, data, at)
    packed._refresh()
    copy_memory(address_of_bytes(data) + at, address_of_bytes(packed._data), element.size)
    for offset, pointee in packed._pointees.items():
        pointees[at + offset] = pointee
    return None


def _has_layout(element: Element, dtype: Any) -> bool:
    if dtype is element.dtype or dtype is element.alike:
        return True
    if not same_layout(dtype, element.dtype):
        return False
    element.alike = dtype
    return True
