"""`migration="runtime"`: usmrt moves shared memory between device memory and a host copy.

Both copies have one address, so stored pointers are good on either side. Each allocation keeps
two disjoint sets of bytes: those that are newer on the host, and those newer on the device.
Nothing traps a host access, so a range under a live view counts as newer on the host, except
while it is *away*: from a command that uses it until a wait that covers its last use. That goes
by bytes, so the host may fill one row of a view while a kernel works on another.

Moves go through one stream of their own, which keeps them in order and never behind a kernel.
Only a small read that waits for one kernel is fetched on that kernel's stream, to save a trip.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final, cast, final

from ...device import Device, index_of
from ...errors import AllocationError
from ...streams.driver import LinearCopy
from ...streams.needs import Needs, Point, no_needs
from ...streams.stream import Stream, decided_part, have_finished, stream_of, wait_for
from ...streams.timeline import Timeline
from ...support.intervals import Ranges, clipped, gaps, pairs, with_range, without_range
from ..chunk import UNUSED, Chunk, Placement, Slab, Use, whole
from ..ledger import READ, WRITE, Span
from ..pool import is_in_use
from .base import Policy, Residency, are_ready, in_use, is_ready
from .host_copies import HostCopies

_GRAIN: Final = 64 * 1024  # a small host access moves this much: its neighbours tend to follow


@final
class Copies(Placement):
    """The state of one allocation's two copies. Ranges are offsets into it."""

    host_newer: Ranges
    device_newer: Ranges
    sent: Ranges  # under views, and sent once: these go again only for a command that uses them
    arrival: int  # its last upload, on the stream of moves
    fetch: int  # its last download there
    epoch: int  # the indirect kernels that `device_newer` accounts for


