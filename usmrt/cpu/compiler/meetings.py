"""Makes the lanes of a warp meet on fibres where they would as a vector.

Of the lanes that wait with no mask, the runtime lets those at the lowest place go first. A source
line is a poor place, since all callers of a function share it, and so do all turns of a loop. So
places are numbered in the order of warps/flow.py, and lanes wait for each other between turns.
"""

from __future__ import annotations

from .callees import Callees
from .ir.code import Instruction
from .warps.flow import Flow, Loop
from .warps.plan import WARP_OPERATIONS
from .warps.spinning import is_poll, is_unavoidable, spin_loops

# Flags of a place, as in runtime/fibres.cpp.
_BETWEEN_TURNS = 1 << 29  # it orders no accesses
_PATIENT = 1 << 30  # a lane that spins is on its way there, and is waited for

_FIRST = 1 << 24  # beyond the lines, by which a function that was not inlined still goes


class Meetings:
    """For a kernel's body, in which no call can wait. Blocks are named as in its text."""

    def __init__(self, flow: Flow, callees: Callees, steps_at_volatile: bool) -> None:
        self.entry = flow.function.entry
        self._flow = flow
        self._steps_at_volatile = steps_at_volatile
        self._spins = spin_loops(flow, lambda call: callees.of(call).polls)
        self._awaited = {label for spin in self._spins for label in self._awaiting(spin)}
        for call in flow.function:
            if call.op == "call" and callees.may_spin(call):
                self._awaited |= self._following(call.block) & self._bypassing(call.block)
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
        return self._places[label] | _PATIENT * (is_warp_operation and label in self._awaited)

    def place_before(self, label: str) -> int | None:
        """If the block starts a loop in which one lane could get a turn ahead of another."""
        flow, loop = self._flow, self._flow.loop_at.get(label)
        if loop is None:
            return None
        meetings = [item for item in self._within(loop.blocks) if self._has_no_mask(item)]
        inner = [other for other in flow.loops if other.blocks < loop.blocks]
        if all(
            is_unavoidable(flow, loop, block) and not any(block in other.blocks for other in inner)
            for block in {item.block for item in meetings}
        ):
            return None
        is_patient = any(item.op in WARP_OPERATIONS for item in meetings)
        is_patient &= not self._awaited.isdisjoint((loop.header, loop.latch))
        return self._places[loop.latch] + 1 | _BETWEEN_TURNS | _PATIENT * is_patient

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

    def _bypassing(self, label: str) -> set[str]:
        return set() if label == self.entry else self._flow.reached_from([self.entry], [label])

    def _awaiting(self, spin: Loop) -> set[str]:
        """The blocks that follow it in the same turn, but for those where a lane may hold its lock.

        There a lane has been through the loop itself, and has yet to write what the loop polls.
        """
        after = self._following(spin.header) - spin.blocks
        polled = {
            item.operands[0]
            for item in self._within(spin.blocks)
            if is_poll(item) and item.operands
        }
        releases = {
            item.block
            for item in self._within(after)
            if item.op in ("store", "update", "exchange") and item.operands[0] in polled
        }
        bypassing = self._bypassing(spin.header)
        return {
            label
            for label in after
            if label in bypassing or releases.isdisjoint(self._following(spin.header, label))
        }
