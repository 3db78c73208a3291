"""`migration="driver"`: managed memory, prefetched before the kernels that need it.

An atomic on a page that is still on the host can be lost, so a prefetch is left out only when
it provably does nothing: the pages were sent to this device, that prefetch is ordered before
this kernel, and nothing can have moved them since.

Where atomics survive migration, a whole slab moves as one. The driver's unit is then megabytes and
each of its calls blocks, so small arrays cannot afford a unit, or a prefetch, each.
"""

from __future__ import annotations

from operator import attrgetter
from typing import Final, cast, final

from ...adapter import HOST, Advice
from ...device import Device, info_of
from ...streams.driver import AdapterCall, PageMove
from ...streams.needs import Needs, Point, no_needs
from ...streams.stream import Stream, decided_part, stream_of, wait_for
from ...streams.timeline import Timeline
from ...support.raw import zero_memory
from ...support.section import shield
from ..chunk import Chunk, Placement, Slab, Use
from ..ledger import FRAGILE, NEEDS_COARSE_GRAIN, NEVER_POLLS, WRITE
from ..pool import PAGE
from .base import Policy, Residency, in_use, is_ready
from .grain import Grain

_BULK_BYTES: Final = 64 * 1024  # a smaller host access is cheaper as page faults
# Of a slab whose chunks move together, the part that moves grows in steps as they are carved.
_FIRST_PACKED: Final = 128 * 1024
_PACKED_GROWTH: Final = 4

_by_address = attrgetter("address")


@final
class Pages(Placement):
    """Pages that move together: those of one chunk, or of small chunks that share them."""

    slab: Slab
    address: int
    nbytes: int
    chunks: list[Chunk]
    sent_to: Device | None  # where some of them may be
    arrivals: Needs  # prefetches to there that nothing has undone
    disturbances: Needs  # queued commands that may move them
    claims: int  # threads that are waiting to touch them from the host
    exposed: set[Chunk] | None  # where slabs move: those exposed since the last prefetch

    def __init__(self, slab: Slab, address: int) -> None:
        Placement.__init__(self)
        self.slab = slab
        self.address = address
        self.nbytes = self.claims = 0
        self.chunks = []
        self.sent_to = self.exposed = None
        self.arrivals = no_needs()
        self.disturbances = no_needs()


