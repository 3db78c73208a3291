"""Errors from queued work. Each is raised once, by the first wait that covers it.

A command that followed a failed one does not copy its errors. It notes where to look for them,
so that the cost does not grow with their number.
"""

from __future__ import annotations

from collections import deque
from typing import Any, final

from .needs import Track


@final
class Failure:
    number: int
    error: BaseException | None
    source: Track | None  # with no error: this command followed that track's, up to a number
    source_number: int
    is_lasting: bool


def add_failure(track: Track, number: int, error: Any) -> None:
    _insert(track, number).error = error


def add_lasting_failure(track: Track, number: int, error: Any) -> None:
    """Every wait that covers it raises it."""
    failure = _insert(track, number)
    failure.error = error
    failure.is_lasting = True


def inherit_failures(track: Track, number: int, source: Track, source_number: int) -> None:
    if source is not track and _first(source, source_number) is not None:
        failure = _insert(track, number)
        failure.source = source
        failure.source_number = source_number


def first_error(track: Track, number: int, takes: bool) -> BaseException | None:
    """The first error, not yet raised, that the commands up to this one lead to."""
    if track.failures is None:
        return None
    trail = [(track, number)]  # no recursion: it may lead through thousands of queues
    while True:
        track, number = trail[-1]
        failure = _first(track, number)
        if failure is None:
            trail.pop()
            if not trail:
                return None
            _drop_first(trail[-1][0])
        elif failure.source is not None:
            trail.append((failure.source, failure.source_number))
        else:
            if takes and not failure.is_lasting:
                _drop_first(track)
            return failure.error


def _first(track: Track, number: int) -> Failure | None:
    failure: Failure
    if track.failures is None:
        return None
    failure = track.failures[0]
    return failure if failure.number <= number else None


def _drop_first(track: Track) -> None:
    assert track.failures is not None
    track.failures.popleft()
    if not track.failures:
        track.failures = None


def _insert(track: Track, number: int) -> Failure:
    failure: Failure = Failure.__new__(Failure)
    failure.number = number
    failure.error = failure.source = None
    failure.is_lasting = False
    if track.failures is None:
        track.failures = deque()
    place = len(track.failures)
    while place and track.failures[place - 1].number > number:
        place -= 1
    track.failures.insert(place, failure)
    return failure
