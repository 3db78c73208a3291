"""Python data, of any nesting, as an array's contents."""

from __future__ import annotations

import numbers
import operator
from collections import deque
from collections.abc import Mapping
from typing import Any, Final

import numpy as np

from ..errors import ArgumentError, BadIndexError, Error
from ..support.dtypes import DType, brief, is_native, pointer, spelled
from ..support.raw import new_bytes
from . import casting
from .casting import Mismatch
from .elements import OTHER, POINTER, RECORD, SEQUENCE, Element, element_named, element_of
from .encoding import Address, Packed, Pointees, element_in, encode
from .host import read
from .region import HasRegion, NDArray, region_of

_MOST_DIMENSIONS: Final = 32
_ROWS = (list, range, deque)
_PLAIN_TYPES = frozenset([int, float, bool, list, tuple, dict, type(None)])
_NO_ARRAYS = (np.generic, str, bytes, dict, tuple, *_ROWS, numbers.Number)
_ARRAY_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")
_MANY_ITEMS: Final = 64  # NumPy joins more than these sooner than a loop does
_ndarray: Any = np.ndarray


def contents(data: Any, dtype: Any, pointees: Pointees) -> NDArray:
    """What `asarray` stores. A list of arrays is a table of pointers to them."""
    element = None if dtype is None else element_named(dtype)
    if isinstance(data, HasRegion):
        data = read(region_of(data))
    elif isinstance(data, (bytes, bytearray)) and (element is None or element.form != OTHER):
        data = np.frombuffer(data, np.uint8)
    elif type(data) not in _PLAIN_TYPES and _is_other_sequence(data):
        data = _items(data)
    if element is None:
        element = _element_of_first(data)
    if element is not None:
        return converted(data, element, pointees)
    try:
        values: Any = np.asanyarray(data)
    except Exception as error:
        if isinstance(error, (Error, MemoryError)):
            raise
        raise ArgumentError(f"{brief(data)} cannot be made an array: {error}") from None
    if values.dtype.hasobject:
        raise ArgumentError(
            f"{brief(data)} cannot be made an array: NumPy finds no dtype for it but object"
        )
    element = element_named(
        values.dtype if is_native(values.dtype) else values.dtype.newbyteorder("=")
    )
    if not _is_row(data, element):
        return converted(values, element, pointees)
    if values.dtype == np.float64 or values.dtype == np.complex128:
        _refuse_rounded_integers(data, values)
    return converted(data, element, pointees)  # NumPy drops masks, and makes text of numbers


def converted(value: Any, element: Element, pointees: Pointees) -> NDArray:
    """What `a[...] = value` stores."""
    try:
        if element.form != SEQUENCE:
            return _converted(value, element, pointees)
        values, inner = (
            _converted(value, element_of(element.dtype.base), pointees),
            element.dtype.shape,
        )
        if values.shape[-len(inner) :] != inner:
            raise Mismatch(f"its shape, {values.shape}, does not end with {inner}")
        return values
    except Mismatch as mismatch:
        raise ArgumentError(refusal(value, element, mismatch)) from None


def spread(value: Any, values: NDArray, shape: tuple[int, ...], key: Any) -> NDArray:
    """Broadcasts what `converted` made of a value."""
    if values.shape == shape:
        return values
    if values.dtype.names and getattr(value, "ndim", 0) > values.ndim:
        # Two real numbers for two complex ones, say, must not become the same pair twice.
        raise ArgumentError(
            f"{brief(value)} does not fit at {brief(key)}: its last axis would be the fields of a "
            f"struct, so it needs shape {(*shape, len(values.dtype.names))}; a tuple sets every "
            "struct alike"
        )
    if not values.ndim:
        return np.ndarray(shape, values.dtype, values.tobytes(), 0, (0,) * len(shape))
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise ArgumentError(
            f"{brief(value)} does not fit at {brief(key)}: shape {values.shape} is not {shape}"
        ) from None


def indexed(array: NDArray, key: Any) -> Any:
    try:
        return array[key]
    except (IndexError, KeyError, ValueError, TypeError, OverflowError) as error:
        raise BadIndexError(f"bad index for shape {array.shape}: {error}") from None


def refusal(value: Any, element: Element, mismatch: Any) -> str:
    return f"{brief(value)} cannot be stored as {spelled(element.dtype)}: {mismatch}"


def _converted(value: Any, element: Element, pointees: Pointees) -> NDArray:
    extent: int
    if type(value) is _ndarray and value.dtype is element.dtype:
        return value  # type: ignore[no-any-return]
    value = _opened(value, element)
    if type(value) is list and len(value) > _MANY_ITEMS and not element.depth:
        value = _joined(value, element)
    if isinstance(value, _ndarray):
        return casting.cast(value, element.dtype)
    shape = _shape_of(value, element)
    nbytes: Any = element.size
    for extent in shape:
        nbytes *= extent
    data = new_bytes(nbytes)
    _gather(value, element, shape, 0, data, 0, pointees)
    return np.ndarray(shape, element.dtype, data)