class MirroredResidency(Residency):
    has_room: Callable[[Device, int], bool]  # these two are the heap's
    free_other_memory: Callable[[bool], bool]
    moves: Stream
    attached: dict[Slab, None]  # least recently prepared first
    away: set[Chunk]
    _device: Device
    _index: int
    _host_copies: HostCopies
    _attached_bytes: int
    _detached: set[Slab]
    _unsent: set[Chunk]  # all with bytes that are newer on the host
    _evicted: set[Chunk]  # these go back under any policy
    _epoch: int

    def __init__(self, timeline: Timeline, policy: Policy) -> None:
        Residency.__init__(self, timeline, policy)
        [self._device] = timeline.devices
        self._index = index_of(self._device)
        self.history.everything.placement = self.everything
        with timeline.section:
            self.moves = timeline.take_stream(self._device)
        self._host_copies = HostCopies(timeline, self._index)
        self.attached = {}
        self._detached = set()
        self._unsent = set()
        self._evicted = set()
        self.away = set()
        self._epoch = self._attached_bytes = 0

    def slab_granularity(self, device: Device) -> int:
        return self.timeline.adapter.mirror_granularity(self._index)

    def create_slab(self, slab: Slab) -> None:
        mirror = slab.mirror = self.timeline.call_unlocked(
            "create_mirror", self._index, slab.nbytes
        )
        slab.address = mirror.address
        self._host_copies.add(slab)
        self._detached.add(slab)

    def destroy_slab(self, slab: Slab) -> None:
        for chunks in (self._unsent, self._evicted, self.away):
            chunks.difference_update(slab.chunks)
        self._host_copies.remove(slab)
        self.moves.wait(self.moves.submitted)
        if slab in self.attached:
            self._detach(slab)
        self._detached.remove(slab)
        self.timeline.call_unlocked("destroy_mirror", self._index, slab.mirror, slab.nbytes)

    def make_room(self) -> bool:
        return self._evict_one([], False)

    def device_bytes(self) -> int:
        return self._attached_bytes

    def admit(self, chunk: Chunk) -> None:
        copies: Copies = Copies.__new__(Copies)
        copies.unsettle()
        copies.is_fresh = True
        copies.host_newer = copies.device_newer = copies.sent = ()
        copies.epoch = self._epoch
        copies.arrival = copies.fetch = 0
        if chunk.placement is not None:  # Ctrl-C may have left a move under way
            copies.arrival = cast(Copies, chunk.placement).arrival
            copies.fetch = cast(Copies, chunk.placement).fetch
        chunk.placement = copies
        self.everything.unsettle()
        self._unsent.discard(chunk)
        self._evicted.discard(chunk)
        self.away.discard(chunk)

    def before_kernel(self, stream: Stream, uses: list[Use]) -> None:
        self._prepare(stream, uses, self.policy != "never")

    def before_transfer(self, stream: Stream, uses: list[Use]) -> None:
        if not are_ready(uses, stream):
            self._prepare(stream, uses, True)

    def prefetch(self, stream: Stream, chunk: Chunk) -> None:
        self._prepare(stream, [whole(chunk, READ)], True)

    def fetch_behind(self, use: Use, needs: Needs) -> None:
        point: Point
        chunk = use.chunk
        if len(needs.points) != 1 or use.end - use.start > _GRAIN or chunk.exposures is not None:
            return
        point = needs.points[0]
        stream = stream_of(point)
        if (
            point.number > stream.completed
            and stream.ends_with(point.number)
            and self.copies_of(chunk).fetch <= self.moves.completed
            and self._host_copies.is_pinned(chunk.slab, use.start, use.end)
            and self._download(stream, chunk, use.start - chunk.address, use.end - chunk.address)
        ):
            self.history.record_write(chunk, use.start, use.end, stream, WRITE)
            point.number = stream.submitted

    def before_host(self, chunk: Chunk, start: int, end: int, writes: bool, reads: bool) -> None:
        low, high = start - chunk.address, end - chunk.address
        wide_low, wide_high = low - low % _GRAIN, min(high + -high % _GRAIN, chunk.nbytes)
        self._host_copies.prepare(chunk.slab, chunk.address + wide_low, chunk.address + wide_high)
        copies = self.copies_of(chunk)
        is_wide = (
            (wide_low < low or high < wide_high)
            and (writes or bool(clipped(copies.device_newer, low, high)))
            and (reads or high - low < _GRAIN)
            and self.is_idle(chunk, wide_low, wide_high, WRITE)
        )
        if is_wide:
            self.start_download(chunk, wide_low, wide_high)
        elif reads:
            self.start_download(chunk, low, high)
        while copies.fetch > self.moves.completed:
            self.moves.wait(copies.fetch)
        if writes and is_wide and self._is_home(chunk, wide_low, wide_high):
            self.give_to_host(chunk, wide_low, wide_high)
        elif writes:
            self.give_to_host(chunk, low, high)

    def after_wait(self) -> None:
        chunk: Chunk
        if not self.away:
            return
        self.drain_closed_views()
        chunks = list(self.away)
        for chunk in chunks:
            for low, high in self._idle_views(chunk):
                self._host_copies.prepare(chunk.slab, chunk.address + low, chunk.address + high)
                self.start_download(chunk, low, high)
        for chunk in chunks:
            while self.copies_of(chunk).fetch > self.moves.completed:
                self.moves.wait(self.moves.submitted)
            copies = self.copies_of(chunk)
            for low, high in self._idle_views(chunk):
                for start, end in gaps(copies.device_newer, low, high):
                    self.give_to_host(chunk, start, end)
            is_back = True
            for low, high in self.exposed(chunk):
                is_back = is_back and not gaps(copies.host_newer, low, high)
            if is_back:
                self.away.discard(chunk)

    def on_pointer_read(self, chunk: Chunk) -> None:
        self.copies_of(chunk).unsettle()
        self.away.add(chunk)
        self.after_wait()

    def copies_of(self, chunk: Chunk) -> Copies:
        """The chunk's state, with the indirect kernels since its last look counted in."""
        copies = cast(Copies, chunk.placement)
        copies.is_fresh = False
        if copies.epoch != self._epoch:
            copies.epoch = self._epoch
            if chunk.slab in self.attached:
                copies.device_newer = (0, chunk.nbytes)
                for low, high in pairs(copies.host_newer):
                    copies.device_newer = without_range(copies.device_newer, low, high)
        return copies

    def exposed(self, chunk: Chunk) -> list[tuple[int, int]]:
        """The ranges under views. An export keeps its memory with an empty one."""
        ranges = [] if chunk.state == UNUSED else chunk.exposed_ranges()
        return [(low - chunk.address, high - chunk.address) for low, high in ranges if low < high]

    def is_idle(self, chunk: Chunk, low: int, high: int, mode: int) -> bool:
        users = self.history.users(chunk, chunk.address + low, chunk.address + high, mode, False)
        return decided_part(users).are_met()

    def give_to_host(self, chunk: Chunk, low: int, high: int) -> None:
        copies = self.copies_of(chunk)
        copies.host_newer = with_range(copies.host_newer, low, high)
        copies.device_newer = without_range(copies.device_newer, low, high)
        if copies.sent:
            copies.sent = without_range(copies.sent, low, high)
        copies.unsettle()
        self.everything.unsettle()
        self._unsent.add(chunk)

    def give_to_device(self, chunk: Chunk, low: int, high: int) -> None:
        copies = self.copies_of(chunk)
        copies.device_newer = with_range(copies.device_newer, low, high)
        copies.host_newer = without_range(copies.host_newer, low, high)

    def upload(self, chunks: list[Chunk]) -> None:
        chunk: Chunk
        copy: LinearCopy
        spans = []
        for chunk in chunks:
            for low, high in pairs(self.copies_of(chunk).host_newer):
                spans.append((chunk.address + low, chunk.address + high, chunk))
        for copy in cast("list[LinearCopy]", self._host_copies.moves(spans, False)):
            self.moves.add_command(copy)
            self.counters.count_prefetch(copy.nbytes)
        for chunk in chunks:
            copies = self.copies_of(chunk)
            if copies.host_newer:
                copies.host_newer = ()
                copies.arrival = self.moves.submitted
            self._unsent.discard(chunk)
            self._evicted.discard(chunk)

    def start_download(self, chunk: Chunk, low: int, high: int) -> None:
        """The host may touch the range once the stream of moves has reached the chunk's `fetch`."""
        copies = self.copies_of(chunk)
        dirty = copies.device_newer
        if dirty and self._download(self.moves, chunk, low, high):
            copies.fetch = self.moves.submitted
            if not self.is_idle(chunk, low, high, READ):
                copies.device_newer = dirty  # another thread's kernel is writing there

    def keep_unused_views(self, chunk: Chunk, uses: list[Use]) -> None:
        """Views that this command does not overlap, nor any other, stay with the host."""
        use: Use
        self.away.add(chunk)
        for low, high in self.exposed(chunk):
            is_used = False
            for use in uses:
                is_used |= use.start < chunk.address + high and chunk.address + low < use.end
            if not is_used and self._is_home(chunk, low, high):
                self.give_to_host(chunk, low, high)

    def before_upload(self, uses: list[Use], is_indirect: bool) -> None:
        """The last chance to wait, before a command's memory is attached and sent."""

    def may_evict(self, slab: Slab) -> bool:
        return True

    def is_visited(self, chunk: Chunk) -> bool:
        return False

    def _idle_views(self, chunk: Chunk) -> list[tuple[int, int]]:
        """The idle views, and of the others the idle parts that are away."""
        idle = []
        for low, high in self.exposed(chunk):
            if self.is_idle(chunk, low, high, WRITE):
                idle.append((low, high))
                continue
            for first, last in gaps(self.copies_of(chunk).host_newer, low, high):
                for start, end in _parts_with_one_history(chunk, first, last):
                    if self.is_idle(chunk, start, end, WRITE):
                        idle.append((start, end))
        return idle

    def _upload_beside_views(self, chunks: list[Chunk], sent: list[Chunk], uses: list[Use]) -> None:
        """Uploads `sent`. What the command does not use of the views stays with the host."""
        chunk: Chunk
        kept = []
        for chunk in chunks:
            if chunk.exposures is not None and not self.is_visited(chunk):
                kept.append((chunk, self._hold_back(chunk, uses)))
        try:
            self.upload(sent)
        finally:
            for chunk, ranges in kept:
                for low, high in pairs(ranges):
                    self.give_to_host(chunk, low, high)
        for chunk, ranges in kept:
            self.copies_of(chunk).sent = ranges

    def _hold_back(self, chunk: Chunk, uses: list[Use]) -> Ranges:
        """Gives the viewed bytes that are to stay, and spares those that have been sent."""
        use: Use
        copies = self.copies_of(chunk)
        kept: Ranges = ()
        for low, high in self.exposed(chunk):
            for start, end in pairs(clipped(copies.host_newer, low, high)):
                kept = with_range(kept, start, end)
        for use in uses:
            if use.chunk is chunk:
                kept = without_range(kept, use.start - chunk.address, use.end - chunk.address)
        for low, high in pairs(copies.sent):
            for start, end in pairs(clipped(kept, low, high)):
                copies.host_newer = without_range(copies.host_newer, start, end)
        return kept

    def _is_home(self, chunk: Chunk, low: int, high: int) -> bool:
        """Whether the host's copy is current, and no queued command uses the range."""
        is_stale = clipped(self.copies_of(chunk).device_newer, low, high)
        return not is_stale and self.is_idle(chunk, low, high, WRITE)

    def _download(self, stream: Stream, chunk: Chunk, low: int, high: int) -> bool:
        """Says whether there was anything to fetch."""
        copy: LinearCopy
        copies = self.copies_of(chunk)
        spans = [
            (chunk.address + start, chunk.address + end, chunk)
            for start, end in pairs(clipped(copies.device_newer, low, high))
        ]
        if not spans:
            return False
        for copy in cast("list[LinearCopy]", self._host_copies.moves(spans, True)):
            stream.add_command(copy)
            self.counters.migrated_bytes += copy.nbytes
        copies.device_newer = without_range(copies.device_newer, low, high)
        copies.writable_on = None
        self.everything.unsettle()
        return True

    def _prepare(self, stream: Stream, uses: list[Use], uploads: bool) -> None:
        use: Use
        chunk: Chunk
        shared = []
        is_indirect = False
        for use in uses:
            if use.chunk is self.history.everything:
                is_indirect = True
            elif use.chunk.placement is not None:
                shared.append(use)
        self.drain_closed_views()
        self.before_upload(shared, is_indirect)
        self._attach(shared, is_indirect)

        unready = []
        reached: dict[Chunk, None] = {}
        for use in shared:
            if not is_ready(use, stream):
                unready.append(use)
                reached[use.chunk] = None
        if is_indirect:
            self._unsent = set(in_use(list(self._unsent)))
            reached.update(dict.fromkeys(self._unsent))
        chunks = list(reached)
        moved_before = self.moves.submitted
        sent = chunks if uploads else [chunk for chunk in chunks if chunk in self._evicted]
        if is_indirect:
            self.upload(sent)
        else:
            self._upload_beside_views(chunks, sent, shared)
        self._epoch += is_indirect
        for use in unready:
            if use.mode:
                offset = use.chunk.address
                self.give_to_device(use.chunk, use.start - offset, use.end - offset)
        arrival = self.moves.submitted if is_indirect else 0
        for chunk in chunks:
            arrival = max(arrival, self.copies_of(chunk).arrival)
            if chunk.exposures is not None and is_indirect:
                self.away.add(chunk)
            elif chunk.exposures is not None:
                self.keep_unused_views(chunk, shared)

        ready_on: Any = stream
        if arrival <= moved_before and self.moves.poll(arrival):
            ready_on = stream.device
        stream.follow(self.moves, arrival)
        self.moves.tidy()
        for use in unready:
            copies = self.copies_of(use.chunk)
            if not copies.host_newer:
                copies.readable_on = ready_on
                if copies.device_newer == (0, use.chunk.nbytes):
                    copies.writable_on = ready_on
        if is_indirect:
            self.everything.writable_on = ready_on

    def _attach(self, uses: list[Use], is_indirect: bool) -> None:
        """Making room lets other threads in, so it ends with a pass that needed none."""
        use: Use
        slab: Slab
        chunk: Chunk
        slabs = [use.chunk.slab for use in uses]
        while not self._try_attach(slabs, is_indirect):
            if not (
                self.free_other_memory(False)
                or self._evict_one(slabs, is_indirect)
                or self.free_other_memory(True)
            ):
                if is_indirect:
                    slabs = [slab for slab in (*self.attached, *self._detached) if is_in_use(slab)]
                raise AllocationError(
                    f"the command needs {sum([slab.nbytes for slab in set(slabs)]):,} bytes of "
                    f"shared memory on {self._device.selector} at once, and they do not fit"
                )
        if is_indirect:
            for slab in self._detached:
                for chunk in slab.chunks:
                    self.copies_of(chunk)  # no longer fresh, so its next allocation is admitted

    def _try_attach(self, slabs: list[Slab], is_indirect: bool) -> bool:
        slab: Slab
        chunk: Chunk
        if is_indirect:
            slabs = [slab for slab in self._detached if is_in_use(slab)]
        for slab in slabs:
            if slab not in self.attached:
                if not self.has_room(self._device, slab.nbytes):
                    return False
                for chunk in in_use(slab.chunks):
                    self.copies_of(chunk)  # no indirect kernel wrote it while it was evicted
                assert slab.mirror is not None
                try:
                    self.timeline.python().attach_mirror(self._index, slab.mirror, slab.nbytes)
                except AllocationError:
                    return False
                self._detached.remove(slab)
                self._attached_bytes += slab.nbytes
            self.attached.pop(slab, None)
            self.attached[slab] = None
        return True

    def _evict_one(self, spared: list[Slab], spares_all_in_use: bool) -> bool:
        """Evicts a slab, or waits for something that stands in the way of that."""
        slab: Slab
        chunk: Chunk
        candidates = [
            slab
            for slab in self.attached
            if slab not in spared
            and self.may_evict(slab)
            and not (spares_all_in_use and is_in_use(slab))
        ]
        for slab in candidates:
            if have_finished(self._users_of(slab)):
                break
        else:
            if candidates:
                wait_for(self._users_of(candidates[0]))
            return bool(candidates)
        chunks = in_use(slab.chunks)
        for chunk in chunks:
            self._host_copies.prepare(slab, chunk.address, chunk.end)
            if slab in self.attached:
                self.start_download(chunk, 0, chunk.nbytes)
        self.moves.wait(self.moves.submitted)
        chunks = in_use(slab.chunks)
        is_home = slab in self.attached and self.may_evict(slab)
        for chunk in chunks:
            copies = self.copies_of(chunk)
            is_moving = max(copies.arrival, copies.fetch) > self.moves.completed
            is_home = is_home and not is_moving and self._is_home(chunk, 0, chunk.nbytes)
        if is_home:
            for chunk in chunks:
                self.give_to_host(chunk, 0, chunk.nbytes)
            self._evicted.update(chunks)
            self._detach(slab)
        return True

    def _users_of(self, slab: Slab) -> Needs:
        chunk: Chunk
        needs = no_needs()
        for chunk in in_use(slab.chunks):
            needs.merge(self.history.users(chunk, chunk.address, chunk.end, WRITE, True))
        return decided_part(needs)

    def _detach(self, slab: Slab) -> None:
        assert slab.mirror is not None
        self.timeline.python().detach_mirror(self._index, slab.mirror, slab.nbytes)
        del self.attached[slab]
        self._attached_bytes -= slab.nbytes
        self._detached.add(slab)
        self.everything.unsettle()


def _parts_with_one_history(chunk: Chunk, low: int, high: int) -> list[tuple[int, int]]:
    span: Span
    parts = []
    if chunk.ledger is not None:
        for span in chunk.ledger.spans:
            for cut in (span.start - chunk.address, span.end - chunk.address):
                if low < cut < high:
                    parts.append((low, cut))
                    low = cut
    parts.append((low, high))
    return parts
