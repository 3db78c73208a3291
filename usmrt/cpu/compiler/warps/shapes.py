"""How each value differs between the lanes of a warp, and where lanes can be waiting.

The two depend on each other: a branch on a value that varies leaves lanes waiting, and where they
join the others, the values that meet vary.
"""

from __future__ import annotations

from collections import defaultdict
from enum import Enum, IntEnum
from typing import NamedTuple

from .. import primitives
from ..ir.code import DIVISIONS, EXTENSIONS, PURE, Instruction
from ..ir.layout import bits
from ..ir.text import Value
from .flow import Flow
from .locals import INTERLEAVED

_MOST_ZEROS = 30
_LARGEST_STRIDE = 1 << 24
_DEEPEST_DOUBT = 24


class Kind(IntEnum):
    UNIFORM = 0  # one scalar
    AFFINE = 1  # the scalar of lane 0, plus the lane's number times a constant
    VARYING = 2  # a vector; for i1, an integer with a bit for each lane


class Shape(NamedTuple):
    kind: Kind
    stride: int = 0
    zeros: int = 0  # low bits of the scalar that are known to be 0
    # Above 0, the value is affine only if a narrower one did not wrap within the warp before it
    # was widened, this many operations ago. That is tested when the code runs.
    doubt: int = 0


UNIFORM, VARYING = Shape(Kind.UNIFORM), Shape(Kind.VARYING)


class Grouping(Enum):
    """Which threads share a vector."""

    ROWS = "a run of one row of the block; the last run of a row may be short"
    WHOLE_ROWS = "the same, in a block whose rows are a multiple of the width"
    RANKS = "a run of the block's threads, which may span rows"
    BLOCK = "all of them, which is only ever analysed"


def _trailing_zeros(number: int) -> int:
    return min(_MOST_ZEROS, (number & -number).bit_length() - 1) if number else _MOST_ZEROS


