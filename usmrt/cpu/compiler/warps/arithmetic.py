"""Pure operations on vectors."""

from __future__ import annotations

import ctypes
import struct
from functools import cache

from ..ir.code import DIVISIONS, Instruction
from ..ir.layout import bits
from .checks import Checks
from .plan import Target
from .shapes import Kind
from .values import Values

VECTOR_MATHS = "libmvec.so.1"

_MIRRORED = str.maketrans("lg", "gl")


class Arithmetic:
    def __init__(self, values: Values, checks: Checks, target: Target, is_terse: bool) -> None:
        """Terse code has fewer special cases, and compiles sooner."""
        self._values = values
        self._code = values.code
        self._checks = checks
        self._target = target
        self._is_terse = is_terse

    def scalar(self, instruction: Instruction) -> str:
        """For a value that is uniform, or for lane 0 of one that is affine."""
        values = self._values
        if self._target.is_checked and _may_divide_by_zero(instruction):
            self._checks.divisor(instruction)
        operands = [values.own(operand) for operand in instruction.operands]
        return values.apply(instruction, operands, is_wide=False)

    def vector(self, instruction: Instruction) -> str:
        op, kind = instruction.op, instruction.value.type
        if kind == "i1" and op in ("and", "or", "xor"):
            first, second = map(self._values.vector, instruction.operands)
            return self._code.value(f"{op} {self._values.mask_type} {first}, {second}")
        if op == "select":
            return self._select(instruction)
        if op == "icmp":
            return self._compare(instruction)
        if _may_divide_by_zero(instruction):
            return self._divide(instruction)
        if op == "maths":
            return self._maths(instruction)
        if op == "frem":
            return self._by_lane(instruction)
        if op == "intrinsic" and instruction.mode.startswith("fpto"):
            return self._saturate(instruction)
        return self._plain(instruction)

    def opaque(self, instruction: Instruction) -> str:
        """A trip through memory that the optimiser may neither remove nor reorder."""
        values, code, (operand,) = self._values, self._code, instruction.operands
        is_uniform, kind = values.is_uniform(operand), values.own_type(instruction.value)
        slot = code.slot(kind)
        value = values.own(operand) if is_uniform else values.vector(operand)
        code.store(kind, value, slot)
        code.do(f'call void asm sideeffect "", "r,~{{memory}}"(ptr {slot})')
        return code.load(kind, slot)

    def _plain(self, instruction: Instruction) -> str:
        values = self._values
        operands = [values.wide(operand) for operand in instruction.operands]
        result = values.apply(instruction, operands, is_wide=True)
        return values.packed(result) if instruction.value.type == "i1" else result

    def _by_lane(self, instruction: Instruction) -> str:
        values = self._values
        return values.each_lane(
            instruction.operands,
            [instruction.value.type],
            lambda _, operands: [values.apply(instruction, operands, is_wide=False)],
        )[0]

    def _select(self, instruction: Instruction) -> str:
        values, kind = self._values, instruction.value.type
        condition, *choices = instruction.operands
        chosen, other = map(values.vector, choices)
        if not values.is_uniform(condition):
            return values.blend(kind, values.vector(condition), chosen, other)
        vector = values.vector_type(kind)
        return self._code.value(
            f"select i1 {values.own(condition)}, {vector} {chosen}, {vector} {other}"
        )

    def _compare(self, instruction: Instruction) -> str:
        """A rising index against a bound is mostly true, or mostly false, for the whole warp."""
        values, code, predicate = self._values, self._code, instruction.mode
        index, bound = instruction.operands
        if values.is_uniform(index):
            index, bound, predicate = bound, index, predicate.translate(_MIRRORED)
        shape, kind = values.shapes[index], index.type
        is_rising = shape.kind == Kind.AFFINE and shape.stride > 0 and kind != "ptr"
        if not is_rising or not values.is_uniform(bound):
            return self._plain(instruction)
        if kind == "i32" and shape.stride == 1 and values.shapes.is_separable(shape):
            return self._run_of_lanes(predicate, values.own(index), values.own(bound))
        if self._is_terse or predicate in ("eq", "ne"):
            return self._plain(instruction)
        first = values.own(index)
        last = code.value(f"add {kind} {first}, {shape.stride * (values.width - 1)}")
        hardest = last if predicate[1] == "l" else first
        holds_everywhere = code.all_of(
            values.is_regular(index),
            values.stays_in_range(index, predicate[0] == "s"),
            code.value(f"icmp {predicate} {kind} {hardest}, {values.own(bound)}"),
        )
        return values.either(
            holds_everywhere, values.mask_type, lambda: "-1", lambda: self._plain(instruction)
        )

    def _run_of_lanes(self, predicate: str, first: str, bound: str) -> str:
        """`first + lane` against a bound, as scalar arithmetic. The sum does not wrap."""
        values, code, width = self._values, self._code, self._values.width
        mask_type, widen = values.mask_type, "sext" if predicate[0] == "s" else "zext"
        first, bound = (code.value(f"{widen} i32 {value} to i64") for value in (first, bound))
        count = code.value(f"sub i64 {bound}, {first}")
        if predicate[1:] in ("le", "gt"):
            count = code.value(f"add i64 {count}, 1")
        bit = code.value(f"shl {mask_type} 1, {code.resize(count, 64, width)}")
        is_within = code.value(f"icmp ult i64 {count}, {width}")
        if predicate in ("eq", "ne"):
            within, beyond = bit, "0"
        else:
            within = code.value(f"add {mask_type} {bit}, -1")
            beyond = code.value(f"sext i1 {code.value(f'icmp sgt i64 {count}, 0')} to {mask_type}")
        mask = code.value(f"select i1 {is_within}, {mask_type} {within}, {mask_type} {beyond}")
        is_inverse = predicate == "ne" or predicate[1] == "g"
        return code.value(f"xor {mask_type} {mask}, -1") if is_inverse else mask

    def _divide(self, instruction: Instruction) -> str:
        """No processor divides vectors of integers, but a double holds the quotient of two i32."""
        values, code, kind = self._values, self._code, instruction.value.type
        self._checks.divisor(instruction)
        if bits(kind) > 32:
            return self._by_lane(instruction)
        sign = instruction.op[0]
        vector, doubles = values.wide_type(kind), values.wide_type("double")
        dividend, divisor = map(values.wide, instruction.operands)
        top, bottom = (
            code.value(f"{sign}itofp {vector} {value} to {doubles}")
            for value in (dividend, divisor)
        )
        exact = code.value(f"fdiv {doubles} {top}, {bottom}")
        result = code.value(
            f"freeze {vector} {code.value(f'fpto{sign}i {doubles} {exact} to {vector}')}"
        )
        if instruction.op.endswith("rem"):
            result = code.value(
                f"sub {vector} {dividend}, {code.value(f'mul {vector} {result}, {divisor}')}"
            )
        return values.packed(result) if kind == "i1" else result

    def _saturate(self, instruction: Instruction) -> str:
        """LLVM would convert each lane by itself."""
        values, code, (operand,) = self._values, self._code, instruction.operands
        kind, is_signed = instruction.value.type, instruction.mode == "fptosi.sat"
        if operand.type not in ("float", "double") or not 8 <= bits(kind) <= 64:
            return self._plain(instruction)
        reals, integers = values.wide_type(operand.type), values.wide_type(kind)
        end, real = 1 << bits(kind) - is_signed, values.vector(operand)
        lowest = -end * is_signed
        result = code.value(f"{instruction.mode[:6]} {reals} {real} to {integers}")
        for test, limit, clamped in (("oge", end, end - 1), ("ole", lowest, lowest), ("uno", 0, 0)):
            text = f"0x{struct.pack('>d', limit).hex()}"
            is_beyond = code.value(f"fcmp {test} {reals} {real}, splat ({operand.type} {text})")
            result = code.value(
                f"select {values.wide_type('i1')} {is_beyond}, "
                f"{integers} splat ({kind} {clamped}), {integers} {result}"
            )
        return result

    def _maths(self, instruction: Instruction) -> str:
        """From glibc's library of vector functions, where it has one."""
        values, code, kind = self._values, self._code, instruction.value.type
        features = self._target.features
        family, register_bits = ("d", 256) if "avx2" in features else ("b", 128)
        lanes, count = register_bits // bits(kind), len(instruction.operands)
        symbol = f"_ZGV{family}N{lanes}{'v' * count}_{instruction.mode}{'f' * (kind == 'float')}"
        if "sse2" not in features or not _has_vector_function(symbol):
            return self._by_lane(instruction)
        piece = f"<{lanes} x {kind}>"
        code.support[f"@{symbol}"] = (
            f"declare {piece} @{symbol}({', '.join([piece] * count)}) nounwind willreturn"
        )
        harmless = f"splat ({kind} 0.5)"  # odd values in idle lanes would take a slow path
        split = [
            code.pieces(
                kind, values.width, values.blend(kind, values.mask, vector, harmless), lanes
            )
            for vector in map(values.vector, instruction.operands)
        ]
        results = [
            code.call(piece, f"@{symbol}", *(f"{piece} {part}" for part in parts))
            for parts in zip(*split, strict=True)
        ]
        return code.joined(kind, lanes, results)


def _may_divide_by_zero(instruction: Instruction) -> bool:
    return instruction.op in DIVISIONS and instruction.operands[1].integer in (None, 0, -1)


@cache
def _has_vector_function(symbol: str) -> bool:
    try:
        return hasattr(ctypes.CDLL(VECTOR_MATHS), symbol)
    except OSError:
        return False
