"""Takes a queue's commands while it captures. No driver call is made until the first replay."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from ..arrays.region import Region, allocate
from ..errors import DeviceError
from ..memory.block import INITIALISE, WRITE, Allocation, Block, Use, whole
from ..memory.pool import Pool
from ..scheduler import Work, as_list, needs_of
from ..support.dtypes import DType
from .graph import Graph, Node
from .steps import Call, Flat, Step, remembered, rooted


class _Loan(Allocation):
    """Device memory of a graph, lent to an array that was made inside the capture."""

    __slots__ = ("_lender", "_returned", "_graph_is_open")

    def __init__(self, lender: Allocation, returned: list[Allocation], is_open: list[bool]) -> None:
        assert lender.block is not None
        super().__init__(lender.block, lender.context)
        self._lender, self._returned, self._graph_is_open = lender, returned, is_open

    @property
    def root(self) -> Allocation:
        return self._lender

    def release(self) -> None:
        block, self.block = self.block, None
        # Once its address is known, a kernel may reach it when the array is long gone.
        if block is not None and block.owner is None and self._graph_is_open[0]:
            self._returned.append(self._lender)

    __del__ = release

    def free(self) -> None:
        if not self._graph_is_open[0]:
            self._lender.free()
        self.release()


class Capture:
    """Every method needs the context's lock."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._written: defaultdict[Block, list[tuple[int, int]]] = defaultdict(list)
        self._launches: dict[Any, Work] = {}
        self._returned: list[Allocation] = []
        self._is_open = [True]  # shared with the loans, which must not hold the graph

    def submit(
        self,
        work: Work,
        depends_on: Any = (),
        any_order: bool = False,
        call: Call | None = None,
        inner: Flat | None = None,
    ) -> Node:
        graph = self.graph
        graph._runtime.timeline.check_open()
        given = as_list(depends_on)
        nodes = [node for node in given if isinstance(node, Node) and node._graph is graph]
        events = [
            event for event in given if not (isinstance(event, Node) and event._graph is graph)
        ]
        needs_of(events, graph._runtime.timeline)
        graph._follows += events
        if work.is_hint:  # a replay prefetches by itself
            work = Work(uses=work.uses, allocations=work.allocations)
        known = rooted(work)
        if call is not None:  # a loop repeats its launches, which can then share one record
            known = self._launches.setdefault((work.commands, work.uses, work.allocations), work)
        for block, start, end, mode in work.uses if known is work else ():
            if mode:
                self._written[block].append((start, end))
        after = tuple(node._index for node in nodes)
        return graph._append(Step(known, after, any_order, call and remembered(call), inner))

    def allocate(self, pool: Pool, shape: tuple[int, ...], dtype: DType, nbytes: int) -> Region:
        """Device memory, reused from an array that the capture has dropped if one fits."""
        sizes = [(lender.block.nbytes, lender) for lender in self._returned if lender.block]
        fitting = [entry for entry in sizes if nbytes <= entry[0] <= 2 * nbytes]
        if fitting:
            lender = min(fitting, key=lambda entry: entry[0])[1]
            self._returned.remove(lender)
            assert lender.block is not None
            # Even an any-order launch on the new array must follow the old one's commands.
            self.submit(Work(uses=[whole(lender.block, WRITE | INITIALISE)]))
        else:
            lender = allocate(self.graph._context, pool, shape, dtype, nbytes).allocation
            self.graph._allocations[lender] += 1
        assert lender.block is not None
        loan = _Loan(lender, self._returned, self._is_open)
        return Region(loan, lender.block.address, shape, None, dtype, nbytes)

    def refuse_host_access(self, use: Use) -> None:
        block, start, end, _ = use
        is_written = any(low < end and start < high for low, high in self._written.get(block, ()))
        if is_written or self.graph._runtime.history.everything in self._written:
            raise DeviceError(
                "captured work may write this array, and it has not run: use the array after "
                "the capture has ended and the graph has been replayed"
            )

    def end(self) -> None:
        self._is_open[0] = False
        self._returned.clear()
