"""An array keeps alive the allocations that its pointer fields point to.

The references are ordinary ones, so Python's collector frees arrays that point to each other.
Only stores made through usmrt are seen: not those of a kernel, nor those through a NumPy view.
The `note_` functions need the lock.
"""

from __future__ import annotations

import numpy as np

from ..errors import PointerError
from ..memory.block import Allocation
from ..support.dtypes import pointer_offsets
from .region import NDArray, Region
from .values import Pointees, allocation_of


def before_store(region: Region, pointees: Pointees) -> None:
    for allocation in map(allocation_of, pointees.values()):
        if allocation.context is not region.allocation.context:
            raise PointerError("a pointer to another context's memory cannot be stored here")
        allocation.publish()


def note_store(region: Region, values: NDArray) -> None:
    """`values`, which have the region's shape and dtype, now fill it."""
    offsets = pointer_offsets(region.dtype)
    if not offsets or not region.nbytes:
        return
    block, heap = region.block(), region.runtime.heap
    data, elements = values.tobytes(), _element_addresses(region)
    updates: list[tuple[int, Allocation | None]] = []
    for offset in offsets:
        addresses = np.ndarray(elements.shape, np.uint64, data, offset, (region.dtype.itemsize,))
        fields = elements + offset
        if not region.allocation.root.held:
            is_outside = (addresses != 0) & ((addresses < block.address) | (addresses >= block.end))
            fields, addresses = fields[is_outside], addresses[is_outside]
        for field, address in zip(fields.tolist(), addresses.tolist(), strict=True):
            pointee = heap.find(address)
            owner = pointee.owner if pointee and pointee is not block else None
            updates.append((field, owner() if owner else None))
    _apply(region.allocation.root, updates)


def note_copy(destination: Region, source: Region) -> None:
    offsets = pointer_offsets(destination.dtype)
    if not offsets or not destination.nbytes:
        return
    holder, origin = destination.allocation.root, source.allocation.root
    updates: list[tuple[int, Allocation | None]] = []
    if holder.held or origin.held:
        held = origin.held or {}
        elements = (_element_addresses(region).tolist() for region in (destination, source))
        for to, start in zip(*elements, strict=True):
            updates += [(to + offset, held.get(start + offset)) for offset in offsets]
    if holder is not origin and source.block().owner is not None:
        # The source may point into itself, which has no entry. This one is no field's.
        updates.append((-destination.address, origin))
    _apply(holder, updates)


def pointees_of(element: Region) -> Pointees:
    held = element.allocation.root.held or {}
    return {
        offset: held.get(element.address + offset, element.allocation)
        for offset in pointer_offsets(element.dtype)
    }


def _apply(holder: Allocation, updates: list[tuple[int, Allocation | None]]) -> None:
    held = holder.held or {}
    for field, pointee in updates:
        if pointee is None:
            held.pop(field, None)
        else:
            held[field] = pointee
    holder.held = held or None


def _element_addresses(region: Region) -> NDArray:
    addresses = np.array(region.address, np.int64)
    for extent, stride in zip(region.shape, region.ghost().strides, strict=True):
        addresses = addresses[..., None] + np.arange(extent) * stride
    return addresses.reshape(-1)
