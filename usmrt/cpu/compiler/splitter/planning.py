"""Cuts a kernel at its barriers, into steps for the whole block."""

from __future__ import annotations

from ....compiler.parsing import Kind
from .effects import Effects
from .span_planning import SpanPlanner
from .steps import Barrier, Branch, Loop, Once, Scope, Step, Survivors, Threads, branches, pieces
from .syntax import JUMPS, Node, may_return, mentioned, walk
from .uniformity import Uniformity, is_barrier_statement, written_in
from .usage import is_static
from .variation import Variation


class Planner:
    def __init__(self, body: Node, effects: Effects, variation: Variation) -> None:
        self._body = body
        self._variation = variation
        self._uniformity = Uniformity(body, effects, variation)
        self._spans = SpanPlanner(body, effects, variation)

    def plan(self) -> list[Step]:
        steps = self._sequence(self._body.children)
        _note_exits(steps, is_last=True)
        return steps

    def _sequence(self, statements: list[Node]) -> list[Step]:
        steps: list[Step] = []
        pending: list[Node] = []  # for each thread to run

        def flush() -> None:
            if body := self._spans.plan(pending):
                steps.append(Threads(body))
            pending.clear()

        for node in statements:
            if is_static(node):
                steps.append(Once(node))
            elif node in self._uniformity.statements:
                if not self._can_overtake(node, pending):
                    flush()
                steps.append(Once(node))
            elif self._uniformity.is_structural(node):
                flush()
                if not is_barrier_statement(node):
                    steps.append(self._structure(node))
                elif self._variation.is_checked:
                    steps.append(Barrier())
            else:
                pending.append(node)
        flush()
        return steps

    def _can_overtake(self, node: Node, earlier: list[Node]) -> bool:
        is_movable = self._variation.is_harmless(node) and not may_return(node)
        if any(item.kind in (Kind.FOR_STMT, Kind.DO_STMT) for item in walk(node)):
            is_movable &= not may_return(*earlier)  # that may be what keeps the loop finite
        return is_movable and not mentioned(*earlier).keys() & set(written_in(node))

    def _structure(self, node: Node) -> Step:
        if node.kind in JUMPS:
            return Once(node)
        if node.kind == Kind.COMPOUND_STMT:
            return Scope(self._sequence(node.children))
        if node.kind == Kind.IF_STMT:
            condition, then, otherwise = node.children
            taken = self._sequence(then.children)
            return Branch(condition, taken, self._sequence(otherwise.children))
        if node.kind == Kind.DO_STMT:
            body, condition = node.children
            return Loop(condition, self._sequence(body.children), [], tests_first=False)
        start, condition, step, body = node.children
        opening = self._sequence(start.children)
        repeated = self._sequence(body.children)
        loop = Loop(condition, repeated, self._sequence(step.children), tests_first=True)
        return Scope([*opening, loop])


def _note_exits(steps: list[Step], is_last: bool, in_span: bool = False) -> None:
    """Marks the returns that something follows, and keeps their threads out of it."""
    for index, step in enumerate(steps):
        is_followed = index < len(steps) - 1
        returning = [piece for piece in pieces([step]) if may_return(*piece.statements)]
        ends_kernel = is_last and not is_followed and not isinstance(step, Loop)
        for piece in returning:
            piece.records_exits |= not ends_kernel
        for branch in branches(step):
            _note_exits(branch, ends_kernel, in_span or isinstance(step, Threads))
        if returning and is_followed and in_span:
            steps[index + 1 :] = [Survivors(steps[index + 1 :])]
