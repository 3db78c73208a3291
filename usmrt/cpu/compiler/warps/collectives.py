"""Shuffles, votes and matches, among the lanes that are on."""

from __future__ import annotations

import operator
from collections.abc import Callable

from ..ir.code import Instruction
from ..ir.layout import bits
from ..ir.text import Value
from .plan import Target
from .values import Values

_FOLDED: dict[str, Callable[[int, int], int]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor")},
    "and": operator.and_,
    "or": operator.or_,
    "shl": lambda value, amount: value << min(amount, 128),
    "lshr": operator.rshift,
}
_DEEPEST_FOLD = 16


class Collectives:
    def __init__(self, values: Values, target: Target) -> None:
        self._values = values
        self._code = values.code
        self._can_permute = "avx2" in target.features and values.width == 32

    def shuffle(self, shuffle: Instruction) -> str:
        values, code, width = self._values, self._code, self._values.width
        _, value, source, _ = shuffle.operands
        vector = values.blend("i32", values.mask, values.vector(value), "zeroinitializer")
        if values.is_uniform(source):
            lane = code.value(f"and i32 {values.own(source)}, {width - 1}")
            return code.value(f"extractelement {values.wide_type('i32')} {vector}, i32 {lane}")
        if order := self._in_each_lane(source, _DEEPEST_FOLD):
            return code.shuffle("i32", width, vector, "poison", [lane % width for lane in order])
        if self._can_permute:
            return self._permute(vector, values.vector(source))
        table = values.scratch("i32", width)
        code.store(values.wide_type("i32"), vector, table)

        def write(_: str, operands: list[str]) -> list[str]:
            lane = code.value(f"and i32 {operands[0]}, {width - 1}")
            return [code.load("i32", code.value(f"getelementptr i32, ptr {table}, i32 {lane}"))]

        return values.each_lane([source], ["i32"], write)[0]

    def ballot(self, ballot: Instruction) -> str:
        values, (members, predicate, _) = self._values, ballot.operands
        test = f"icmp ne {values.wide_type('i32')} {values.vector(predicate)}, zeroinitializer"
        lanes = self._present(values.packed(self._code.value(test)))
        if values.is_uniform(members):
            return self._among(lanes, values.own(members), "i64", "0")
        lanes = self._code.splat("i64", lanes, values.width)
        return self._among(
            lanes, values.vector(members), values.wide_type("i64"), "zeroinitializer"
        )

    def match(self, match: Instruction) -> str:
        values, code = self._values, self._code
        vector = f"{values.wide_type('i64')} {values.vector(match.operands[1])}"

        def write(_: str, operands: list[str]) -> list[str]:
            members, own = operands
            equal = code.value(f"icmp eq {vector}, {code.splat('i64', own, values.width)}")
            return [self._among(self._present(values.packed(equal)), members, "i64", "0")]

        return values.each_lane(match.operands[:2], ["i64"], write)[0]

    def _present(self, lanes: str) -> str:
        values = self._values
        lanes = self._code.value(f"and {values.mask_type} {lanes}, {values.mask}")
        return self._code.resize(lanes, values.width, 64)

    def _among(self, lanes: str, members: str, kind: str, zero: str) -> str:
        """No members stands for all."""
        code = self._code
        is_all = f"{kind.replace('i64', 'i1')} {code.value(f'icmp eq {kind} {members}, {zero}')}"
        some = code.value(f"and {kind} {lanes}, {members}")
        return code.value(f"select {is_all}, {kind} {lanes}, {kind} {some}")

    def _permute(self, vector: str, sources: str) -> str:
        """AVX2 picks within 8 lanes, by the low bits of an index. The next two choose the 8."""
        code, piece = self._code, "<8 x i32>"
        tables, results = code.pieces("i32", 32, vector, 8), []
        for indices in code.pieces("i32", 32, sources, 8):
            picked = [
                code.call(piece, "@llvm.x86.avx2.permd", f"{piece} {table}", f"{piece} {indices}")
                for table in tables
            ]
            for shift in (28, 27):
                moved = code.value(f"shl {piece} {indices}, splat (i32 {shift})")
                is_high = code.value(f"icmp slt {piece} {moved}, zeroinitializer")
                picked = [
                    code.value(f"select <8 x i1> {is_high}, {piece} {high}, {piece} {low}")
                    for low, high in zip(picked[::2], picked[1::2], strict=True)
                ]
            results += picked
        return code.joined("i32", 8, results)

    def _in_each_lane(self, value: Value, depth: int) -> list[int] | None:
        """The unsigned numbers that a value has, if it depends on nothing but the lane."""
        width, source = self._values.width, self._values.flow.definitions.get(value.name)
        if value.type[0] != "i" or depth == 0:
            return None
        modulus = 1 << bits(value.type)
        if source is None:
            return None if value.integer is None else [value.integer % modulus] * width
        if source.op == "lane":
            return list(range(width))
        if source.op not in (*_FOLDED, "icmp", "select", "zext", "sext", "trunc"):
            return None
        columns = []
        for operand in source.operands:
            if (column := self._in_each_lane(operand, depth - 2)) is None:
                return None
            columns.append(column)
        return [_fold(source, *row) % modulus for row in zip(*columns, strict=True)]


def _fold(instruction: Instruction, *operands: int) -> int:
    op, mode = instruction.op, instruction.mode
    if op == "select":
        return operands[1] if operands[0] else operands[2]
    if op == "sext" or mode.startswith("s"):
        half = 1 << bits(instruction.operands[0].type) - 1
        operands = tuple((number ^ half) - half for number in operands)
    if op == "icmp":
        return int(getattr(operator, mode[-2:])(*operands))
    return _FOLDED[op](*operands) if op in _FOLDED else operands[0]
