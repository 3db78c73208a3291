"""Variables outside functions, with their initial values."""

from __future__ import annotations

from .instructions import Instruction, constant_address
from .refusals import Unserved

_LARGEST_INITIALISER = 1 << 24
_LARGEST_VARIABLE = 1 << 31

_Addresses = dict[int, tuple[Instruction, int]]  # by offset: a variable, and a distance into it


class Statics:
    """The definitions that a unit's kernels have asked for, each after those that it names."""

    def __init__(self) -> None:
        self.definitions: dict[Instruction, str] = {}

    def address(self, variable: Instruction) -> str:
        if variable not in self.definitions:
            self.definitions[variable] = self._definition(variable)
        return f"(Address)&{variable.name}"

    def _definition(self, variable: Instruction) -> str:
        size = size_of(variable)
        prefix = "__device__" if variable.is_mutable_global else "static __device__ const"
        members, values = [f"u8 bytes[{size}];"], list[str]()
        if variable.args and variable.args[0].op != "Null":
            members, values = self._initialiser(variable, size)
        layout = (
            f"struct alignas({variable.alignment}) {variable.name}_t {{ {' '.join(members)} }};"
        )
        return f"{layout}\n{prefix} {variable.name}_t {variable.name} = {{{', '.join(values)}}};"

    def _initialiser(self, variable: Instruction, size: int) -> tuple[list[str], list[str]]:
        data, addresses = _contents(variable)
        members, values, end = [], [], 0
        for offset in (*sorted(addresses), size):
            if offset > end:
                members.append(f"u8 at{end}[{offset - end}];")
                values.append(f"{{{','.join(map(str, data[end:offset]))}}}")
            if offset < size:
                target, distance = addresses[offset]
                members.append(f"Address at{offset};")
                values.append(f"{self.address(target)} + {distance}")
            end = offset + 8
        return members, values


def size_of(variable: Instruction) -> int:
    size = variable.type.pointee.size
    if size > _LARGEST_VARIABLE:
        raise Unserved(f"a variable has {size:,} bytes, and the limit is {_LARGEST_VARIABLE:,}")
    return max(size, 1)


def constant_text(pointer: Instruction) -> str | None:
    """The string that a pointer is known to point to."""
    variable, offset = constant_address(pointer)
    if not (variable.op == "Variable" and variable.is_global) or variable.is_mutable_global:
        return None
    return _contents(variable)[0][offset:].partition(b"\0")[0].decode("latin-1")


def _contents(variable: Instruction) -> tuple[bytearray, _Addresses]:
    if (size := size_of(variable)) > _LARGEST_INITIALISER:
        raise Unserved(f"a constant has {size:,} bytes, and the limit is {_LARGEST_INITIALISER:,}")
    data = bytearray(size)
    addresses: _Addresses = {}
    pending = [(0, value) for value in variable.args[:1]]
    while pending:
        offset, value = pending.pop()
        if offset + value.type.size > size:
            raise ValueError("an initial value is larger than its variable")
        if value.op == "Constant":
            nbytes = value.type.size
            data[offset : offset + nbytes] = value.literals[0].to_bytes(nbytes, "little")
        elif value.op == "CompositeConstruct":
            for index, part in enumerate(value.args if value.type.size else ()):
                member, start = value.type.member(index)
                if member.size != part.type.size:
                    raise ValueError("a constant's part has the wrong type")
                pending.append((offset + start, part))
        elif (place := constant_address(value))[0].op == "Variable" and not offset % 8:
            addresses[offset] = place
        elif place[0].op != "Null" or place[1]:
            raise Unserved(f"an initial value that is made by Op{value.op} is not served")
    return data, addresses
