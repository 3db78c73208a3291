"""Python values as a kernel's bytes: scalars, pointers and structs, converted strictly."""

from __future__ import annotations

import numbers
import operator
import struct
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..errors import ArgumentError, UnknownNameError
from ..memory.block import Allocation
from ..support.dtypes import DType, brief, fields, is_pointer, same_layout
from .region import HasRegion, NDArray, Region

Pointees = dict[int, Region | Allocation]
"""What a value's pointers were made from, by their offset. It keeps them alive."""

_FLOAT_FORMATS = {2: "=e", 4: "=f", 8: "=d"}


class Mismatch(Exception):
    """Why a value does not fit a type. The caller knows which parameter or field it was for."""


class Struct:
    """A C++ struct's layout. Use it as a dtype, or call it to make a value."""

    def __init__(self, name: str, dtype: DType) -> None:
        self.name = name
        self.dtype = dtype

    def __call__(self, /, *in_order: Any, **by_name: Any) -> StructValue:
        """Fields that are left out are zero."""
        names = self.dtype.names or ()
        if len(in_order) > len(names):
            raise ArgumentError(f"{self.name} has {len(names)} fields, not {len(in_order)}")
        given = dict(zip(names, in_order, strict=False))
        if twice := given.keys() & by_name.keys():
            raise ArgumentError(f"field {min(twice)!r} of {self.name} is given twice")
        value = StructValue(self.dtype, bytes(self.dtype.itemsize), {})
        for name, field in (given | by_name).items():
            value[name] = field
        return value

    def __repr__(self) -> str:
        return f"<usmrt struct {self.name}: {self.dtype.itemsize} bytes>"


class StructValue:
    """One struct. Fields are attributes or items; a pointer reads as an integer address.

    A value that was read from an array is a snapshot, but setting a field sets it there too.
    """

    __slots__ = ("dtype", "_data", "_pointees", "_write_back")
    dtype: DType
    _data: bytearray
    _pointees: Pointees
    _write_back: Callable[[tuple[str, ...], Any], None] | None

    def __init__(
        self,
        dtype: DType,
        data: bytes | bytearray,
        pointees: Pointees,
        write_back: Callable[[tuple[str, ...], Any], None] | None = None,
    ) -> None:
        for slot, value in zip(
            self.__slots__, (dtype, bytearray(data), pointees, write_back), strict=True
        ):
            object.__setattr__(self, slot, value)

    def __getitem__(self, name: str) -> Any:
        dtype, offset = self._field(name)
        data = bytes(self._data[offset : offset + dtype.itemsize])
        if dtype.names is None:
            return np.frombuffer(data, dtype)[0]
        inner = {
            at - offset: to for at, to in self._pointees.items() if 0 <= at - offset < len(data)
        }
        return StructValue(dtype, data, inner, lambda path, new: self._set((name, *path), new))

    def __setitem__(self, name: str, value: Any) -> None:
        self._set((name,), value)

    def __getattr__(self, name: str) -> Any:
        if name in self.__slots__ or name not in (self.dtype.names or ()):
            raise AttributeError(f"the struct has no field {name!r}")
        return self[name]

    __setattr__ = __setitem__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.frombuffer(bytearray(self._data), self.dtype).reshape(())

    def __copy__(self) -> StructValue:
        return StructValue(self.dtype, self._data, dict(self._pointees))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (StructValue, np.void)) or other.dtype != self.dtype:
            return NotImplemented
        return bool(np.asarray(self) == np.asarray(other))

    def item(self) -> Any:
        """The fields, as a tuple."""
        return np.asarray(self).item()

    def __repr__(self) -> str:
        return f"struct({', '.join(f'{name}={self[name]}' for name in self.dtype.names or ())})"

    def _field(self, name: str, within: DType | None = None) -> tuple[DType, int]:
        known: Any = (self.dtype if within is None else within).fields or {}
        if not isinstance(name, str) or name not in known:
            raise UnknownNameError(f"no field {brief(name)}; the struct has: {', '.join(known)}")
        return known[name][0], known[name][1]

    def _set(self, path: tuple[str, ...], value: Any) -> None:
        dtype, offset = self.dtype, 0
        for name in path:
            dtype, inner_offset = self._field(name, dtype)
            offset += inner_offset
        pointees: Pointees = {}
        try:
            data = encode(value, dtype, pointees, offset)
        except Mismatch as mismatch:
            problem = f"field {'.'.join(path)!r} cannot take {brief(value)}: {mismatch}"
            raise ArgumentError(problem) from None
        for pointee in pointees.values():
            allocation_of(pointee).publish()
        if self._write_back is not None:
            self._write_back(path, value)
        self._data[offset : offset + len(data)] = data
        for at in [at for at in self._pointees if offset <= at < offset + len(data)]:
            del self._pointees[at]
        self._pointees.update(pointees)


def allocation_of(pointee: Region | Allocation) -> Allocation:
    return pointee.allocation if isinstance(pointee, Region) else pointee


