"""An array keeps alive the allocations that its pointer fields point to.

The references are ordinary ones, so Python's collector frees arrays that point to each other.
Only stores made through usmrt are seen: not those of a kernel, nor those through a NumPy view.
A queued store takes effect as it is issued, and keeps what it will point to until then.
"""

from __future__ import annotations

import gc
from typing import Any, final

import numpy as np

from ..errors import ArgumentError, PointerError
from ..memory.chunk import Allocation, Chunk
from ..memory.heap import Heap
from ..memory.space import Owner
from ..memory.work import Store
from ..support.dtypes import brief
from ..support.raw import get_word
from .elements import Element
from .encoding import Pointees
from .region import NDArray, Region, planned


@final
class _Overwrite(Store):
    destination: Region
    entries: dict[int, Allocation]  # by the field's address

    def apply(self) -> None:
        _replace(self.destination, self.entries)

    def kept(self) -> list[Allocation]:
        return list(self.entries.values())


@final
class StagedStore(Store):
    """A graph's upload, whose values are known only once a replay has staged them."""

    _destination: Region
    _staging: Region

    def __init__(self, destination: Region, staging: Region) -> None:
        self._destination = destination.rooted()
        self._staging = staging

    def apply(self) -> None:
        _replace(self._destination, _entries(self._destination, _bytes_of(self._staging.ghost())))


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
        # Which fields point into the source, or into what it was copied from, is not known.
        kept = [origin] if origin.points_inward else []
        if origin.origins is not None:
            low, high = _bounds(self._source)
            kept += [each for each, at in origin.origins.items() if at[0] < high and low < at[1]]
        _replace(self._destination, entries)
        for each in kept:
            if each is not holder:
                low, high = _bounds(self._destination)
                holder.origins = holder.origins or {}
                known = holder.origins.get(each, (low, high))
                holder.origins[each] = min(low, known[0]), max(high, known[1])


def store_of(destination: Region, values: NDArray, pointees: Pointees | None) -> list[Store] | None:
    """For one value, or one for each element. The caller is outside the section."""
    if not destination.element.pointer_offsets:
        return None
    return store_of_bytes(destination, _bytes_of(values), pointees or {})


def store_of_bytes(destination: Region, data: bytearray, pointees: Pointees) -> list[Store] | None:
    if not destination.element.pointer_offsets or not destination.nbytes:
        return None
    space = destination.space()
    space.section.enter()
    try:
        for pointee in pointees.values():
            allocation = allocation_of(pointee)
            if allocation is None:
                _refuse_dead(space.heap, pointee)
            elif allocation.owner is not destination.allocation.owner:
                raise PointerError("a pointer to another context's memory cannot be stored here")
            else:
                allocation.publish()
        overwrite: _Overwrite = _Overwrite.__new__(_Overwrite)
        overwrite.destination = destination.rooted()
        overwrite.entries = _entries(destination, data)
        return [overwrite]
    finally:
        space.section.leave()


def region_at(owner: Owner, address: Any, dtype: Any, shape: Any) -> Region:
    """Memory inside a live allocation. The caller is outside the section."""
    region, space = planned(shape, dtype), owner.space
    number = _checked_address(address)
    space.section.enter()
    try:
        space.timeline.check_open()
        chunk = space.heap.find(number) if 0 < number < 2**62 else None
        allocation = None if chunk is None else chunk.allocation()
    finally:
        space.section.leave()
    if chunk is not None and allocation is None:
        allocation = _search_for_allocation(chunk)
    if chunk is None or allocation is None or allocation.chunk is None:
        where = f"{number:#x}" if number else "a null pointer"
        raise PointerError(f"{where} is in no live allocation of this context")
    region.allocation, region.address = allocation, number
    if region.address + region.nbytes > chunk.end:
        raise PointerError(
            f"{region.nbytes:,} bytes at {number:#x} pass the end of their allocation, which has "
            f"{chunk.end - region.address:,} from there"
        )
    return region


def _checked_address(address: Any) -> Any:
    if type(address) is int or isinstance(address, np.integer):
        return int(address)
    raise ArgumentError(f"an address is an integer, not {brief(address)}")


def _search_for_allocation(chunk: Chunk) -> Allocation | None:
    """For an address that only a kernel has seen, and has handed back as an integer."""
    allocation: Allocation
    for referrer in gc.get_referrers(chunk):
        if isinstance(referrer, Allocation):
            allocation = referrer
            if allocation.chunk is chunk:
                allocation.publish()
                return allocation.root()
    return None


def find_pointees(heap: Heap, element: Element, data: bytearray, pointees: Pointees) -> None:
    """Notes what the pointers of one element point to. Needs the section."""
    offset: int
    for offset in element.pointer_offsets:
        allocation = _allocation_at(heap, get_word(data, offset))
        if allocation is not None:
            pointees[offset] = allocation


def allocation_of(pointee: Any) -> Allocation | None:
    if isinstance(pointee, Region):
        region: Region = pointee
        return region.allocation
    return pointee if isinstance(pointee, Allocation) else None


def publish(pointees: Pointees) -> None:
    for pointee in pointees.values():
        allocation = allocation_of(pointee)
        if allocation is not None:
            allocation.publish()


def element_addresses(region: Region) -> NDArray:
    addresses = np.array(region.address, np.int64)
    for extent, stride in zip(region.shape, region.ghost().strides, strict=True):
        addresses = addresses[..., None] + np.arange(extent) * stride
    return addresses


def _bytes_of(values: NDArray) -> bytearray:
    return bytearray(values.tobytes())


def _refuse_dead(heap: Heap, address: Any) -> None:
    is_ours = heap.slabs.find(address) is not None
    if is_ours and heap.find(address) is None and heap.find(address - 1) is None:
        raise PointerError(
            f"{address:#x} is in no live allocation: what it pointed to has been dropped or freed"
        )


def _allocation_at(heap: Heap, address: int) -> Allocation | None:
    chunk = heap.find(address) if address > 0 else None
    return None if chunk is None else chunk.allocation()


def _entries(destination: Region, data: bytearray) -> dict[int, Allocation]:
    """Pointers into the array's own allocation need no entry."""
    start: int
    offset: int
    own: Chunk | None = destination.allocation.chunk
    heap, element = destination.space().heap, destination.element
    entries: dict[int, Allocation] = {}
    step = element.size if len(data) == destination.nbytes else 0
    if own is None or (not step and not any(data)):
        return entries
    at = 0
    for start in _starts(destination):
        for offset in element.pointer_offsets:
            address = get_word(data, at + offset)
            if own.address <= address < own.end:
                destination.allocation.root().points_inward = True
            elif address:
                allocation = _allocation_at(heap, address)
                if allocation is not None:
                    entries[start + offset] = allocation
        at += step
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
    if holder.origins is not None and destination.strides is None:
        low, high = _bounds(destination)
        left = {each: at for each, at in holder.origins.items() if at[0] < low or high < at[1]}
        holder.origins = left or None


def _bounds(region: Region) -> tuple[int, int]:
    if region.strides is None:
        return region.address, region.address + region.nbytes
    return np.lib.array_utils.byte_bounds(region.ghost())


def _fields(region: Region) -> list[int]:
    start: int
    offset: int
    fields = []
    for start in _starts(region):
        for offset in region.element.pointer_offsets:
            fields.append(start + offset)
    return fields


def _starts(region: Region) -> Any:
    """The address of each element, in order."""
    if region.nbytes == region.element.size:
        return (region.address,)
    if region.strides is None:
        return range(region.address, region.address + region.nbytes, region.element.size)
    return element_addresses(region).reshape(-1).tolist()
