"""A context's memory: its pools, the interval map, and the way back for dropped chunks."""

from __future__ import annotations

import gc
import os
from collections import deque
from typing import Any, Final, final

from ..adapter import HOST_ATOMICS
from ..device import Device, index_of, info_of
from ..errors import AllocationError
from ..streams.foreign import ForeignStreams
from ..streams.needs import Needs, Point, no_needs
from ..streams.stream import Stream, decided_part, have_finished, stream_of, wait_for
from ..streams.timeline import Timeline
from ..support.intervals import IntervalMap
from ..support.markers import short_lived
from ..support.section import shield
from .chunk import KINDS, LIVE, UNUSED, VIEWED, Allocation, Chunk, SizeClass, Slab
from .imports import Imports
from .ledger import ATOMIC, WRITE
from .ordering import History
from .pool import Pool
from .residency.base import Counters, Residency
from .visitors import Visitors

STAGING = "staging"  # pinned memory for usmrt's own copies

_RED_ZONE: Final = 64  # in check mode, the gap behind each allocation
_QUARANTINE_CHUNKS: Final = 64  # in check mode, reuse waits, so that a stale pointer is caught
_QUARANTINE_BYTES: Final = 64 << 20
_MAX_BUSY_BYTES: Final = 1 << 30  # dropped, but used by queued work; beyond this, allocation waits


@final
@short_lived
class _Busy:
    """A dropped chunk that queued work may use."""

    chunk: Chunk
    needs: Needs
    number: int  # on the stream under which it is filed