def encode(value: Any, dtype: DType, pointees: Pointees, offset: int = 0) -> bytes:
    """The value's bytes. Adds the arrays that it points to, at `offset` onwards, to `pointees`."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if is_pointer(dtype):
        return _encode_pointer(value, pointees, offset)
    if dtype.subdtype is not None:
        return _encode_array(value, dtype, pointees, offset)
    if dtype.names is not None:
        return _encode_struct(value, dtype, pointees, offset)
    if dtype.kind in "biu":
        return _encode_integer(value, dtype)
    if dtype.kind == "f" and dtype.itemsize in _FLOAT_FORMATS:
        return _encode_real(value, _FLOAT_FORMATS[dtype.itemsize], dtype.name)
    if dtype.kind != "V":
        return _encode_by_numpy(value, dtype)
    data = value._data if isinstance(value, StructValue) else value
    if not isinstance(data, (bytes, bytearray, np.generic)) or _size(data) != dtype.itemsize:
        raise Mismatch(f"it takes {dtype.itemsize} raw bytes, or a value of dtype {dtype}")
    return data.tobytes() if isinstance(data, np.generic) else bytes(data)


def encode_bfloat16(value: Any) -> bytes:
    bits = int.from_bytes(_encode_real(value, "=f", "bfloat16"), sys.byteorder)
    is_nan = bits & 0x7FFFFFFF > 0x7F800000
    rounded = bits | 0x400000 if is_nan else bits + 0x7FFF + (bits >> 16 & 1)  # ties to even
    return (rounded >> 16).to_bytes(2, sys.byteorder)


def _size(data: bytes | bytearray | np.generic) -> int:
    return data.nbytes if isinstance(data, np.generic) else len(data)


def _encode_integer(value: Any, dtype: DType) -> bytes:
    try:
        number = int(value) if isinstance(value, np.bool_) else operator.index(value)
    except TypeError:
        raise Mismatch("it takes an integer") from None
    low, high = integer_range(dtype)
    if not low <= number <= high:
        raise Mismatch(f"its range is {low} to {high}")
    return number.to_bytes(dtype.itemsize, sys.byteorder, signed=low < 0)


def integer_range(dtype: DType) -> tuple[int, int]:
    bits = 1 if dtype.kind == "b" else 8 * dtype.itemsize
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if dtype.kind == "i" else (0, (1 << bits) - 1)


def _encode_real(value: Any, layout: str, type_name: str) -> bytes:
    if not isinstance(value, (numbers.Real, np.bool_)):
        raise Mismatch("it takes a real number")
    try:
        return struct.pack(layout, float(value))
    except OverflowError:
        raise Mismatch(f"that overflows {type_name}") from None


def _encode_by_numpy(value: Any, dtype: DType) -> bytes:
    """Complex numbers, long doubles, dates and text."""
    if dtype.kind in "fc" and not isinstance(
        value, numbers.Complex if dtype.kind == "c" else numbers.Real
    ):
        raise Mismatch(f"it takes a {'complex' if dtype.kind == 'c' else 'real'} number")
    try:
        converted = np.array(value, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise Mismatch(str(error)) from None
    if converted.ndim:
        raise Mismatch("it takes one value")
    return bytes(converted.tobytes())


def _encode_pointer(value: Any, pointees: Pointees, offset: int) -> bytes:
    if isinstance(value, HasRegion):
        region = value._region
        region.block()
        if region.strides is not None:
            raise Mismatch(
                "it is strided or transposed, and a pointer needs contiguous memory; "
                "q.asarray(it) makes a contiguous copy"
            )
        pointees[offset] = region
        value = region.address
    elif value is None:
        value = 0
    elif isinstance(value, (np.ndarray, list, memoryview, bytes, bytearray)):
        raise Mismatch("a kernel cannot reach that memory; copy it with q.asarray(it)")
    elif hasattr(value, "__dlpack__"):  # a tensor of one integer would pass for an address
        raise Mismatch("it is another library's array; import it with usmrt.from_dlpack(it, q)")
    elif isinstance(value, bool) or not hasattr(value, "__index__"):
        raise Mismatch("it takes a usmrt.Array, an integer address or None")
    return _encode_integer(value, np.dtype(np.uint64))


def _encode_array(value: Any, dtype: DType, pointees: Pointees, offset: int) -> bytes:
    count, *inner = dtype.shape
    element = np.dtype((dtype.base, tuple(inner))) if inner else dtype.base
    if isinstance(value, bytes) and element.itemsize == 1 and len(value) <= count:
        return value.ljust(count, b"\0")
    if not isinstance(value, (list, tuple, np.ndarray)) or len(value) != count:
        raise Mismatch(f"it takes a sequence of {count} elements")
    return b"".join(
        encode(item, element, pointees, offset + index * element.itemsize)
        for index, item in enumerate(value)
    )


def _encode_struct(value: Any, dtype: DType, pointees: Pointees, offset: int) -> bytes:
    names = dtype.names or ()
    if isinstance(value, (StructValue, np.void)):
        if not same_layout(value.dtype, dtype):
            raise Mismatch(f"its layout is {dtype}, not {value.dtype}")
        if isinstance(value, np.void):
            return value.tobytes()
        pointees.update((offset + at, pointee) for at, pointee in value._pointees.items())
        return bytes(value._data)
    if isinstance(value, (list, tuple, np.ndarray)) and len(value) == len(names):
        value = dict(zip(names, value, strict=True))
    if not isinstance(value, Mapping) or not value.keys() <= set(names):
        raise Mismatch(f"it takes a struct value, or a tuple or dict of {', '.join(names)}")
    data = bytearray(dtype.itemsize)
    for name, field, at in fields(dtype):
        if name in value:
            try:
                data[at : at + field.itemsize] = encode(value[name], field, pointees, offset + at)
            except Mismatch as mismatch:
                raise Mismatch(f"field {name!r} is {brief(value[name])}, and {mismatch}") from None
    return bytes(data)
