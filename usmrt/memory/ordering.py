"""Which earlier commands a new one must follow. Queues and graphs both ask here."""

from __future__ import annotations

from typing import Any, Final, cast, final

from ..streams.needs import Needs, Track, no_needs
from ..streams.stream import Stream
from .chunk import Chunk, Use, new_use, token
from .ledger import BESIDE, INITIALISE, READ, WRITE, Access, Ledger, new_ledger
from .work import Work

_MOST_SPANS: Final = 64


@final
class History:
    """The accesses of one context's queued commands, or of one graph's nodes."""

    everything: Chunk
    """Every command reads this chunk, and an indirect kernel writes it."""
    _own_ledgers: dict[Any, Ledger] | None  # a graph's; the context's are on the chunks
    _overall: Ledger  # that of `everything`

    def __init__(self, graph_of: History | None) -> None:
        self.everything = token() if graph_of is None else graph_of.everything
        self._own_ledgers = None if graph_of is None else {}
        self._overall = self.ledger_of(self.everything)

    def ledger_of(self, chunk: Chunk) -> Ledger:
        ledger: Ledger | None
        if self._own_ledgers is None:
            if chunk.ledger is None:
                chunk.ledger = new_ledger(_MOST_SPANS)
            return chunk.ledger
        key: Any = chunk
        if chunk.slab.is_import:
            key = chunk.ledger  # which imports that overlap have in common
        ledger = self._own_ledgers.get(key)
        if ledger is None:
            ledger = self._own_ledgers[key] = new_ledger(0)
        return ledger

    def add_conflicts(self, needs: Needs, uses: list[Use]) -> None:
        """Adds the commands that write what these uses read, or touch what they write."""
        use: Use
        ledger: Ledger | None
        for use in uses:
            ledger = use.chunk.ledger
            if ledger is None or self._own_ledgers is not None:
                ledger = self.ledger_of(use.chunk)
            if not _repeats(ledger, use.start, use.end, use.mode, needs.ignored):
                ledger.conflicts(needs, use.start, use.end, use.mode, False)
            if ledger.visitors is not None:
                _add_visitors(needs, ledger)
        if uses and not _repeats(self._overall, 0, self.everything.end, READ, needs.ignored):
            self._overall.conflicts(needs, 0, 1, READ, False)

    def users(self, chunk: Chunk, start: int, end: int, mode: int, with_visitors: bool) -> Needs:
        """What the host must wait for, before it uses a range. It may leave out later commands."""
        needs = no_needs()
        if chunk.ledger is not None:
            chunk.ledger.conflicts(needs, start, end, mode, True)
            if with_visitors and chunk.ledger.visitors is not None:
                _add_visitors(needs, chunk.ledger)
        if chunk.slab.device is not None and not chunk.slab.is_staging:  # a kernel may reach it
            self._overall.conflicts(needs, 0, 1, READ, True)
        return needs

    def add_initialisers(self, needs: Needs, uses: list[Use]) -> None:
        """Adds all that an any-order launch follows unasked."""
        use: Use
        for use in uses:
            initialisers = self.ledger_of(use.chunk).initialisers
            if initialisers is not None:
                needs.merge(initialisers)

    def record(self, uses: list[Use], track: Track, number: int, order: int) -> None:
        use: Use
        ledger: Ledger | None
        reads_everything: bool = len(uses) > 0
        for use in uses:
            ledger, mode = use.chunk.ledger, use.mode & ~INITIALISE
            if ledger is None or self._own_ledgers is not None:
                ledger = self.ledger_of(use.chunk)
            if _repeats(ledger, use.start, use.end, mode, track):
                cast(Access, ledger.latest).number = number
            else:
                ledger.note(use.start, use.end, mode, track, number, order)
            if use.mode & INITIALISE:
                _add_initialiser(ledger, track, number)
                _add_initialiser(self._overall, track, number)
            reads_everything &= use.chunk is not self.everything
        if reads_everything and _repeats(self._overall, 0, self.everything.end, READ, track):
            cast(Access, self._overall.latest).number = number
        elif reads_everything:
            self._overall.note(0, self.everything.end, READ, track, number, order)

    def record_write(self, chunk: Chunk, start: int, end: int, stream: Stream, mode: int) -> None:
        """For the stream's last command, which was not ordered by its bytes."""
        uses = [new_use(chunk, start, end, WRITE | mode, None)]
        self.record(uses, stream, stream.submitted, BESIDE)


@final
class QueueOrder:
    """The order that a queue adds to that of bytes."""

    history: History
    in_order: bool
    fence: Track | None  # with its number, the last command that followed all those before it
    fence_number: int
    loose: Needs  # the commands since

    def __init__(self, history: History, in_order: bool) -> None:
        self.history = history
        self.in_order = in_order
        self.fence = None
        self.fence_number = 0
        self.loose = no_needs()

    def is_fence(self, work: Work, any_order: bool) -> bool:
        return not any_order and (self.in_order or work.is_barrier)

    def add_conflicts(self, needs: Needs, work: Work, any_order: bool) -> None:
        if any_order:
            return self.history.add_initialisers(needs, work.uses)
        self.history.add_conflicts(needs, work.uses)
        if self.loose.points and self.is_fence(work, any_order):
            needs.merge(self.loose)

    def add_fence(self, needs: Needs, any_order: bool) -> None:
        if not any_order and self.fence is not None and self.fence is not needs.ignored:
            needs.add(self.fence, self.fence_number)

    def record(self, work: Work, track: Track, number: int, any_order: bool, order: int) -> None:
        self.history.record(work.uses, track, number, BESIDE if any_order else order)
        if not self.is_fence(work, any_order):
            return self.loose.add(track, number)
        self.fence = track
        self.fence_number = number
        if self.loose.points:
            self.loose.clear()


def _repeats(ledger: Ledger, start: int, end: int, mode: int, track: Track | None) -> bool:
    return (
        ledger.latest is not None
        and ledger.latest.track is track
        and ledger.latest.mode == mode
        and ledger.latest_start == start
        and ledger.latest_end == end
    )


def _add_visitors(needs: Needs, ledger: Ledger) -> None:
    """A visitor may have queued anything by now."""
    stream: Stream
    for stream in ledger.visitors or ():
        needs.add(stream, stream.add_command(None))


def _add_initialiser(ledger: Ledger, track: Track, number: int) -> None:
    if ledger.initialisers is None:
        ledger.initialisers = no_needs()
    ledger.initialisers.add(track, number)
