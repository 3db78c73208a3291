"""A graph's edges, by the ordering rules of the queue that captured it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ..memory.block import INITIALISE, Block, Use
from ..support.intervals import IntervalMap
from .steps import Edges, Step


@dataclass(slots=True, eq=False)
class _Users:
    writers: list[int]
    readers: list[int]  # since those writers


def find_edges(steps: Sequence[Step], in_order: bool, everything: Block) -> Edges:
    edges: Edges = []
    leaves: set[int] = set()  # steps that nothing follows yet
    fence: set[int] = set()  # what every ordinary step follows
    initialisers: dict[Block, int] = {}
    users: defaultdict[Block, IntervalMap[_Users]] = defaultdict(IntervalMap)
    for index, step in enumerate(steps):
        uses = step.work.uses
        is_indirect = any(use[0] is everything for use in uses)
        before = set(step.after)
        if step.any_order:
            blocks = initialisers if is_indirect else (use[0] for use in uses)
            before.update(initialisers[block] for block in blocks if block in initialisers)
            if is_indirect:
                fence.add(index)
            for use in () if in_order else uses:
                _note_use(users[use[0]], use, index, follows=False)
        elif in_order or is_indirect or step.work.is_barrier:
            before |= leaves
            fence = {index}
            users.clear()
        else:
            for use in uses:
                before |= _note_use(users[use[0]], use, index, follows=True)
            before |= fence
        before.discard(index)
        initialisers.update((use[0], index) for use in uses if use[3] & INITIALISE)
        leaves -= before
        leaves.add(index)
        edges.append(tuple(sorted(before)))
    return edges


def _note_use(ranges: IntervalMap[_Users], use: Use, index: int, follows: bool) -> set[int]:
    """Records a use, and gives the steps that it conflicts with."""
    _, start, end, mode = use
    conflicts: set[int] = set()
    for users in _cover(ranges, start, end):
        conflicts.update(users.writers)
        if not mode:
            users.readers.append(index)
        elif not follows:
            users.writers.append(index)
        else:
            conflicts.update(users.readers)
            users.writers, users.readers = [index], []
    return conflicts


def _cover(ranges: IntervalMap[_Users], start: int, end: int) -> list[_Users]:
    """Splits and adds ranges until some of them make up exactly this one."""
    covering = []
    reached = start
    for low, high, users in [*ranges.overlapping(start, end), (end, end, None)]:
        if reached < low:
            covering.append(_Users([], []))
            ranges.add(reached, low, covering[-1])
        if users is None:
            break
        if low < start or end < high:
            ranges.remove(low)
            ranges.add(max(low, start), min(high, end), users)
            for outer_low, outer_high in ((low, start), (end, high)):
                if outer_low < outer_high:
                    ranges.add(outer_low, outer_high, _Users(users.writers[:], users.readers[:]))
        covering.append(users)
        reached = high
    return covering
