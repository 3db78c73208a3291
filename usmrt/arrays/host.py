"""The host's reads, writes and views of a region, each after the queued work on its bytes.

The caller is outside the section.
"""

from __future__ import annotations

from collections import deque
from typing import Any, final

import numpy as np

from ..errors import ArgumentError, PointerError
from ..memory.chunk import Chunk, Use
from ..memory.ledger import READ, WRITE
from ..memory.work import Store
from ..support.dtypes import brief
from ..support.raw import new_bytes, zero_memory
from .copying import load, store
from .elements import POINTER, RECORD, Element
from .encoding import Mismatch, Pointees, encode
from .region import HasRegion, NDArray, Region, region_of
from .staging import download, upload

_ndarray: Any = np.ndarray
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


def region_behind(array: NDArray, owner: object) -> Region | None:
    """The region that a NumPy array is a view of, if it is one of this context's."""
    exposure: Exposure
    base: Any = array.base
    while isinstance(base, _ndarray):
        base = base.base
    if not isinstance(base, Exposure):
        return None
    exposure = base
    allocation = exposure.region.allocation
    is_ours = allocation.owner is owner and allocation.chunk is not None
    return exposure.region.part(array) if is_ours else None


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


def write(region: Region, values: NDArray | None, stores: list[Store] | None, is_new: bool) -> None:
    """`values` have the region's dtype and shape; None is zeros, for a new one on the host."""
    each: Store
    use, space = region.written(WRITE), region.space()
    if not region.nbytes:
        return
    if use.chunk.slab.is_device:
        assert values is not None
        service = space.services[use.chunk.slab.device]
        return upload(service, region, values, (), WRITE, stores).wait()
    space.section.enter()
    try:
        if not is_new:
            _wait(region, use, False)
        elif values is None and space.residency.is_zeroed(use.chunk):
            return
        _bring(region, use, region.strides is not None)
        if values is None:
            zero_memory(region.address, region.nbytes)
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


def converted(value: Any, element: Element, pointees: Pointees) -> NDArray:
    """What `a[...] = value` stores: NumPy's conversion, with arrays and None as pointers."""
    try:
        if isinstance(value, HasRegion) and element.form != POINTER:
            value = read(region_of(value))
        if not (element.form == RECORD or element.pointer_offsets) or isinstance(value, _ndarray):
            return _asarray(value, element.dtype)
        shape: list[int] = []
        items: list[Any] = []
        _flatten(value, list if element.form == RECORD else (list, tuple), shape, 0, items)
        data = new_bytes(len(items) * element.size)
        for index in range(len(items)):
            encode(items[index], element, data, index * element.size, pointees)
        return np.frombuffer(data, element.dtype).reshape(shape)
    except (Mismatch, TypeError, ValueError, OverflowError) as error:
        if isinstance(error, PointerError):
            raise
        problem = f"{brief(value)} cannot be stored as {element.dtype}: {error}"
        raise ArgumentError(problem) from None


def _flatten(value: Any, nests: Any, shape: list[int], depth: int, items: list[Any]) -> None:
    """Lists are dimensions. So are tuples, unless the element is a struct, as in NumPy."""
    if not isinstance(value, nests):
        return items.append(value)
    if depth == len(shape):
        shape.append(len(value))
    if shape[depth] != len(value):
        raise Mismatch("its rows differ in length")
    for item in value:
        _flatten(item, nests, shape, depth + 1, items)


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
