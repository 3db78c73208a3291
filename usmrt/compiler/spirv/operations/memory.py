"""Addresses, loads, stores, copies and calls."""

from __future__ import annotations

from ..instructions import ACCESS_CHAINS, Instruction, chain_offset
from ..types import Type
from ..writer import Operation, Writer, assign_each, component, components
from .conversions import TO_NEAREST

_VOLATILE, _ALIGNED = 1, 2


def _access_chain(writer: Writer, chain: Instruction) -> None:
    constant, terms = chain_offset(chain)
    steps = [f"(i64){component(writer, index, 0):signed} * {size}" for index, size in terms]
    steps += [f"(i64){constant % 2**64}ull"] * bool(constant)
    writer.emit(f"{chain.name} = {' + '.join([writer.value(chain.args[0]), *steps])};")


def _alignment(access: Instruction, otherwise: int) -> int:
    is_stated = access.literals and access.literals[0] & _ALIGNED
    return access.literals[1] if is_stated else otherwise


def _place(writer: Writer, access: Instruction, layout: Type) -> str | None:
    """None if it is not aligned as its type is."""
    if _alignment(access, layout.alignment) < min(layout.alignment, 16):
        return None
    is_volatile = access.literals and access.literals[0] & _VOLATILE and not layout.is_composite
    return f"*({layout.name}{' volatile' * bool(is_volatile)}*){writer.value(access.args[0])}"


def _loose_parts(writer: Writer, access: Instruction, value: Instruction) -> list[tuple[str, str]]:
    """A vector that is aligned only as its elements are, or that has 3, goes by element."""
    layout = value.type
    if layout.kind != "vector" or _alignment(access, layout.size) < layout.scalar.size:
        return []
    if layout.count != 3 and _place(writer, access, layout):
        return []
    start = f"(({layout.scalar.name}*){writer.value(access.args[0])})"
    return [(part.text, f"{start}[{at}]") for at, part in enumerate(components(writer, value))]


def _stored_size(integer: Type) -> int:
    """The bytes after those that hold its value may be another variable's."""
    return -(-integer.width // 8)


def _load(writer: Writer, load: Instruction) -> None:
    if load.type.spare_bits:
        source, size = writer.value(load.args[0]), _stored_size(load.type)
        writer.emit(f"{load.name} = 0; memcpy(&{load.name}, {source}, {size});")
    elif parts := _loose_parts(writer, load, load):
        writer.emit(" ".join(f"{part} = {place};" for part, place in parts))
    elif load.type.size:
        unaligned = f"load_unaligned<{load.type.name}>({writer.value(load.args[0])})"
        writer.emit(f"{load.name} = {_place(writer, load, load.type) or unaligned};")


def _store(writer: Writer, store: Instruction) -> None:
    pointer, value = map(writer.value, store.args)
    layout = store.args[1].type
    if layout.spare_bits:
        copy = f"memcpy({pointer}, &value, {_stored_size(layout)});"
        writer.emit(f"{{ {layout.name} value = {value}; {copy} }}")
    elif parts := _loose_parts(writer, store, store.args[1]):
        writer.emit(" ".join(f"{place} = {part};" for part, place in parts))
    elif layout.size:
        place = _place(writer, store, layout)
        unaligned = f"store_unaligned<{layout.name}>({pointer}, {value});"
        writer.emit(f"{place} = {value};" if place else unaligned)


def _copy(writer: Writer, copy: Instruction) -> None:
    target, source = map(writer.value, copy.args[:2])
    is_sized = copy.op == "CopyMemorySized"
    size = copy.args[2].constant if is_sized else copy.args[0].type.pointee.size
    if size is None or size >> 31:
        writer.emit(f"copy_bytes({target}, {source}, {writer.value(copy.args[2])});")
    elif size:
        # A second set of memory operands, if there is one, is the source's.
        word = min(_alignment(copy, 1), 8, size & -size, *copy.literals[3:4] or [8])
        word = 1 if word & (word - 1) or not word or len(copy.literals) == 3 else word
        block = f"Aggregate<u{8 * word}, {size // word}>"
        writer.emit(f"*({block}*){target} = *({block}*){source};")


def _call(writer: Writer, call: Instruction) -> None:
    callee, *args = call.args
    text = f"{writer.function_name(callee)}({', '.join(['range', *map(writer.value, args)])});"
    writer.emit(text if call.type.kind == "void" else f"{call.name} = {text}")


def _nothing(writer: Writer, instruction: Instruction) -> None:
    if instruction.type.kind != "void":
        writer.emit(f"{instruction.name} = {{}};")


def _elements(writer: Writer, access: Instruction, value: Instruction, is_load: bool) -> list[str]:
    """The places that OpenCL's vload and vstore use."""
    offset, pointer = map(writer.value, access.args[0 if is_load else 1 :])
    count = len(components(writer, value))
    stride = 4 if count == 3 and "a_half" in access.op else count
    element = "f16" if "half" in access.op else value.type.scalar.name
    return [f"(({element}*){pointer})[{offset} * {stride} + {at}]" for at in range(count)]


def _vector_load(writer: Writer, load: Instruction) -> None:
    places = _elements(writer, load, load, is_load=True)
    template = "from_half({})" if "half" in load.op else "{}"
    assign_each(writer, load, lambda index: template.format(places[index]))


def _vector_store(writer: Writer, store: Instruction) -> None:
    value = store.args[0]
    mode = store.literals[0] if store.literals else TO_NEAREST
    convert = f"directed<f16, {mode}>" if mode else "to_half" * ("half" in store.op)
    places = _elements(writer, store, value, is_load=False)
    for place, part in zip(places, components(writer, value), strict=True):
        writer.emit(f"{place} = {convert}({part.text});")


_VECTOR_LOADS = ("vloadn", "vload_half", "vload_halfn", "vloada_halfn")
_HALF_STORES = ("vstore_half", "vstore_halfn", "vstorea_halfn")

OPERATIONS: dict[str, Operation] = {
    **dict.fromkeys(ACCESS_CHAINS, _access_chain),
    "Load": _load,
    "Store": _store,
    "CopyMemory": _copy,
    "CopyMemorySized": _copy,
    "FunctionCall": _call,
    "Nothing": _nothing,
    "cl.prefetch": _nothing,
    **{f"cl.{name}": _vector_load for name in _VECTOR_LOADS},
    "cl.vstoren": _vector_store,
    **{f"cl.{name}{mode}": _vector_store for name in _HALF_STORES for mode in ("", "_r")},
}
