"""A graph's edges. They come from the rules that order a queue, with a track for each node."""

from __future__ import annotations

from ..memory.ledger import BEHIND
from ..memory.ordering import History, QueueOrder
from ..streams.needs import Track, no_needs
from .steps import Edges, Step


def find_edges(steps: list[Step], in_order: bool, history: History) -> Edges:
    """`history` is the context's."""
    order = QueueOrder(History(history), in_order)
    indices: dict[Track, int] = {}
    edges: Edges = []
    leaves: set[int] = set()  # steps that nothing follows yet
    fence = 0
    for index, step in enumerate(steps):
        needs = no_needs()
        order.add_conflicts(needs, step.work, step.any_order)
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
        order.record(step.work, track, 1, step.any_order, BEHIND)
        leaves -= before
        leaves.add(index)
        edges.append(tuple(sorted(before)))
    return edges