class DriverResidency(Residency):
    _absent: dict[Device, set[Pages]]
    _slabs: set[Slab]
    _latest_arrivals: Needs
    _unit: int  # what the host's touch of one byte may move
    _moves_slabs: bool
    _zeroed: Chunk | None  # the latest allocation, if its memory has never been used
    _grain: Grain | None  # from the first kernel with fragile atomics on

    def __init__(self, timeline: Timeline, policy: Policy) -> None:
        Residency.__init__(self, timeline, policy)
        self.memory = "managed"
        infos = [info_of(device) for device in timeline.devices]
        self._unit = max([info.page_size for info in infos])
        self._moves_slabs = all([info.atomics_survive_migration for info in infos])
        self.page_size = PAGE if self._moves_slabs else self._unit
        self._zeroed = self._grain = None
        self.history.everything.placement = self.everything
        self._absent = {device: set() for device in timeline.devices}
        self._slabs = set()
        self._latest_arrivals = no_needs()

    def create_slab(self, slab: Slab) -> None:
        Residency.create_slab(self, slab)
        self._slabs.add(slab)
        if self._is_packed(slab):  # now, so that `zeros` need not take the slab from the device
            zero_memory(slab.address, slab.nbytes)

    def destroy_slab(self, slab: Slab) -> None:
        self._slabs.discard(slab)
        for absent in self._absent.values():
            absent.difference_update([chunk.placement for chunk in slab.chunks])
        if self._grain is not None:
            shield()
            self._grain.forget(slab)
        Residency.destroy_slab(self, slab)

    def admit(self, chunk: Chunk) -> None:
        is_packed = self._is_packed(chunk.slab)
        self._zeroed = chunk if is_packed and chunk.placement is None else None
        if chunk.placement is None:
            chunk.placement = self._pages_for(chunk)
        pages = _pages(chunk)
        if not is_packed:
            # The whole chunk: a fresh placement serves any size that its class does.
            pages.nbytes = max(chunk.slab.chunk_size, self.page_size)
            self._invalidate(pages)
            pages.is_fresh = True
        elif chunk.address + chunk.slab.chunk_size > pages.address + pages.nbytes:
            carved = chunk.address + chunk.slab.chunk_size - pages.address
            pages.nbytes = min(max(_PACKED_GROWTH * carved, _FIRST_PACKED), chunk.slab.nbytes)
            self._invalidate(pages)
        elif not pages.arrivals.points or len(self._absent) > 1:
            self._invalidate(pages)  # since a device forgets absent pages that nothing uses

    def is_zeroed(self, chunk: Chunk) -> bool:
        return chunk is self._zeroed

    def protect_atomics(self, use: Use) -> bool:
        slab: Slab
        shield()
        if self._grain is None:
            self._grain = Grain(self.timeline, self.history)
        if self.policy == "never":
            return True
        self.drain_closed_views()
        is_protected = True
        if use.chunk is self.history.everything:
            for slab in self._slabs:
                is_protected &= self._grain.coarsen(slab)
        elif use.chunk.placement is not None:
            self._grain.coarsen(use.chunk.slab)
            is_protected = self._grain.can_protect(use.chunk)
        return is_protected or use.mode & (NEEDS_COARSE_GRAIN | NEVER_POLLS) != NEEDS_COARSE_GRAIN

    def before_kernel(self, stream: Stream, uses: list[Use]) -> None:
        use: Use
        pages: Pages
        if self.policy == "never":
            for use in uses:
                if use.chunk.placement is not None:
                    use.chunk.placement.readable_on = stream.device
                    use.chunk.placement.writable_on = stream.device
            return
        if self._grain is not None:
            shield()
            self.drain_closed_views()
            self._grain.before_kernel(stream, uses)
        while True:
            self.drain_closed_views()
            is_indirect = False
            reached: set[Pages] = set()
            for use in uses:
                if is_ready(use, stream):
                    continue
                if use.chunk is self.history.everything:
                    is_indirect = True
                    reached |= self._absent[stream.device]
                else:
                    pages = _pages(use.chunk)
                    reached.add(pages)
                    if pages.exposed and not _may_ignore_views(pages, use):
                        self._invalidate(pages)
            wanted = []
            for pages in reached:
                if (is_indirect and pages.exposed) or not self._is_there(pages, stream):
                    wanted.append(pages)
            if self._may_send(stream, wanted, is_indirect):
                break
        self._send(stream, wanted)
        if is_indirect and not self._absent[stream.device]:
            self.everything.writable_on = stream

    def before_transfer(self, stream: Stream, uses: list[Use]) -> None:
        # A driver may carry out the copy on the host, which would move the pages there.
        use: Use
        for use in uses:
            if use.chunk.placement is not None and use.chunk is not self.history.everything:
                self._invalidate(_pages(use.chunk))
                _pages(use.chunk).disturbances.add(stream, stream.issued + 1)

    def prefetch(self, stream: Stream, chunk: Chunk) -> None:
        wanted = [_pages(chunk)]
        while not self._may_send(stream, wanted, False):
            pass
        self.drain_closed_views()
        self._send(stream, wanted)

    def advise(self, stream: Stream, use: Use, advice: Advice) -> None:
        request = (stream.driver.index, use.start, use.end - use.start, advice)
        stream.preparations.append(AdapterCall("advise", *request))
        self._invalidate(_pages(use.chunk))
        _pages(use.chunk).disturbances.add(stream, stream.issued + 1)

    def doubt_preparations(self) -> None:
        slab: Slab
        chunk: Chunk
        for slab in self._slabs:
            for chunk in slab.chunks:
                if chunk.placement is not None:
                    self._invalidate(_pages(chunk))

    def before_host(self, chunk: Chunk, start: int, end: int, writes: bool, reads: bool) -> None:
        pages = _pages(chunk)
        if pages.sent_to is not None:
            low, high = start - start % self._unit, end + -end % self._unit
            if end - start >= _BULK_BYTES or self._atomics(pages, low, high).points:
                self._take_for_host(pages, start, end)
            if low <= pages.address and high >= self._end_of(pages):
                pages.sent_to = None
        self._invalidate(pages)

    def expose(self, chunk: Chunk, span: tuple[int, int] | None) -> None:
        Residency.expose(self, chunk, span)
        if chunk.placement is None:
            return
        if self._moves_slabs:
            pages = _pages(chunk)
            pages.exposed = pages.exposed or set()
            pages.exposed.add(chunk)
        if self._grain is not None:
            shield()
            self._grain.note_exposure(chunk)

    def on_pointer_read(self, chunk: Chunk) -> None:
        self._invalidate(_pages(chunk))

    def begin_visit(self, chunk: Chunk) -> None:
        if chunk.placement is not None:
            self._invalidate(_pages(chunk))  # a visitor's copy may move the pages

    def _is_packed(self, slab: Slab) -> bool:
        """Whether it has several chunks, which all move together."""
        return self._moves_slabs and slab.chunk_size < slab.nbytes

    def _pages_for(self, chunk: Chunk) -> Pages:
        slab = chunk.slab
        page_address = chunk.address - chunk.address % self.page_size
        if self._moves_slabs:
            page_address = slab.address
        first: Chunk = slab.chunks[max(page_address - slab.address, 0) // slab.chunk_size]
        pages = Pages(slab, chunk.address) if first is chunk else _pages(first)
        pages.chunks.append(chunk)
        return pages

    def _end_of(self, pages: Pages) -> int:
        if self._is_packed(pages.slab):
            return pages.address + pages.nbytes
        if pages.slab.chunk_size < self.page_size:
            return pages.address + self.page_size
        chunk: Chunk = pages.chunks[0]  # no further than its end: the rest need never be committed
        return chunk.end + -chunk.end % PAGE

    def _invalidate(self, pages: Pages) -> None:
        absent: set[Pages]
        pages.unsettle()
        pages.arrivals.clear()
        self.everything.unsettle()
        for absent in self._absent.values():
            absent.add(pages)

    def _is_there(self, pages: Pages, stream: Stream) -> bool:
        point: Point
        if pages.sent_to is not stream.device:
            return False
        if pages.readable_on is stream.device or pages.readable_on is stream:
            return True
        place: object = None
        for point in pages.arrivals.points:
            if stream_of(point).poll(point.number):
                place = stream.device
                break
            if stream.is_after(stream_of(point), point.number):
                place = stream
        if place is None:
            return False  # still on its way on another stream: a prefetch is cheaper than a wait
        if not pages.exposed:
            pages.readable_on = pages.writable_on = place
        return True

    def _may_send(self, stream: Stream, wanted: list[Pages], is_indirect: bool) -> bool:
        """Orders the stream behind what must come first. False if it had to wait: ask again."""
        pages: Pages
        point: Point
        needs = no_needs()
        if is_indirect:  # only an any-order launch is not behind these already
            needs = self._latest_arrivals = decided_part(self._latest_arrivals)
        for pages in wanted:
            if pages.claims:
                self.timeline.doze()
                return False
            if pages.sent_to is not None and pages.sent_to is not stream.device:
                needs = self._with_users_elsewhere(needs, pages, stream.device)
        for point in needs.points:
            other = stream_of(point)
            if other is not stream and not other.can_be_followed(point.number):
                other.wait_for_turn(other.decided)
                return False
        for point in needs.points:
            stream.follow(stream_of(point), point.number)
        return True

    def _with_users_elsewhere(self, needs: Needs, pages: Pages, device: Device) -> Needs:
        """Pages must not leave a device while a kernel there may be using them."""
        chunk: Chunk
        point: Point
        needs = decided_part(needs)
        for chunk in in_use(pages.chunks):
            users = self.history.users(chunk, chunk.address, chunk.end, WRITE, True)
            for point in decided_part(users).points:
                if stream_of(point).device is not device:
                    needs.add(point.track, point.number)
        return needs

    def _send(self, stream: Stream, wanted: list[Pages]) -> None:
        pages: Pages
        chunk: Chunk
        absent: set[Pages] = self._absent[stream.device]
        moving = []
        for pages in wanted:
            pages.is_fresh = False
            if not in_use(pages.chunks):
                absent.discard(pages)
                continue
            moving.append(pages)
            if pages.sent_to is not None and pages.sent_to is not stream.device:
                self._invalidate(pages)
                pages.disturbances.add(stream, stream.issued + 1)
        if len(moving) > 1:
            moving.sort(key=_by_address)
        self._prepare_moves(stream, moving)
        for pages in moving:
            pages.sent_to = stream.device
            if pages.exposed:
                if self._grain is not None:
                    shield()
                    self._grain.after_views(pages.slab)
                pages.arrivals.clear()  # a view may have undone them
                pages.exposed = {chunk for chunk in pages.exposed if chunk.exposures is not None}
            if self._will_stay(pages, stream):
                if not pages.arrivals.number_on(stream):
                    pages.arrivals.add(stream, stream.issued + 1)
                if not pages.exposed:
                    pages.readable_on = pages.writable_on = stream
                    absent.discard(pages)

    def _prepare_moves(self, stream: Stream, ordered: list[Pages]) -> None:
        """Neighbours are merged, but never across two driver allocations, which HIP refuses."""
        pages: Pages
        move: PageMove | None = None
        previous: Pages | None = None
        for pages in ordered:
            end = self._end_of(pages)
            if (
                move is not None
                and previous is not None
                and previous.slab is pages.slab
                and previous.address + previous.nbytes == pages.address
                and pages.address - (move.address + move.nbytes) < _BULK_BYTES
            ):
                added = end - (move.address + move.nbytes)
                move.nbytes += added
                self.counters.prefetched_bytes += added
                self.counters.migrated_bytes += added
            else:
                move = PageMove(pages.address, end - pages.address, stream.driver.index)
                stream.preparations.append(move)
                self.counters.count_prefetch(move.nbytes)
                self._latest_arrivals.add(stream, stream.issued + 1)
            previous = pages

    def _will_stay(self, pages: Pages, stream: Stream) -> bool:
        chunk: Chunk
        point: Point
        if self.policy == "always":
            return False
        if not self._moves_slabs:
            for chunk in in_use(pages.chunks):
                if chunk.exposures is not None:
                    return False
        if not pages.disturbances.points:
            return True
        # Another stream's prefetch must still come after these, so keep those not finished.
        unfinished = no_needs()
        for point in pages.disturbances.points:
            other = stream_of(point)
            if not (stream.is_after(other, point.number) or other.poll(point.number)):
                return False
            unfinished.add(other, point.number)
        pages.disturbances = unfinished
        return True

    def _atomics(self, pages: Pages, start: int, end: int) -> Needs:
        """Touching one byte moves its page, from under a kernel that uses the bytes beside it."""
        chunk: Chunk
        needs = no_needs()
        chunks = pages.chunks
        if self._moves_slabs:  # only fragile atomics count, and those only on fine-grained memory
            if self._grain is None:
                return needs
            shield()
            chunks = self._grain.fine_chunks(pages.slab)
        if chunks:
            self.history.ledger_of(self.history.everything).atomics(needs, start, end)
        for chunk in chunks:
            if chunk.ledger is not None:
                chunk.ledger.atomics(needs, start, end)
        return decided_part(needs)

    def _take_for_host(self, pages: Pages, start: int, end: int) -> None:
        low, high = start - start % self._unit, end + -end % self._unit
        wait_for(self._atomics(pages, low, high))
        # Other threads could go on launching for ever, so now their kernels wait for the host.
        self._invalidate(pages)
        pages.claims += 1
        self.timeline.section.begin_turn()
        try:
            wait_for(self._atomics(pages, low, high))
            if end - start >= _BULK_BYTES and pages.sent_to is not None:
                self._bring_to_host(pages.sent_to, start - start % PAGE, end + -end % PAGE, pages)
        finally:
            self.timeline.section.end_turn()
            pages.claims -= 1

    def _bring_to_host(self, device: Device, start: int, end: int, pages: Pages) -> None:
        self.timeline.check_open()
        stream = self.timeline.take_stream(device)
        stream.submitted += 1
        pages.disturbances.add(stream, stream.submitted)  # in case Ctrl-C ends the wait
        self.counters.migrated_bytes += end - start
        try:
            if interruption := stream.issue([PageMove(start, end - start, HOST)], True, False):
                raise interruption
            stream.wait(stream.submitted)
        finally:
            self.timeline.returned.appendleft(stream)


def _may_ignore_views(pages: Pages, use: Use) -> bool:
    """A neighbour's live view costs this use only speed, which a prefetch would cost it too."""
    chunk: Chunk
    if use.chunk.exposures is not None or use.mode & FRAGILE:
        return False
    for chunk in pages.exposed or ():
        if chunk.exposures is None:  # it has closed, so one more prefetch settles the pages
            return False
    return True


def _pages(chunk: Chunk) -> Pages:
    return cast(Pages, chunk.placement)
