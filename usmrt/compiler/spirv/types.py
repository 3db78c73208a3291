"""Types, laid out as OpenCL C does, and how each is spelt in the generated C++.

Integers are unsigned, a half is its 16 bits, and every pointer is a `char*`. A struct or an array
is only its bytes. So two modules' types agree whenever their layouts do. An integer of a width that
C++ lacks, as bit-fields give, is kept in the next larger one with its spare bits clear.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from .refusals import Unserved

Kind = Literal["void", "bool", "int", "float", "pointer", "vector", "array", "struct"]

_LARGEST = 1 << 40


@dataclass(eq=False, slots=True)
class Type:
    kind: Kind
    name: str
    size: int = 0
    alignment: int = 1
    members: Sequence[Type] = ()  # of a vector or an array, the one type of its elements
    offsets: Sequence[int] = ()
    count: int = 1
    storage: int = -1  # where a pointer points
    find_pointee: Callable[[], Type] | None = None  # late, since types may be recursive
    spare_bits: int = 0  # of an integer that is narrower than its size

    @property
    def pointee(self) -> Type:
        if self.find_pointee is None:
            raise ValueError(f"a {self.kind} is no pointer")
        return self.find_pointee()

    @property
    def scalar(self) -> Type:
        return self.members[0] if self.kind == "vector" else self

    @property
    def bits(self) -> int:
        return 8 * self.scalar.size

    @property
    def width(self) -> int:
        """The bits that hold its value."""
        return self.bits - self.spare_bits

    @property
    def is_half(self) -> bool:
        return self.kind == "float" and self.size == 2

    @property
    def is_composite(self) -> bool:
        return self.kind in ("vector", "array", "struct")

    def member(self, index: int) -> tuple[Type, int]:
        """Its type and its offset."""
        if self.kind == "struct":
            return self.members[index], self.offsets[index]
        if index >= self.count:
            raise IndexError(index)
        return self.members[0], index * self.members[0].size

    def leaves(self, start: int = 0) -> Iterator[tuple[int, Type]]:
        """The scalars inside, with their offsets."""
        if not self.is_composite:
            yield start, self
            return
        for index in range(self.count if self.size else 0):
            member, offset = self.member(index)
            yield from member.leaves(start + offset)


VOID = Type("void", "void")
BOOL = Type("bool", "bool", 1, 1)
INTEGERS = {bits: Type("int", f"u{bits}", bits // 8, bits // 8) for bits in (8, 16, 32, 64)}
FLOATS = {bits: Type("float", f"f{bits}", bits // 8, bits // 8) for bits in (16, 32, 64)}


def number(kind: Kind, bits: int) -> Type:
    known = INTEGERS if kind == "int" else FLOATS
    if kind == "int" and 0 < bits < 64 and bits not in known:
        room = min(each for each in known if each > bits)
        return replace(known[room], spare_bits=room - bits)
    if bits not in known:
        raise Unserved(f"{kind}s of {bits} bits are not served")
    return known[bits]


def pointer(storage: int, find_pointee: Callable[[], Type]) -> Type:
    return Type("pointer", "Address", 8, 8, storage=storage, find_pointee=find_pointee)


def vector(element: Type, count: int) -> Type:
    if element.is_composite or not element.size or count not in (1, 2, 3, 4, 8, 16):
        raise Unserved(f"a vector of {count} {element.kind}s is not served")
    if element.spare_bits:
        raise Unserved(f"a vector of ints of {element.width} bits is not served")
    room = 4 if count == 3 else count
    size = element.size * room
    return Type("vector", f"Vector<{element.name}, {room}>", size, size, (element,), count=count)


def array(element: Type, count: int) -> Type:
    return _aggregate("array", element.size * count, element.alignment, (element,), (), count)


def struct(members: Sequence[Type], is_packed: bool) -> Type:
    size, alignment, offsets = 0, 1, []
    for member in members:
        if not is_packed:
            size += -size % member.alignment
            alignment = max(alignment, member.alignment)
        offsets.append(size)
        size += member.size
    return _aggregate("struct", size + -size % alignment, alignment, members, offsets, len(members))


def _aggregate(
    kind: Kind,
    size: int,
    alignment: int,
    members: Sequence[Type],
    offsets: Sequence[int],
    count: int,
) -> Type:
    if size > _LARGEST:
        raise Unserved(f"a type has {size:,} bytes, and the limit is {_LARGEST:,}")
    word = min(alignment, 8)
    name = f"Aggregate<u{8 * word}, {max(size // word, 1)}>"
    return Type(kind, name, size, alignment, members, offsets, count)
