"""Structs, and the arrays inside them, as Python values.

One that is read from an array, or from another struct, stands for that place: it shows what
kernels write there, and setting a field sets it there. Once the host assigns another value to the
whole place, it goes on alone with what it had, as an item of a list would. That makes swaps work.
"""

from __future__ import annotations

import itertools
import operator
import weakref
from collections.abc import Iterator
from typing import Any, Final, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..errors import ArgumentError, BadIndexError, UnknownNameError
from ..memory.chunk import Allocation
from ..memory.space import Owner
from ..support.dtypes import DType, brief
from ..support.raw import address_of_bytes, copy_memory, get_word, new_bytes, small
from . import casting
from .casting import Mismatch
from .creation import converted, indexed, spread
from .elements import (
    BFLOAT16,
    OTHER,
    POINTER,
    RECORD,
    SEQUENCE,
    Element,
    Layout,
    element_named,
    element_of,
)
from .encoding import Address, Packed, Pointees, encode, encode_by_name
from .host import read, read_element, write
from .pointees import allocation_of, element_addresses, publish, store_of_bytes
from .region import HasRegion, NDArray, Region, new_region, region_of

_OWN_NAMES = frozenset(["_element", "_data", "_pointees", "_home", "_address"])
_BUCKET_BITS: Final = 8

_attached: dict[int, dict[int, weakref.ref[Part]]] = {}
"""The values that stand for a place: by a few hundred bytes of addresses, then by `_data`."""

_ndarray: Any = np.ndarray
_frombuffer: Any = np.frombuffer
_reference: Any = weakref.ref


class Struct(Layout):
    """A C++ struct's layout. Use it as a dtype, or call it to make a value."""

    name: str
    _element: Element

    def __init__(self, name: str, dtype: DType) -> None:
        self.name = name
        self.dtype = dtype
        self._element = element_of(dtype)

    def __call__(self, /, *in_order: Any, **by_name: Any) -> StructValue:
        """Fields that are left out are zero."""
        element = self._element
        if len(in_order) > len(element.names):
            raise ArgumentError(f"{self.name} has {len(element.names)} fields, not {len(in_order)}")
        fields = dict(by_name)
        for index in range(len(in_order)):
            if element.names[index] in fields:
                raise ArgumentError(f"field {element.names[index]!r} of {self.name} is given twice")
            fields[element.names[index]] = in_order[index]
        for name, field in list(fields.items()):
            part: Element = element.parts[_index_of(element, name)]
            if part.form != POINTER and isinstance(field, HasRegion):
                fields[name] = read(region_of(field))
        pointees: Pointees = {}
        data = new_bytes(element.size)
        try:
            encode_by_name(fields, element, data, 0, pointees)
        except Mismatch as mismatch:
            raise ArgumentError(f"in a {self.name}, {mismatch}") from None
        publish(pointees)
        return cast(StructValue, _new_part(element, data, pointees))

    def __reduce__(self) -> tuple[Any, ...]:
        return Struct, (self.name, self.dtype)

    def __repr__(self) -> str:
        return f"<usmrt struct {self.name}: {self.dtype.itemsize} bytes>"


class Part(Packed):
    """A value that may stand for a place. `_data` is what it last saw there."""

    __weakref__: Any

    _home: object  # the Allocation or the Part that the place is in, or None
    _address: int  # of the place. In a Part, that is an address inside its `_data`

    def __init__(self) -> None:
        self._home = None
        raise ArgumentError("a struct's value comes from calling program.struct(name)")

    def _refresh(self) -> None:
        _fetch(self, 0, self._element, {})

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        if copy is False:
            raise ArgumentError(f"NumPy can only have a copy of {brief(self)}")
        self._refresh()
        values: NDArray = _ndarray((), self._element.dtype, bytearray(self._data))
        return values if dtype is None else casting.plain(values).astype(dtype)

    def __copy__(self) -> Part:
        self._refresh()
        return _new_part(self._element, bytearray(self._data), dict(self._pointees))

    def __deepcopy__(self, memo: Any) -> Part:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        offset: int
        self._refresh()
        for offset in self._element.pointer_offsets:
            if get_word(self._data, offset):
                raise ArgumentError(
                    f"{brief(self)} cannot be pickled: its pointers mean nothing elsewhere"
                )
        return restored, (self._element.dtype, bytes(self._data))

    def __del__(self) -> None:
        _let_go(self)


