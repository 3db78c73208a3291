"""One kind of memory on one device, cut from slabs by size class."""

from __future__ import annotations

from typing import Final, final

from ..device import Device
from .chunk import UNUSED, Allocation, Chunk, SizeClass, Slab

SLAB_BYTES = 2 << 20
PAGE: Final = 4096
_SMALLEST_CHUNK: Final = 64  # a cache line, and enough alignment for any vector type
_STEPS_END: Final = 64 << 20  # above it, sizes go up by whole slabs

PRIVATE_PAGES = 1024
"""Small managed allocations get a page each up to this many, and share pages after that.

A view of one can move a page from under a neighbour's atomics, unseen. Sharing is for the
programs that could not afford a page for each allocation.
"""


@final
class Pool:
    """Every method needs the section."""

    kind: str
    device: Device
    classes: dict[int, SizeClass]
    scratch: Allocation | None  # a staging pool's, for small transfers
    scratch_used: int
    _page_size: int  # 0 unless the pages migrate
    _granularity: int

    def __init__(self, kind: str, device: Device, page_size: int, granularity: int) -> None:
        self.kind = kind
        self.device = device
        self.classes = {}
        self.scratch = None
        self._page_size = page_size
        self._granularity = granularity

    def class_for(self, nbytes: int) -> SizeClass:
        size = chunk_size(nbytes, self._page_size or PAGE)
        if size < self._page_size:
            private = self._class(self._page_size)
            if private.unused or private.chunk_count < PRIVATE_PAGES:
                return private
        return self._class(size)

    def carve(self, size_class: SizeClass) -> Chunk | None:
        """A chunk that was never used, from the class's newest slab."""
        slab: Slab
        if not size_class.slabs:
            return None
        slab = size_class.slabs[-1]
        offset = len(slab.chunks) * slab.chunk_size
        if offset + slab.chunk_size > slab.nbytes:
            return None
        chunk = Chunk(slab, slab.address + offset)
        slab.chunks.append(chunk)
        size_class.chunk_count += 1
        return chunk

    def plan_slab(self, size_class: SizeClass) -> Slab:
        """A slab with no memory yet."""
        size = size_class.chunk_size
        nbytes = size * max(max(SLAB_BYTES, 8 * self._page_size) // size, 1)
        slab = Slab(nbytes + -nbytes % self._granularity, size, self.kind, self.device)
        slab.size_class = size_class
        return slab

    def unused_bytes(self) -> int:
        each: SizeClass
        nbytes = 0
        for each in self.classes.values():
            nbytes += len(each.unused) * each.chunk_size
        return nbytes

    def take_unused_slabs(self) -> list[Slab]:
        """Gives up the slabs of which nothing is used."""
        size_class: SizeClass
        slab: Slab
        chunk: Chunk
        taken: list[Slab] = []
        for size_class in self.classes.values():
            if size_class.unused:
                unused = {slab for slab in size_class.slabs if not is_in_use(slab)}
                size_class.slabs = [slab for slab in size_class.slabs if slab not in unused]
                kept = [chunk for chunk in size_class.unused if chunk.slab not in unused]
                size_class.chunk_count -= len(size_class.unused) - len(kept)
                size_class.unused = kept
                taken += unused
        return taken

    def _class(self, size: int) -> SizeClass:
        size_class: SizeClass | None = self.classes.get(size)
        if size_class is None:
            size_class = self.classes[size] = SizeClass(size)
        return size_class


def is_in_use(slab: Slab) -> bool:
    chunk: Chunk
    for chunk in slab.chunks:
        if chunk.state != UNUSED:
            return True
    return False


def chunk_size(nbytes: int, page: int) -> int:
    """Powers of two up to a page, then eight steps to each doubling."""
    power: int = _SMALLEST_CHUNK
    while power < nbytes and power <= _STEPS_END:
        power *= 2
    if nbytes <= page:
        return power
    step: int = SLAB_BYTES if nbytes > _STEPS_END else max(power >> 4, page)
    return nbytes + -nbytes % step
