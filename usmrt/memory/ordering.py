"""Which earlier commands a new one must follow, from the bytes that each reads and writes."""

from __future__ import annotations

from collections.abc import Iterable

from ..streams.lane import Lane, Needs, require
from .block import INITIALISE, Access, Block, Use, token

_MAX_ACCESSES = 64  # for one block; older ones are then merged, which only adds order

ONGOING = 2**62
"""The number of an access by another library, which stands for all that its stream holds."""


class History:
    """The accesses of one context's queued commands. Every method needs the lock."""

    __slots__ = ("lanes", "outside", "imported", "everything")

    def __init__(self, lanes: list[Lane]) -> None:
        self.lanes = lanes
        self.outside: list[Lane] = []  # default streams, on which other libraries work
        self.imported: Iterable[Block] = ()  # other libraries' memory, which no adapter knows
        self.everything = token()
        """An indirect kernel writes this block, which stands for all the others."""

    def conflicts(self, uses: Iterable[Use], with_visitors: bool = True) -> Needs:
        """The commands that write what these uses read, or touch what they write."""
        needs: Needs = {}
        for block, start, end, mode in uses:
            if block is self.everything:
                needs.update((lane, lane.touched) for lane in self.lanes if lane.touched)
                break
            for access in block.accesses + self.everything.accesses:
                is_later = access.number > needs.get(access.lane, 0)
                if is_later and (mode or access.mode) and access.start < end and start < access.end:
                    needs[access.lane] = access.number
        for lane in self.outside:
            if not with_visitors:
                needs.pop(lane, None)
            elif needs.get(lane) == ONGOING:
                needs[lane] = lane.submitted = lane.submitted + 1
        return needs

    def matching(self, blocks: Iterable[Block], start: int, end: int, mode: int) -> Needs:
        """The commands that use the range, in any of the blocks, with this mode bit."""
        needs: Needs = {}
        for block in blocks:
            for access in block.accesses:
                if access.mode & mode and access.start < end and start < access.end:
                    require(needs, access.lane, access.number)
        return needs

    def initialisers(self, uses: Iterable[Use]) -> Needs:
        """All that an any-order launch follows unasked."""
        needs: Needs = {}
        for block, start, end, _ in uses:
            if block is self.everything:
                block_needs = {lane: lane.initialised for lane in self.lanes}
            else:
                block_needs = self.matching([block], start, end, INITIALISE)
            for lane, number in block_needs.items():
                require(needs, lane, number)
        return needs

    def record(self, uses: Iterable[Use], lane: Lane, number: int) -> None:
        for block, start, end, mode in uses:
            lane.touched = number
            if mode & INITIALISE:
                lane.initialised = number
            for access in block.accesses:
                is_alike = access.lane is lane and access.mode == mode
                if is_alike and access.start == start and access.end == end:
                    access.number = number
                    break
            else:
                add_access(block, lane, number, start, end, mode)


def add_access(block: Block, lane: Lane, number: int, start: int, end: int, mode: int) -> None:
    # A finished access is kept while its lane has an error, which a read must still raise.
    kept = [old for old in block.accesses if old.number > old.lane.completed or old.lane.failures]
    if len(kept) >= _MAX_ACCESSES:
        kept = _merged(kept[: _MAX_ACCESSES // 2]) + kept[_MAX_ACCESSES // 2 :]
    block.accesses = (*kept, Access(lane, number, start, end, mode))
    for alias in block.slab.aliases:
        alias.accesses = block.accesses


def _merged(accesses: list[Access]) -> list[Access]:
    hulls: dict[object, Access] = {}
    for access in accesses:
        key = access if access.number == ONGOING else (access.lane, access.mode)
        hull = hulls.setdefault(key, access)
        hull.number = max(hull.number, access.number)
        hull.start = min(hull.start, access.start)
        hull.end = max(hull.end, access.end)
    return list(hulls.values())