class Shapes:
    def __init__(self, flow: Flow, width: int, grouping: Grouping) -> None:
        self.width = width
        self.grouping = grouping
        self.waiting: dict[str, set[str]] = defaultdict(set)  # while a block runs
        self.skippable: set[str] = set()  # blocks that a warp may come to with no lane
        self.partial: set[str] = set()  # blocks that may lack lanes that the warp started with
        self._flow = flow
        self._shapes: dict[str, Shape] = {}
        self._has_changed = True
        while self._has_changed:
            self._has_changed = False
            for label in flow.order:
                self._visit(label)
        self._find_partial_blocks()

    @property
    def most_warps(self) -> int:
        """In a block. A row of one thread still takes a whole vector."""
        return 1024 if self.grouping == Grouping.ROWS else 1024 // self.width

    def __getitem__(self, value: Value) -> Shape:
        return self._known(value) or UNIFORM

    def is_divergent(self, label: str) -> bool:
        condition = self._flow.function.blocks[label][-1].operands
        return bool(condition) and self[condition[0]].kind != Kind.UNIFORM

    def is_separable(self, shape: Shape) -> bool:
        """Whether the lanes differ only in bits that are 0 in lane 0, so that nothing carries."""
        is_sure = shape.kind == Kind.AFFINE and not shape.doubt
        return is_sure and 0 < shape.stride * (self.width - 1) < 1 << shape.zeros

    def is_left_unevenly(self, header: str) -> bool:
        """Whether some lanes can go round the loop while others wait after it."""
        loop = self._flow.loop_at[header]
        return any(
            target in self.waiting[loop.latch]
            for label in loop.blocks
            for target in self._flow.function.successors(label)
            if target not in loop.blocks
        )

    def _known(self, value: Value) -> Shape | None:
        if value.name in self._flow.definitions:
            return self._shapes.get(value.name)
        number = value.integer
        return UNIFORM if number is None else Shape(Kind.UNIFORM, 0, _trailing_zeros(number))

    # Control

    def _visit(self, label: str) -> None:
        function = self._flow.function
        for instruction in function.blocks[label]:
            if instruction.result and (shape := self._transfer(instruction)):
                old = self._shapes.get(instruction.result.name)
                shape = _joined(old, shape) if old else shape
                self._has_changed |= shape != old
                self._shapes[instruction.result.name] = shape
        waiting, targets = set(self.waiting[label]), function.successors(label)
        if self.is_divergent(label):
            self._go_on(waiting | set(targets), None)
        elif label not in self._flow.waits:  # there the lanes stop, and start afresh
            for target in targets:
                self._go_on(waiting | {target}, target)
        if waiting and (label in self.skippable or label in self._flow.waits or not targets):
            self._go_on(waiting, None)

    def _go_on(self, candidates: set[str], occupied: str | None) -> None:
        """The warp takes the earliest. Only `occupied` is sure to have lanes."""
        taken = self._flow.earliest(candidates)
        before = len(self.waiting[taken]), len(self.skippable)
        self.waiting[taken] |= candidates - {taken}
        if taken != occupied:
            self.skippable.add(taken)
        self._has_changed |= before != (len(self.waiting[taken]), len(self.skippable))

    def _find_partial_blocks(self) -> None:
        """Lanes are missing while they wait elsewhere, and for good once they have ended."""
        flow = self._flow
        for label in flow.order:
            is_last = label in flow.waits or not flow.function.successors(label)
            if is_last and self.waiting[label]:
                self.partial |= flow.reached_from(self.waiting[label] | {label})
        self.partial |= {label for label in flow.order if self.waiting[label]}

    # Values

    def _transfer(self, instruction: Instruction) -> Shape | None:
        """None until the operands are known."""
        if self.width == 1:
            return UNIFORM
        known = [self._known(operand) for operand in instruction.operands]
        shapes = [shape for shape in known if shape]
        if instruction.op == "phi":
            return self._phi(instruction, shapes)
        if len(shapes) < len(known):
            return None
        if instruction.op in PURE:
            return self._pure(instruction, shapes)
        if instruction.op == "keep":
            is_mixed = shapes[0].doubt or any(map(self.is_left_unevenly, instruction.labels))
            return VARYING if is_mixed else shapes[0]
        if instruction.op == "index":
            return self._index(instruction)
        if instruction.op in ("argument", "arguments", "shared", "tally"):
            return UNIFORM
        return VARYING if self.grouping == Grouping.BLOCK else self._in_warp(instruction, shapes)

    def _in_warp(self, instruction: Instruction, shapes: list[Shape]) -> Shape:
        if instruction.op == "lane":
            return self._affine(1, _MOST_ZEROS)
        if instruction.op == "local":
            is_interleaved = instruction.mode == INTERLEAVED
            return self._affine(instruction.alignment if is_interleaved else instruction.number, 0)
        deciding = {"load": 0, "opaque": 0, "ballot": 0, "shuffle": 2}.get(instruction.op)
        return VARYING if deciding is None or shapes[deciding].kind else UNIFORM

    def _index(self, instruction: Instruction) -> Shape:
        zeros = _trailing_zeros(self.width)
        if instruction.mode != primitives.THREAD_INDEX:
            is_row = instruction.mode == primitives.BLOCK_SIZE and instruction.number == 0
            return Shape(Kind.UNIFORM, 0, zeros * (is_row and self.grouping == Grouping.WHOLE_ROWS))
        if self.grouping in (Grouping.RANKS, Grouping.BLOCK):
            return VARYING
        return UNIFORM if instruction.number else self._affine(1, zeros)

    def _phi(self, phi: Instruction, shapes: list[Shape]) -> Shape | None:
        if any(phi.block in self.waiting[source] for source in phi.labels):
            return VARYING
        if not shapes:
            return None
        result = shapes[0]
        for shape in shapes:
            result = _joined(result, shape)
        return VARYING if result.doubt else result

    def _affine(self, stride: int, zeros: int, doubt: int = 0) -> Shape:
        if abs(stride) >= _LARGEST_STRIDE or doubt > _DEEPEST_DOUBT or (doubt and not stride):
            return VARYING
        return Shape(
            Kind.AFFINE if stride else Kind.UNIFORM, stride, min(zeros, _MOST_ZEROS), doubt
        )

    def _pure(self, instruction: Instruction, shapes: list[Shape]) -> Shape:
        kind, op = max(shape.kind for shape in shapes), instruction.op
        if kind == Kind.VARYING:
            return VARYING
        zeros = _known_zeros(instruction, shapes)
        if kind == Kind.UNIFORM:
            return self._affine(0, zeros)
        if instruction.value.type not in ("i32", "i64", "ptr") or op in DIVISIONS:
            return VARYING
        first, constant = shapes[0], instruction.operands[-1].integer
        doubt = max(shape.doubt for shape in shapes)
        doubt += doubt > 0
        if op in ("add", "offset"):
            return self._affine(first.stride + shapes[1].stride, zeros, doubt)
        if op == "sub":
            return self._affine(first.stride - shapes[1].stride, zeros, doubt)
        if op in ("trunc", "ptrtoint", "inttoptr") and bits(instruction.operands[0].type) == 64:
            return self._affine(first.stride, zeros, doubt)
        if op in EXTENSIONS:
            return self._affine(first.stride, zeros, 0 if self.is_separable(first) else doubt or 1)
        if constant is None:
            return VARYING
        if op == "mul":
            return self._affine(first.stride * constant, zeros, doubt)
        if op == "xor" and constant == -1:
            return self._affine(-first.stride, 0, doubt)
        is_shift = 0 <= constant < bits(instruction.value.type)
        if op == "shl" and is_shift:
            return self._affine(first.stride << constant, zeros, doubt)
        if self.is_separable(first):
            lane_bits = (1 << (first.stride * (self.width - 1)).bit_length()) - 1
            if op in ("lshr", "ashr") and is_shift and 1 << constant > lane_bits:
                return self._affine(0, max(0, first.zeros - constant))
            if op == "and" and constant & lane_bits in (0, lane_bits):
                return self._affine(first.stride if constant & lane_bits else 0, zeros)
        return VARYING


def _known_zeros(instruction: Instruction, shapes: list[Shape]) -> int:
    op, first, last = instruction.op, shapes[0].zeros, shapes[-1].zeros
    if op in ("add", "sub", "or", "xor"):
        return min(first, last)
    if op == "mul":
        return first + last
    if op == "shl":
        amount = instruction.operands[1].integer
        is_valid = amount is not None and 0 <= amount < bits(instruction.value.type)
        return first + amount if amount is not None and is_valid else 0
    if op == "and":
        constant = instruction.operands[1].integer
        return (
            _MOST_ZEROS if constant is not None and 0 <= constant < 1 << first else max(first, last)
        )
    return first if op in ("sext", "zext", "trunc") else 0


def _joined(first: Shape, second: Shape) -> Shape:
    if first.kind != second.kind or first.stride != second.stride:
        return VARYING
    return first._replace(
        zeros=min(first.zeros, second.zeros), doubt=max(first.doubt, second.doubt)
    )