class StructValue(Part):
    """One struct. Fields are attributes or items; a pointer reads as an integer address."""

    @property
    def dtype(self) -> DType:
        return self._element.dtype

    def item(self) -> Any:
        """The fields, as a tuple."""
        return casting.readable(np.asarray(self)).item()

    def __complex__(self) -> complex:
        return as_complex(np.asarray(self))

    def __getitem__(self, name: str) -> Any:
        index = _index_of(self._element, name)
        return _get(self, self._element.offsets[index], self._element.parts[index])

    def __setitem__(self, name: str, value: Any) -> None:
        _set_field(self, name, value)

    def __getattribute__(self, name: str) -> Any:
        """A field hides a method of its name."""
        index = None if name in _OWN_NAMES else self._element.index_of.get(name)
        if index is None:
            return object.__getattribute__(self, name)
        return _get(self, self._element.offsets[index], self._element.parts[index])

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OWN_NAMES:
            object.__setattr__(self, name, value)
        else:
            _set_field(self, name, value)

    def __dir__(self) -> list[str]:
        return [*self._element.names, "dtype", "item"]

    def __eq__(self, other: object) -> bool:
        """Equal to anything that would be stored as the same value."""
        if isinstance(other, HasRegion):
            return NotImplemented
        data = new_bytes(self._element.size)
        try:
            encode(other, self._element, data, 0, {})
        except Mismatch:
            return False
        ours, theirs = np.asarray(self), _ndarray((), self._element.dtype, data)
        return bool(casting.readable(ours) == casting.readable(theirs))

    def __repr__(self) -> str:
        seen: Any = self.__copy__()
        shown = [f"{name}={_shown(seen[name])}" for name in self._element.names]
        return f"struct({', '.join(shown)})"


class ArrayField(Part, NDArrayOperatorsMixin):
    """An array inside a struct. It reads as a NumPy array does, and assignment writes through."""

    __slots__ = ()

    def __len__(self) -> int:
        return self._element.count

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        return bool(_frozen(self))

    def __bytes__(self) -> bytes:
        return np.asarray(self).tobytes()

    def __getitem__(self, key: Any) -> Any:
        part: Part = self
        place = _place_of(part._element, key)
        return indexed(_frozen(part), key) if place is None else _get(part, place[0], place[1])

    def __setitem__(self, key: Any, value: Any) -> None:
        _set_items(self, key, value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"an array field has no attribute {name!r}")
        return getattr(_frozen(self), name)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        given = options.get("out", ())
        arrays = [_frozen(each) if isinstance(each, ArrayField) else each for each in inputs]
        if isinstance(options.get("where"), ArrayField):
            options["where"] = _frozen(options["where"])
        if method == "at" and isinstance(inputs[0], ArrayField):
            arrays[0] = np.array(arrays[0])
            ufunc.at(*arrays)
            inputs[0][...] = arrays[0]
            return None
        if given:
            options["out"] = tuple([_writable(each) for each in given])
        result = getattr(ufunc, method)(*arrays, **options)
        if not given:
            return result
        results = list(result) if len(given) > 1 else [result]
        for index, out in enumerate(given):
            if isinstance(out, ArrayField):
                out[...] = results[index]
                results[index] = out
        return tuple(results) if len(given) > 1 else results[0]

    def __repr__(self) -> str:
        return repr(_frozen(self))

    def __str__(self) -> str:
        return str(_frozen(self))


def restored(dtype: DType, data: bytes) -> Part:
    return _new_part(element_of(dtype), bytearray(data), {})


def as_complex(value: Any) -> complex:
    """Of a NumPy number, or a struct of a complex number's two parts."""
    try:
        return complex(casting.cast(np.asarray(value), np.dtype(np.complex128)))
    except Mismatch as mismatch:
        raise ArgumentError(f"complex() cannot take {brief(value)}: {mismatch}") from None


def value_at(place: Region) -> Any:
    """One element of an array."""
    element = place.element
    pointees: Pointees = {}
    data = read_element(place, pointees)
    if element.form != RECORD:
        return _scalar(element, data, 0, pointees)
    return _attach(_new_part(element, data, pointees), place.allocation, place.address)


def set_value_at(place: Region, value: Any) -> None:
    """Raises Mismatch."""
    pointees: Pointees = {}
    if not _stands_for(value, place.address, place.element):
        _write(place, _encoded(value, place.element, pointees), pointees)


def release_values(destination: Region, key: Any) -> None:
    """Before the host assigns to those elements of a region."""
    part: Part
    if _attached and destination.element.depth and destination.nbytes:
        use = destination.use(0)
        parts = _parts_within(use.start, use.end, destination.element)
        if parts:
            starts = np.sort(element_addresses(destination)[key], None)
            for part in parts:
                before = np.searchsorted(starts, part._address, "right") - 1
                if before >= 0 and part._address < starts[before] + destination.element.size:
                    _release(part)


def _new_part(element: Element, data: bytearray, pointees: Pointees) -> Part:
    part: Part
    if element.form == SEQUENCE:
        part = ArrayField.__new__(ArrayField)
    else:
        part = StructValue.__new__(StructValue)
    part._element = element
    part._data = data
    part._pointees = pointees
    part._home = None
    part._address = address_of_bytes(data)
    return part


