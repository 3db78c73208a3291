"""An array keeps alive the allocations that its pointer fields point to.

The references are ordinary ones, so Python's collector frees arrays that point to each other.
Only stores made through usmrt are seen: not those of a kernel, nor those through a NumPy view.
A queued store takes effect as it is issued, and keeps what it will point to until then.
"""

from __future__ import annotations

from typing import Any, final

import numpy as np

from ..errors import PointerError
from ..memory.chunk import Allocation, Chunk
from ..memory.heap import Heap
from ..memory.work import Store
from .encoding import Address, Pointees
from .region import NDArray, Region


@final
class _Overwrite(Store):
    _destination: Region
    _entries: dict[int, Allocation]  # by the field's address

    def __init__(self, destination: Region, entries: dict[int, Allocation]) -> None:
        self._destination = destination.rooted()
        self._entries = entries

    def apply(self) -> None:
        _replace(self._destination, self._entries)

    def kept(self) -> list[Allocation]:
        return list(self._entries.values())


@final
class StagedStore(Store):
    """A graph's upload, whose values are known only once a replay has staged them."""

    _destination: Region
    _staging: Region

    def __init__(self, destination: Region, staging: Region) -> None:
        self._destination = destination.rooted()
        self._staging = staging

    def apply(self) -> None:
        _replace(self._destination, _entries(self._destination, self._staging.ghost()))


@final
class CopiedStore(Store):
    _destination: Region
    _source: Region

    def __init__(self, destination: Region, source: Region) -> None:
        self._destination = destination.rooted()
        self._source = source.rooted()

    def apply(self) -> None:
        holder, origin = self._destination.allocation, self._source.allocation
        entries = {}
        if origin.pointees is not None:
            for to, start in zip(_fields(self._destination), _fields(self._source), strict=True):
                if start in origin.pointees:
                    entries[to] = origin.pointees[start]
        if holder is not origin and origin.chunk is not None and origin.chunk.claim is not None:
            # The source may point into itself, and has no entry for that. So the copy keeps all
            # of it, under a key that is no field's address.
            entries[-self._destination.address] = origin
        _replace(self._destination, entries)


def store_of(destination: Region, values: NDArray, pointees: Pointees | None) -> list[Store] | None:
    """For `values`, which broadcast to the region. The caller is outside the section."""
    allocation: Allocation
    if not destination.element.pointer_offsets or not destination.nbytes:
        return None
    for allocation in allocations_in(pointees or {}):
        if allocation.owner is not destination.allocation.owner:
            raise PointerError("a pointer to another context's memory cannot be stored here")
        allocation.publish()
    space = destination.space()
    with space.section:
        for pointee in (pointees or {}).values():
            if type(pointee) is int:
                _refuse_dead(space.heap, pointee)
        return [_Overwrite(destination, _entries(destination, values))]


def pointees_in(element: Region, values: NDArray) -> Pointees:
    """What the pointers of one element, just read, point to. The caller is outside the section."""
    found: Pointees = {}
    if element.element.pointer_offsets:
        data, space = values.tobytes(), element.space()
        with space.section:
            for offset in element.element.pointer_offsets:
                address = int.from_bytes(data[offset : offset + 8], "little")
                allocation = _allocation_at(space.heap, address)
                if allocation is not None:
                    found[offset] = allocation
    return found


def address_from(number: Any, pointee: Any) -> Any:
    address = Address(number)
    if isinstance(pointee, Region):
        address.allocation = pointee.allocation
    elif isinstance(pointee, Allocation):
        address.allocation = pointee
    return address


def allocations_in(pointees: Pointees) -> list[Allocation]:
    allocations = []
    for pointee in pointees.values():
        if isinstance(pointee, Region):
            allocations.append(pointee.allocation)
        elif isinstance(pointee, Allocation):
            allocations.append(pointee)
    return allocations


def _refuse_dead(heap: Heap, address: Any) -> None:
    is_ours = heap.slabs.find(address) is not None
    if is_ours and heap.find(address) is None and heap.find(address - 1) is None:
        raise PointerError(
            f"{address:#x} is in no live allocation: what it pointed to has been dropped or freed"
        )


def _allocation_at(heap: Heap, address: Any) -> Allocation | None:
    chunk = heap.find(address) if 0 < address < 2**62 else None
    return None if chunk is None else chunk.allocation()


def _entries(destination: Region, values: NDArray) -> dict[int, Allocation]:
    """Pointers into the array's own allocation need no entry."""
    own: Chunk | None = destination.allocation.chunk
    heap, element = destination.space().heap, destination.element
    entries: dict[int, Allocation] = {}
    data = values.tobytes()
    if own is None or data.count(0) == len(data):
        return entries
    elements = _element_addresses(destination)
    for offset in element.pointer_offsets:
        addresses: Any = np.ndarray(values.size, np.uint64, data, offset, (element.size,))
        if values.shape != destination.shape:
            addresses = (
                addresses.reshape(values.shape) + np.zeros(destination.shape, "u1")
            ).ravel()
        fields = elements + offset
        if addresses.size > 1:
            is_outside = (addresses != 0) & ((addresses < own.address) | (addresses >= own.end))
            fields, addresses = fields[is_outside], addresses[is_outside]
        for field, address in zip(fields.tolist(), addresses.tolist(), strict=True):
            allocation = _allocation_at(heap, address)
            if allocation is not None and allocation.chunk is not own:
                entries[field] = allocation
    return entries


def _replace(destination: Region, entries: dict[int, Allocation]) -> None:
    holder = destination.allocation
    if holder.pointees is not None:
        for field in _fields(destination):
            holder.pointees.pop(field, None)
        holder.pointees.update(entries)
        holder.pointees = holder.pointees or None
    elif entries:
        holder.pointees = entries.copy()


def _fields(region: Region) -> list[int]:
    starts = _element_addresses(region).tolist() if region.shape else [region.address]
    return [start + offset for start in starts for offset in region.element.pointer_offsets]


def _element_addresses(region: Region) -> NDArray:
    addresses = np.array(region.address, np.int64)
    for extent, stride in zip(region.shape, region.ghost().strides, strict=True):
        addresses = addresses[..., None] + np.arange(extent) * stride
    return addresses.reshape(-1)
