"""Half-open ranges of addresses: a sorted map of them, and immutable sets of them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class IntervalMap(Generic[T]):
    """Disjoint intervals, each with a value, found from any address inside them."""

    def __init__(self) -> None:
        from sortedcontainers import SortedDict  # late: slow to import

        self._entries: SortedDict[int, tuple[int, T]] = SortedDict()

    def add(self, start: int, end: int, value: T) -> None:
        if end <= start or self.overlapping(start, end):
            raise ValueError(f"[{start:#x}, {end:#x}) is empty or overlaps another interval")
        self._entries[start] = (end, value)

    def remove(self, start: int) -> None:
        del self._entries[start]

    def find(self, address: int) -> T | None:
        for start in self._entries.irange(maximum=address, reverse=True):
            end, value = self._entries[start]
            return value if address < end else None
        return None

    def overlapping(self, start: int, end: int) -> list[tuple[int, int, T]]:
        """The intervals that share an address with this one, in order."""
        found = []
        for other_start in self._entries.irange(maximum=end - 1, reverse=True):
            other_end, value = self._entries[other_start]
            if other_end <= start:
                break
            found.append((other_start, other_end, value))
        return found[::-1]

    def values(self) -> list[T]:
        return [value for _, value in self._entries.values()]


Ranges = tuple[int, ...]
"""A set of integers as sorted boundaries: (0, 4, 8, 9) is [0, 4) and [8, 9)."""


def with_range(ranges: Ranges, start: int, end: int) -> Ranges:
    return _paint(ranges, start, end, inside=True)


def without_range(ranges: Ranges, start: int, end: int) -> Ranges:
    return _paint(ranges, start, end, inside=False)


def clipped(ranges: Ranges, start: int, end: int) -> Ranges:
    first, last = bisect_right(ranges, start), bisect_left(ranges, end)
    return (start,) * (first % 2) + ranges[first:last] + (end,) * (last % 2)


def pairs(ranges: Ranges) -> Iterator[tuple[int, int]]:
    return zip(ranges[::2], ranges[1::2], strict=True)


def _paint(ranges: Ranges, start: int, end: int, inside: bool) -> Ranges:
    # An odd number of boundaries before a point means that the point is in the set.
    first, last = bisect_left(ranges, start), bisect_right(ranges, end)
    opening = (start,) if first % 2 != inside else ()
    closing = (end,) if last % 2 != inside else ()
    return ranges[:first] + opening + closing + ranges[last:]
