"""Where the parts of a type lie, under the data layout of x86-64 and AArch64."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .text import Unsupported, items

FLOATS = {"half": 2, "bfloat": 2, "float": 4, "double": 8}
_SIZES = {**FLOATS, "ptr": 8, "x86_fp80": 16, "fp128": 16}
_MOST_PARTS = 256


class Member(NamedTuple):
    offset: int
    type: str


class _Extent(NamedTuple):
    size: int
    alignment: int
    fields: tuple[Member, ...] = ()


def bits(kind: str) -> int:
    """Of a scalar type."""
    return int(kind[1:]) if kind[0] == "i" else 8 * _SIZES[kind]


def stored_bytes(kind: str) -> int:
    """How many a load or store of a scalar touches."""
    return (bits(kind) + 7) // 8


def zero(kind: str) -> str:
    if kind == "ptr":
        return "null"
    return "zeroinitializer" if kind[0] != "i" else "false" if kind == "i1" else "0"


def is_vector(kind: str) -> bool:
    return kind[0] == "<" and kind[1] != "{"


def _power_of_two_from(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


class Layout:
    def __init__(self, named: Mapping[str, str]) -> None:
        self._named = named
        self._extents: dict[str, _Extent] = {}

    def size(self, kind: str) -> int:
        return self._extent(kind).size

    def is_scalar(self, kind: str) -> bool:
        return kind[0] not in "%[{<"

    def is_struct(self, kind: str) -> bool:
        return self._named.get(kind, kind).startswith(("{", "<{"))

    def element(self, kind: str) -> str:
        """Of an array or a vector."""
        return kind[1:-1].split(" x ", 1)[1]

    def members(self, kind: str) -> tuple[Member, ...]:
        if self.is_struct(kind):
            return self._extent(kind).fields
        count, element = int(kind[1:].partition(" ")[0]), self.element(kind)
        if count > _MOST_PARTS:
            raise Unsupported(f"has a value with {count} elements")
        return tuple(Member(index * self.size(element), element) for index in range(count))

    def scalars(self, kind: str) -> list[Member]:
        """The members at any depth that have none of their own."""
        if kind in ("x86_fp80", "fp128"):
            raise Unsupported("uses long double")
        if self.is_scalar(kind):
            return [Member(0, kind)]
        return [
            Member(member.offset + inner.offset, inner.type)
            for member in self.members(kind)
            for inner in self.scalars(member.type)
        ]

    def _extent(self, kind: str) -> _Extent:
        if kind not in self._extents:
            self._extents[kind] = self._measure(self._named.get(kind, kind))
        return self._extents[kind]

    def _measure(self, kind: str) -> _Extent:
        if self.is_scalar(kind):
            size = _power_of_two_from(stored_bytes(kind))
            return _Extent(size, min(size, 16))
        if not self.is_struct(kind):
            element = self._extent(self.element(kind))
            size = int(kind[1:].partition(" ")[0]) * element.size
            if is_vector(kind):
                return _Extent(_power_of_two_from(size), _power_of_two_from(size))
            return _Extent(size, element.alignment)
        is_packed = kind[0] == "<"
        offset, alignment, fields = 0, 1, []
        for field in items(kind[2:-2] if is_packed else kind[1:-1]):
            extent = self._extent(field)
            needed = 1 if is_packed else extent.alignment
            offset += -offset % needed
            fields.append(Member(offset, field))
            offset += extent.size
            alignment = max(alignment, needed)
        return _Extent(offset + -offset % alignment, alignment, tuple(fields))
