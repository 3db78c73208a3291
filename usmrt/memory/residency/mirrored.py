"""`migration="runtime"`: usmrt moves shared memory between device memory and a host copy.

Both copies have one address, so stored pointers are good on either side. Each allocation keeps
two disjoint sets of bytes: those that are newer on the host, and those newer on the device.
Nothing traps a host access, so a range under a live view counts as newer on the host, except
while it is *lent*: from a command that uses it until a wait that covers its last use.

All moves go through one lane of their own, which keeps them in order and never behind a kernel.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Container, Iterable, Sequence

from ...adapter import Copy
from ...device import Device
from ...errors import AllocationError
from ...streams.lane import Lane, Needs, have_finished, issued_part, wait_for
from ...streams.timeline import Timeline
from ...support.intervals import Ranges, clipped, pairs, with_range, without_range
from ..block import READ, UNUSED, WRITE, Block, Placement, Slab, Use, whole
from ..ordering import History
from ..stats import Stats
from .base import Residency, in_use, unready

_GRAIN = 64 * 1024  # a small host access moves this much, since its neighbours tend to follow


class Copies(Placement):
    """The state of one allocation's two copies. Ranges are offsets into it."""

    __slots__ = ("host_newer", "device_newer", "arrival", "epoch")

    def __init__(self, epoch: int) -> None:
        super().__init__()
        self.is_fresh = True
        self.host_newer: Ranges = ()
        self.device_newer: Ranges = ()
        self.arrival = 0  # its last upload, on the lane of moves
        self.epoch = epoch  # the indirect kernels that `device_newer` accounts for


