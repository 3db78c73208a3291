"""Takes a queue's commands while it captures. No driver call is made until the first replay."""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from operator import itemgetter
from threading import get_ident
from typing import Any

from ..arrays.region import Region, allocate, like
from ..errors import DeviceError
from ..memory.chunk import Allocation, Chunk, Use, whole
from ..memory.ledger import INITIALISE, WRITE
from ..memory.pool import Pool
from ..memory.work import Target, Work, new_work
from ..streams.event import as_list, needs_of
from ..streams.timeline import is_in_task
from ..support.intervals import add_range
from .graph import Graph, Node, Recording, index_in, recording_of
from .instance import coalesced, recount, use_keys
from .steps import Call, Flat, Step

_by_size = itemgetter(0)


class _Loan(Allocation):
    """Device memory of a graph, lent to an array that was made inside the capture."""

    __slots__ = ("_lender", "returned", "_graph_is_open")

    def __init__(self, lender: Allocation, returned: list[Allocation], is_open: list[bool]) -> None:
        assert lender.chunk is not None
        self._lender, self.returned, self._graph_is_open = lender, returned, is_open
        super().__init__(lender.chunk, lender.owner)

    def root(self) -> Allocation:
        return self._lender

    def release(self) -> None:
        chunk, self.chunk = self.chunk, None
        # Once its address is known, a kernel may reach it when the array is long gone. And what
        # was put there outside the graph must last for every replay.
        is_graphs_own = chunk is not None and not chunk.is_published and chunk.ledger is None
        if is_graphs_own and self._graph_is_open[0]:
            self.returned.append(self._lender)

    def free(self) -> None:
        if not self._graph_is_open[0]:
            self._lender.free()
        self.release()


class Capture(Target):
    def __init__(self, graph: Graph) -> None:
        self.is_live = False
        self._recording = recording_of(graph)
        self._written: dict[Chunk, list[int]] = {}  # boundaries, as in `Ranges`
        self._thread = get_ident()
        self._returned: list[Allocation] = []  # finalisers append
        self._spare: list[tuple[int, Allocation]] = []  # those, by size
        self._is_open = [True]  # shared with the loans, which must not keep the graph

    def submit(self, work: Work, depends_on: Any, any_order: bool) -> Node:
        return self.add(work, depends_on, any_order, None)

    def add(self, work: Work, depends_on: Any, any_order: bool, call: Call | None) -> Node:
        after, events = self._split(depends_on)
        work.action = None  # a replay prefetches by itself
        for use in work.uses:
            if isinstance(use.allocation, _Loan) and use.allocation.returned is not self._returned:
                use.allocation.publish()  # so that the other capture does not lend it again
        return self._append(Step(work, after, any_order, call), events)

    def nest(self, inner: Recording, depends_on: Any) -> Node:
        """That graph, as it is now, becomes one node."""
        after, events = self._split(depends_on)
        with inner.lock:
            inner.check_usable()
            flat = Flat(inner.steps, inner.edges())
            uses = coalesced([key for step in flat.steps for key in use_keys(step.work.uses)])
            step = Step(new_work([], uses), after, False, None)
            step.inner, step.allocations = flat, list(inner.allocations)
            events += inner.follows
        return self._append(step, events)

    def allocate(self, region: Region, pool: Pool) -> Region:
        """Device memory, reused from an array that the capture has dropped if one fits."""
        recording, nbytes = self._recording, region.nbytes
        with recording.lock:
            while self._returned:
                lender = self._returned.pop()
                if lender.chunk is not None:
                    insort(self._spare, (lender.chunk.nbytes, lender), key=_by_size)
            at = bisect_left(self._spare, nbytes, key=_by_size)
            if at < len(self._spare) and self._spare[at][0] <= 2 * nbytes:
                lender = self._spare.pop(at)[1]
                assert lender.chunk is not None
                # Even an any-order launch on the new array must follow the old one's commands.
                self.submit(new_work([], [whole(lender.chunk, WRITE | INITIALISE)]), (), False)
            else:
                lender = allocate(like(region), recording.owner, pool).allocation
                recount(recording.allocations, [], [lender])
                assert lender.chunk is not None
                with recording.owner.space.section:
                    lender.chunk.ledger = None  # so that a use outside the graph shows
        assert lender.chunk is not None
        region.allocation = _Loan(lender, self._returned, self._is_open)
        region.address = lender.chunk.address
        return region

    def refuse_host_access(self, use: Use) -> None:
        if use.mode & INITIALISE or (is_in_task() and get_ident() != self._thread):
            return  # new memory, or a task that was queued outside the graph
        written = self._written.get(use.chunk, [])
        at = bisect_right(written, use.start)
        is_written = at % 2 or (at < len(written) and written[at] < use.end)
        if is_written or self._recording.owner.space.history.everything in self._written:
            raise DeviceError(
                "captured work may write this array, and it has not run: use the array after "
                "the capture has ended and the graph has been replayed"
            )

    def end(self, is_whole: bool) -> None:
        self._is_open[0] = False
        self._returned.clear()
        self._spare.clear()
        if is_whole:
            self._recording.refusal = None
        else:
            self._recording.discard("the graph's capture ended in an exception")

    def _split(self, depends_on: Any) -> tuple[tuple[int, ...], list[Any]]:
        """This graph's nodes, and events from outside."""
        timeline = self._recording.owner.space.timeline
        timeline.check_open()
        found = [(each, index_in(each, self._recording)) for each in as_list(depends_on)]
        events = [each for each, index in found if index is None]
        needs_of(events, timeline)
        return tuple(index for _, index in found if index is not None), events

    def _append(self, step: Step, events: list[Any]) -> Node:
        recording = self._recording
        with recording.lock:
            for use in step.work.uses:
                if use.mode:
                    add_range(self._written.setdefault(use.chunk, []), use.start, use.end)
            recording.follows += events
            return Node(recording, recording.append(step))