@final
class Heap:
    """Every method needs the section. Those that take or give back slabs let other threads in."""

    timeline: Timeline
    history: History
    residency: Residency
    counters: Counters
    check: bool
    limit: int | None
    slabs: IntervalMap[Slab]
    imports: Imports
    has_imported: bool = False  # ever; it is quicker to ask than `imports`
    visitors: Visitors
    pools: dict[tuple[Device, str], Pool]
    staging: dict[Device, Pool]
    dropped: deque[Chunk]
    has_warned_of_atomics: bool
    _busy: dict[Stream, deque[_Busy]]
    _busy_bytes: int
    _busy_adopted: int
    _quarantine: deque[Chunk]
    _quarantine_bytes: int
    _device_bytes: dict[Device, int]

    def __init__(
        self, residency: Residency, foreign: ForeignStreams, check: bool, limit: int | None
    ) -> None:
        self.timeline = residency.timeline
        self.history = residency.history
        self.residency = residency
        self.counters = residency.counters
        self.check = check
        self.limit = limit
        self.slabs = IntervalMap()
        self.imports = Imports()
        self.visitors = Visitors(residency, foreign)
        self.dropped = deque()
        self.pools = {}
        for device in self.timeline.devices:
            for kind in ("device", "host", STAGING):
                self.pools[device, kind] = Pool(kind, device, 0, 1)
            granularity = residency.slab_granularity(device)
            self.pools[device, "shared"] = Pool("shared", device, residency.page_size, granularity)
        self.staging = {device: self.pools[device, STAGING] for device in self.timeline.devices}
        self.has_warned_of_atomics = False
        self._busy = {}
        self._busy_bytes = self._busy_adopted = self._quarantine_bytes = 0
        self._quarantine = deque()
        self._device_bytes = dict.fromkeys(self.timeline.devices, 0)

    def allocate(self, pool: Pool, nbytes: int, owner: object) -> Allocation:
        chunk: Chunk | None
        assert self.timeline.section.is_held()
        self.collect()
        size_class = pool.class_for(nbytes + _RED_ZONE * self.check)
        if not size_class.unused and self._busy:
            self.reclaim(False)
        chunk = size_class.unused.pop() if size_class.unused else pool.carve(size_class)
        if chunk is None:
            chunk = self._grow(pool, size_class, nbytes)
        chunk.end = chunk.address + nbytes
        chunk.state = LIVE
        chunk.task = self.timeline.task_ticket()
        self.counters.live_allocations += not chunk.slab.is_staging
        allocation: Allocation = Allocation.__new__(Allocation)
        allocation.chunk = chunk
        allocation.owner = owner
        allocation.pointees = allocation.origins = None
        allocation.points_inward = False
        if chunk.placement is not None:
            if not chunk.placement.is_fresh:
                self.residency.admit(chunk)
        elif not (chunk.slab.is_device or chunk.slab.is_on_host):
            self.residency.admit(chunk)
        if self.check:
            self.timeline.python().describe_allocation(chunk.address, nbytes, True)
        return allocation

    def adopt(self, chunk: Chunk, keeper: object) -> None:
        """Tracks memory that `keeper` owns, until the chunk is dropped and its work is done."""
        slab = chunk.slab
        slab.keeper = keeper
        slab.chunks.append(chunk)
        shield()
        if slab.is_import:
            self.has_imported = True
            self.imports.add(chunk, self.history.ledger_of(chunk))
        self._register(slab)
        if self.check and not slab.is_import:
            self.timeline.python().describe_allocation(chunk.address, chunk.nbytes, True)

    def find(self, address: int) -> Chunk | None:
        """The live allocation that an address falls in."""
        chunk: Chunk
        slab: Slab | None = self.slabs.find(address)
        if slab is None or slab.is_staging:
            if not self.imports.chunks:
                return None
            shield()
            return self.imports.find(address)
        index = (address - slab.address) // slab.chunk_size
        if index >= len(slab.chunks):
            return None
        chunk = slab.chunks[index]
        return chunk if chunk.state == LIVE and address < chunk.end else None

    def knows(self, start: int, end: int) -> bool:
        """Whether any of a range is the context's own, or imported."""
        if self.imports.chunks and self.imports.groups.overlaps(start, end):
            return True
        return self.slabs.overlaps(start, end)

    def has_room(self, device: Device, nbytes: int) -> bool:
        if self.limit is None:
            return True
        return self._device_bytes[device] + self.residency.device_bytes() + nbytes <= self.limit

    def collect(self) -> None:
        """Looks at what finalisers have dropped. Does not call the driver."""
        chunk: Chunk
        self.residency.drain_closed_views()
        while self.dropped:
            chunk = self.dropped.popleft()
            if chunk.state != VIEWED:
                is_pooled = chunk.slab.size_class is not None and not chunk.slab.is_staging
                self.counters.live_allocations -= is_pooled
            if chunk.is_viewed():
                chunk.state = VIEWED  # and it is dropped again with its last view
            else:
                self._file(chunk, self.history.users(chunk, chunk.address, chunk.end, WRITE, True))

    def reclaim(self, asks_driver: bool) -> None:
        """Takes back the dropped chunks whose work has finished."""
        stream: Stream
        busy: _Busy
        for stream in list(self._busy):
            waiting = self._busy[stream]
            while waiting:
                busy = waiting[0]
                if asks_driver and stream.poll(busy.number):
                    have_finished(busy.needs)
                if busy.number > stream.completed:
                    break
                waiting.popleft()
                self._busy_bytes -= busy.chunk.end - busy.chunk.address
                self._busy_adopted -= busy.chunk.slab.size_class is None
                self._file(busy.chunk, busy.needs)
            if not waiting:
                del self._busy[stream]

    def give_back(self) -> None:
        """Lets go of dropped memory, and so of the modules and libraries that own some of it."""
        self.collect()
        if self._busy:
            self.reclaim(self._busy_adopted > 0)

    def trim(self, kinds: tuple[str, ...]) -> int:
        """Gives unused slabs back to the driver, which may wait for the device."""
        pool: Pool
        slab: Slab
        shield()
        self.visitors.tidy()
        for pool in self.staging.values():
            pool.scratch = None
        self.collect()
        self.reclaim(True)
        while self._quarantine:
            self._end_quarantine()
        slabs = []
        for pool in self.pools.values():
            if pool.kind in kinds:
                slabs += pool.take_unused_slabs()
        self._destroy(slabs)
        return sum([slab.nbytes for slab in slabs])

    def free_device_memory(self, may_wait: bool) -> bool:
        """Says whether any was given back. It may wait for the work on dropped arrays."""
        if may_wait:
            self.collect()
            self._wait_for_busy(False)
        return self.trim(("device",)) > 0

    def destroy(self) -> None:
        """Frees every slab that no view shows."""
        pool: Pool
        slab: Slab
        shield()
        self.residency.drain_closed_views()
        for pool in self.pools.values():
            pool.classes = {}
            pool.scratch = None
        self._busy = {}
        slabs = self.slabs.values() + [chunk.slab for chunk in self.imports.chunks]
        self._destroy([slab for slab in slabs if not any(map(Chunk.is_viewed, slab.chunks))])

    def _file(self, chunk: Chunk, needs: Needs) -> None:
        point: Point
        has_failed = False
        for point in needs.points:
            if point.number > point.track.completed:
                busy: _Busy = _Busy.__new__(_Busy)
                busy.chunk = chunk
                busy.needs = needs
                busy.number = point.number
                waiting = self._busy.get(stream_of(point))
                if waiting is None:
                    waiting = self._busy[stream_of(point)] = deque()
                waiting.append(busy)
                self._busy_bytes += chunk.end - chunk.address
                self._busy_adopted += chunk.slab.size_class is None
                return
            has_failed |= point.track.failures is not None
        self._recycle(chunk, has_failed)

    def _wait_for_busy(self, only_oldest: bool) -> None:
        busy: _Busy
        needs = no_needs()
        for waiting in self._busy.values():
            for busy in waiting:
                needs.merge(busy.needs)
                if only_oldest:
                    break
        wait_for(decided_part(needs))
        self.timeline.check_open()
        self.reclaim(True)

    def _recycle(self, chunk: Chunk, has_failed: bool) -> None:
        slab = chunk.slab
        if chunk.claim is not None and chunk in self.visitors.counts:
            shield()
            self.visitors.forget(chunk)
        chunk.is_published = False
        # A ledger of finished commands orders nothing, and saves the next allocation making one.
        if has_failed or chunk.claim is not None or slab.size_class is None:
            chunk.ledger = None
        chunk.exposures = chunk.claim = None
        if slab.size_class is None:
            self._unregister(slab)
        elif not self.check:
            chunk.state = UNUSED
            slab.size_class.unused.append(chunk)
        else:
            self._quarantine.append(chunk)
            self._quarantine_bytes += chunk.nbytes
            while (
                len(self._quarantine) > _QUARANTINE_CHUNKS
                or self._quarantine_bytes > _QUARANTINE_BYTES
            ):
                self._end_quarantine()
        if self.check and not slab.is_import:
            self.timeline.python().describe_allocation(chunk.address, chunk.nbytes, False)

    def _end_quarantine(self) -> None:
        chunk: Chunk = self._quarantine.popleft()
        assert chunk.slab.size_class is not None
        self._quarantine_bytes -= chunk.nbytes
        chunk.state = UNUSED
        chunk.slab.size_class.unused.append(chunk)

    def _grow(self, pool: Pool, size_class: SizeClass, requested: int) -> Chunk:
        self.reclaim(True)
        if size_class.unused:
            return size_class.unused.pop()
        shield()
        capacity = self._capacity(pool)
        if requested > capacity:
            raise AllocationError(
                f"{requested:,} bytes of {pool.kind} memory are more than the {capacity:,} "
                f"that {pool.device.selector} can have"
            )
        if self._busy_bytes > _MAX_BUSY_BYTES:
            self._wait_for_busy(True)
        elif pool.unused_bytes() > capacity // 8 and self.timeline.is_idle():
            self.trim((pool.kind,))
        slab = pool.plan_slab(size_class)
        remedy = 0
        while not size_class.unused:
            try:
                self._create(slab)
            except AllocationError as error:
                problem = f"no room for {requested:,} bytes of {pool.kind} memory: {error}"
            else:
                size_class.slabs.append(slab)
                chunk = pool.carve(size_class)
                assert chunk is not None
                return chunk
            remedy = self._relieve_pressure(pool, remedy)
            if remedy < 0:
                raise AllocationError(problem)
        self.timeline.check_open()
        return size_class.unused.pop()

    def _relieve_pressure(self, pool: Pool, remedy: int) -> int:
        """Frees some memory, the cheapest first. Gives the next remedy, or -1 if none was left."""
        if remedy == 0:
            self._wait_for_busy(False)
        elif remedy == 1:
            self.trim((*KINDS, STAGING))
        elif remedy == 2:
            if pool.kind == "device" and self.residency.make_room():
                return remedy
            self.timeline.section.pause()
            try:
                gc.collect()  # arrays that point to each other
            finally:
                self.timeline.section.resume()
            self.collect()
            self._wait_for_busy(False)
            self.trim((*KINDS, STAGING))
        else:
            return -1
        return remedy + 1

    def _capacity(self, pool: Pool) -> int:
        host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        total = info_of(pool.device).total_memory
        if pool.kind == "device":
            return min(total or host, self.limit or 2**62)
        if pool.kind == "shared" and self.residency.memory == "managed":
            return max(host, total)
        return host

    def _create(self, slab: Slab) -> None:
        self.timeline.check_open()
        if slab.kind == "shared":
            self.residency.create_slab(slab)
        else:
            if slab.is_device and not self.has_room(slab.device, slab.nbytes):
                raise AllocationError(f"the memory limit is {self.limit:,} bytes")
            request = (index_of(slab.device), _memory(slab), slab.nbytes)
            self._device_bytes[slab.device] += slab.nbytes * slab.is_device
            try:
                slab.address = self.timeline.call_unlocked("allocate", *request)
            except BaseException:
                self._device_bytes[slab.device] -= slab.nbytes * slab.is_device
                raise
        self.counters.driver_allocations += 1
        self._register(slab)
        if self.timeline.refusal is not None:  # another thread closed the context meanwhile
            self._destroy([slab])
            self.timeline.check_open()

    def _register(self, slab: Slab) -> None:
        slab.dropped = self.dropped
        if not slab.is_import:
            self.slabs.add(slab.address, slab.address + slab.nbytes, slab)
        if slab.is_read_only:
            slab.reviewed_modes = WRITE
        elif slab.is_on_host and not (slab.is_staging or self.has_warned_of_atomics):
            for device in self.timeline.devices:
                if HOST_ATOMICS not in device.capabilities:
                    slab.reviewed_modes = self.history.everything.slab.reviewed_modes = ATOMIC

    def _unregister(self, slab: Slab) -> None:
        shield()
        if slab.is_import:
            self.imports.remove(slab.chunks[0])
        else:
            self.slabs.remove(slab.address)
        self.timeline.section.discard(slab.keeper)
        slab.keeper = slab.dropped = None
        if slab.size_class is None:
            slab.chunks = []

    def _destroy(self, slabs: list[Slab]) -> None:
        slab: Slab
        for slab in slabs:
            self._unregister(slab)
        for slab in slabs:
            if slab.size_class is not None and slab.kind == "shared":
                self.residency.destroy_slab(slab)
            elif slab.size_class is not None:
                self.timeline.call_unlocked(
                    "free", index_of(slab.device), _memory(slab), slab.address
                )
                self._device_bytes[slab.device] -= slab.nbytes * slab.is_device
            slab.chunks = []


def _memory(slab: Slab) -> Any:
    return "device" if slab.is_device else "pinned"
