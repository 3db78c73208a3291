"""What an operation is given to write its C++ with."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from typing import NamedTuple, Protocol

from .effects import Effects
from .instructions import Instruction
from .types import Type


class Scalar(NamedTuple):
    """An operand in a template: `{0}` is its value, with a half as a float.

    `{0:bits}` leaves a half as it is, `{0:signed}` reads an integer as signed, `{0:wide}` keeps a
    short one from becoming a signed int, and `{0:double}` converts.
    """

    text: str
    type: Type

    def __format__(self, view: str) -> str:
        if view == "signed" and self.type.spare_bits:
            extended = f"extract_signed_bits({self.text}, 0, {self.type.width})"
            return f"(i{self.type.bits}){extended}"
        if view == "signed":
            return f"(i{self.type.bits}){self.text}"
        if view == "wide":
            return f"(u32){self.text}" if self.type.size < 4 else self.text
        value = f"from_half({self.text})" if self.type.is_half and view != "bits" else self.text
        return f"(f64){value}" if view == "double" else value


class Writer(Protocol):
    effects: Effects

    def emit(self, statement: str) -> None: ...

    def value(self, operand: Instruction) -> str:
        """An expression that has no effects, and binds as tightly as a cast."""

    def function_name(self, head: Instruction) -> str: ...

    def local_test(self, pointer: str) -> str:
        """Whether a pointer is into the kernel's local memory."""


Operation = Callable[[Writer, Instruction], None]


def component(writer: Writer, operand: Instruction, index: int) -> Scalar:
    """A scalar stands for each component of a vector."""
    scalar = operand.type.scalar
    if operand.type.kind != "vector":
        return Scalar(writer.value(operand), scalar)
    if index >= operand.type.count:
        raise IndexError(index)
    if operand.op == "Null":
        return Scalar(f"({scalar.name})0", scalar)
    return Scalar(f"{writer.value(operand)}.at[{index}]", scalar)


def components(writer: Writer, operand: Instruction) -> list[Scalar]:
    count = operand.type.count if operand.type.kind == "vector" else 1
    return [component(writer, operand, index) for index in range(count)]


def assign_each(writer: Writer, result: Instruction, make: Callable[[int], str]) -> None:
    """`make` gives the bits of each component."""
    for index, target in enumerate(components(writer, result)):
        writer.emit(f"{target.text} = ({target.type.name})({make(index)});")


def rounded(scalar: Type, value: str) -> str:
    """The bits of a result that was computed as a number."""
    return f"to_half({value})" if scalar.is_half else value


def by_template(template: str, gives_bits: bool = False) -> Operation:
    """Applies to each component. `{f}` is the suffix of C's maths, and `{bits}` the width."""

    def write(writer: Writer, instruction: Instruction) -> None:
        first = instruction.args[0].type.scalar
        names = {"f": "" if first.size == 8 else "f", "bits": first.bits, "T": first.name}

        def make(index: int) -> str:
            operands = [component(writer, arg, index) for arg in instruction.args]
            text = template.format(*operands, **names)
            return text if gives_bits else rounded(instruction.type.scalar, text)

        assign_each(writer, instruction, make)

    return write


def literal(scalar: Type, bits: int) -> str:
    if scalar.kind == "bool":
        return "true" if bits else "false"
    if scalar.kind == "float" and not scalar.is_half:
        code, suffix = ("<f", "f") if scalar.size == 4 else ("<d", "")
        (value,) = struct.unpack(code, bits.to_bytes(scalar.size, "little"))
        if math.isfinite(value):
            return f"({value.hex()}{suffix})"
        return f"bit_cast<{scalar.name}>((u{scalar.bits}){bits}ull)"
    return {4: f"{bits}u", 8: f"{bits}ull"}.get(scalar.size, f"({scalar.name}){bits}")


def string_literal(data: bytes) -> str:
    """No character of the text is syntax."""
    plain = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else None for byte in data)
    return '"{}"'.format("".join(c or f"\\{b:03o}" for c, b in zip(plain, data, strict=True)))
