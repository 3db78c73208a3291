"""Imported memory, whose ranges may repeat and overlap.

Each import is a chunk of its own, with its own keeper and its own right to write. Chunks that
overlap form a group and share one ledger, so commands on them are ordered as they are on slices
of one array. Every method needs the section.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from dataclasses import dataclass

from ..streams.needs import no_needs
from ..support.intervals import IntervalMap
from .chunk import LIVE, Chunk
from .ledger import Ledger


@dataclass(slots=True, eq=False)
class _Group:
    start: int
    ledger: Ledger
    chunks: set[Chunk]  # dropped ones included, until their work has finished


class Imports:
    def __init__(self) -> None:
        self.groups: IntervalMap[_Group] = IntervalMap()
        self.chunks: set[Chunk] = set()
        self._alike: dict[tuple[int, int], dict[Chunk, None]] = {}  # by their bounds
        self._bounds: dict[int, list[tuple[int, int]]] = {}  # sorted, by the bits of their length

    def add(self, chunk: Chunk, ledger: Ledger) -> None:
        """`ledger` is the chunk's own, and empty."""
        start, end = chunk.address, chunk.end
        found = self.groups.overlapping(start, end)
        group = found[0][2] if found else _Group(start, ledger, set())
        for low, high, old in found:
            self.groups.remove(low)
            start, end = min(start, low), max(end, high)
            if old is not group:
                _join(group, old)
        chunk.ledger = group.ledger
        group.start = start
        group.chunks.add(chunk)
        self.groups.add(start, end, group)
        self.chunks.add(chunk)
        bounds = chunk.address, chunk.end
        if bounds not in self._alike:
            insort(self._bounds.setdefault(chunk.nbytes.bit_length(), []), bounds)
        self._alike.setdefault(bounds, {})[chunk] = None

    def remove(self, chunk: Chunk) -> None:
        group = self.groups.find(chunk.address)
        assert group is not None
        group.chunks.remove(chunk)
        self.chunks.remove(chunk)
        if not group.chunks:
            self.groups.remove(group.start)
        bounds, bits = (chunk.address, chunk.end), chunk.nbytes.bit_length()
        del self._alike[bounds][chunk]
        if not self._alike[bounds]:
            del self._alike[bounds], self._bounds[bits][bisect_left(self._bounds[bits], bounds)]
            if not self._bounds[bits]:
                del self._bounds[bits]

    def ledgers(self, start: int, end: int) -> list[Ledger]:
        """Those of the imports that may overlap a range."""
        return [group.ledger for _, _, group in self.groups.overlapping(start, end)]

    def find(self, address: int) -> Chunk | None:
        """The largest live import that an address falls in."""
        if self.groups.find(address) is None:
            return None
        for bits in sorted(self._bounds, reverse=True):
            listed = self._bounds[bits]
            first, last = (bisect_left(listed, (at + 1,)) for at in (address - 2**bits, address))
            for bounds in sorted(listed[first:last], key=lambda each: each[0] - each[1]):
                for chunk in reversed(self._alike[bounds]) if address < bounds[1] else ():
                    if chunk.state == LIVE:
                        return chunk
        return None


def _join(group: _Group, higher: _Group) -> None:
    ledger, other = group.ledger, higher.ledger
    ledger.spans += other.spans
    if other.initialisers is not None:
        ledger.initialisers = ledger.initialisers or no_needs()
        ledger.initialisers.merge(other.initialisers)
    for stream, count in (other.visitors or {}).items():
        ledger.visitors = ledger.visitors or {}
        ledger.visitors[stream] = ledger.visitors.get(stream, 0) + count
    for chunk in higher.chunks:
        chunk.ledger = ledger
    group.chunks |= higher.chunks
