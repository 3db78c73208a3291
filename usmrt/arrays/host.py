"""The host's reads, writes and views of a region, each after the queued work on its bytes.

The caller is outside the section.
"""

from __future__ import annotations

from collections import deque
from typing import Any, final

import numpy as np

from ..errors import PointerError
from ..memory.chunk import Chunk, Use, new_use, whole
from ..memory.ledger import INITIALISE, READ, WRITE
from ..memory.space import Owner
from ..memory.work import Store
from ..streams.failures import first_error
from ..streams.needs import Point
from ..streams.stream import have_finished
from ..support.raw import address_of, address_of_bytes, copy_memory, new_bytes, zero_memory
from .copying import load, store
from .elements import element_of
from .encoding import Pointees
from .pointees import find_pointees
from .region import NDArray, Region, new_region, set_bounds
from .staging import download, upload

_BYTE = element_of(np.dtype(np.uint8))
_ndarray: type[Any] = np.ndarray
_empty: Any = np.empty
_asarray: Any = np.asarray


@final
class Exposure:
    """The base of a NumPy view. While it lives, the memory stays and the host may touch it."""

    region: Region
    span: tuple[Chunk, int, int]
    closed_views: deque[Any] | None

    def __init__(self, region: Region, use: Use) -> None:
        residency = region.space().residency
        self.region = region
        self.span = (use.chunk, use.start, use.end)
        residency.expose(use.chunk, self.span[1:])
        self.closed_views = residency.closed_views

    @property
    def __array_interface__(self) -> dict[str, Any]:
        chunk, start, end = self.span
        data = (start, chunk.slab.is_read_only)
        return {"version": 3, "typestr": "|u1", "shape": (end - start,), "data": data}

    def __del__(self) -> None:
        if self.closed_views is not None:
            self.closed_views.append(self.span)


def view(region: Region) -> NDArray:
    use, space, dtype = region.use(WRITE), region.space(), region.element.dtype
    if use.chunk.slab.is_device:
        raise PointerError(
            f"the host cannot view device memory (the array of {region.describe()}): "
            "to_host() makes a copy"
        )
    if not region.nbytes:
        return _empty(region.shape, dtype)
    space.section.enter()
    try:
        _wait(region, use, True)
        _bring(region, use, True)
        region.allocation.publish()  # so that an import of the view finds the allocation
        exposure = Exposure(region, use)
    finally:
        space.timeline.leave_after_wait()
    offset = region.address - use.start
    return _ndarray(region.shape, dtype, _asarray(exposure), offset, region.strides)


def region_behind(array: NDArray, owner: Owner, mode: int) -> Region | None:
    """The region that a NumPy array shows, if it lies in one of this context's allocations.

    It goes by the address, since the array may have come by way of any other library.
    """
    space = owner.space
    base: Any = array
    while isinstance(base, _ndarray) and base.base is not None:
        base = base.base
    is_numpys = isinstance(base, _ndarray) and base.flags.owndata
    if (is_numpys and not space.heap.imports.chunks) or not array.size:
        return None
    address = address_of(array)
    use = new_use(space.pageable, 0, 0, mode, None)
    set_bounds(use, address, array.shape, array.strides, array.itemsize)
    space.section.enter()
    try:
        chunk = space.heap.find(use.start)
        if chunk is None or use.end > chunk.end or (mode and chunk.slab.is_read_only):
            return None
        allocation = chunk.allocation()
    finally:
        space.section.leave()
    if allocation is None:
        return None
    return new_region(allocation, address, (), _BYTE, 1).part(array)


def expose_for_good(region: Region) -> None:
    space = region.space()
    space.section.enter()
    try:
        chunk = region.chunk()
        if chunk.placement is not None and None not in (chunk.exposures or ()):
            space.residency.expose(chunk, None)
            space.residency.on_pointer_read(chunk)
    finally:
        space.section.leave()


