"""Arithmetic, logic and comparisons."""

from __future__ import annotations

from ..grammar import Decoration
from ..instructions import Instruction
from ..writer import Operation, Writer, assign_each, by_template, components, rounded

_ORDERS = {"LessThan": "<", "GreaterThan": ">", "LessThanEqual": "<=", "GreaterThanEqual": ">="}
_OPPOSITES = {"<": ">=", ">": "<=", "<=": ">", ">=": "<"}
_DIFFERENT = "({0} < {1}) | ({0} > {1})"
_AMOUNT = "({1} & ({bits} - 1))"

_TEMPLATES = {
    "UDiv": "{0} / divisor({1})",
    "UMod": "{0} % divisor({1})",
    "SDiv": "signed_quotient({0:signed}, {1:signed})",
    "SRem": "signed_remainder({0:signed}, {1:signed})",
    "SMod": "signed_modulo({0:signed}, {1:signed})",
    "SNegate": "0 - {0:wide}",
    "FAdd": "{0} + {1}",
    "FSub": "{0} - {1}",
    "FMul": "{0} * {1}",
    "VectorTimesScalar": "{0} * {1}",
    "FDiv": "{0} / {1}",
    "FRem": "fmod{f}({0}, {1})",
    "FMod": "floored_modulo(fmod{f}({0}, {1}), {1})",
    "ShiftLeftLogical": "{0:wide} << " + _AMOUNT,
    "ShiftRightLogical": "{0} >> " + _AMOUNT,
    "ShiftRightArithmetic": "{0:signed} >> " + _AMOUNT,
    "BitwiseOr": "{0} | {1}",
    "BitwiseXor": "{0} ^ {1}",
    "BitwiseAnd": "{0} & {1}",
    "Not": "~{0:wide}",
    "BitCount": "count_ones({0:wide})",
    "BitReverse": "__brevll({0}) >> (64 - {bits})",
    "BitFieldInsert": "insert_bits({0}, {1}, {2}, {3})",
    "BitFieldUExtract": "(u64){0} >> ({1} & 63) & low_bits({2})",
    "BitFieldSExtract": "extract_signed_bits({0}, {1}, {2})",
    "LogicalEqual": "{0} == {1}",
    "LogicalNotEqual": "{0} != {1}",
    "LogicalOr": "{0} | {1}",
    "LogicalAnd": "{0} & {1}",
    "LogicalNot": "!{0}",
    "IEqual": "{0} == {1}",
    "INotEqual": "{0} != {1}",
    "PtrEqual": "{0} == {1}",
    "PtrNotEqual": "{0} != {1}",
    **{f"U{name}": f"{{0}} {sign} {{1}}" for name, sign in _ORDERS.items()},
    **{f"S{name}": f"{{0:signed}} {sign} {{1:signed}}" for name, sign in _ORDERS.items()},
    **{f"FOrd{name}": f"{{0}} {sign} {{1}}" for name, sign in _ORDERS.items()},
    **{f"FUnord{name}": f"!({{0}} {_OPPOSITES[sign]} {{1}})" for name, sign in _ORDERS.items()},
    "FOrdEqual": "{0} == {1}",
    "FUnordEqual": f"!({_DIFFERENT})",
    "FOrdNotEqual": _DIFFERENT,
    "LessOrGreater": _DIFFERENT,
    "FUnordNotEqual": "{0} != {1}",
    "Ordered": "({0} == {0}) & ({1} == {1})",
    "Unordered": "({0} != {0}) | ({1} != {1})",
    "IsNan": "{0} != {0}",
    "IsInf": "magnitude({0:bits}) == Float<{T}>::infinity",
    "IsFinite": "magnitude({0:bits}) < Float<{T}>::infinity",
    "IsNormal": "is_normal({0:bits})",
    "SignBitSet": "bit_cast<i{bits}>({0:bits}) < 0",
}


def _wrapping(sign: str) -> Operation:
    """Telling the compiler that an index cannot wrap lets it see that addresses are adjacent."""
    plain = by_template(f"{{0:wide}} {sign} {{1:wide}}")
    signed = by_template(f"{{0:signed}} {sign} {{1:signed}}")

    def write(writer: Writer, instruction: Instruction) -> None:
        never_wraps = Decoration.NO_SIGNED_WRAP in instruction.decorations
        (signed if never_wraps else plain)(writer, instruction)

    return write


def _negate(writer: Writer, instruction: Instruction) -> None:
    template = "{0:bits} ^ 0x8000" if instruction.type.scalar.is_half else "-{0}"
    by_template(template, gives_bits=True)(writer, instruction)


def _select(writer: Writer, instruction: Instruction) -> None:
    if instruction.args[0].type.kind == "vector":
        by_template("{0} ? {1:bits} : {2:bits}", gives_bits=True)(writer, instruction)
    else:
        condition, first, second = map(writer.value, instruction.args)
        writer.emit(f"{instruction.name} = {condition} ? {first} : {second};")


def _fold(sign: str) -> Operation:
    def write(writer: Writer, instruction: Instruction) -> None:
        parts = components(writer, instruction.args[0])
        assign_each(writer, instruction, lambda _: sign.join(part.text for part in parts))

    return write


def _dot(writer: Writer, instruction: Instruction) -> None:
    left, right = (components(writer, arg) for arg in instruction.args)
    total = " + ".join(f"{a} * {b}" for a, b in zip(left, right, strict=True))
    assign_each(writer, instruction, lambda _: rounded(instruction.type, total))


def _pair(low: str, high: str) -> Operation:
    """The result is a struct of two values, each with as many components as the operands."""

    def write(writer: Writer, instruction: Instruction) -> None:
        left, right = (components(writer, arg) for arg in instruction.args)
        for member, template in enumerate((low, high)):
            part, start = instruction.type.member(member)
            for index, (a, b) in enumerate(zip(left, right, strict=True)):
                name = part.scalar.name
                place = f"(Address)&{instruction.name} + {start + index * part.scalar.size}"
                writer.emit(f"*({name}*)({place}) = ({name})({template.format(a, b, T=name)});")

    return write


def _pointer_difference(writer: Writer, instruction: Instruction) -> None:
    size = max(instruction.args[0].type.pointee.size, 1)
    by_template(f"({{0}} - {{1}}) / {size}")(writer, instruction)


OPERATIONS: dict[str, Operation] = {
    **{name: by_template(template) for name, template in _TEMPLATES.items()},
    "IAdd": _wrapping("+"),
    "ISub": _wrapping("-"),
    "IMul": _wrapping("*"),
    "FNegate": _negate,
    "Select": _select,
    "Any": _fold(" | "),
    "All": _fold(" & "),
    "Dot": _dot,
    "IAddCarry": _pair("{0} + {1}", "({T})({0} + {1}) < {0}"),
    "ISubBorrow": _pair("{0} - {1}", "{0} < {1}"),
    "UMulExtended": _pair("{0:wide} * {1}", "multiply_high({0}, {1})"),
    "SMulExtended": _pair("{0:wide} * {1}", "multiply_high({0:signed}, {1:signed})"),
    "UMulOverflow": _pair("{0:wide} * {1}", "multiply_high({0}, {1}) != 0"),
    "PtrDiff": _pointer_difference,
}