def _attach(part: Part, home: object, address: int) -> Part:
    bucket: dict[int, weakref.ref[Part]] | None
    number: Any = address >> _BUCKET_BITS
    part._home = home
    part._address = address
    bucket = _attached.get(number)
    if bucket is None:
        bucket = _attached[number] = {}
    bucket[address_of_bytes(part._data)] = _reference(part)
    return part


def _let_go(part: Part) -> None:
    bucket: dict[int, weakref.ref[Part]] | None
    if part._home is not None:
        number: Any = part._address >> _BUCKET_BITS
        part._home = None
        part._address = address_of_bytes(part._data)
        bucket = _attached.get(number)
        if bucket is not None:
            bucket.pop(part._address, None)
            if not bucket:
                _attached.pop(number, None)


def _release(part: Part) -> None:
    part._refresh()
    _let_go(part)


def _parts_within(start: int, end: int, stored: Element) -> list[Part]:
    """Those that a store replaces. A struct is not replaced by a store to its only field."""
    part: Part | None
    first, last = start >> _BUCKET_BITS, (end - 1) >> _BUCKET_BITS
    parts = []
    numbers: Any = range(first, last + 1) if last - first < len(_attached) else list(_attached)
    for number in numbers:
        bucket = _attached.get(number)
        for reference in () if bucket is None else list(bucket.values()):
            part = reference()
            if part is None or part._element.depth > stored.depth:
                continue
            if start <= part._address and part._address + part._element.size <= end:
                parts.append(part)
    return parts


def _release_within(address: int, stored: Element) -> None:
    part: Part
    if stored.depth and _attached:
        for part in _parts_within(address, address + stored.size, stored):
            _release(part)


def _stands_for(value: Any, address: int, element: Element) -> bool:
    """`s.w += 1` ends by assigning the field to itself."""
    part: Part
    if not isinstance(value, Part):
        return False
    part = value
    is_there = part._address == address and part._element.dtype is element.dtype
    return is_there and _is_reachable(part._home)


def _is_reachable(home: object) -> bool:
    """A value outlasts its array's `free()` and its context, with what it last saw."""
    if not isinstance(home, Allocation):
        return home is not None
    allocation: Allocation = home
    owner: Owner = cast(Owner, allocation.owner)
    return allocation.chunk is not None and owner.space.timeline.refusal is None


def _region(part: Part, offset: int, element: Element) -> Region:
    return new_region(
        cast(Allocation, part._home), part._address + offset, (), element, element.size
    )


def _fetch(part: Part, offset: int, element: Element, pointees: Pointees) -> bytearray:
    """Brings one field of a value's `_data` up to date, and gives a copy of it."""
    whole: Part
    if not _is_reachable(part._home):
        return _copy_of(part, offset, element, pointees)
    if isinstance(part._home, Part):
        whole = part._home
        at = part._address + offset - address_of_bytes(whole._data)
        data = _copy_of(whole, at, element, pointees)
    else:
        data = read_element(_region(part, offset, element), pointees)
    _put(part, offset, element, data, pointees)
    return data


def _put(part: Part, offset: int, element: Element, data: bytearray, pointees: Pointees) -> None:
    at: int
    copy_memory(address_of_bytes(part._data) + offset, address_of_bytes(data), element.size)
    if part._pointees:
        for at in element.pointer_offsets:
            part._pointees.pop(offset + at, None)
    for at, pointee in pointees.items():
        part._pointees[offset + at] = pointee


def _copy_of(part: Part, offset: int, element: Element, pointees: Pointees) -> bytearray:
    at: int
    for at in element.pointer_offsets:
        if offset + at in part._pointees:
            pointees[at] = part._pointees[offset + at]
    return part._data[offset : offset + element.size]


def _get(part: Part, offset: int, element: Element) -> Any:
    pointees: Pointees = {}
    data = _fetch(part, offset, element, pointees)
    if element.form != RECORD and element.form != SEQUENCE:
        return _scalar(element, data, 0, pointees)
    inner = _new_part(element, data, pointees)
    return _attach(inner, part if part._home is None else part._home, part._address + offset)


def _scalar(element: Element, data: bytearray, at: int, pointees: Pointees) -> Any:
    if element.form == POINTER:
        word: Any = get_word(data, at)
        address = Address(word if word >= 0 else word % 2**64)
        address.allocation = allocation_of(pointees.get(at))
        return address
    values = _frombuffer(data if element.form != OTHER else bytes(data), element.dtype, 1, at)
    # As a uint16, it would be taken for another number wherever it went next.
    return casting.plain(values)[0] if element.form == BFLOAT16 else values[0]


