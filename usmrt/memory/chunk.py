"""The records behind an allocation.

A slab is one driver allocation, cut into equal chunks. A chunk outlives the allocations that
it serves. An `Allocation` is the user's claim on a chunk, and dropping it gives the chunk back.
"""

from __future__ import annotations

import weakref
from collections import deque
from typing import Any, Final, Literal, final

from ..adapter import Mirror
from ..device import Device
from ..support.markers import short_lived
from .ledger import Ledger

Kind = Literal["shared", "device", "host"]
KINDS = ("shared", "device", "host")

# A chunk's state.
UNUSED: Final = 0
LIVE: Final = 1
DROPPED: Final = 2  # freed, but queued work may still use it
VIEWED: Final = 3  # freed, but a view still shows it


class Placement:
    """Where shared memory is, as far as a launch needs to know.

    `readable_on` and `writable_on` name the device, or the one stream, on which a kernel needs
    no preparation. While `is_fresh`, the memory can serve a new allocation as it is.
    """

    readable_on: object
    writable_on: object
    is_fresh: bool

    def __init__(self) -> None:
        self.readable_on = self.writable_on = None
        self.is_fresh = False

    def unsettle(self) -> None:
        self.readable_on = self.writable_on = None


@final
class SizeClass:
    """One pool's chunks of one size."""

    chunk_size: int
    unused: list[Chunk]
    slabs: list[Slab]
    chunk_count: int

    def __init__(self, chunk_size: int) -> None:
        self.chunk_size = chunk_size
        self.unused = []
        self.slabs = []
        self.chunk_count = 0


@final
class Slab:
    address: int
    nbytes: int
    chunk_size: int
    kind: str
    device: Device
    dropped: deque[Chunk] | None  # the context's; finalisers append to it, without the lock
    size_class: SizeClass | None  # None for memory that usmrt does not own
    keeper: object  # keeps such memory alive
    mirror: Mirror | None
    is_device: bool
    is_staging: bool
    is_on_host: bool  # and never moves
    is_import: bool  # another library's, which may overlap other imports
    is_read_only: bool
    reviewed_modes: int  # a kernel that uses it in these modes needs a closer look
    home: Device | None  # if set, so does a command on another device
    chunks: list[Chunk]

    def __init__(self, nbytes: int, chunk_size: int, kind: str, device: Device) -> None:
        self.address = self.reviewed_modes = 0
        self.nbytes = nbytes
        self.chunk_size = chunk_size
        self.kind = kind
        self.device = device
        self.dropped = self.size_class = self.keeper = self.mirror = None
        self.is_device = kind == "device"
        self.is_staging = kind == "staging"
        self.is_on_host = kind == "host" or self.is_staging
        self.is_import = self.is_read_only = False
        self.home = device if self.is_device else None
        self.chunks = []


@final
class Chunk:
    slab: Slab
    address: int
    end: int
    state: int
    ledger: Ledger | None
    placement: Placement | None  # only memory that migrates has one
    exposures: dict[tuple[int, int] | None, int] | None
    """Ranges that the host can touch unseen, with their view counts. None is `.ptr`."""
    claim: weakref.ref[Allocation] | None  # set once a pointer to it may be stored
    is_published: bool  # the host knows its address
    task: int  # the ticket of the host task that allocated it, or 0

    def __init__(self, slab: Slab, address: int) -> None:
        self.slab = slab
        self.address = self.end = address
        self.state = UNUSED
        self.ledger = self.placement = self.exposures = self.claim = None
        self.is_published = False
        self.task = 0

    @property
    def nbytes(self) -> int:
        return self.end - self.address

    def allocation(self) -> Allocation | None:
        return None if self.claim is None else self.claim()

    def is_viewed(self) -> bool:
        return self.exposures is not None and any(self.exposures)

    def exposed_ranges(self) -> list[tuple[int, int]]:
        return [span or (self.address, self.end) for span in self.exposures or ()]


def lone_chunk(address: int, nbytes: int, kind: str, device: Any) -> Chunk:
    """A live chunk that is no pool's."""
    chunk = Chunk(Slab(nbytes, nbytes, kind, device), address)
    chunk.slab.address = address
    chunk.end = address + nbytes
    chunk.state = LIVE
    return chunk


def token() -> Chunk:
    """A chunk that names no memory, for commands to be ordered by."""
    return lone_chunk(0, 2**62, "token", None)


class Allocation:
    __weakref__: Any

    chunk: Chunk | None  # None once freed
    owner: object  # of the context, which its arrays keep open
    pointees: dict[int, Allocation] | None  # what its pointer fields keep alive, by their address
    points_inward: bool  # a pointer into itself has been stored, which needs no entry there
    origins: dict[Allocation, tuple[int, int]] | None
    """Allocations that point inward, each with the addresses here that were copied from it."""

    def __init__(self, chunk: Chunk, owner: object) -> None:
        self.chunk = chunk
        self.owner = owner
        self.pointees = self.origins = None
        self.points_inward = False

    def root(self) -> Allocation:
        """The allocation that owns the memory."""
        return self

    def release(self) -> None:
        """Runs in finalisers too, so it takes no lock and calls no driver."""
        chunk = self.chunk
        if chunk is not None:
            self.chunk = None
            chunk.state = DROPPED
            if chunk.slab.dropped is not None:
                chunk.slab.dropped.append(chunk)

    def __del__(self) -> None:
        self.release()

    def free(self) -> None:
        """The user's own release. Needs the section."""
        if self.chunk is not None and not self.chunk.is_viewed():
            self.pointees = self.origins = None  # with no view, nothing can follow its pointers
        self.release()

    def publish(self) -> None:
        """Lets a pointer to this allocation, stored in another, keep it alive."""
        if self.chunk is not None:
            self.chunk.is_published = True
            self.make_findable()

    def make_findable(self) -> None:
        """Lets its address lead back to it."""
        if self.chunk is not None and self.chunk.claim is None:
            self.chunk.claim = weakref.ref(self.root())


@final
@short_lived
class Use:
    """What a command touches, and how."""

    chunk: Chunk
    start: int
    end: int
    mode: int
    allocation: Allocation | None  # if known: a graph keeps it, and freeing it is an error


def new_use(chunk: Chunk, start: int, end: int, mode: int, allocation: Allocation | None) -> Use:
    use: Use = Use.__new__(Use)
    use.chunk = chunk
    use.start = start
    use.end = end
    use.mode = mode
    use.allocation = allocation
    return use


def whole(chunk: Chunk, mode: int) -> Use:
    return new_use(chunk, chunk.address, chunk.end, mode, None)
