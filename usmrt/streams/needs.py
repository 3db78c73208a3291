"""What a command waits for: on each of some streams, all commands up to a number."""

from __future__ import annotations

from collections import deque
from typing import Any, Final, final

from ..support.markers import short_lived

_INDEXED_FROM: Final = 8  # points; fewer are quicker to search than to hash
_NO_POINTS: list[Point] = []


class Track:
    """Something whose commands finish in the order of their numbers: a stream, or a graph node."""

    completed: int  # as far as we know
    failures: deque[Any] | None  # errors that no wait has raised yet

    def __init__(self) -> None:
        self.completed = 0
        self.failures = None

    def matters(self, number: int) -> bool:
        """A finished command still matters while it may have an error to pass on."""
        return number > self.completed or self.failures is not None


@final
@short_lived
class Point:
    track: Track
    number: int


@final
@short_lived
class Needs:
    points: list[Point]  # one for each track
    ignored: Track | None = None  # the command's own stream, where that is known beforehand
    _index: dict[Track, Point] | None = None

    def add(self, track: Track, number: int) -> None:
        if track is self.ignored or not track.matters(number):
            return
        point = self._find(track)
        if point is None:
            point = Point.__new__(Point)
            point.track = track
            point.number = number
            self._append(point)
        elif point.number < number:
            point.number = number

    def merge(self, other: Needs) -> None:
        point: Point
        for point in other.points:
            self.add(point.track, point.number)

    def number_on(self, track: Track) -> int:
        point = self._find(track)
        return 0 if point is None else point.number

    def are_met(self) -> bool:
        """Whether all are known to have finished. Asks no driver."""
        point: Point
        for point in self.points:
            if point.number > point.track.completed:
                return False
        return True

    def clear(self) -> None:
        self.points = _NO_POINTS
        self._index = None

    def _find(self, track: Track) -> Point | None:
        point: Point
        if self._index is not None:
            return self._index.get(track)
        for point in self.points:
            if point.track is track:
                return point
        return None

    def _append(self, point: Point) -> None:
        each: Point
        if not self.points:
            self.points = [point]
            return
        self.points.append(point)
        if self._index is not None:
            self._index[point.track] = point
        elif len(self.points) >= _INDEXED_FROM:
            self._index = {}
            for each in self.points:
                self._index[each.track] = each


def no_needs() -> Needs:
    needs: Needs = Needs.__new__(Needs)
    needs.points = _NO_POINTS
    return needs


def just(track: Track, number: int) -> Needs:
    needs = no_needs()
    needs.add(track, number)
    return needs
