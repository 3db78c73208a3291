"""Decides where each value is between its definition and its uses."""

from __future__ import annotations

from collections import defaultdict

from ..ir.code import DIVISIONS, EXTENSIONS, PURE, Instruction
from ..ir.text import Value
from .flow import Flow
from .intrinsics import ROOTS
from .shapes import Kind, Shapes

_CHEAP = PURE - DIVISIONS - {"maths", "intrinsic", "fdiv", "frem"}
_LONGEST_RECIPE = 8


class Homes:
    """A value that is in none of these sets is used only in its own block."""

    def __init__(self, flow: Flow, shapes: Shapes) -> None:
        self._flow = flow
        self._shapes = shapes
        self._ingredients: dict[str, frozenset[str]] = {}
        self.recomputed: set[str] = set()  # wherever it is used
        self._choose_recomputed()
        self._live = live = self._live_on_entry()
        self.stored: set[str] = set().union(*live.values())  # later blocks use it
        self.parked: dict[str, set[str]] = {  # by the block that ends in a barrier
            label: live[flow.function.successors(label)[0]] for label in flow.waits
        }

    def is_at_hand(self, value: Value, label: str) -> bool:
        """Whether the end of a block can use a value that its instructions may not."""
        definitions = self._flow.definitions
        return all(
            name in self._live[label] or definitions[name].block == label
            for name in self._needed_for(value)
        )

    def _choose_recomputed(self) -> None:
        """Values in doubt must be, and addresses are cheaper to work out for one lane at a time.

        What depends on the indices and arguments alone need not be kept at a barrier.
        """
        from_roots: dict[str, int] = {}  # how many instructions it takes
        depths: dict[str, int] = defaultdict(int)
        for name, instruction in self._flow.definitions.items():
            local = [value.name for value in instruction.operands if value.name[0] == "%"]
            cost = 1 + sum(from_roots.get(operand, _LONGEST_RECIPE) for operand in local)
            depth = 1 + max((depths[operand] for operand in local), default=0)
            shape = self._shapes[instruction.value]
            is_cheap = bool(self._flow.waits) and instruction.op in _CHEAP
            if instruction.op in ROOTS:
                from_roots[name] = 0
            elif is_cheap and cost <= _LONGEST_RECIPE:
                from_roots[name] = cost
            elif shape.kind == Kind.VARYING and _is_address_step(instruction):
                if depth > _LONGEST_RECIPE:
                    continue
                depths[name] = depth
            elif not shape.doubt:
                continue
            self.recomputed.add(name)

    def _needed_for(self, value: Value) -> frozenset[str]:
        name = value.name
        if name not in self.recomputed:
            return frozenset([name] if name in self._flow.definitions else [])
        if name not in self._ingredients:
            operands = self._flow.definitions[name].operands
            self._ingredients[name] = frozenset().union(*map(self._needed_for, operands))
        return self._ingredients[name]

    def _live_on_entry(self) -> dict[str, set[str]]:
        flow, function = self._flow, self._flow.function
        live: dict[str, set[str]] = defaultdict(set)
        for user in function:
            if user.result and user.result.name in self.recomputed:
                continue
            for index, operand in enumerate(user.operands):
                label = user.labels[index] if user.op == "phi" else user.block
                for name in self._needed_for(operand):
                    home, unvisited = flow.definitions[name].block, [label]
                    while unvisited:
                        block = unvisited.pop()
                        if block != home and name not in live[block]:
                            live[block].add(name)
                            unvisited += flow.predecessors[block]
        return live


def _is_address_step(instruction: Instruction) -> bool:
    if instruction.op == "offset":
        return True
    if instruction.value.type != "i64":
        return False
    is_scaling = instruction.op in ("mul", "shl") and instruction.operands[1].integer is not None
    return is_scaling or instruction.op in EXTENSIONS
