"""Decoded instructions, which refer to one another directly, across modules too."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .grammar import Decoration, Storage
from .types import Type

CASTS = frozenset(
    (
        "CopyObject",
        "CopyLogical",
        "PtrCastToGeneric",
        "GenericCastToPtr",
        "PtrCastToCrossWorkgroupINTEL",
        "CrossWorkgroupCastToPtrINTEL",
        "ExpectKHR",
        "FreezeKHR",
        "ArithmeticFenceEXT",
    )
)
"""Instructions whose result is their first operand."""

ACCESS_CHAINS = frozenset(
    ("AccessChain", "InBoundsAccessChain", "PtrAccessChain", "InBoundsPtrAccessChain")
)
_BY_VALUE = 2
_LARGEST_ALIGNMENT = 4096


@dataclass(eq=False, slots=True)
class Instruction:
    """Every scalar constant is a "Constant", with its bits as the one literal.

    Any other constant of zeros is a "Null". An OpenCL.std instruction's `op` is as in "cl.sin".
    """

    op: str
    type: Type
    name: str  # in the generated C++
    position: int
    decorations: Mapping[int, list[Sequence[int]]]
    is_global: bool = False  # declared outside any function
    args: list[Instruction] = field(default_factory=list)
    literals: list[int] = field(default_factory=list)
    symbol: str = ""  # as the module names it
    line: tuple[str, int] | None = None  # in the source, if the module says

    def decoration(self, kind: Decoration) -> int | None:
        return self.decorations[kind][0][0] if kind in self.decorations else None

    @property
    def constant(self) -> int | None:
        return self.literals[0] if self.op == "Constant" else None

    @property
    def signed_constant(self) -> int | None:
        value, bits = self.constant, self.type.width
        return None if value is None else value - (value >> bits - 1 << bits)

    @property
    def is_by_value(self) -> bool:
        attributes = self.decorations.get(Decoration.PARAMETER_ATTRIBUTE, ())
        return any(values[0] == _BY_VALUE for values in attributes)

    @property
    def alignment(self) -> int:
        """Of a variable, or of what a by-value parameter holds."""
        alignment = max(self.decoration(Decoration.ALIGNMENT) or 1, self.type.pointee.alignment)
        if alignment & (alignment - 1) or alignment > _LARGEST_ALIGNMENT:
            raise ValueError(f"an alignment of {alignment}")
        return alignment

    @property
    def is_built_in(self) -> bool:
        return Decoration.BUILT_IN in self.decorations

    @property
    def is_mutable_global(self) -> bool:
        """A variable that keeps its value from one launch to the next."""
        is_fixed = self.is_built_in or Decoration.CONSTANT in self.decorations
        is_fixed |= self.type.storage in (Storage.CONSTANT, Storage.LOCAL)
        return self.op == "Variable" and self.is_global and not is_fixed


@dataclass(eq=False, slots=True)
class Function:
    head: Instruction  # its type is that of the result
    params: list[Instruction]
    body: list[Instruction]  # each block begins with a "Label"


def chain_offset(chain: Instruction) -> tuple[int, list[tuple[Instruction, int]]]:
    """An access chain in bytes: a constant, and each index that is not one with its stride."""
    base, *indices = chain.args
    current = base.type.pointee
    constant, terms = 0, []
    for place, index in enumerate(indices):
        if place or "Ptr" not in chain.op:
            if current.kind == "struct":
                current, offset = current.member(index.literals[0])
                constant += offset
                continue
            current = current.members[0]
        if (value := index.signed_constant) is None:
            terms.append((index, current.size))
        else:
            constant += value * current.size
    return constant, terms


def constant_address(pointer: Instruction) -> tuple[Instruction, int]:
    """What a pointer is a fixed distance from, and that distance."""
    total = 0
    for _ in range(1000):  # a malformed module may have a cycle
        if pointer.op in ACCESS_CHAINS:
            offset, terms = chain_offset(pointer)
            if terms:
                break
            total += offset
        elif pointer.op not in CASTS and pointer.op not in ("Bitcast", "ConvertPtrToU"):
            break
        pointer = pointer.args[0]
    return pointer, total
