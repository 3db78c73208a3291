"""`migration="driver"`: managed memory, prefetched before the kernels that need it.

An atomic on a page that is still on the host can be lost, so a prefetch is left out only when
it provably does nothing: the pages were sent to this device, that prefetch is ordered before
this kernel, and nothing can have moved them since.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...adapter import HOST, Advice, Prefetch
from ...device import Device
from ...streams.lane import Lane, Needs, issued_part, require, wait_for
from ...streams.timeline import Timeline
from ..block import ATOMIC, WRITE, Block, Placement, Slab, Use, whole
from ..ordering import History
from ..pool import PAGE
from ..stats import Stats
from .base import Residency, in_use, unready

_BULK_BYTES = 64 * 1024  # a smaller host access is cheaper as page faults


class Pages(Placement):
    """Pages that move together: those of one block, or one page that small blocks share."""

    __slots__ = ("slab", "address", "nbytes", "blocks", "sent_to", "arrivals", "disturbances")

    def __init__(self, slab: Slab, address: int) -> None:
        super().__init__()
        self.slab = slab
        self.address = address
        self.nbytes = 0
        self.blocks: list[Block] = []
        self.sent_to: Device | None = None  # where some of them may be
        self.arrivals: Needs = {}  # prefetches to there that nothing has undone
        self.disturbances: Needs = {}  # queued commands that may move them


class DriverResidency(Residency):
    memory = "managed"

    def __init__(self, timeline: Timeline, history: History, stats: Stats, policy: str) -> None:
        super().__init__(timeline, history, stats, policy)
        self.page_size = max(device._info.page_size for device in timeline.devices)
        history.everything.placement = self.everything
        self._absent: dict[Device, set[Pages]] = {device: set() for device in timeline.devices}
        self._latest_arrivals: Needs = {}
        self._host_lane: Lane | None = None

    def destroy_slab(self, slab: Slab) -> None:
        for absent in self._absent.values():
            absent.difference_update(block.placement for block in slab.blocks)
        super().destroy_slab(slab)

    def admit(self, block: Block) -> None:
        if block.placement is None:
            block.placement = self._pages_for(block)
        pages = _pages(block)
        # The whole block: a fresh placement serves any size that its class does.
        pages.nbytes = max(block.slab.block_size, self.page_size)
        self._invalidate(pages)
        pages.is_fresh = True

    def before_kernel(self, lane: Lane, uses: Sequence[Use]) -> None:
        reached = {block.placement for block in unready(uses, lane)}
        if not reached:
            return
        self.drain_closed_views()
        is_indirect = self.everything in reached
        if self.policy == "never":
            for placement in filter(None, reached):
                placement.readable_on = placement.writable_on = lane.device
            return
        wanted = {pages for pages in reached if isinstance(pages, Pages)}
        if is_indirect:
            wanted |= self._absent[lane.device]
            # Only an any-order launch is not behind these already.
            for other, number in issued_part(self._latest_arrivals).items():
                lane.follow(other, number)
        self._send(lane, [pages for pages in wanted if not self._is_there(pages, lane)])
        if is_indirect and not self._absent[lane.device]:
            self.everything.writable_on = lane

    def before_transfer(self, lane: Lane, uses: Sequence[Use]) -> None:
        # A driver may carry out the copy on the host, which would move the pages there.
        for block, *_ in uses:
            if isinstance(block.placement, Pages):
                self._invalidate(block.placement)
                block.placement.disturbances[lane] = lane.issued + 1

    def prefetch(self, lane: Lane, block: Block) -> None:
        self.drain_closed_views()
        self._send(lane, [_pages(block)])

    def advise(self, lane: Lane, use: Use, advice: Advice) -> None:
        block, start, end, _ = use
        self.adapter.advise(lane.index, start, end - start, advice)
        self._invalidate(_pages(block))

    def before_host(self, block: Block, start: int, end: int, writes: bool, reads: bool) -> None:
        pages = _pages(block)
        if pages.sent_to is not None:
            low, high = start - start % self.page_size, end + -end % self.page_size
            self._wait_for_atomics(pages, low, high)
            if end - start >= _BULK_BYTES:
                self._bring_to_host(pages.sent_to, start - start % PAGE, end + -end % PAGE)
            if low <= pages.address and high >= self._end_of(pages):
                pages.sent_to = None
        self._invalidate(pages)

    def on_pointer_read(self, block: Block) -> None:
        self._invalidate(_pages(block))

    def begin_visit(self, block: Block) -> None:
        if block.placement is not None:
            self._invalidate(_pages(block))  # a visitor's copy may move the pages

    def _pages_for(self, block: Block) -> Pages:
        slab = block.slab
        page_address = block.address - block.address % self.page_size
        first = slab.blocks[max(page_address - slab.address, 0) // slab.block_size]
        pages = Pages(slab, block.address) if first is block else _pages(first)
        pages.blocks.append(block)
        return pages

    def _end_of(self, pages: Pages) -> int:
        if pages.slab.block_size < self.page_size:
            return pages.address + self.page_size
        end = pages.blocks[0].end  # no further: the unused tail need never be committed
        return end + -end % PAGE

    def _invalidate(self, pages: Pages) -> None:
        pages.unsettle()
        pages.arrivals.clear()
        self.everything.unsettle()
        for absent in self._absent.values():
            absent.add(pages)

    def _is_there(self, pages: Pages, lane: Lane) -> bool:
        if pages.sent_to is not lane.device:
            return False
        if pages.readable_on is lane.device or pages.readable_on is lane:
            return True
        arrivals = pages.arrivals.items()
        if any(other.poll(number) for other, number in arrivals):
            pages.readable_on = pages.writable_on = lane.device
        elif any(lane.is_after(other, number) for other, number in arrivals):
            pages.readable_on = pages.writable_on = lane
        else:
            return False  # still on its way on another stream: a prefetch is cheaper than a wait
        return True

    def _send(self, lane: Lane, wanted: Iterable[Pages]) -> None:
        moving = []
        for pages in wanted:
            pages.is_fresh = False
            if in_use(pages.blocks):
                moving.append(pages)
            else:
                self._absent[lane.device].discard(pages)
        moving.sort(key=lambda pages: pages.address)
        for pages in moving:
            if pages.sent_to not in (None, lane.device):
                self._take_from_other_device(lane, pages)
        for start, end in self._runs(moving):
            lane.enqueue(Prefetch(start, end - start, lane.index))
            self.count_prefetch(end - start)
            self._latest_arrivals[lane] = lane.issued + 1
        for pages in moving:
            pages.sent_to = lane.device
            if self._will_stay(pages, lane):
                pages.arrivals.setdefault(lane, lane.issued + 1)
                pages.readable_on = pages.writable_on = lane
                self._absent[lane.device].discard(pages)

    def _runs(self, ordered: Sequence[Pages]) -> list[tuple[int, int]]:
        """Neighbours merged, but never across two driver allocations, which HIP refuses."""
        runs: list[tuple[int, int]] = []
        previous: Pages | None = None
        for pages in ordered:
            start = pages.address
            if previous and previous.slab is pages.slab:
                is_next = previous.address + previous.nbytes == start
                start = runs.pop()[0] if is_next and start - runs[-1][1] < _BULK_BYTES else start
            runs.append((start, self._end_of(pages)))
            previous = pages
        return runs

    def _will_stay(self, pages: Pages, lane: Lane) -> bool:
        if self.policy == "always" or any(block.exposures for block in in_use(pages.blocks)):
            return False
        for other, number in pages.disturbances.items():
            if not (lane.is_after(other, number) or other.poll(number)):
                return False
        # Another lane's prefetch must still come after these, so keep those not finished.
        pages.disturbances = {
            other: number
            for other, number in pages.disturbances.items()
            if number > other.completed
        }
        return True

    def _take_from_other_device(self, lane: Lane, pages: Pages) -> None:
        """Pages must not leave a device while a kernel there may be using them."""
        needs: Needs = {}
        for block in in_use(pages.blocks):
            for other, number in self.history.conflicts([whole(block, WRITE)]).items():
                if other.device is not lane.device:
                    require(needs, other, number)
        for other, number in issued_part(needs).items():
            lane.follow(other, number)
        self._invalidate(pages)
        pages.disturbances[lane] = lane.issued + 1

    def _wait_for_atomics(self, pages: Pages, start: int, end: int) -> None:
        """Touching one byte moves its page, from under a kernel that uses the bytes beside it."""
        blocks = [*pages.blocks, self.history.everything]
        wait_for(issued_part(self.history.matching(blocks, start, end, ATOMIC)))

    def _bring_to_host(self, device: Device, start: int, end: int) -> None:
        lane = self._host_lane = self._host_lane or self.timeline.lend_lane(device)
        lane.enqueue(Prefetch(start, end - start, HOST))
        lane.submitted += 1
        self.stats.migrated_bytes += end - start
        lane.wait(lane.submitted)


def _pages(block: Block) -> Pages:
    assert isinstance(block.placement, Pages)
    return block.placement
