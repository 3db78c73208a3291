"""Conversions between types, with their rounding modes and saturation."""

from __future__ import annotations

from ..grammar import Decoration, Storage
from ..instructions import CASTS, Instruction
from ..writer import Operation, Writer, by_template

TO_NEAREST, TO_ZERO = 0, 1
_WHOLE_NUMBERS = ("rint", "trunc", "ceil", "floor")  # by rounding mode
_SPACES = {Storage.LOCAL: "local", Storage.FUNCTION: "private", Storage.GLOBAL: "global"}


def _copy(writer: Writer, instruction: Instruction) -> None:
    writer.emit(f"{instruction.name} = {writer.value(instruction.args[0])};")


def _bitcast(writer: Writer, instruction: Instruction) -> None:
    source, target = instruction.args[0].type, instruction.type
    if source.size != target.size:
        raise ValueError("the sizes differ")
    value = writer.value(instruction.args[0])
    value = value if source.name == target.name else f"bit_cast<{target.name}>({value})"
    writer.emit(f"{instruction.name} = {value};")


def _between_integers(source: str, target: str, always_saturates: bool = False) -> Operation:
    """Each sign is "i" or "u"."""

    def write(writer: Writer, instruction: Instruction) -> None:
        text = "{0:signed}" if source == "i" else "{0}"
        if always_saturates or Decoration.SATURATED in instruction.decorations:
            text = f"saturate<{target}{instruction.type.bits}>({text})"
        by_template(text)(writer, instruction)

    return write


def _to_integer(sign: str) -> Operation:
    def write(writer: Writer, instruction: Instruction) -> None:
        mode, bits = instruction.decoration(Decoration.ROUNDING_MODE), instruction.type.bits
        text = "{0}" if mode in (None, TO_ZERO) else f"{_WHOLE_NUMBERS[mode]}{{f}}({{0}})"
        if Decoration.SATURATED in instruction.decorations:
            text = f"saturate_float<{sign}{bits}>({text})"
        else:
            text = f"({f'{sign}{bits}' if bits >= 32 else 'i32'}){text}"
        by_template(text)(writer, instruction)

    return write


def _to_float(operand: str) -> Operation:
    def write(writer: Writer, instruction: Instruction) -> None:
        mode, target = instruction.decoration(Decoration.ROUNDING_MODE), instruction.type.scalar
        text = f"nearest<{target.name}>({operand})"
        if mode not in (None, TO_NEAREST):
            text = f"directed<{target.name}, {mode}>({operand})"
        by_template(text, gives_bits=True)(writer, instruction)

    return write


def _test_space(writer: Writer, instruction: Instruction) -> None:
    """Null, unless the generic pointer is into the storage class that is asked for."""
    pointer, wanted = writer.value(instruction.args[0]), _SPACES[Storage(instruction.literals[0])]
    spaces = writer.effects.spaces.get(instruction, {"unknown"})
    if "unknown" not in spaces and not writer.effects.is_indirect and len(spaces) == 1:
        test = "true" if wanted in spaces else "false"
    else:
        test = f"SPIRV_IS_{wanted.upper()}({pointer}, ({writer.local_test(pointer)}))"
    writer.emit(f"{instruction.name} = {test} ? {pointer} : nullptr;")


OPERATIONS: dict[str, Operation] = {
    **dict.fromkeys(CASTS, _copy),
    "Bitcast": _bitcast,
    "UConvert": _between_integers("u", "u"),
    "SConvert": _between_integers("i", "i"),
    "SatConvertSToU": _between_integers("i", "u", always_saturates=True),
    "SatConvertUToS": _between_integers("u", "i", always_saturates=True),
    "ConvertFToU": _to_integer("u"),
    "ConvertFToS": _to_integer("i"),
    "ConvertUToF": _to_float("{0}"),
    "ConvertSToF": _to_float("{0:signed}"),
    "FConvert": _to_float("{0}"),
    "ConvertPtrToU": by_template("(u64){0}"),
    "ConvertUToPtr": by_template("(u64){0}"),
    "GenericCastToPtrExplicit": _test_space,
    "ConvertFToBF16INTEL": by_template("to_bfloat16({0})"),
    "ConvertBF16ToFINTEL": by_template("bit_cast<f32>((u32){0} << 16)"),
}
