"""Building and taking apart vectors, arrays and structs."""

from __future__ import annotations

from collections.abc import Sequence

from ..instructions import Instruction
from ..refusals import Unserved
from ..types import Type
from ..writer import Operation, Writer, assign_each, component, components

_UNDEFINED = 0xFFFFFFFF
_LARGEST_VALUE = 1 << 19


def _offset(layout: Type, path: Sequence[int], part: Type) -> int:
    total = 0
    for index in path:
        layout, offset = layout.member(index)
        total += offset
    if layout.size != part.size:
        raise ValueError("the part has another type")
    return total


def _put(writer: Writer, whole: Instruction, path: Sequence[int], part: Instruction) -> None:
    place = f"(Address)&{whole.name} + {_offset(whole.type, path, part.type)}"
    if part.type.size:
        writer.emit(f"store_unaligned<{part.type.name}>({place}, {writer.value(part)});")


def _null(writer: Writer, instruction: Instruction) -> None:
    if (size := instruction.type.size) > _LARGEST_VALUE:
        raise Unserved(f"a value of {size:,} bytes exceeds {_LARGEST_VALUE:,}")
    writer.emit(f"{instruction.name} = {{}};")


def _constant(writer: Writer, instruction: Instruction) -> None:
    """In a function, only an undefined value is one."""
    writer.emit(f"{instruction.name} = 0;")


def _construct(writer: Writer, instruction: Instruction) -> None:
    if instruction.type.kind == "vector":
        parts = [part for arg in instruction.args for part in components(writer, arg)]
        assign_each(writer, instruction, lambda index: parts[index].text)
        return
    _null(writer, instruction)
    for index, part in enumerate(instruction.args):
        _put(writer, instruction, [index], part)


def _extract(writer: Writer, instruction: Instruction) -> None:
    whole, result = instruction.args[0], instruction.type
    if whole.type.kind == "vector":
        value = component(writer, whole, instruction.literals[0]).text
    else:
        offset = _offset(whole.type, instruction.literals, result)
        value = f"load_unaligned<{result.name}>((Address)&{writer.value(whole)} + {offset})"
    writer.emit(f"{instruction.name} = {value if result.size else '{}'};")


def _insert(writer: Writer, instruction: Instruction) -> None:
    part, whole = instruction.args
    writer.emit(f"{instruction.name} = {writer.value(whole)};")
    if whole.type.kind == "vector":
        target = component(writer, instruction, instruction.literals[0])
        writer.emit(f"{target.text} = {writer.value(part)};")
    else:
        _put(writer, instruction, instruction.literals, part)


def _chosen(parts: Sequence[str], index: str) -> str:
    """A chain of choices keeps the vector in registers, where an index would not."""
    tests = "".join(f"{index} == {place} ? {part} : " for place, part in enumerate(parts[:-1]))
    return tests + parts[-1]


def _extract_dynamic(writer: Writer, instruction: Instruction) -> None:
    vector, index = instruction.args
    parts = [part.text for part in components(writer, vector)]
    assign_each(writer, instruction, lambda _: _chosen(parts, writer.value(index)))


def _insert_dynamic(writer: Writer, instruction: Instruction) -> None:
    parts = components(writer, instruction.args[0])
    value, index = map(writer.value, instruction.args[1:])
    assign_each(writer, instruction, lambda at: f"{index} == {at} ? {value} : {parts[at].text}")


def _shuffle(writer: Writer, instruction: Instruction) -> None:
    parts = [part.text for arg in instruction.args for part in components(writer, arg)]
    places = [0 if place == _UNDEFINED else place for place in instruction.literals]
    assign_each(writer, instruction, lambda index: parts[places[index]])


def _shuffle_by_mask(writer: Writer, instruction: Instruction) -> None:
    *sources, mask = instruction.args
    parts = [part.text for source in sources for part in components(writer, source)]

    def make(index: int) -> str:
        return _chosen(parts, f"{component(writer, mask, index)} % {len(parts)}")

    assign_each(writer, instruction, make)


OPERATIONS: dict[str, Operation] = {
    "Null": _null,
    "Constant": _constant,
    "CompositeConstruct": _construct,
    "CompositeExtract": _extract,
    "CompositeInsert": _insert,
    "VectorExtractDynamic": _extract_dynamic,
    "VectorInsertDynamic": _insert_dynamic,
    "VectorShuffle": _shuffle,
    "cl.shuffle": _shuffle_by_mask,
    "cl.shuffle2": _shuffle_by_mask,
}
