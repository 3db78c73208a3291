"""Finds the loops in which a thread may be waiting for another.

Lanes that leave such a loop would stand still until the rest do too, so one that holds a lock
could never release it.
"""

from __future__ import annotations

from collections.abc import Callable

from ..ir.code import Instruction
from ..ir.text import Value
from .flow import Flow, Loop


def is_poll(instruction: Instruction) -> bool:
    """Whether it reads what another thread may write at the same time."""
    if instruction.op == "load":
        return instruction.is_volatile or bool(instruction.ordering)
    return instruction.op in ("update", "exchange", "sleep")


def spin_loops(flow: Flow, call_polls: Callable[[Instruction], bool]) -> list[Loop]:
    found = []
    for loop in flow.loops:
        body = [
            item for label in flow.order if label in loop.blocks for item in _block(flow, label)
        ]
        polls = [item for item in body if is_poll(item) or (item.op == "call" and call_polls(item))]
        # A plain load is made afresh after a fence, and so can poll too.
        polls = polls or [item for item in body if item.mode.startswith("fence")]
        if (
            polls
            and not _is_lock_free(flow, loop, polls)
            and _decides_exit(flow, loop, body, polls)
        ):
            found.append(loop)
    return found


def _block(flow: Flow, label: str) -> list[Instruction]:
    return flow.function.blocks[label]


def is_unavoidable(flow: Flow, loop: Loop, label: str) -> bool:
    """Whether every way round the loop goes through the block."""
    outside = flow.function.blocks.keys() - loop.blocks
    return label == loop.header or loop.latch not in flow.reached_from(
        [loop.header], outside | {label}
    )


def _decides_exit(
    flow: Flow, loop: Loop, body: list[Instruction], polls: list[Instruction]
) -> bool:
    """Whether what was polled can affect when the loop ends, by any route."""
    affected: set[str] = set()
    affects_branch, size = False, -1
    affects_memory = any(poll.op in ("call", "sleep", "fence") for poll in polls)
    while size != (size := len(affected) + affects_branch + affects_memory):
        for item in body:
            is_affected = item in polls or any(value.name in affected for value in item.operands)
            if item.op == "branch":
                affects_branch |= is_affected
            elif item.op in ("store", "call"):
                affects_memory |= is_affected or affects_branch
            elif item.op in ("load", "result"):
                is_affected |= affects_memory
            elif item.op == "phi" and item.block != loop.header:
                is_affected |= affects_branch
            if is_affected and item.result:
                affected.add(item.result.name)
    exits = [item for item in body if item.op == "branch" and not set(item.labels) <= loop.blocks]
    return not exits or any(
        branch.operands[0].name in affected
        or (affects_branch and not is_unavoidable(flow, loop, branch.block))
        for branch in exits
    )


def _is_lock_free(flow: Flow, loop: Loop, polls: list[Instruction]) -> bool:
    """The usual compare-and-swap loop: it retries with what it saw, and success ends it.

    On each round some thread succeeds, so none waits for another.
    """
    exchange = polls[0]
    if len(polls) > 1 or exchange.op != "exchange":
        return False

    def uncast(value: Value) -> Value:
        while (source := flow.definitions.get(value.name)) and source.op in ("bitcast", "keep"):
            value = source.operands[0]
        return value

    expected = uncast(exchange.operands[1])
    phi = flow.definitions.get(expected.name)
    if phi is None or phi.op != "phi" or phi.block != loop.header:
        return False
    if uncast(phi.operands[-1]) != exchange.result or not is_unavoidable(
        flow, loop, exchange.block
    ):
        return False

    def on_success(value: Value) -> int | None:
        source = flow.definitions.get(value.name)
        if source is None:
            return value.integer
        if source.op == "icmp" and source.mode in ("eq", "ne"):
            is_test = set(map(uncast, source.operands)) == {expected, exchange.value}
            return source.mode == "eq" if is_test else None
        if source.op not in ("select", "and", "or", "xor"):
            return None
        first, second, *third = map(on_success, source.operands)
        if source.op == "select":
            return second if first or second == third[0] else None if first is None else third[0]
        if source.op == "xor":
            return None if first is None or second is None else first ^ second
        decisive = int(source.op == "or")
        return decisive if decisive in (first, second) else first if first == second else None

    branch = _block(flow, exchange.block)[-1]
    outcome = on_success(branch.operands[0]) if branch.operands else None
    return outcome is not None and branch.labels[not outcome] not in loop.blocks