class MirroredResidency(Residency):
    def __init__(self, timeline: Timeline, history: History, stats: Stats, policy: str) -> None:
        super().__init__(timeline, history, stats, policy)
        [self._device] = timeline.devices
        history.everything.placement = self.everything
        self.has_room: Callable[[int], bool] = lambda nbytes: True
        self.free_other_memory: Callable[[bool], bool] = lambda may_wait: False
        self._moves = timeline.lend_lane(self._device)
        self._attached: dict[Slab, None] = {}  # least recently prepared first
        self._detached: set[Slab] = set()
        self._unsent: set[Block] = set()  # all with bytes that are newer on the host
        self._evicted: set[Block] = set()  # these go back under any policy
        self._lent: set[Block] = set()
        self._epoch = 0

    def slab_granularity(self, device: Device) -> int:
        return self.adapter.mirror_granularity(device._index)

    def create_slab(self, slab: Slab) -> None:
        slab.mirror = self.adapter.create_mirror(self._device._index, slab.nbytes)
        slab.address = slab.mirror.address
        self._detached.add(slab)

    def destroy_slab(self, slab: Slab) -> None:
        assert slab.mirror is not None
        if slab in self._attached:
            self._detach(slab)
        self._detached.remove(slab)
        for blocks in (self._unsent, self._evicted, self._lent):
            blocks.difference_update(slab.blocks)
        self.adapter.destroy_mirror(self._device._index, slab.mirror, slab.nbytes)

    def make_room(self, device: Device, nbytes: int) -> bool:
        return self._evict_one(sparing=())

    def device_bytes(self) -> int:
        return sum(slab.nbytes for slab in self._attached)

    def admit(self, block: Block) -> None:
        block.placement = Copies(self._epoch)
        self.everything.unsettle()
        for blocks in (self._unsent, self._evicted, self._lent):
            blocks.discard(block)

    def before_kernel(self, lane: Lane, uses: Sequence[Use]) -> None:
        self._prepare(lane, uses, uploads=self.policy != "never")

    def before_transfer(self, lane: Lane, uses: Sequence[Use]) -> None:
        self._prepare(lane, uses, uploads=True)

    def prefetch(self, lane: Lane, block: Block) -> None:
        self._prepare(lane, [whole(block, READ)], uploads=True)

    def before_host(self, block: Block, start: int, end: int, writes: bool, reads: bool) -> None:
        copies = self._copies(block)
        low, high = start - block.address, end - block.address
        if copies.device_newer or writes:
            wide = (low - low % _GRAIN, min(high + -high % _GRAIN, block.nbytes))
            if (reads or high - low < _GRAIN) and self._is_idle(block, *wide):
                reads = reads or wide != (low, high)
                low, high = wide
        if reads:
            self._download([(block, low, high)])
        if writes:
            self._give_to_host(block, low, high)

    def after_wait(self) -> None:
        if not self._lent:
            return
        self.drain_closed_views()
        returning = []
        for block in list(self._lent):
            exposed = self._exposed(block)
            idle = [(block, *span) for span in exposed if self._is_idle(block, *span)]
            returning += idle
            if len(idle) == len(exposed):
                self._lent.remove(block)
        self._download(returning)
        for block, low, high in returning:
            self._give_to_host(block, low, high)

    def on_pointer_read(self, block: Block) -> None:
        self._copies(block).unsettle()
        self._lent.add(block)
        self.after_wait()

    def _prepare(self, lane: Lane, uses: Sequence[Use], uploads: bool) -> None:
        blocks = unready(uses, lane)
        if not blocks:
            return
        self.drain_closed_views()
        is_indirect = any(use[0] is self.history.everything for use in uses)
        slabs = {use[0].slab for use in uses if use[0].slab.mirror}
        blocks.discard(self.history.everything)
        uses = [use for use in uses if use[0] in blocks]
        if is_indirect:
            self._unsent = set(in_use(list(self._unsent)))
            blocks |= self._unsent
            self._attach_all_in_use()
        else:
            self._attach(slabs, sparing=slabs)

        self._upload(blocks if uploads else blocks & self._evicted)
        if is_indirect:
            self._epoch += 1
            self._lent.update(block for block in blocks if block.exposures)
        for block, start, end, mode in uses:
            if mode & WRITE:
                self._give_to_device(block, start - block.address, end - block.address)
        for block in blocks:
            if block.exposures and not is_indirect:
                self._lend(block, [use for use in uses if use[0] is block])

        arrivals = (self._copies(block).arrival for block in blocks)
        arrival = self._moves.submitted if is_indirect else max(arrivals, default=0)
        ready_on = lane.device if self._moves.poll(arrival) else lane
        lane.follow(self._moves, arrival)
        for block, *_ in uses:
            copies = self._copies(block)
            if not copies.host_newer:
                copies.readable_on = ready_on
                if copies.device_newer == (0, block.nbytes):
                    copies.writable_on = ready_on
        if is_indirect:
            self.everything.writable_on = ready_on

    def _lend(self, block: Block, uses: Sequence[Use]) -> None:
        """Views that this command does not overlap, nor any other, stay with the host."""
        self._lent.add(block)
        for low, high in self._exposed(block):
            start, end = block.address + low, block.address + high
            is_used = any(use[1] < end and start < use[2] for use in uses)
            if not is_used and not clipped(self._copies(block).device_newer, low, high):
                self._give_to_host(block, low, high, if_idle=True)

    def _copies(self, block: Block) -> Copies:
        """The block's state, with the indirect kernels since its last look counted in."""
        copies = block.placement
        assert isinstance(copies, Copies)
        copies.is_fresh = False
        if copies.epoch != self._epoch:
            copies.epoch = self._epoch
            if block.slab in self._attached:
                copies.device_newer = _all_of(block.nbytes)
                for low, high in pairs(copies.host_newer):
                    copies.device_newer = without_range(copies.device_newer, low, high)
        return copies

    def _exposed(self, block: Block) -> list[tuple[int, int]]:
        if block.state == UNUSED:
            return []
        return [(low - block.address, high - block.address) for low, high in block.exposed_ranges()]

    def _is_idle(self, block: Block, low: int, high: int) -> bool:
        use = (block, block.address + low, block.address + high, WRITE)
        needs = issued_part(self.history.conflicts([use]))
        return all(number <= lane.completed for lane, number in needs.items())

    def _give_to_host(self, block: Block, low: int, high: int, if_idle: bool = False) -> None:
        if if_idle and not self._is_idle(block, low, high):
            return
        copies = self._copies(block)
        ranges = with_range(copies.host_newer, low, high)
        copies.host_newer = _all_of(block.nbytes) if ranges == (0, block.nbytes) else ranges
        copies.device_newer = without_range(copies.device_newer, low, high)
        copies.unsettle()
        self.everything.unsettle()
        self._unsent.add(block)

    def _give_to_device(self, block: Block, low: int, high: int) -> None:
        copies = self._copies(block)
        copies.device_newer = with_range(copies.device_newer, low, high)
        copies.host_newer = without_range(copies.host_newer, low, high)

    def _upload(self, blocks: Collection[Block]) -> None:
        sent = [block for block in blocks if self._copies(block).host_newer]
        spans = [(block, *span) for block in sent for span in pairs(self._copies(block).host_newer)]
        for slab, start, end in _runs(spans):
            self._moves.enqueue(Copy(start, _alias(slab, start), end - start, is_migration=True))
            self.count_prefetch(end - start)
        if sent:
            self._moves.submitted += 1
            self._moves.mark()
        for block in sent:
            copies = self._copies(block)
            copies.host_newer = ()
            copies.arrival = self._moves.submitted
        self._unsent.difference_update(blocks)
        self._evicted.difference_update(blocks)

    def _download(self, wanted: Sequence[tuple[Block, int, int]]) -> None:
        spans = [
            (block, *span)
            for block, low, high in wanted
            for span in pairs(clipped(self._copies(block).device_newer, low, high))
        ]
        if not spans:
            return
        for slab, start, end in _runs(spans):
            self._moves.enqueue(Copy(_alias(slab, start), start, end - start, is_migration=True))
            self.stats.migrated_bytes += end - start
        self._moves.submitted += 1
        _wait_uninterrupted(self._moves)
        self.everything.unsettle()
        for block, low, high in spans:
            copies = self._copies(block)
            copies.device_newer = without_range(copies.device_newer, low, high)
            copies.writable_on = None

    def _attach(self, slabs: Iterable[Slab], sparing: Container[Slab]) -> None:
        for slab in slabs:
            while slab not in self._attached:
                if self._try_attach(slab):
                    self._detached.remove(slab)
                    self._attached[slab] = None
                elif not (
                    self.free_other_memory(False)
                    or self._evict_one(sparing)
                    or self.free_other_memory(True)
                ):
                    needed = sum(
                        s.nbytes for s in (*self._attached, *self._detached) if s in sparing
                    )
                    raise AllocationError(
                        f"the command needs {needed:,} bytes of shared memory on "
                        f"{self._device.selector} at once, and they do not fit"
                    )
            self._attached[slab] = self._attached.pop(slab)

    def _attach_all_in_use(self) -> None:
        self._attach(list(filter(_is_in_use, self._detached)), sparing=_SlabsInUse())
        for slab in self._detached:
            for block in slab.blocks:
                self._copies(block)  # no longer fresh, so its next allocation is admitted

    def _try_attach(self, slab: Slab) -> bool:
        assert slab.mirror is not None
        if not self.has_room(slab.nbytes):
            return False
        for block in in_use(slab.blocks):
            self._copies(block)  # no indirect kernel wrote it while it was away
        try:
            self.adapter.attach_mirror(self._device._index, slab.mirror, slab.nbytes)
        except AllocationError:
            return False
        return True

    def _evict_one(self, sparing: Container[Slab]) -> bool:
        candidates = [slab for slab in self._attached if slab not in sparing]
        if not candidates:
            return False
        idle = (slab for slab in candidates if have_finished(self._users_of(slab)))
        slab = next(idle, candidates[0])
        wait_for(self._users_of(slab))
        blocks = in_use(slab.blocks)
        self._download([(block, 0, block.nbytes) for block in blocks])
        for block in blocks:
            self._give_to_host(block, 0, block.nbytes)
        self._evicted.update(blocks)
        self._detach(slab)
        return True

    def _users_of(self, slab: Slab) -> Needs:
        uses = (whole(block, WRITE) for block in in_use(slab.blocks))
        return issued_part(self.history.conflicts(uses))

    def _detach(self, slab: Slab) -> None:
        assert slab.mirror is not None
        self._moves.wait(self._moves.submitted)
        self.adapter.detach_mirror(self._device._index, slab.mirror, slab.nbytes)
        del self._attached[slab]
        self._detached.add(slab)
        self.everything.unsettle()


