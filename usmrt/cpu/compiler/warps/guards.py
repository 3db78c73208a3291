"""Finds the stretches in which only a block's first threads do anything, as in a tree reduction."""

from __future__ import annotations

from typing import NamedTuple

from .. import primitives
from ..ir.code import PURE
from ..ir.text import Value
from .flow import Flow
from .intrinsics import ROOTS
from .shapes import Kind, Shapes

_WITHOUT_EFFECT = PURE | {*ROOTS, "phi", "branch", "barrier", "keep", "load"}
_NEGATED = {"lt": "ge", "ge": "lt", "le": "gt", "gt": "le", "eq": "ne", "ne": "eq"}
_MIRRORED = str.maketrans("lg", "gl")


class Guard(NamedTuple):
    """Only threads with threadIdx.x below `bound`, or at it, go on to `target`."""

    target: str
    bound: Value
    is_signed: bool
    is_inclusive: bool


def guards_of(flow: Flow, in_block: Shapes, start: str, kept: set[str]) -> dict[str, Guard]:
    """By the block that each ends. Empty unless all that the region does lies behind them.

    Every thread comes to the same guards, with the same bounds. `kept` names the values that
    a warp must leave in its frame.
    """
    function = flow.function
    guards = {}
    reached, unvisited = {start}, [start]
    while unvisited:
        label = unvisited.pop()
        for item in function.blocks[label]:
            is_poll = item.is_volatile or item.ordering
            if (
                item.op not in _WITHOUT_EFFECT
                or is_poll
                or (item.result and item.result.name in kept)
            ):
                return {}
        targets = [] if label in flow.waits else function.successors(label)
        if label not in in_block.partial and (guard := _guard(flow, in_block, label)):
            guards[label] = guard
            targets = [target for target in targets if target != guard.target]
        unvisited += set(targets) - reached
        reached.update(targets)
    return guards


def _guard(flow: Flow, in_block: Shapes, label: str) -> Guard | None:
    branch = flow.function.blocks[label][-1]
    tests = [(condition, side == 0) for condition in branch.operands for side in range(2)]
    for condition, holds in tests:
        source = flow.definitions.get(condition.name)
        if source is None:
            continue
        is_both = source.op == "and" or (source.op == "select" and source.operands[2].integer == 0)
        if is_both and holds:
            tests += [(operand, True) for operand in source.operands[:2]]
        if source.op != "icmp":
            continue
        (index, bound), predicate = source.operands, source.mode
        if _is_thread_x(flow, bound):
            index, bound, predicate = bound, index, predicate.translate(_MIRRORED)
        test = predicate[-2:] if holds else _NEGATED[predicate[-2:]]
        is_bounded = test in ("lt", "le", "eq") and in_block[bound].kind == Kind.UNIFORM
        if is_bounded and _is_thread_x(flow, index):
            return Guard(branch.labels[not holds], bound, predicate[0] == "s", test != "lt")
    return None


def _is_thread_x(flow: Flow, value: Value) -> bool:
    source = flow.definitions.get(value.name)
    is_index = source is not None and source.op == "index"
    return (
        source is not None
        and is_index
        and (source.mode, source.number) == (primitives.THREAD_INDEX, 0)
    )
