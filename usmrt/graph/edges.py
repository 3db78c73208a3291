"""A graph's edges. They come from the rules that order a queue, with a track for each node."""

from __future__ import annotations

from ..memory.chunk import Chunk, Use, new_use, whole
from ..memory.ledger import BEHIND, READ, Ledger
from ..memory.ordering import History, QueueOrder
from ..memory.space import Space
from ..memory.work import Work, new_work
from ..streams.needs import Track, no_needs
from .steps import Edges, Step


def find_edges(steps: list[Step], in_order: bool, space: Space) -> Edges:
    if in_order and not any(step.any_order for step in steps):  # the chain implies all others
        return [tuple(sorted({at - 1, *step.after})) if at else () for at, step in enumerate(steps)]
    order = QueueOrder(History(space.history), in_order)
    works = [_with_aliases(step.work, space.pageable) for step in steps]
    last_writes = {
        order.history.ledger_of(use.chunk): index
        for index, work in enumerate(works)
        for use in work.uses
        if use.mode
    }
    indices: dict[Track, int] = {}
    edges: Edges = []
    leaves: set[int] = set()  # steps that nothing follows yet
    fence = 0
    for index, step in enumerate(steps):
        needs = no_needs()
        order.add_conflicts(needs, works[index], step.any_order)
        order.add_fence(needs, step.any_order)
        before = {indices[point.track] for point in needs.points}
        # Edges that others imply are left out.
        if order.is_fence(step.work, step.any_order):
            before &= leaves
            fence = index
        elif not step.any_order:
            before = {earlier for earlier in before if earlier >= fence}
        before.update(step.after)
        track = Track()
        indices[track] = index
        work = _as_later_steps_see(works[index], index, last_writes, order.history)
        order.record(work, track, 1, step.any_order, BEHIND)
        leaves -= before
        leaves.add(index)
        edges.append(tuple(sorted(before)))
    return edges


def _with_aliases(work: Work, pageable: Chunk) -> Work:
    """A copy may know an import's memory as a NumPy array."""
    aliases = [
        new_use(pageable, use.start, use.end, use.mode, None)
        for use in work.uses
        if use.chunk.slab.is_import and use.chunk.slab.is_on_host
    ]
    return _with_uses(work, work.uses + aliases) if aliases else work


def _as_later_steps_see(
    work: Work, index: int, last_writes: dict[Ledger, int], history: History
) -> Work:
    """Leaves out the reads that no write follows: many of them make a ledger slow to cut up."""
    uses = [use for use in work.uses if last_writes.get(history.ledger_of(use.chunk), -1) >= index]
    if work.uses and not uses:
        uses = [whole(history.everything, READ)]  # an indirect kernel still follows it
    return _with_uses(work, uses)


def _with_uses(work: Work, uses: list[Use]) -> Work:
    seen = new_work([], uses)
    seen.is_barrier = work.is_barrier
    return seen