class _SlabsInUse:
    """What an indirect kernel needs, without listing it."""

    def __contains__(self, slab: object) -> bool:
        return isinstance(slab, Slab) and _is_in_use(slab)


def _is_in_use(slab: Slab) -> bool:
    return any(block.state != UNUSED for block in slab.blocks)


@functools.lru_cache(maxsize=256)
def _all_of(nbytes: int) -> Ranges:
    """Shared between allocations, since a million small ones would each hold a copy."""
    return (0, nbytes)


def _alias(slab: Slab, address: int) -> int:
    assert slab.mirror is not None
    return slab.mirror.host_alias + address - slab.address


def _runs(spans: Iterable[tuple[Block, int, int]]) -> list[tuple[Slab, int, int]]:
    """Joins spans with nothing between them but the unused tail of a block."""
    runs: list[tuple[Slab, int, int]] = []
    reach = 0
    for block, low, high in sorted(spans, key=lambda span: span[0].address + span[1]):
        start, end = block.address + low, block.address + high
        if runs and runs[-1][0] is block.slab and start <= reach:
            _, start, previous_end = runs.pop()
            end = max(end, previous_end)
        runs.append((block.slab, start, end))
        reach = block.address + block.slab.block_size if end == block.end else end
    return runs


def _wait_uninterrupted(lane: Lane) -> None:
    """A download that outlived its wait would overwrite what the host writes next."""
    try:
        lane.wait(lane.submitted)
    finally:
        lane.wait(lane.submitted)
