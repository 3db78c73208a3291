"""Who last wrote each byte of some memory, and who has read it since.

This is the one rule of conflict, for queued commands and for a graph's edges alike: a command
follows the writers of what it touches, and the readers of what it writes.
"""

from __future__ import annotations

from typing import Any, Final, final

from ..streams.needs import Needs, Track
from ..support.markers import short_lived

# How a command uses a range. Every mode but READ includes WRITE.
READ: Final = 0
WRITE: Final = 1
ATOMIC: Final = 2  # with atomics that a page's move may disturb
INITIALISE: Final = 4  # by `zeros` or `asarray`, which give no event to depend on
FRAGILE: Final = 8  # and that the hardware drops on fine-grained memory of the host's
NEEDS_COARSE_GRAIN: Final = 16  # or even after a prefetch
NEVER_POLLS: Final = 32  # FRAGILE, by a kernel that cannot be waiting for the host

# How a write stands to the accesses before it.
BESIDE: Final = 0  # it does not follow them, so later commands must
BEHIND: Final = 1  # it follows them, and stands for them from now on
WILL_BE_BEHIND: Final = 2  # likewise, but it may be long before the driver has it

_SEARCHED: Final = 8  # accesses, among which a stream's own last one is looked for


@final
@short_lived
class Access:
    track: Track
    number: int
    mode: int


@final
@short_lived
class Span:
    """Bytes with one history."""

    start: int
    end: int
    accesses: list[Access]  # the writers first
    writers: int
    hidden: (
        list[Access] | None
    )  # atomics, and those behind a write that the driver may not have yet
    age: int  # the ledger's count of uses at the last one here
    tidy_at: int

    def note(self, track: Track, number: int, mode: int, order: int) -> Access:
        access: Access
        count = len(self.accesses)
        if mode and order != BESIDE:
            if count == 1 and self.hidden is None:
                access = self.accesses[0]
                is_covered = order == BEHIND or access.track is track
                if is_covered and not access.mode & ATOMIC & ~mode:
                    access.track = track
                    access.number = number
                    access.mode = mode
                    self.writers = 1
                    return access
            self._supersede(track, mode, order)
            count = len(self.accesses)
        place = self.writers if mode else count
        for at in range(place - 1, max(0 if mode else self.writers, place - _SEARCHED) - 1, -1):
            access = self.accesses[at]
            if access.track is track and access.mode == mode:
                access.number = number
                return access
        access = _access(track, number, mode)
        self.accesses.insert(place, access)
        self.writers += mode & WRITE
        if count >= self.tidy_at:
            self.tidy()
        return access

    def tidy(self) -> None:
        """Keeps each track's last access in each mode, if that still matters."""
        writers = _latest(self.accesses[: self.writers])
        self.accesses = writers + _latest(self.accesses[self.writers :])
        self.writers = len(writers)
        if self.hidden is not None:
            self.hidden = _latest(self.hidden) or None
        self.tidy_at = 2 * (len(self.accesses) + len(self.hidden or ())) + _SEARCHED

    def absorb(self, other: Span) -> None:
        """Grows over its right neighbour, which only adds order."""
        self.end = other.end
        self.accesses[self.writers : self.writers] = other.accesses[: other.writers]
        self.accesses += other.accesses[other.writers :]
        self.writers += other.writers
        self.age = max(self.age, other.age)
        if other.hidden is not None:
            self.hidden = self.hidden or []
            self.hidden += other.hidden

    def split(self, at: int) -> Span:
        """Ends here, and gives the rest."""
        access: Access
        rest = _span(at, self.end)
        for access in self.accesses:
            rest.accesses.append(_access(access.track, access.number, access.mode))
        rest.writers = self.writers
        rest.hidden = None if self.hidden is None else self.hidden[:]
        rest.age = self.age
        rest.tidy_at = self.tidy_at
        self.end = at
        return rest

    def _supersede(self, track: Track, mode: int, order: int) -> None:
        access: Access
        hidden = self.hidden
        earlier = self.accesses
        if order == BEHIND and hidden is not None:
            earlier, hidden = hidden + earlier, None
        for access in earlier:
            # The host must keep off the pages of atomics, until they have finished.
            is_needed = access.mode & ATOMIC & ~mode or (
                order != BEHIND and access.track is not track
            )
            if is_needed and access.number > access.track.completed:
                hidden = hidden or []
                hidden.append(access)
        self.accesses = []
        self.writers = 0
        self.hidden = hidden
        if hidden is not None and len(hidden) >= self.tidy_at:
            self.tidy()


