"""The records behind an allocation.

A slab is one driver allocation, cut into equal blocks. A block outlives the allocations that
it serves. An `Allocation` is the user's claim on a block, and dropping it gives the block back.
"""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..adapter import Mirror
from ..device import Device
from ..streams.lane import Lane

KINDS = ("shared", "device", "host")

# How a command uses a range. Every mode but READ includes WRITE.
READ = 0
WRITE = 1
ATOMIC = 2
INITIALISE = 4  # by `zeros` or `asarray`, which give no event to depend on

# A block's state.
UNUSED = 0
LIVE = 1
DROPPED = 2  # freed, but queued work or a view may still hold it


@dataclass(slots=True, eq=False)
class Access:
    """The latest command of one lane that uses these bytes in this way."""

    lane: Lane
    number: int
    start: int
    end: int
    mode: int


class Placement:
    """Where shared memory is, as far as a launch needs to know.

    `readable_on` and `writable_on` name the device, or the one lane, on which a kernel needs
    no preparation. While `is_fresh`, the memory can serve a new allocation as it is.
    """

    __slots__ = ("readable_on", "writable_on", "is_fresh")

    def __init__(self) -> None:
        self.readable_on: Device | Lane | None = None
        self.writable_on: Device | Lane | None = None
        self.is_fresh = False

    def unsettle(self) -> None:
        self.readable_on = self.writable_on = None


@dataclass(slots=True, eq=False)
class SizeClass:
    """One pool's blocks of one size."""

    block_size: int
    unused: list[Block] = field(default_factory=list)
    slabs: list[Slab] = field(default_factory=list)
    block_count: int = 0


@dataclass(slots=True, eq=False)
class Slab:
    address: int
    nbytes: int
    block_size: int
    kind: str
    device: Device
    dropped: deque[Block]  # the context's; finalisers append to it, without the lock
    size_class: SizeClass | None = None  # None for memory that usmrt does not own
    keeper: object = None  # keeps such memory alive
    mirror: Mirror | None = None
    is_read_only: bool = False
    reviewed_modes: int = 0  # a launch that uses it in these modes takes the Python path
    home: Device | None = None  # if set, so does a launch on another device
    blocks: list[Block] = field(default_factory=list)
    aliases: Sequence[Block] = ()  # only an import has any: the blocks that share its accesses


class Block:
    __slots__ = (
        "slab", "address", "nbytes", "state", "accesses", "placement", "exposures", "owner",
    )  # fmt: skip

    def __init__(self, slab: Slab, address: int) -> None:
        self.slab = slab
        self.address = address
        self.nbytes = 0
        self.state = UNUSED
        self.accesses: tuple[Access, ...] = ()
        self.placement: Placement | None = None  # only memory that migrates has one
        self.exposures: dict[tuple[int, int] | None, int] | None = None
        """Ranges that the host can touch unseen, with their view counts. None is `.ptr`."""
        self.owner: weakref.ref[Allocation] | None = None  # set once its address is known

    @property
    def end(self) -> int:
        return self.address + self.nbytes

    def exposed_ranges(self) -> list[tuple[int, int]]:
        return [span or (self.address, self.end) for span in self.exposures or ()]


Use = tuple[Block, int, int, int]
"""What a command touches: a block, a range of addresses in it, and a mode."""


def whole(block: Block, mode: int) -> Use:
    return block, block.address, block.end, mode


def token() -> Block:
    """A block that names no memory, for commands to be ordered by."""
    nowhere: Any = None
    block = Block(Slab(0, 0, 0, "token", nowhere, deque()), 0)
    block.nbytes = 2**62
    return block


class Allocation:
    __slots__ = ("block", "context", "held", "__weakref__")

    def __init__(self, block: Block, context: Any) -> None:
        self.block: Block | None = block  # None once freed
        self.context = context  # kept open by its arrays
        self.held: dict[int, Allocation] | None = None
        """What the pointer fields in this allocation point to, by the field's address."""

    @property
    def root(self) -> Allocation:
        """The allocation that owns the memory."""
        return self

    def release(self) -> None:
        """Runs in finalisers too, so it takes no lock and calls no driver."""
        block, self.block = self.block, None
        if block is not None:
            block.state = DROPPED
            block.slab.dropped.append(block)

    __del__ = release

    def free(self) -> None:
        """The user's own release. Needs the lock."""
        if self.block is not None and not any(self.block.exposures or ()):
            self.held = None  # with no view left, nothing can follow its pointers
        self.release()

    def publish(self) -> None:
        """Lets a pointer to this allocation, stored in another, keep it alive."""
        if self.block is not None and self.block.owner is None:
            self.block.owner = weakref.ref(self.root)
