"""Chooses how wide a kernel's vectors are, or says why it can have none."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from .. import primitives
from ..callees import Callees
from ..ir.code import ACCESSES, PURE, Function, Instruction
from ..ir.layout import stored_bytes
from ..ir.text import Unsupported, Value
from .flow import Flow
from .locals import interleave
from .shapes import Grouping, Kind, Shapes
from .spinning import is_unavoidable, spin_loops

WARP_OPERATIONS = ("shuffle", "ballot", "match")

# Wider vectors spread the cost of masks and barriers over more threads, but make more code.
_WIDEST_FOR_SIZE = ((400, 32), (1200, 16), (6000, 8))
_LARGEST_WRITTEN_TWICE = 300  # a larger kernel leaves blocks of odd shapes to fibres
_USUAL_ROW = 16  # threads, in a block of two dimensions
_LARGEST_WITH_TWO_WIDTHS = 120
_LARGEST_WITH_WARPS = 12_000  # instructions
_LARGEST = 60_000
_MOST_SCATTERED = 40  # loads and stores
_ARITHMETIC_THAT_REPAYS = 8  # vector operations, for one such access
_PRIVATE_BYTES, _INTERLEAVED_BYTES = 7 << 20, 4 << 20  # of a worker's stack, which has 16 MiB


class Target(NamedTuple):
    """What the code is for."""

    warp_size: int
    is_checked: bool
    orders_volatile: bool  # check mode takes a volatile access for a barrier within its warp
    features: frozenset[str]  # the processor's, as LLVM names them


@dataclass
class Plan:
    flow: Flow
    variants: list[Shapes]  # the first whose grouping fits a launch runs it
    # Not None if every warp of a block that has not ended stops at the same barrier.
    in_block: Shapes | None
    narrowed_by: Unsupported | None  # why the width is 1

    @property
    def needs_whole_rows(self) -> bool:
        return self.variants[-1].grouping == Grouping.WHOLE_ROWS


def make_plan(function: Function, callees: Callees, target: Target) -> Plan:
    flow = Flow(function)
    calls = [item for item in function if item.op == "call"]
    for call in calls:
        if callees.of(call).needs_fibres or callees.may_spin(call):
            reason = "makes a call that cannot be inlined, and that can wait for other threads"
            raise Unsupported(reason, call.place)
    if spins := spin_loops(flow, lambda call: callees.of(call).polls):
        for loop in spins:
            latch = function.blocks[loop.latch]
            latch.insert(-1, Instruction("yield", place=latch[-1].place))
        flow = Flow(function)

    size = sum(map(len, function.blocks.values()))
    if size > _LARGEST:
        raise Unsupported(f"is too large, at {size} instructions")
    in_step = [item for item in function if _involves_the_warp(flow, item)]
    if in_step or any(item.op == "lane" for item in function):
        width, groupings = target.warp_size, [Grouping.WHOLE_ROWS]
        groupings += [Grouping.RANKS] * (size <= _LARGEST_WRITTEN_TWICE and not target.is_checked)
        is_too_large = size > _LARGEST_WITH_WARPS
    else:
        width, groupings = _free_width(function, size), [Grouping.ROWS]
        is_too_large = width == 1

    narrowed_by = None
    try:
        if is_too_large:
            raise Unsupported(f"is too large for vectors, at {size} instructions")
        for call in calls:
            if callees.of(call).polls:
                raise Unsupported("calls a function with atomics that is not inlined", call.place)
            if callees.of(call).allocates and not in_step:
                raise Unsupported("allocates, which takes less of the heap in turn", call.place)
        _require_room(flow, width)
        variants = [Shapes(flow, width, grouping) for grouping in groupings]
        for shapes in variants:
            _require_free_waits(flow, shapes)
            _require_meetings_at_one_place(flow, shapes)
        if not in_step:
            _require_gain(flow, variants[0])
    except Unsupported as reason:
        if in_step:
            raise
        _require_room(flow, 1)
        narrowed_by, variants = reason, [Shapes(flow, 1, Grouping.ROWS)]
    if not narrowed_by and any(item.op == "local" for item in function):
        lanes = width * (max(shapes.most_warps for shapes in variants) if flow.waits else 1)
        interleave(flow, width, _INTERLEAVED_BYTES // lanes)
        variants = [Shapes(flow, width, grouping) for grouping in groupings]
        for shapes in variants:
            _require_free_waits(flow, shapes)
    elif not narrowed_by and not in_step and not target.is_checked and _gains_from_long_rows(flow):
        variants[:0] = [Shapes(flow, 2 * width, Grouping.WHOLE_ROWS)] * (width == _USUAL_ROW)
    return Plan(flow, variants, _in_block(flow), narrowed_by)


def origins(flow: Flow, pointer: Value) -> set[str]:
    """The operations that an address can start from, such as `shared` and `local`."""
    found, seen, unvisited = set(), set(), [pointer]
    while unvisited:
        value = unvisited.pop()
        source = flow.definitions.get(value.name)
        if source is None:
            found.add("constant")
        elif source.op not in ("offset", "phi", "select", "keep"):
            found.add(source.op)
        elif source not in seen:
            seen.add(source)
            unvisited += [operand for operand in source.operands if operand.type == "ptr"]
    return found


def _involves_the_warp(flow: Flow, instruction: Instruction) -> bool:
    if instruction.op == "store" and instruction.is_volatile:
        return origins(flow, instruction.operands[0]) != {"local"}
    if instruction.op == "load" and instruction.is_volatile:
        return "shared" in origins(flow, instruction.operands[0])
    return instruction.op in WARP_OPERATIONS


def _free_width(function: Function, size: int) -> int:
    """For a kernel that cannot tell which threads share a vector."""
    width = next((width for largest, width in _WIDEST_FOR_SIZE if size <= largest), 1)
    axes = {item.number for item in function if item.mode == primitives.THREAD_INDEX}
    return min(width, _USUAL_ROW) if axes - {0} else width


def _gains_from_long_rows(flow: Flow) -> bool:
    """Whether it does so little that to move from one warp to the next is much of the work."""
    size = sum(map(len, flow.function.blocks.values()))
    return not flow.waits and not flow.loops and size <= _LARGEST_WITH_TWO_WIDTHS


def _require_room(flow: Flow, width: int) -> None:
    nbytes = sum(item.number for item in flow.function if item.op == "local")
    if nbytes * (1024 + width if flow.waits else width) > _PRIVATE_BYTES:
        raise Unsupported(f"has {nbytes} bytes of local variables in each thread")


def _require_gain(flow: Flow, shapes: Shapes) -> None:
    """A vector makes a scattered access lane by lane, which is slow to compile and to run."""
    if any(item.op == "maths" for item in flow.function):
        return  # vectors of those repay it
    scattered, with_locals = [], set()
    for item in flow.function:
        if item.op in ("load", "store"):
            shape = shapes[item.operands[0]]
            if origins(flow, item.operands[0]) == {"local"}:
                with_locals.add(item.block)
            elif shape.kind == Kind.VARYING or abs(shape.stride) > stored_bytes(item.accessed_type):
                scattered.append(item)
    if len(scattered) <= _MOST_SCATTERED:
        return
    arithmetic = [
        item
        for item in flow.function
        if item.op in PURE and item.op != "offset" and shapes[item.value].kind == Kind.VARYING
    ]
    if len(arithmetic) > _ARITHMETIC_THAT_REPAYS * len(scattered):
        return
    for loop in flow.loops:  # any of them may be where the time goes
        inner = flow.blocks_of_inner_loops(loop)
        if not inner and with_locals & loop.blocks:
            continue  # it walks a thread's own array, so it is short
        labels = {item.block for item in scattered} & loop.blocks
        costly = {each for each in labels if each in inner or is_unavoidable(flow, loop, each)}
        gain = sum(item.block in loop.blocks for item in arithmetic)
        if gain > _ARITHMETIC_THAT_REPAYS * sum(item.block in costly for item in scattered):
            return
    reason = f"has the first of {len(scattered)} accesses in which threads are not adjacent"
    raise Unsupported(reason, scattered[0].place)


def _require_free_waits(flow: Flow, shapes: Shapes) -> None:
    """Lanes that are left out of a barrier or a spin must be able to run to their end first."""
    before_barriers = flow.leading_to(flow.waits)
    busy = flow.leading_to(
        item.block for item in flow.function if item.op in (*ACCESSES, "call", *WARP_OPERATIONS)
    )
    for label, wait in flow.waits.items():
        if wait.op == "yield" and shapes.waiting[label] & (busy | before_barriers):
            raise Unsupported("ends a loop that may wait for another thread", wait.place)
        if shapes.waiting[label] & before_barriers:
            reason = "has a barrier under a condition that may differ between threads"
            raise Unsupported(reason, wait.place)


def _require_meetings_at_one_place(flow: Flow, shapes: Shapes) -> None:
    """With a mask, lanes on two sides of a branch can meet. A vector runs one side at a time."""
    masked = [
        item
        for item in flow.function
        if item.op in WARP_OPERATIONS and item.operands[0].integer != 0
    ]
    places = {(item.op, item.block): item.place for item in masked}
    votes = {(item.op, item.block, _vote_behind(flow, item.operands[0])) for item in masked}

    @cache
    def ahead_of(labels: frozenset[str], label: str) -> set[str]:
        """Within the turn that the loops around `label` are in."""
        headers = [loop.header for loop in flow.loops if label in loop.blocks]
        return flow.reached_from(labels, headers)

    for (op, label), place in places.items():
        for other_op, other in places:
            if other_op != op or other not in ahead_of(frozenset(shapes.waiting[label]), label):
                continue
            # A mask that a vote gave names only lanes that were at the vote.
            if other not in ahead_of(frozenset([label]), other) and any(
                vote is None or other in ahead_of(frozenset([vote]), vote)
                for *key, vote in votes
                if key == [op, label]
            ):
                reason = "has a warp operation that may meet one on another branch"
                raise Unsupported(reason, place)


def _vote_behind(flow: Flow, mask: Value) -> str | None:
    """The block of the vote with no mask whose lanes, or some of them, these are."""
    source = flow.definitions.get(mask.name)
    while source and source.op in ("trunc", "zext", "and"):
        source = flow.definitions.get(source.operands[0].name)
    if source and source.op in ("ballot", "match") and source.operands[0].integer == 0:
        return source.block
    return None


def _in_block(flow: Flow) -> Shapes | None:
    if any(wait.op == "yield" for wait in flow.waits.values()):
        return None
    shapes = Shapes(flow, 1024, Grouping.BLOCK)
    before_barriers = flow.leading_to(flow.waits)
    is_together = not any(shapes.waiting[label] & before_barriers for label in flow.waits)
    return shapes if is_together else None
