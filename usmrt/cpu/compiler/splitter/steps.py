"""The plan of a split kernel.

A block takes block steps one after another. In `Threads`, each row of the block takes span steps,
where a span is a run of threads with consecutive threadIdx.x.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .syntax import Node, Variable


@dataclass(eq=False)
class Once:
    """A statement that runs once, for the block or for the span."""

    statement: Node


@dataclass(eq=False)
class Barrier:
    """Planned in check mode only. Otherwise the end of a loop over the threads is enough."""


@dataclass(eq=False)
class Scope:
    body: list[Step]


@dataclass(eq=False)
class Branch:
    """An `if` that the whole block takes the same way."""

    condition: Node
    then: list[Step]
    otherwise: list[Step]


@dataclass(eq=False)
class Loop:
    """A loop that the whole block runs together."""

    condition: Node
    body: list[Step]
    step: list[Step]
    tests_first: bool


@dataclass(eq=False)
class Threads:
    body: list[Step]


@dataclass(eq=False)
class Piece:
    """Statements that become the body of a loop over a span."""

    statements: list[Node]
    records_exits: bool = False  # a thread that returns here must be left out of later steps


@dataclass(eq=False)
class Guard:
    """An `if` whose condition cuts the span into shorter ones."""

    condition: Node
    then: list[Step]
    otherwise: list[Step]


@dataclass(eq=False)
class Survivors:
    """Steps for the threads of the span that have not returned."""

    body: list[Step]


@dataclass(eq=False)
class Lockstep:
    """A `for` loop that is the same for each thread, and so can go around the loops over them."""

    loop: Node
    body: list[Step]


@dataclass(eq=False)
class Stride:
    """Likewise, for a counter that is a thread's own first value plus a common offset."""

    condition: Node
    offset: Variable
    offset_type: str
    operator: str  # "+=" or "-="
    amount: Node
    body: list[Step]


BlockStep = Once | Barrier | Scope | Branch | Loop | Threads
Step = BlockStep | Piece | Guard | Survivors | Lockstep | Stride


def branches(step: Step) -> list[list[Step]]:
    if isinstance(step, Branch | Guard):
        return [step.then, step.otherwise]
    if isinstance(step, Loop):
        return [step.body, step.step]
    return [] if isinstance(step, Once | Barrier | Piece) else [step.body]


def every(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for branch in branches(step):
            yield from every(branch)


def pieces(steps: Sequence[Step]) -> Iterator[Piece]:
    return (step for step in every(steps) if isinstance(step, Piece))