@final
@short_lived
class Ledger:
    spans: list[Span]  # disjoint, in order
    initialisers: Needs | None
    visitors: dict[Any, int] | None  # other libraries' streams that may use it at any time
    most_spans: int  # beyond it the older ones are merged; 0 for no limit
    is_exact: bool  # the limit rises instead, since its spans are of unrelated arrays
    latest: Access | None
    """The last use, if it was of just this range and followed its conflicts.

    The same use again, on the same track, then has nothing more to follow or to supersede.
    """
    latest_start: int
    latest_end: int
    _uses: int

    def conflicts(self, needs: Needs, start: int, end: int, mode: int, is_earlier: bool) -> None:
        """Adds what such a use must follow.

        With `is_earlier`, the caller will leave the latest commands out, and so also needs
        those that they stand for.
        """
        span: Span
        access: Access
        for at in range(self._first_after(start), len(self.spans)):
            span = self.spans[at]
            if span.start >= end:
                break
            for place in range(len(span.accesses) if mode else span.writers):
                access = span.accesses[place]
                needs.add(access.track, access.number)
            if is_earlier and span.hidden is not None:
                for access in span.hidden:
                    if mode or access.mode:
                        needs.add(access.track, access.number)

    def atomics(self, needs: Needs, start: int, end: int) -> None:
        span: Span
        access: Access
        for span in self.spans:
            if span.start < end and start < span.end:
                for access in span.accesses[: span.writers] + (span.hidden or []):
                    if access.mode & ATOMIC:
                        needs.add(access.track, access.number)

    def note(self, start: int, end: int, mode: int, track: Track, number: int, order: int) -> None:
        span: Span
        first: int
        last: int
        self._uses += 1
        self.latest = None
        first = self._first_after(start)
        if first < len(self.spans):
            span = self.spans[first]
            if span.start == start and span.end == end:
                span.age = self._uses
                access = span.note(track, number, mode, order)
                if order != BESIDE and span.hidden is None:
                    self.latest, self.latest_start, self.latest_end = access, start, end
                return
            if span.start < start:
                first += 1
                self.spans.insert(first, span.split(start))
        last = self._cover(first, start, end)
        if mode and order != BESIDE:
            span = self.spans[first]
            for at in range(first + 1, last):
                span.absorb(self.spans[at])
            del self.spans[first + 1 : last]
            last = first + 1
        for at in range(first, last):
            span = self.spans[at]
            span.age = self._uses
            span.note(track, number, mode, order)
        if 0 < self.most_spans < len(self.spans):
            self._shrink()

    def _first_after(self, address: int) -> int:
        """The place of the first span that ends beyond the address."""
        span: Span
        low, high = 0, len(self.spans)
        while low < high:
            middle = (low + high) >> 1
            span = self.spans[middle]
            if span.end <= address:
                low = middle + 1
            else:
                high = middle
        return low

    def _cover(self, first: int, start: int, end: int) -> int:
        """Splits and adds spans until some make up exactly this range. Gives the place behind."""
        span: Span
        at = first
        while start < end:
            span = self.spans[at] if at < len(self.spans) else _span(end, end)
            if start < span.start:
                span = _span(start, min(span.start, end))
                self.spans.insert(at, span)
            elif end < span.end:
                self.spans.insert(at + 1, span.split(end))
            start = span.end
            at += 1
        return at

    def _shrink(self) -> None:
        span: Span
        left: Span
        live = []
        for span in self.spans:
            if _any_matters(span.accesses) or _any_matters(span.hidden or []):
                live.append(span)
        self.spans = live
        if self.is_exact:
            self.most_spans = max(2 * len(live), _SEARCHED)
        if len(live) <= self.most_spans * 3 // 4:
            return
        ages = []
        for at in range(1, len(live)):
            left, span = live[at - 1], live[at]
            ages.append(max(left.age, span.age))
        ages.sort()
        middle_age: int = ages[len(ages) // 2]
        left = live[0]
        self.spans = [left]
        for span in live[1:]:
            if left.age <= middle_age and span.age <= middle_age:
                left.absorb(span)
                if len(left.accesses) >= left.tidy_at:
                    left.tidy()
            else:
                self.spans.append(span)
                left = span


def new_ledger(most_spans: int) -> Ledger:
    ledger: Ledger = Ledger.__new__(Ledger)
    ledger.spans = []
    ledger.initialisers = ledger.visitors = ledger.latest = None
    ledger.most_spans = most_spans
    ledger.is_exact = False
    ledger._uses = 0
    return ledger


def _span(start: int, end: int) -> Span:
    span: Span = Span.__new__(Span)
    span.start = start
    span.end = end
    span.accesses = []
    span.hidden = None
    span.writers = span.age = 0
    span.tidy_at = 2 * _SEARCHED
    return span


def _access(track: Track, number: int, mode: int) -> Access:
    access: Access = Access.__new__(Access)
    access.track = track
    access.number = number
    access.mode = mode
    return access


def _any_matters(accesses: list[Access]) -> bool:
    access: Access
    for access in accesses:
        if access.track.matters(access.number):
            return True
    return False


def _latest(accesses: list[Access]) -> list[Access]:
    access: Access
    known: Access | None
    latest: dict[tuple[Track, int], Access] = {}
    for access in accesses:
        if access.track.matters(access.number):
            known = latest.get((access.track, access.mode))
            if known is None or known.number < access.number:
                latest[access.track, access.mode] = access
    return list(latest.values())
