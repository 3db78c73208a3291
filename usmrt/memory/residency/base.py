"""What the kinds of migration have in common. Alone, it is `migration="none"`."""

from __future__ import annotations

from collections import deque
from typing import Literal, final

from ...adapter import Advice, Memory
from ...device import Device, index_of
from ...streams.needs import Needs
from ...streams.stream import Stream
from ...streams.timeline import Timeline
from ..chunk import UNUSED, VIEWED, Chunk, Placement, Slab, Use
from ..ordering import History

Policy = Literal["needed", "always", "never"]
POLICIES = ("needed", "always", "never")


@final
class Counters:
    """The running figures behind `Stats`."""

    launches: int
    prefetches: int
    prefetched_bytes: int
    migrated_bytes: int
    live_allocations: int
    driver_allocations: int

    def __init__(self) -> None:
        self.launches = self.prefetches = self.prefetched_bytes = self.migrated_bytes = 0
        self.live_allocations = self.driver_allocations = 0

    def count_prefetch(self, nbytes: int) -> None:
        self.prefetches += 1
        self.prefetched_bytes += nbytes
        self.migrated_bytes += nbytes


class Residency:
    """Shared memory is pinned host memory, and stays where it is.

    Every method needs the section. Those that take a stream run while its command is being
    decided, and what they add to its preparations goes ahead of the command. They, and those
    for the host, may let other threads in while they wait.
    """

    memory: Memory
    page_size: int  # the unit of migration, where neighbours can disturb each other
    timeline: Timeline
    history: History
    counters: Counters
    policy: Policy
    closed_views: deque[tuple[Chunk, int, int]]  # finalisers append
    everything: Placement  # of all allocations at once, for indirect kernels

    def __init__(self, timeline: Timeline, policy: Policy) -> None:
        self.memory = "pinned"
        self.page_size = 0
        self.timeline = timeline
        self.history = History(None)
        self.counters = Counters()
        self.policy = policy
        self.closed_views = deque()
        self.everything = Placement()

    def slab_granularity(self, device: Device) -> int:
        return 1

    def create_slab(self, slab: Slab) -> None:
        """Gives the slab its memory and its address."""
        request = (index_of(slab.device), self.memory, slab.nbytes)
        slab.address = self.timeline.call_unlocked("allocate", *request)
        slab.is_on_host = self.memory == "pinned"

    def destroy_slab(self, slab: Slab) -> None:
        self.timeline.call_unlocked("free", index_of(slab.device), self.memory, slab.address)

    def make_room(self) -> bool:
        """Gives some device memory back, or gets closer to that. False if none can be."""
        return False

    def device_bytes(self) -> int:
        """The device memory that shared allocations hold under usmrt's control."""
        return 0

    def admit(self, chunk: Chunk) -> None:
        """The chunk begins a new allocation."""

    def is_zeroed(self, chunk: Chunk) -> bool:
        """Whether an allocation that has just begun is known to hold zeros."""
        return False

    def protect_atomics(self, use: Use) -> bool:
        """Readies shared memory for a FRAGILE use. False if its atomics may still be lost."""
        return True

    def before_kernel(self, stream: Stream, uses: list[Use]) -> None:
        """Brings what a kernel can reach to its device."""

    def before_transfer(self, stream: Stream, uses: list[Use]) -> None:
        """Prepares for a copy or a fill."""

    def prefetch(self, stream: Stream, chunk: Chunk) -> None:
        """The user's own prefetch, which is made under any policy."""

    def advise(self, stream: Stream, use: Use, advice: Advice) -> None:
        """A hint, which only a migrating driver can take."""

    def doubt_preparations(self) -> None:
        """The driver refused a command, and so its preparations may not all have been made."""

    def fetch_behind(self, use: Use, needs: Needs) -> None:
        """The host will read a range once it has waited for the needs, to which this may add."""

    def before_host(self, chunk: Chunk, start: int, end: int, writes: bool, reads: bool) -> None:
        """The host is about to touch a range, having waited for the commands on it."""

    def after_wait(self) -> None:
        """The user has learnt that some work has finished."""

    def on_pointer_read(self, chunk: Chunk) -> None:
        """From now on the host may touch the chunk unseen. Work on it may still be queued."""

    def begin_visit(self, chunk: Chunk) -> None:
        """From now on another library may touch the chunk unseen, on its device."""

    def end_visit(self, chunk: Chunk) -> None:
        """That library has let go, and what it wrote must not be lost."""

    def forget_visit(self, chunk: Chunk) -> None:
        """The visit, or the allocation, is over."""

    def after_host_write(self, chunk: Chunk) -> None:
        """The host has stored to the chunk, through usmrt."""

    def expose(self, chunk: Chunk, span: tuple[int, int] | None) -> None:
        self.drain_closed_views()
        if chunk.exposures is None:
            chunk.exposures = {}
        chunk.exposures[span] = chunk.exposures.get(span, 0) + 1

    def drain_closed_views(self) -> None:
        chunk: Chunk
        while self.closed_views:
            chunk, start, end = self.closed_views.popleft()
            assert chunk.exposures is not None
            chunk.exposures[start, end] -= 1
            if not chunk.exposures[start, end]:
                del chunk.exposures[start, end]
                chunk.exposures = chunk.exposures or None
                is_last = chunk.state == VIEWED and not chunk.is_viewed()
                if is_last and chunk.slab.dropped is not None:
                    chunk.slab.dropped.append(chunk)


def is_ready(use: Use, stream: Stream) -> bool:
    """Whether the stream can use the memory so with no preparation."""
    placement = use.chunk.placement
    if placement is None:
        return True
    place = placement.writable_on if use.mode else placement.readable_on
    return place is stream or place is stream.device


def are_ready(uses: list[Use], stream: Stream) -> bool:
    use: Use
    for use in uses:
        if not is_ready(use, stream):
            return False
    return True


def in_use(chunks: list[Chunk]) -> list[Chunk]:
    """The chunks that a queued kernel may reach: live ones, and dropped ones not yet reused."""
    chunk: Chunk
    found = []
    for chunk in chunks:
        if chunk.state != UNUSED:
            found.append(chunk)
    return found