def _encoded(value: Any, element: Element, pointees: Pointees) -> bytearray:
    data = new_bytes(element.size)
    if element.form != POINTER and isinstance(value, HasRegion):
        value = read(region_of(value))
    if small(value) != 0 or element.form != RECORD:
        encode(value, element, data, 0, pointees)
    return data


def _write(place: Region, data: bytearray, pointees: Pointees) -> None:
    stores = store_of_bytes(place, data, pointees)
    _release_within(place.address, place.element)
    write(place, data, stores, False)


def _set(part: Part, offset: int, element: Element, value: Any) -> None:
    """Raises Mismatch."""
    pointees: Pointees = {}
    if not _stands_for(value, part._address + offset, element):
        _store(part, offset, element, _encoded(value, element, pointees), pointees)


def _store(part: Part, offset: int, element: Element, data: bytearray, pointees: Pointees) -> None:
    whole: Part
    if isinstance(part._home, Allocation):
        _write(_region(part, offset, element), data, pointees)
    else:
        publish(pointees)
        _release_within(part._address + offset, element)
        if part._home is not None:
            whole = cast(Part, part._home)
            _put(whole, part._address + offset - whole._address, element, data, pointees)
    _put(part, offset, element, data, pointees)


def _set_field(part: Part, name: Any, value: Any) -> None:
    index = _index_of(part._element, name)
    try:
        _set(part, part._element.offsets[index], part._element.parts[index], value)
    except Mismatch as mismatch:
        raise ArgumentError(f"field {name!r} cannot take {brief(value)}: {mismatch}") from None


def _index_of(record: Element, name: Any) -> int:
    index = record.index_of.get(name) if isinstance(name, str) else None
    if index is None:
        raise UnknownNameError(f"no field {brief(name)}; the struct has: {', '.join(record.names)}")
    return index


def _place_of(sequence: Element, key: Any) -> tuple[int, Element] | None:
    """The offset and type of the item that one or more integers select."""
    item: Element = sequence.parts[0]
    if 0 <= small(key) < sequence.count:
        return small(key) * item.size, item
    offset, element = 0, sequence
    for given in key if type(key) is tuple else (key,):
        if element.form != SEQUENCE or isinstance(given, bool):
            return None
        try:
            index = operator.index(given)
        except TypeError:
            return None
        if not -element.count <= index < element.count:
            raise BadIndexError(f"index {index} is outside a field of {element.count} elements")
        position: int = index % element.count
        element = element.parts[0]
        offset += position * element.size
    return None if element is sequence else (offset, element)


def _set_items(field: Part, key: Any, value: Any) -> None:
    place = _place_of(field._element, key)
    try:
        if place is not None:
            return _set(field, place[0], place[1], value)
        _set_many(field, key, value)
    except Mismatch as mismatch:
        raise ArgumentError(f"item {brief(key)} cannot take {brief(value)}: {mismatch}") from None


def _set_many(field: Part, key: Any, value: Any) -> None:
    """Only the chosen items, so that the others are left to whatever else is writing them."""
    dtype = field._element.dtype
    item = element_of(dtype.base)
    offsets = np.asarray(indexed(np.arange(0, dtype.itemsize, item.size).reshape(dtype.shape), key))
    pointees: Pointees = {}  # holds what the items point to, until they are stored
    values = converted(value, item, pointees)
    publish(pointees)
    values = spread(value, values, offsets.shape, key).reshape(-1)
    offsets = offsets.reshape(-1)
    if item.form == RECORD or item.form == POINTER:
        for index, offset in enumerate(offsets.tolist()):
            data = bytearray(values[index : index + 1].tobytes())
            _store(field, offset, item, data, _pointed_to(item, data, pointees))
    elif offsets.size:
        edges = [0, *(np.flatnonzero(np.diff(offsets) != item.size) + 1).tolist(), offsets.size]
        for start, end in itertools.pairwise(edges):
            data = bytearray(values[start:end].tobytes())
            _store(field, int(offsets[start]), element_named(f"V{len(data)}"), data, {})


def _pointed_to(element: Element, data: bytearray, known: Pointees) -> Pointees:
    at: int
    by_address = {each.address: each for each in known.values() if isinstance(each, Region)}
    pointees: Pointees = {}
    for at in element.pointer_offsets:
        if get_word(data, at) in by_address:
            pointees[at] = by_address[get_word(data, at)]
    return pointees


def _frozen(field: Any) -> Any:
    """A copy that refuses writes, since they would go nowhere."""
    values = casting.plain(np.asarray(field))
    values.flags.writeable = False
    return values


def _writable(out: Any) -> Any:
    return np.array(_frozen(out)) if isinstance(out, ArrayField) else out


def _shown(value: Any) -> str:
    return repr(value) if isinstance(value, (Address, StructValue)) else str(value)
