"""Hands each instruction to the writer of its kind."""

from __future__ import annotations

from typing import NamedTuple

from ..callees import Callees
from ..hooks import Sites
from ..ir.code import PURE, Instruction
from ..ir.layout import Layout
from ..ir.text import Value
from .arithmetic import Arithmetic
from .atomics import Atomics
from .builder import Builder
from .calls import Calls
from .checks import Checks
from .collectives import Collectives
from .homes import Homes
from .intrinsics import ROOTS
from .memory import Memory
from .plan import WARP_OPERATIONS, Plan, Target
from .position import Position
from .shapes import Grouping, Kind, Shapes
from .storage import Storage
from .values import Values

_LARGEST_WITH_SPECIAL_CASES = 16_000  # instructions times lanes


class Surroundings(NamedTuple):
    """What the kernels of a module share."""

    target: Target
    layout: Layout
    callees: Callees
    sites: Sites


class Instructions:
    """The writers of one function. Making it writes the function's first lines."""

    def __init__(self, plan: Plan, shapes: Shapes, surroundings: Surroundings) -> None:
        flow, target = plan.flow, surroundings.target
        self.code = code = Builder()
        self.homes = Homes(flow, shapes)
        self.position = position = Position(code, flow, shapes, target.warp_size)
        results = {name: item.value for name, item in flow.definitions.items()}
        self.storage = Storage(code, self.homes, shapes, plan.in_block, results)
        self.values = values = Values(code, flow, shapes, self.homes, self, target.features)
        self.checks = checks = Checks(values, surroundings.sites, target, position.first_thread)
        self.atomics = Atomics(values, checks)
        self.tally = code.slot("i64")  # of the latest barrier

        is_large = len(results) * shapes.width > _LARGEST_WITH_SPECIAL_CASES
        is_terse = is_large or target.is_checked or shapes.grouping == Grouping.RANKS
        self._arithmetic = Arithmetic(values, checks, target, is_terse)
        self.memory = Memory(values, checks, target, is_terse)
        self._collectives = Collectives(values, target)
        self._calls = Calls(
            values, checks, surroundings.layout, surroundings.callees, position.set_indices
        )
        self._returned: list[str] = []  # by the latest call

    def write(self, instruction: Instruction) -> None:
        """For any but a phi, a branch, a barrier or a yield."""
        result = instruction.result
        if result is None:
            self.compute(instruction)
        elif result.name not in self.homes.recomputed:
            self.define(result, self.compute(instruction))

    def define(self, value: Value, text: str) -> None:
        self.values.define(value, text)
        if value.name in self.homes.stored:
            kind = self.values.own_type(value)
            self.code.store(kind, text, self.storage.home(value.name, kind))

    def fetch(self, value: Value) -> str:
        assert value.name in self.homes.stored, value
        kind = self.values.own_type(value)
        return self.code.load(kind, self.storage.home(value.name, kind))

    def compute_vector(self, instruction: Instruction) -> str:
        return self._arithmetic.vector(instruction)

    def compute(self, instruction: Instruction) -> str:
        op = instruction.op
        if op in PURE:
            is_varying = self.values.shapes[instruction.value].kind == Kind.VARYING
            return (self._arithmetic.vector if is_varying else self._arithmetic.scalar)(instruction)
        if op in ROOTS:
            return self.position.root(instruction)
        if op in ("load", "store"):
            return self.memory.access(instruction)
        if op in ("update", "exchange"):
            return self.atomics.update(instruction)
        if op in WARP_OPERATIONS:
            self.checks.pass_warp_barrier()
            return getattr(self._collectives, op)(instruction) if instruction.result else ""
        return self._other(instruction)

    def _other(self, instruction: Instruction) -> str:
        match instruction.op:
            case "keep":
                return self._keep(instruction)
            case "opaque":
                return self._arithmetic.opaque(instruction)
            case "tally":
                return self.code.load("i64", self.tally)
            case "result":
                return self._returned[instruction.number]
            case "call":
                self._returned = self._calls.call(instruction)
            case "fence":
                self.checks.fence(instruction)
                self.code.do(instruction.mode)
            case "sleep":
                self.code.do('call void asm sideeffect "", "~{memory}"()')
            case other:
                raise AssertionError(f"nothing writes {other}")
        return ""

    def _keep(self, keep: Instruction) -> str:
        values, (operand,) = self.values, keep.operands
        if values.shapes[keep.value].kind != Kind.VARYING:
            return values.own(operand)
        vector = values.vector(operand)
        if keep.value.name not in self.homes.stored:
            return vector  # only its own block uses it, so the lanes that are off do not matter
        if not any(map(values.shapes.is_left_unevenly, keep.labels)):
            return vector
        return values.blend(operand.type, values.mask, vector, self.fetch(keep.value))
