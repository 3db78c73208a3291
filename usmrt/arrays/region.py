"""Typed, possibly strided, memory inside one allocation."""

from __future__ import annotations

import ctypes
from typing import Any, cast, final

import numpy as np

from ..errors import ArgumentError, PointerError
from ..memory.chunk import Allocation, Chunk, Use, lone_chunk, new_use
from ..memory.pool import Pool
from ..memory.space import Owner, Space
from ..support.dtypes import DType, checked_layout
from ..support.raw import address_of, small
from .elements import SEQUENCE, Element, element_named, element_of

NDArray = np.ndarray[Any, DType]

# A buffer over every address, so that NumPy can do the arithmetic of slices, even for memory
# that the host cannot read. It starts at 1 because NumPy allocates when it is given null.
_ADDRESS_SPACE = memoryview((ctypes.c_ubyte * 2**62).from_address(1))
_ndarray = np.ndarray


@final
class Region:
    allocation: Allocation
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # None when C-contiguous
    element: Element
    nbytes: int

    def owner(self) -> Owner:
        return cast(Owner, self.allocation.owner)

    def space(self) -> Space:
        return cast(Owner, self.allocation.owner).space

    def chunk(self) -> Chunk:
        """Raises if the memory is gone."""
        self.space().timeline.check_open()
        if self.allocation.chunk is None:
            raise PointerError(f"the array of {self.describe()} at {self.address:#x} was freed")
        return self.allocation.chunk

    def use(self, mode: int) -> Use:
        use = new_use(self.chunk(), self.address, self.address + self.nbytes, mode, self.allocation)
        if self.strides is not None:
            set_bounds(use, self.address, self.shape, self.strides, self.element.size)
        return use

    def written(self, mode: int) -> Use:
        use = self.use(mode)
        if use.chunk.slab.is_read_only:
            raise PointerError(f"the array at {self.address:#x} is read-only")
        return use

    def ghost(self) -> NDArray:
        """An array over the memory that keeps nothing alive and tells no one it was touched."""
        offset = max(self.address - 1, 0)
        return _ndarray(self.shape, self.element.dtype, _ADDRESS_SPACE, offset, self.strides)

    def part(self, ghost: NDArray) -> Region:
        """The region of a slice, or other view, of `self.ghost()`."""
        dtype = ghost.dtype
        element = self.element if dtype is self.element.dtype else element_of(dtype)
        address = address_of(ghost) if self.address else 0
        region = new_region(self.allocation, address, ghost.shape, element, ghost.nbytes)
        if not ghost.flags.c_contiguous:
            region.strides = ghost.strides
        return region

    def rooted(self) -> Region:
        """The same memory, kept by the allocation that owns it."""
        root = self.allocation.root()
        region = new_region(root, self.address, self.shape, self.element, self.nbytes)
        region.strides = self.strides
        return region

    def describe(self) -> str:
        return f"shape {self.shape} and dtype {self.element.dtype}"


def new_region(
    allocation: Allocation, address: int, shape: tuple[int, ...], element: Element, nbytes: int
) -> Region:
    region: Region = Region.__new__(Region)
    region.allocation = allocation
    region.address = address
    region.shape = shape
    region.strides = None
    region.element = element
    region.nbytes = nbytes
    return region


def set_bounds(
    use: Use, address: int, shape: tuple[int, ...], strides: tuple[int, ...], size: int
) -> None:
    """From a strided array's lowest byte to its highest."""
    extent: int
    stride: int
    use.start = address
    use.end = address + size
    for axis in range(len(shape)):
        extent, stride = shape[axis], strides[axis]
        if stride < 0:
            use.start += (extent - 1) * stride
        else:
            use.end += (extent - 1) * stride


class HasRegion:
    """The base of `Array`, for the modules beneath it."""

    _region: Region

    def __init__(self, region: Region) -> None:
        if not isinstance(region, Region):
            raise ArgumentError("an Array comes from a queue, as in q.zeros(…) or q.asarray(…)")
        self._region = region


def region_of(array: HasRegion) -> Region:
    return array._region


def new_array(kind: type[HasRegion], region: Region) -> Any:
    """`kind(region)`, in half the time."""
    array: HasRegion = kind.__new__(kind)
    array._region = region
    return array


def planned(shape: Any, dtype: Any) -> Region:
    """A region of the shape and dtype that a user gave, with no memory yet."""
    extent: int
    element = element_named(dtype)
    extents = shape if type(shape) is tuple else (shape,)
    nbytes = element.size
    is_plain = element.form != SEQUENCE and len(extents) <= 8
    for given in extents:
        extent = small(given)
        is_plain = is_plain and 0 < extent < 2**31 and nbytes < 2**31
        nbytes = nbytes * extent if is_plain else 0
    if not is_plain:
        extents, base, nbytes = checked_layout(shape, element.dtype)
        element = element_of(base)
    return new_region(cast(Allocation, None), 0, extents, element, nbytes)


def allocate(region: Region, owner: Owner, pool: Pool) -> Region:
    """Gives a planned region its memory. The caller is outside the section."""
    space = owner.space
    space.section.enter()
    try:
        space.timeline.check_open()
        if region.nbytes:
            region.allocation = space.heap.allocate(pool, region.nbytes, owner)
            region.address = cast(Chunk, region.allocation.chunk).address
        else:  # drivers disagree about zero bytes, so none is asked
            region.allocation = Allocation(lone_chunk(0, 0, pool.kind, pool.device), owner)
    finally:
        space.section.leave()
    return region


def like(region: Region) -> Region:
    """A contiguous region of the same shape and dtype, with no memory yet."""
    return new_region(cast(Allocation, None), 0, region.shape, region.element, region.nbytes)
