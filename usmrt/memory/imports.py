"""Imported memory, whose ranges may repeat and overlap.

Each import is a block of its own, with its own keeper and its own right to write. Blocks that
overlap form a group and share one list of accesses, so commands on them are ordered as they
are on slices of one array. Every method needs the lock.
"""

from __future__ import annotations

from dataclasses import dataclass

from ..support.intervals import IntervalMap
from .block import LIVE, Block, token


@dataclass(slots=True, eq=False)
class _Group:
    start: int
    aliases: list[Block]  # a token that keeps the accesses, then the blocks still in use
    count: int  # dropped blocks included, until their work has finished


class Imports:
    def __init__(self) -> None:
        self._groups: IntervalMap[_Group] = IntervalMap()
        self.blocks: set[Block] = set()

    def add(self, block: Block) -> None:
        start, end = block.address, block.end
        group = _Group(start, [token(), block], 1)
        for low, high, old in self._groups.overlapping(start, end):
            self._groups.remove(low)
            start, end = min(start, low), max(end, high)
            block.accesses += old.aliases[0].accesses
            group.aliases += [alias for alias in old.aliases if alias.state == LIVE]
            group.count += old.count
        for alias in group.aliases:
            alias.accesses = block.accesses
            alias.slab.aliases = group.aliases
        group.start = start
        self._groups.add(start, end, group)
        self.blocks.add(block)

    def remove(self, block: Block) -> None:
        group = self._groups.find(block.address)
        assert group is not None
        if block in group.aliases:
            group.aliases.remove(block)
        self.blocks.remove(block)
        group.count -= 1
        if not group.count:
            self._groups.remove(group.start)

    def find(self, address: int) -> Block | None:
        """The largest live import that an address falls in."""
        group = self._groups.find(address)
        blocks = [b for b in group.aliases if b.state == LIVE] if group else []
        holders = (block for block in blocks if block.address <= address < block.end)
        return max(holders, key=lambda block: block.nbytes, default=None)
