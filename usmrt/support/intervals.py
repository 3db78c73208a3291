"""Half-open ranges of addresses: a sorted map of them, and immutable sets of them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from typing import Generic, TypeVar

T = TypeVar("T")


class IntervalMap(Generic[T]):
    """Disjoint intervals, each with a value, found from any address inside them."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._entries: list[tuple[int, int, T]] = []

    def add(self, start: int, end: int, value: T) -> None:
        if end <= start or self.overlaps(start, end):
            raise ValueError(f"[{start:#x}, {end:#x}) is empty or overlaps another interval")
        place = bisect_left(self._starts, start)
        self._starts.insert(place, start)
        self._entries.insert(place, (start, end, value))

    def remove(self, start: int) -> None:
        place = bisect_left(self._starts, start)
        if self._starts[place : place + 1] != [start]:
            raise KeyError(start)
        del self._starts[place], self._entries[place]

    def find(self, address: int) -> T | None:
        place = bisect_right(self._starts, address)
        if place and address < self._entries[place - 1][1]:
            return self._entries[place - 1][2]
        return None

    def overlaps(self, start: int, end: int) -> bool:
        place = bisect_left(self._starts, end)
        return place > 0 and start < self._entries[place - 1][1]

    def overlapping(self, start: int, end: int) -> list[tuple[int, int, T]]:
        """The intervals that share an address with this one, in order."""
        first, last = bisect_right(self._starts, start), bisect_left(self._starts, end)
        if first and start < self._entries[first - 1][1]:
            first -= 1
        return self._entries[first:last]

    def values(self) -> list[T]:
        return [entry[2] for entry in self._entries]


Ranges = tuple[int, ...]
"""A set of integers as sorted boundaries: (0, 4, 8, 9) is [0, 4) and [8, 9)."""


def with_range(ranges: Ranges, start: int, end: int) -> Ranges:
    return _paint(ranges, start, end, inside=True)


def add_range(boundaries: list[int], start: int, end: int) -> None:
    """`with_range` in place, for a set that may grow long."""
    first, last = bisect_left(boundaries, start), bisect_right(boundaries, end)
    boundaries[first:last] = [start] * (1 - first % 2) + [end] * (1 - last % 2)


def without_range(ranges: Ranges, start: int, end: int) -> Ranges:
    return _paint(ranges, start, end, inside=False)


def clipped(ranges: Ranges, start: int, end: int) -> Ranges:
    first, last = bisect_right(ranges, start), bisect_left(ranges, end)
    return (start,) * (first % 2) + ranges[first:last] + (end,) * (last % 2)


def pairs(ranges: Ranges) -> list[tuple[int, int]]:
    return [(ranges[at], ranges[at + 1]) for at in range(0, len(ranges), 2)]


def gaps(ranges: Ranges, start: int, end: int) -> list[tuple[int, int]]:
    """The parts of a range that are outside the set."""
    bounds = (start, *clipped(ranges, start, end), end)
    return [(low, high) for low, high in pairs(bounds) if low < high]


def _paint(ranges: Ranges, start: int, end: int, inside: bool) -> Ranges:
    # An odd number of boundaries before a point means that the point is in the set.
    first, last = bisect_left(ranges, start), bisect_right(ranges, end)
    opening = (start,) if first % 2 != inside else ()
    closing = (end,) if last % 2 != inside else ()
    return ranges[:first] + opening + closing + ranges[last:]
