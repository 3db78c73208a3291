"""Structs as Python values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import ArgumentError, UnknownNameError
from ..support.dtypes import DType, brief, is_pointer
from .elements import Element, Layout, element_of
from .encoding import Mismatch, Packed, Pointees, encode
from .pointees import address_from, allocations_in
from .region import NDArray

_OWN_NAMES = ("_element", "_data", "_pointees", "_write_back")


class Struct(Layout):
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
        value = StructValue(element_of(self.dtype), bytes(self.dtype.itemsize), {})
        for name, field in (given | by_name).items():
            value[name] = field
        return value

    def __repr__(self) -> str:
        return f"<usmrt struct {self.name}: {self.dtype.itemsize} bytes>"


class StructValue(Packed):
    """One struct. Fields are attributes or items; a pointer reads as an integer address.

    A value that was read from an array is a snapshot, but setting a field sets it there too.
    """

    __slots__ = ("_write_back",)

    def __init__(
        self,
        element: Element,
        data: bytes | bytearray,
        pointees: Pointees,
        write_back: Callable[[tuple[str, ...], Any], None] | None = None,
    ) -> None:
        super().__init__(element, data, pointees)
        self._write_back = write_back

    @property
    def dtype(self) -> DType:
        return self._element.dtype

    def __getitem__(self, name: str) -> Any:
        dtype, offset = self._field(name)
        data = bytes(self._data[offset : offset + dtype.itemsize])
        if is_pointer(dtype):
            return address_from(np.frombuffer(data, dtype)[0], self._pointees.get(offset))
        if dtype.names is None:
            return np.frombuffer(data, dtype)[0]
        inner = {
            at - offset: to for at, to in self._pointees.items() if 0 <= at - offset < len(data)
        }
        return StructValue(
            element_of(dtype), data, inner, lambda path, new: self._set((name, *path), new)
        )

    def __setitem__(self, name: str, value: Any) -> None:
        self._set((name,), value)

    def __getattr__(self, name: str) -> Any:
        if name in _OWN_NAMES or name not in (self.dtype.names or ()):
            raise AttributeError(f"the struct has no field {name!r}")
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OWN_NAMES:
            super().__setattr__(name, value)
        else:
            self._set((name,), value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.frombuffer(bytearray(self._data), self.dtype).reshape(())

    def __copy__(self) -> StructValue:
        return StructValue(self._element, self._data, dict(self._pointees))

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
        data = bytearray(dtype.itemsize)
        try:
            encode(value, element_of(dtype), data, 0, pointees)
        except Mismatch as mismatch:
            problem = f"field {'.'.join(path)!r} cannot take {brief(value)}: {mismatch}"
            raise ArgumentError(problem) from None
        for allocation in allocations_in(pointees):
            allocation.publish()
        if self._write_back is not None:
            self._write_back(path, value)
        self._data[offset : offset + len(data)] = data
        for at in [at for at in self._pointees if offset <= at < offset + len(data)]:
            del self._pointees[at]
        self._pointees.update((offset + at, pointee) for at, pointee in pointees.items())
