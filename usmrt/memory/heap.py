"""A context's memory: its pools, the interval map, and the way back for dropped blocks."""

from __future__ import annotations

import gc
import os
from collections import deque
from collections.abc import Iterator

from ..adapter import HOST_ATOMICS, Memory
from ..device import Device
from ..errors import AllocationError
from ..streams.lane import Lane, Needs, have_finished, issued_part, wait_for
from ..support.intervals import IntervalMap
from .block import ATOMIC, DROPPED, KINDS, LIVE, UNUSED, WRITE, Block, SizeClass, Slab, whole
from .imports import Imports
from .pool import Pool
from .residency.base import Residency
from .visitors import Visitors

STAGING = "staging"  # pinned memory for usmrt's own copies

_RED_ZONE = 64  # in check mode, the gap behind each allocation
_QUARANTINE_BLOCKS = 64  # in check mode, reuse waits, so that a stale pointer is caught
_QUARANTINE_BYTES = 64 << 20
_MAX_BUSY_BYTES = 1 << 30  # dropped, but held by queued work; beyond this, allocation waits


class Heap:
    """Every method needs the lock."""

    __slots__ = (
        "timeline", "adapter", "history", "residency", "stats", "check", "limit", "slabs",
        "pools", "dropped", "has_warned_of_atomics", "_busy", "_busy_bytes", "_viewed",
        "_quarantine", "_device_bytes", "imports", "visitors",
    )  # fmt: skip

    def __init__(self, residency: Residency, check: bool, limit: int | None) -> None:
        self.timeline = residency.timeline
        self.adapter = residency.adapter
        self.history = residency.history
        self.residency = residency
        self.stats = residency.stats
        self.check = check
        self.limit = limit
        self.slabs: IntervalMap[Slab] = IntervalMap()
        self.imports = Imports()
        self.history.imported = self.imports.blocks
        self.visitors = Visitors(residency)
        self.dropped: deque[Block] = deque()
        self.pools = {
            (device, kind): self._make_pool(device, kind)
            for device in self.timeline.devices
            for kind in (*KINDS, STAGING)
        }
        self.has_warned_of_atomics = False
        self._busy: dict[Lane, deque[tuple[Block, Needs]]] = {}  # by a lane that each waits for
        self._busy_bytes = 0
        self._viewed: list[Block] = []  # freed under a live view
        self._quarantine: deque[Block] = deque()
        self._device_bytes = dict.fromkeys(self.timeline.devices, 0)

    def allocate(self, pool: Pool, nbytes: int) -> Block:
        self.collect()
        size_class = pool.class_for(nbytes + _RED_ZONE * self.check)
        if not size_class.unused and self._busy:
            self._reclaim_finished()
        block = size_class.unused.pop() if size_class.unused else pool.carve(size_class)
        block = block or self._grow(pool, size_class, nbytes)
        block.nbytes = nbytes
        block.state = LIVE
        if pool.kind == "shared" and not (block.placement and block.placement.is_fresh):
            self.residency.admit(block)
        if self.check:
            self.adapter.describe_allocation(block.address, nbytes, True)
        return block

    def adopt(
        self,
        address: int,
        nbytes: int,
        kind: str,
        device: Device,
        keeper: object,
        is_read_only: bool = False,
        is_import: bool = False,
    ) -> Block:
        """Tracks memory that `keeper` owns, until the block is dropped and its work is done.

        An import is another library's memory, and may overlap other imports.
        """
        slab = Slab(address, nbytes, nbytes, kind, device, self.dropped, keeper=keeper)
        slab.home = device if kind == "device" else None
        slab.is_read_only = is_read_only
        block = Block(slab, address)
        block.nbytes = nbytes
        block.state = LIVE
        slab.blocks.append(block)
        if is_import:
            self.return_imports()
            self.imports.add(block)
        self._register(slab)
        if self.check and not is_import:
            self.adapter.describe_allocation(address, nbytes, True)
        return block

    def return_imports(self) -> None:
        """Gives their owners the dropped imports whose work has finished."""
        if self.imports.blocks:
            self.collect()
            self._reclaim_finished()

    def find(self, address: int, include_viewed: bool = False) -> Block | None:
        """The live allocation that an address falls in."""
        slab = self.slabs.find(address)
        if slab is None or slab.kind == STAGING:
            return self.imports.find(address)
        index = (address - slab.address) // slab.block_size
        if index >= len(slab.blocks) or address >= slab.blocks[index].end:
            return None
        block = slab.blocks[index]
        return block if block.state == LIVE or (include_viewed and block.exposures) else None

    def live_allocations(self) -> int:
        self.collect()
        pooled = sum(pool.blocks_in_use() for pool in self.pools.values() if pool.kind != STAGING)
        return pooled - sum(
            block.slab.kind != STAGING and block.slab.size_class is not None
            for block in self._on_the_way_back()
        )

    def _is_host_memory(self, slab: Slab) -> bool:
        if slab.kind == "shared":
            return self.residency.memory == "pinned" and slab.mirror is None
        return slab.kind == "host"

    def has_room(self, device: Device, nbytes: int) -> bool:
        if self.limit is None:
            return True
        return self._device_bytes[device] + self.residency.device_bytes() + nbytes <= self.limit

    def collect(self) -> None:
        """Looks at what finalisers have dropped. Does not call the driver."""
        if self._viewed:
            self.dropped.extend(self._viewed)
            self._viewed.clear()
        self.residency.drain_closed_views()
        for _ in range(len(self.dropped)):
            block = self.dropped.popleft()
            if block.exposures and any(block.exposures):
                self._viewed.append(block)
            elif block.slab.kind == STAGING:
                self._hold(block, {access.lane: access.number for access in block.accesses})
            else:
                self._hold(block, self.history.conflicts([whole(block, WRITE)]))

    def trim(self, kinds: tuple[str, ...] = (*KINDS, STAGING)) -> int:
        """Gives unused slabs back to the driver, which may wait for the device."""
        self.visitors.tidy()
        self.collect()
        self._reclaim_finished()
        while self._quarantine:
            self._make_available(self._quarantine.popleft())
        pools = (pool for pool in self.pools.values() if pool.kind in kinds)
        return sum(pool.trim(self._destroy) for pool in pools)

    def free_device_memory(self, may_wait: bool) -> bool:
        """Says whether any was given back. It may wait for the work on dropped arrays."""
        if may_wait:
            self.collect()
            self._wait_for_busy(only_oldest=False)
        return self.trim(("device",)) > 0

    def destroy(self) -> bool:
        """Frees every slab that no view holds. Says whether that was all of them."""
        self.residency.drain_closed_views()
        for slab in (*self.slabs.values(), *(block.slab for block in self.imports.blocks)):
            if not any(any(block.exposures or ()) for block in slab.blocks):
                self._destroy(slab)
        for pool in self.pools.values():
            pool.classes.clear()
            pool.layouts.clear()
        return not self.slabs.values()

    def _make_pool(self, device: Device, kind: str) -> Pool:
        if kind != "shared":
            return Pool(kind, device, self.dropped, 0, 1)
        granularity = self.residency.slab_granularity(device)
        return Pool(kind, device, self.dropped, self.residency.page_size, granularity)

    def _on_the_way_back(self) -> Iterator[Block]:
        yield from self._viewed
        yield from self._quarantine
        for waiting in self._busy.values():
            yield from (block for block, _ in waiting)

    def _hold(self, block: Block, needs: Needs) -> None:
        for lane, number in needs.items():
            if number > lane.completed:
                self._busy.setdefault(lane, deque()).append((block, needs))
                self._busy_bytes += block.nbytes
                return
        self._recycle(block)

    def _reclaim_finished(self) -> None:
        for lane, waiting in list(self._busy.items()):
            while waiting and lane.poll(waiting[0][1][lane]):
                block, needs = waiting.popleft()
                self._busy_bytes -= block.nbytes
                have_finished(needs)
                self._hold(block, needs)
            if not waiting:
                del self._busy[lane]

    def _wait_for_busy(self, only_oldest: bool) -> None:
        for waiting in list(self._busy.values()):
            for _, needs in [waiting[0]] if only_oldest else list(waiting):
                wait_for(issued_part(needs))
        self._reclaim_finished()

    def _recycle(self, block: Block) -> None:
        assert block.state == DROPPED
        self.visitors.forget(block)
        block.accesses = ()
        block.exposures = block.owner = None
        if self.check and not block.slab.aliases:
            self.adapter.describe_allocation(block.address, block.nbytes, False)
        if block.slab.size_class is None:
            self._destroy(block.slab)
        elif not self.check:
            self._make_available(block)
        else:
            self._quarantine.append(block)
            while (
                len(self._quarantine) > _QUARANTINE_BLOCKS
                or sum(held.nbytes for held in self._quarantine) > _QUARANTINE_BYTES
            ):
                self._make_available(self._quarantine.popleft())

    def _make_available(self, block: Block) -> None:
        assert block.slab.size_class is not None
        block.state = UNUSED
        block.slab.size_class.unused.append(block)

    def _grow(self, pool: Pool, size_class: SizeClass, requested: int) -> Block:
        slab = pool.plan_slab(size_class)
        capacity = self._capacity(pool)
        if requested > capacity:
            raise AllocationError(
                f"{requested:,} bytes of {pool.kind} memory are more than the {capacity:,} "
                f"that {pool.device.selector} can have"
            )
        if self._busy_bytes > _MAX_BUSY_BYTES:
            self._wait_for_busy(only_oldest=True)
        elif pool.unused_bytes() > capacity // 8 and self.timeline.is_idle():
            self.trim((pool.kind,))
        remedies = self._relieve_pressure(pool, slab.nbytes)
        while not size_class.unused:
            try:
                self._create(slab)
            except AllocationError as error:
                if not next(remedies, False):
                    message = f"no room for {requested:,} bytes of {pool.kind} memory: {error}"
                    raise AllocationError(message) from None
            else:
                size_class.slabs.append(slab)
                block = pool.carve(size_class)
                assert block is not None
                return block
        return size_class.unused.pop()

    def _relieve_pressure(self, pool: Pool, nbytes: int) -> Iterator[bool]:
        """Each step frees some memory, the cheapest first."""
        self._wait_for_busy(only_oldest=False)
        yield True
        self.trim()
        yield True
        while pool.kind == "device" and self.residency.make_room(pool.device, nbytes):
            yield True
        gc.collect()  # arrays that point to each other
        self.collect()
        self._wait_for_busy(only_oldest=False)
        self.trim()
        yield True

    def _capacity(self, pool: Pool) -> int:
        host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if pool.kind == "device":
            return min(pool.device._info.total_memory or host, self.limit or 2**63)
        if pool.kind == "shared" and self.residency.memory == "managed":
            return max(host, pool.device._info.total_memory)
        return host

    def _create(self, slab: Slab) -> None:
        if slab.kind == "shared":
            self.residency.create_slab(slab)
        else:
            if slab.kind == "device" and not self.has_room(slab.device, slab.nbytes):
                raise AllocationError(f"the memory limit is {self.limit:,} bytes")
            slab.address = self.adapter.allocate(slab.device._index, _memory(slab), slab.nbytes)
            self._device_bytes[slab.device] += slab.nbytes * (slab.kind == "device")
        self.stats.driver_allocations += 1
        self._register(slab)

    def _register(self, slab: Slab) -> None:
        may_lose_atomics = self._is_host_memory(slab) and not all(
            HOST_ATOMICS in device.capabilities for device in self.timeline.devices
        )
        if slab.is_read_only:
            slab.reviewed_modes = WRITE
        elif may_lose_atomics and not self.has_warned_of_atomics:
            slab.reviewed_modes = self.history.everything.slab.reviewed_modes = ATOMIC
        if not slab.aliases:
            self.slabs.add(slab.address, slab.address + slab.nbytes, slab)

    def _destroy(self, slab: Slab) -> None:
        if slab.aliases:
            self.imports.remove(slab.blocks[0])
        else:
            self.slabs.remove(slab.address)
        if slab.size_class is None:
            slab.keeper = None
        elif slab.kind == "shared":
            self.residency.destroy_slab(slab)
        else:
            self.adapter.free(slab.device._index, _memory(slab), slab.address)
            self._device_bytes[slab.device] -= slab.nbytes * (slab.kind == "device")
        slab.blocks.clear()


def _memory(slab: Slab) -> Memory:
    return "device" if slab.kind == "device" else "pinned"
