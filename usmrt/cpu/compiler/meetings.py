"""Makes the lanes of a warp meet on fibres where they would as a vector.

Of the lanes that wait with no mask, the runtime lets those at the lowest place go first. A source
line is a poor place, since all callers of a function share it, and so do all turns of a loop. So
places are numbered in the order of warps/flow.py, and lanes wait for each other between turns.
"""

from __future__ import annotations

from collections import defaultdict

from .callees import Callees
from .ir.code import PURE, Instruction
from .ir.text import Value
from .warps.flow import Flow, Loop
from .warps.plan import WARP_OPERATIONS
from .warps.spinning import is_poll, is_unavoidable, spin_loops

# Flags of a place, as in runtime/fibres.cpp.
_MAY_HOLD_LOCK = 1 << 28  # it is not patient after all, if a lane there has spun
_BETWEEN_TURNS = 1 << 29  # it orders no accesses
_PATIENT = 1 << 30  # a lane that spins is on its way there, and is waited for

_FIRST = 1 << 24  # beyond the lines, by which a function that was not inlined still goes
_DEEPEST_RECIPE = 8


class Meetings:
    """For a kernel's body, in which no call can wait. Blocks are named as in its text."""

    def __init__(self, flow: Flow, callees: Callees, steps_at_volatile: bool) -> None:
        self.entry = flow.function.entry
        self._flow = flow
        self._steps_at_volatile = steps_at_volatile
        self._spins = spin_loops(flow, lambda call: callees.of(call).polls)
        self._flags: dict[Instruction, int] = defaultdict(int)
        for spin in self._spins:
            self._flag_after(spin)
        for call in flow.function:
            if call.op == "call" and callees.may_spin(call):
                for item in self._within(self._following(call.block)):
                    self._flags[item] |= _PATIENT | _MAY_HOLD_LOCK
        self._operations = {
            label: iter([item for item in block if item.op in WARP_OPERATIONS])
            for label, block in flow.function.blocks.items()
        }
        self._places: dict[str, int] = {}
        place = _FIRST
        for label in flow.order:
            self._places[label] = place
            place += len(flow.function.blocks[label])

    def may_spin(self, label: str) -> bool:
        return any(label in loop.blocks for loop in self._spins)

    def take_place(self, label: str, is_warp_operation: bool) -> int:
        """For the block's next warp operation or volatile access."""
        self._places[label] += 1
        flags = self._flags[next(self._operations[label])] if is_warp_operation else 0
        return self._places[label] | flags

    def place_before(self, label: str) -> int | None:
        """If the block starts a loop in which one lane could get a turn ahead of another."""
        flow, loop = self._flow, self._flow.loop_at.get(label)
        if loop is None:
            return None
        meetings = [item for item in self._within(loop.blocks) if self._has_no_mask(item)]
        inner = flow.blocks_of_inner_loops(loop)
        if all(
            is_unavoidable(flow, loop, block) and block not in inner
            for block in {item.block for item in meetings}
        ):
            return None
        flags = _BETWEEN_TURNS
        if any(item.op in WARP_OPERATIONS for item in meetings):
            for end in (loop.header, loop.latch):
                flags |= self._flags[flow.function.blocks[end][0]]
        return self._places[loop.latch] + 1 | flags

    def _within(self, labels: set[str]) -> list[Instruction]:
        return [item for label in labels for item in self._flow.function.blocks[label]]

    def _has_no_mask(self, instruction: Instruction) -> bool:
        if instruction.op in WARP_OPERATIONS:
            return instruction.operands[0].integer == 0
        return instruction.is_volatile and self._steps_at_volatile

    def _following(self, label: str, start: str = "") -> set[str]:
        """From it or from `start`, within the turn that the loops around it are in."""
        around = [loop.header for loop in self._flow.loops if label in loop.blocks]
        return self._flow.reached_from([start or label], around)

    def _flag_after(self, spin: Loop) -> None:
        """A lane may hold the loop's lock until it has written what the loop polls."""
        after = self._following(spin.header) - spin.blocks
        polls = filter(is_poll, self._within(spin.blocks))
        polled = {self._recipe(address) for poll in polls for address in poll.operands[:1]}
        releases = {
            item
            for item in self._within(after)
            if item.op in ("store", "update", "exchange")
            and self._recipe(item.operands[0]) in polled
        }
        for label in after:
            later = self._following(spin.header, label) - {label}
            may_hold = any(release.block in later for release in releases)
            for item in reversed(self._flow.function.blocks[label]):
                may_hold |= item in releases
                self._flags[item] |= _PATIENT | _MAY_HOLD_LOCK * may_hold

    def _recipe(self, value: Value, depth: int = _DEEPEST_RECIPE) -> object:
        """Equal for addresses that two branches work out in the same way."""
        source = self._flow.definitions.get(value.name)
        if source is None or depth == 0 or source.op not in (*PURE, "argument", "index", "shared"):
            return value
        operands = (self._recipe(operand, depth - 1) for operand in source.operands)
        return source.op, source.mode, source.number, *operands
