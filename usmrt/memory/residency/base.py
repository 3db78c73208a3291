"""What the kinds of migration have in common. Alone, it is `migration="none"`."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from ...adapter import Advice, Memory
from ...device import Device
from ...streams.lane import Lane
from ...streams.timeline import Timeline
from ..block import UNUSED, Block, Placement, Slab, Use
from ..ordering import History
from ..stats import Stats

POLICIES = ("needed", "always", "never")


class Residency:
    """Shared memory is pinned host memory, and stays where it is.

    Every method needs the lock. Those that take a lane run while its command is being issued:
    after the command's event waits, and before the command itself.
    """

    memory: Memory = "pinned"
    page_size = 0  # the unit of migration, where neighbours can disturb each other

    def __init__(self, timeline: Timeline, history: History, stats: Stats, policy: str) -> None:
        self.timeline = timeline
        self.adapter = timeline.adapter
        self.history = history
        self.stats = stats
        self.policy = policy
        self.closed_views: deque[tuple[Block, int, int]] = deque()  # finalisers append
        self.everything = Placement()  # of all allocations at once, for indirect kernels

    def slab_granularity(self, device: Device) -> int:
        return 1

    def create_slab(self, slab: Slab) -> None:
        """Gives the slab its memory and its address."""
        slab.address = self.adapter.allocate(slab.device._index, self.memory, slab.nbytes)

    def destroy_slab(self, slab: Slab) -> None:
        self.adapter.free(slab.device._index, self.memory, slab.address)

    def make_room(self, device: Device, nbytes: int) -> bool:
        """Gives some device memory back, if any can be. Says whether it did."""
        return False

    def device_bytes(self) -> int:
        """The device memory that shared allocations hold under usmrt's control."""
        return 0

    def admit(self, block: Block) -> None:
        """The block begins a new allocation."""

    def before_kernel(self, lane: Lane, uses: Sequence[Use]) -> None:
        """Brings what a kernel can reach to its device."""

    def before_transfer(self, lane: Lane, uses: Sequence[Use]) -> None:
        """Prepares for a copy or a fill."""

    def prefetch(self, lane: Lane, block: Block) -> None:
        """The user's own prefetch, which is made under any policy."""

    def advise(self, lane: Lane, use: Use, advice: Advice) -> None:
        """A hint, which only a migrating driver can take."""

    def before_host(self, block: Block, start: int, end: int, writes: bool, reads: bool) -> None:
        """The host is about to touch a range that no queued command conflicts on."""

    def after_wait(self) -> None:
        """The user has learnt that some work has finished."""

    def on_pointer_read(self, block: Block) -> None:
        """From now on the host may touch the block unseen. Work on it may still be queued."""

    def begin_visit(self, block: Block) -> None:
        """From now on another library may touch the block unseen, on its device."""

    def end_visit(self, block: Block) -> None:
        """That library has let go, and what it wrote must not be lost."""

    def forget_visit(self, block: Block) -> None:
        """The visit, or the allocation, is over."""

    def after_host_write(self, block: Block) -> None:
        """The host has stored to the block, through usmrt."""

    def expose(self, block: Block, span: tuple[int, int] | None) -> None:
        self.drain_closed_views()
        if block.exposures is None:
            block.exposures = {}
        block.exposures[span] = block.exposures.get(span, 0) + 1

    def drain_closed_views(self) -> None:
        while self.closed_views:
            block, start, end = self.closed_views.popleft()
            assert block.exposures is not None
            block.exposures[start, end] -= 1
            if not block.exposures[start, end]:
                del block.exposures[start, end]
            block.exposures = block.exposures or None

    def count_prefetch(self, nbytes: int) -> None:
        self.stats.prefetches += 1
        self.stats.prefetched_bytes += nbytes
        self.stats.migrated_bytes += nbytes


def unready(uses: Sequence[Use], lane: Lane) -> set[Block]:
    """The blocks that need some preparation before this lane uses them so."""
    ready = (lane, lane.device)
    return {
        block
        for block, _, _, mode in uses
        if (placement := block.placement) is not None
        and (placement.writable_on if mode else placement.readable_on) not in ready
    }


def in_use(blocks: Sequence[Block]) -> list[Block]:
    """The blocks that a queued kernel may reach: live ones, and dropped ones not yet reused."""
    return [block for block in blocks if block.state != UNUSED]
