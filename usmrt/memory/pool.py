"""One kind of memory on one device, cut from slabs by size class."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..device import Device
from ..support.dtypes import DType
from .block import UNUSED, Block, SizeClass, Slab

SLAB_BYTES = 2 << 20
_SMALLEST_BLOCK = 64  # a cache line, and enough alignment for any vector type
PAGE = 4096
_MAX_LAYOUTS = 1024
_STEPS_END = 64 << 20  # above it, sizes go up by whole slabs

PRIVATE_PAGES = 1024
"""Small managed allocations get a page each up to this many, and share pages after that.

A view of one can move a page from under a neighbour's atomics, unseen. Sharing is for the
programs that could not afford a page for each allocation.
"""


@dataclass(slots=True, eq=False)
class Layout:
    """A request that was checked before, so that the native path can repeat it."""

    dtype_argument: Any
    shape: tuple[int, ...]
    dtype: DType
    nbytes: int
    size_class: SizeClass


class Pool:
    """Every method needs the lock."""

    __slots__ = ("kind", "device", "classes", "layouts", "dropped", "_page_size", "_granularity")

    def __init__(
        self, kind: str, device: Device, dropped: deque[Block], page_size: int, granularity: int
    ) -> None:
        self.kind = kind
        self.device = device
        self.classes: dict[int, SizeClass] = {}
        self.layouts: dict[Any, list[Layout]] = {}  # by the shape argument
        self.dropped = dropped
        self._page_size = page_size  # 0 unless the pages migrate
        self._granularity = granularity

    def class_for(self, nbytes: int) -> SizeClass:
        size = _block_size(nbytes, self._page_size or PAGE)
        if size < self._page_size:
            private = self._class(self._page_size)
            if private.unused or private.block_count < PRIVATE_PAGES:
                return private
        return self._class(size)

    def remember(
        self, shape: Any, dtype: Any, extents: tuple[int, ...], element: DType, nbytes: int
    ) -> tuple[tuple[int, ...], DType, int]:
        """Notes a checked request for the native path. Repeats share one shape tuple."""
        is_plain = type(shape) is int or (type(shape) is tuple and shape == extents)
        if not is_plain or isinstance(dtype, (list, tuple, dict)):  # these may change
            return extents, element, nbytes
        key = shape if type(shape) is int else extents
        known = self.layouts.get(key, [])
        for layout in known:
            if layout.dtype_argument is dtype and layout.dtype is element:
                return layout.shape, element, nbytes
        if len(self.layouts) >= _MAX_LAYOUTS:
            self.layouts.clear()
        if nbytes:
            layout = Layout(dtype, extents, element, nbytes, self.class_for(nbytes))
            self.layouts[key] = [layout, *known[:7]]
        return extents, element, nbytes

    def carve(self, size_class: SizeClass) -> Block | None:
        """A block that was never used, from the class's newest slab."""
        if not size_class.slabs:
            return None
        slab = size_class.slabs[-1]
        offset = len(slab.blocks) * slab.block_size
        if offset + slab.block_size > slab.nbytes:
            return None
        slab.blocks.append(Block(slab, slab.address + offset))
        size_class.block_count += 1
        return slab.blocks[-1]

    def plan_slab(self, size_class: SizeClass) -> Slab:
        """A slab with no memory yet."""
        size = size_class.block_size
        nbytes = size * max(max(SLAB_BYTES, 8 * self._page_size) // size, 1)
        nbytes += -nbytes % self._granularity
        home = self.device if self.kind == "device" else None
        return Slab(0, nbytes, size, self.kind, self.device, self.dropped, size_class, home=home)

    def unused_bytes(self) -> int:
        return sum(len(each.unused) * each.block_size for each in self.classes.values())

    def blocks_in_use(self) -> int:
        return sum(each.block_count - len(each.unused) for each in self.classes.values())

    def trim(self, destroy: Callable[[Slab], None]) -> int:
        """Destroys the slabs of which nothing is used, and counts their bytes."""
        released = 0
        for size_class in self.classes.values():
            for slab in {block.slab for block in size_class.unused}:
                if all(block.state == UNUSED for block in slab.blocks):
                    size_class.slabs.remove(slab)
                    size_class.block_count -= len(slab.blocks)
                    size_class.unused[:] = [b for b in size_class.unused if b.slab is not slab]
                    destroy(slab)
                    released += slab.nbytes
        return released

    def _class(self, size: int) -> SizeClass:
        if size not in self.classes:
            self.classes[size] = SizeClass(size)
        return self.classes[size]


def _block_size(nbytes: int, page: int) -> int:
    """Powers of two up to a page, then eight steps to each doubling."""
    if nbytes <= page:
        return max(1 << (nbytes - 1).bit_length(), _SMALLEST_BLOCK)
    step = SLAB_BYTES if nbytes > _STEPS_END else max(1 << (nbytes - 1).bit_length() - 4, page)
    return nbytes + -nbytes % step
