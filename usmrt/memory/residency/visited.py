"""`migration="runtime"` for allocations that another library holds on the device.

The visitor may write the device's copy at any time, and a NumPy view the host's, and neither
tells usmrt. So bytes that are handed to the host get a *twin*, a copy of them as they were.
What differs from the twin is the host's own writing, and is kept; all else comes from the device.
"""

from __future__ import annotations

import ctypes
from collections.abc import Collection, Container
from typing import Any

import numpy as np

from ...streams.lane import have_finished, issued_part, wait_for
from ...streams.timeline import Timeline
from ...support.intervals import clipped, pairs, without_range
from ..block import WRITE, Block, Slab, whole
from ..ordering import History
from ..stats import Stats
from .mirrored import MirroredResidency

Bytes = np.ndarray[Any, np.dtype[np.uint8]]


class VisitedResidency(MirroredResidency):
    def __init__(self, timeline: Timeline, history: History, stats: Stats, policy: str) -> None:
        super().__init__(timeline, history, stats, policy)
        self._twins: dict[Block, Bytes] = {}

    def begin_visit(self, block: Block) -> None:
        if block.placement is not None:
            twin = self._twins[block] = np.empty(block.nbytes, np.uint8)  # touched only in part
            for low, high in pairs(self._copies(block).host_newer):
                twin[low:high] = _host_bytes(block)[low:high]

    def end_visit(self, block: Block) -> None:
        if block not in self._twins:
            return
        self.drain_closed_views()
        if self._exposed(block):
            self._lent.add(block)
        else:
            self._forget_unchanged(block)
        if self._exposed(block) or self._copies(block).host_newer:
            self._refresh(block, 0, block.nbytes)
        else:
            self._give_to_device(block, 0, block.nbytes)

    def forget_visit(self, block: Block) -> None:
        self._twins.pop(block, None)

    def before_host(self, block: Block, start: int, end: int, writes: bool, reads: bool) -> None:
        if block in self._twins:
            self._refresh(block, start - block.address, end - block.address)
            reads = True  # a write is told from the twin, which must therefore be current
        super().before_host(block, start, end, writes, reads)

    def after_host_write(self, block: Block) -> None:
        if block in self._twins:
            self._upload([block])
            self._moves.wait(self._moves.submitted)
            if self._exposed(block):
                self._lend(block, ())

    def after_wait(self) -> None:
        for block in self._twins if self.timeline.refusal is None else ():
            self.drain_closed_views()
            if self._copies(block).host_newer:
                self.after_host_write(block)
            for span in self._exposed(block):
                if self._is_idle(block, *span):
                    self._refresh(block, *span)
                    self._lent.add(block)
        super().after_wait()

    def _exposed(self, block: Block) -> list[tuple[int, int]]:
        """An export holds its memory with an empty range."""
        return [(low, high) for low, high in super()._exposed(block) if low < high]

    def _is_idle(self, block: Block, low: int, high: int) -> bool:
        if block not in self._twins:
            return super()._is_idle(block, low, high)
        use = (block, block.address + low, block.address + high, WRITE)
        return have_finished(issued_part(self.history.conflicts([use], with_visitors=False)))

    def _give_to_host(self, block: Block, low: int, high: int, if_idle: bool = False) -> None:
        if block not in self._twins:
            return super()._give_to_host(block, low, high, if_idle)
        if not if_idle or self._is_idle(block, low, high):
            for start, end in self._not_host_newer(block, low, high):
                self._twins[block][start:end] = _host_bytes(block)[start:end]
            super()._give_to_host(block, low, high)

    def _upload(self, blocks: Collection[Block]) -> None:
        for block in self._twins.keys() & blocks if self._twins else ():
            self._forget_unchanged(block)
            for span in pairs(self._copies(block).host_newer):
                self._refresh(block, *span)
        super()._upload(blocks)

    def _evict_one(self, sparing: Container[Slab]) -> bool:
        pinned = {block.slab for block in self._twins}
        return super()._evict_one({s for s in self._attached if s in sparing or s in pinned})

    def _forget_unchanged(self, block: Block) -> None:
        copies, host, twin = self._copies(block), _host_bytes(block), self._twins[block]
        for low, high in pairs(copies.host_newer):
            if np.array_equal(host[low:high], twin[low:high]):
                copies.host_newer = without_range(copies.host_newer, low, high)

    def _refresh(self, block: Block, low: int, high: int) -> None:
        """Accounts for whatever the visitor has written to a range."""
        needs = self.history.conflicts([whole(block, WRITE)])
        wait_for({lane: needs[lane] for lane in self.history.outside if lane in needs})
        for span in self._not_host_newer(block, low, high):
            self._give_to_device(block, *span)
        for start, end in pairs(clipped(self._copies(block).host_newer, low, high)):
            host = _host_bytes(block)[start:end]
            is_written = host != self._twins[block][start:end]
            written = host[is_written]
            self._give_to_device(block, start, end)
            self._download([(block, start, end)])
            self._give_to_host(block, start, end)
            host[is_written] = written

    def _not_host_newer(self, block: Block, low: int, high: int) -> list[tuple[int, int]]:
        bounds = (low, *clipped(self._copies(block).host_newer, low, high), high)
        return [(start, end) for start, end in pairs(bounds) if start < end]


def _host_bytes(block: Block) -> Bytes:
    memory = memoryview((ctypes.c_ubyte * block.nbytes).from_address(block.address))
    return np.frombuffer(memory, np.uint8)