def _joined(items: list[Any], element: Element) -> Any:
    """One array, if the items are so alike that joining them changes none. Otherwise the list."""
    first = items[0]
    if type(first) is str:
        is_alike = element.dtype.kind == "U"
    else:
        is_alike = type(first) is _ndarray or isinstance(first, np.generic)
        is_alike = is_alike and first.dtype.kind in "biufc" and first.dtype.isbuiltin == 1
    if not is_alike or element.form == POINTER or len(set(map(type, items))) > 1:
        return items
    if type(first) is _ndarray:
        dtype, shape = first.dtype, first.shape
        for item in items:
            if item.dtype is not dtype or item.shape != shape:
                return items
    return np.array(items)


def _is_other_sequence(value: Any) -> bool:
    """One that NumPy would walk through, and convert by its own rules."""
    if isinstance(value, (Packed, _ndarray, _NO_ARRAYS, Mapping)):
        return False
    if not hasattr(type(value), "__len__") or not hasattr(type(value), "__getitem__"):
        return False
    for name in _ARRAY_PROTOCOLS:
        if hasattr(value, name):
            return False
    try:
        memoryview(value)
    except (TypeError, ValueError, BufferError):
        return True
    return False


def _items(sequence: Any) -> list[Any]:
    try:
        return list(sequence)
    except (LookupError, TypeError, ValueError) as error:
        raise ArgumentError(f"{brief(sequence)} is no sequence of values: {error!r}") from None


def _is_row(value: Any, element: Element) -> bool:
    """Lists are dimensions. So are tuples, unless the element is a struct, as in NumPy."""
    if type(value) is list:
        return True
    return element.form != RECORD if isinstance(value, tuple) else isinstance(value, _ROWS)


def _is_struct(value: Any) -> bool:
    """Asked first, since each `isinstance` that fails for one looks through its fields."""
    return isinstance(value, Packed) and element_in(value).form != SEQUENCE


def _opened(value: Any, element: Element) -> Any:
    """A NumPy array for whatever holds many values and is no list. Anything else stays as it is."""
    if type(value) in _PLAIN_TYPES or _is_struct(value):
        return value
    if isinstance(value, HasRegion):
        return value if element.form == POINTER else read(region_of(value))
    if not isinstance(value, (Packed, _ndarray)):
        is_raw = isinstance(value, bytearray) and element.form == OTHER
        if is_raw or element.form == POINTER or isinstance(value, _NO_ARRAYS):
            return value
        if _is_other_sequence(value):
            return _items(value)
    try:
        array: Any = np.asanyarray(value)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        if isinstance(error, Error):
            raise
        raise Mismatch(str(error)) from None
    return casting.unmasked(array).tolist() if array.dtype.hasobject else array


def _shape_of(value: Any, element: Element) -> tuple[int, ...]:
    """Going by the first item of each row."""
    shape: tuple[int, ...] = ()
    while _is_row(value, element):
        shape += (len(value),)
        if len(shape) > _MOST_DIMENSIONS:
            raise Mismatch(f"it has more than {_MOST_DIMENSIONS} dimensions")
        if not value:
            return shape
        value = _opened(value[0], element)
        if _is_struct(value):
            return shape
    return (
        shape + casting.cast(value, element.dtype).shape if isinstance(value, _ndarray) else shape
    )


def _gather(
    value: Any,
    element: Element,
    shape: tuple[int, ...],
    depth: int,
    data: bytearray,
    at: int,
    pointees: Pointees,
) -> int:
    """Encodes the values in order, and gives the offset after them."""
    count: int
    if type(value) is not float and type(value) is not int and not _is_struct(value):
        value = _opened(value, element)
        if isinstance(value, _ndarray):
            block = casting.cast(value, element.dtype)
            if block.shape != shape[depth:]:
                raise Mismatch("its rows differ in length")
            count = block.nbytes
            data[at : at + count] = block.tobytes()
            return at + count
        if _is_row(value, element):
            if depth == len(shape) or len(value) != shape[depth]:
                raise Mismatch("its rows differ in length")
            count = shape[depth]
            items = value if type(value) is list else list(value)
            for index in range(count):
                at = _gather(items[index], element, shape, depth + 1, data, at, pointees)
            return at
    if depth != len(shape):
        raise Mismatch("its rows differ in length")
    try:
        encode(value, element, data, at, pointees)
    except Mismatch as mismatch:
        raise Mismatch(f"for {brief(value)}, {mismatch}" if depth else str(mismatch)) from None
    return at + element.size


def _element_of_first(data: Any) -> Element | None:
    """Where the first item has a type that NumPy would not see."""
    for _ in range(_MOST_DIMENSIONS):
        if not isinstance(data, (list, tuple)):
            break
        items, data = data, None
        for data in items:
            if data is not None:
                break
    if isinstance(data, Packed):
        element = element_in(data)
        dtype: DType = element.dtype
        return element_of(dtype.base) if element.form == SEQUENCE else element
    if isinstance(data, _ndarray) and data.dtype.metadata:
        return element_named(data.dtype)
    return element_of(pointer) if isinstance(data, (HasRegion, Address)) else None


def _refuse_rounded_integers(data: Any, values: Any) -> None:
    """NumPy takes float64 for integers that no one integer type holds, or that are among floats."""
    is_large = np.abs(values) >= 2.0**53
    if is_large.any():
        for given in np.asarray(data, object)[is_large]:
            try:
                whole = operator.index(given)
            except TypeError:
                continue
            if whole != int(float(whole)):
                raise ArgumentError(
                    f"{brief(data)} would be {values.dtype}, which rounds {whole}: give a dtype"
                )