def read(region: Region) -> NDArray:
    """A copy of the region's contents."""
    use, space = region.use(READ), region.space()
    result: NDArray = _empty(region.shape, region.element.dtype)
    if not region.nbytes:
        return result
    if use.chunk.slab.is_device:
        download(space.services[use.chunk.slab.device], result, region, (), True).wait()
        return result
    space.section.enter()
    try:
        _wait(region, use, True)
        _bring(region, use, True)
        load(result, region)
    finally:
        space.timeline.leave_after_wait()
    return result


def write(region: Region, values: Any, stores: list[Store] | None, is_new: bool) -> None:
    """`values` is an array of the region's dtype and shape, or a bytearray for one element.

    None is zeros, for a new region on the host.
    """
    each: Store
    use, space = region.written(WRITE), region.space()
    if not region.nbytes:
        return
    if use.chunk.slab.is_device:
        if type(values) is bytearray:
            region, values = _as_bytes(region), np.frombuffer(values, np.uint8)
        service = space.services[use.chunk.slab.device]
        mode = WRITE | INITIALISE if is_new else WRITE
        return upload(service, region, values, (), mode, stores).wait()
    space.section.enter()
    try:
        if not is_new:
            _wait(region, use, False)
        elif values is None and space.residency.is_zeroed(use.chunk):
            return
        _bring(region, use, region.strides is not None)
        if values is None:
            zero_memory(region.address, region.nbytes)
        elif type(values) is bytearray:
            copy_memory(region.address, address_of_bytes(values), region.nbytes)
        else:
            store(region, values)
        for each in stores or ():
            each.apply()
        space.residency.after_host_write(use.chunk)
    finally:
        if is_new:
            space.section.leave()
        else:
            space.timeline.leave_after_wait()


def is_settled(region: Region) -> bool:
    """Whether a read would neither wait for queued work, nor raise the error of some."""
    point: Point
    chunk, space = region.chunk(), region.space()
    if not region.nbytes:
        return True
    with space.section:
        # Shared memory moves by pages, so a read also waits for atomics on the bytes around it.
        needs = space.host_needs(
            region.use(READ) if chunk.placement is None else whole(chunk, READ)
        )
        if chunk.placement is not None and chunk.slab.chunk_size < space.residency.page_size:
            needs = space.timeline.everything_submitted()
        if not have_finished(needs):
            return False
        for point in needs.points:
            if first_error(point.track, point.number, False) is not None:
                return False
    return True


def read_element(place: Region, pointees: Pointees) -> bytearray:
    """One element's bytes, and what its pointers point to."""
    use, space = place.use(READ), place.space()
    data = new_bytes(place.nbytes)
    if use.chunk.slab.is_device:
        service, values = space.services[use.chunk.slab.device], np.frombuffer(data, np.uint8)
        download(service, values, _as_bytes(place), (), True).wait()
    space.section.enter()
    try:
        if not use.chunk.slab.is_device:
            _wait(place, use, True)
            _bring(place, use, True)
            copy_memory(address_of_bytes(data), place.address, place.nbytes)
        find_pointees(space.heap, place.element, data, pointees)
    finally:
        space.timeline.leave_after_wait()
    return data


def _as_bytes(place: Region) -> Region:
    return new_region(place.allocation, place.address, (place.nbytes,), _BYTE, place.nbytes)


def _wait(region: Region, use: Use, reads: bool) -> None:
    space = region.space()
    region.chunk()  # another thread may have freed it
    needs = space.host_needs(use)
    if reads and needs.points and use.chunk.placement is not None:
        space.residency.fetch_behind(use, needs)
    space.timeline.wait_inside(needs)


def _bring(region: Region, use: Use, reads: bool) -> None:
    region.chunk()  # other threads have been let in
    if use.chunk.placement is not None:
        region.space().residency.before_host(use.chunk, use.start, use.end, use.mode != READ, reads)
        region.chunk()
