"""Gives a kernel's instructions the meanings that only usmrt knows.

It adds these operations:

    index      component `number` of the index variable `mode`
    argument   a load from the launch's arguments, which never change
    arguments  their address
    lane, barrier, shuffle, ballot, match   the primitives, with their own operands
    sleep      the yield primitive. It only marks its loop as one that spins.
"""

from __future__ import annotations

from typing import Any

from .. import primitives
from ..ir.code import PURE, Function, Instruction
from ..ir.text import Value

ROOTS = ("index", "argument", "arguments", "lane", "shared", "local")
"""Operations with no operands, whose result depends only on where the thread is."""

REMOVABLE = PURE | {*ROOTS, "phi", "result", "keep"}

_LONGEST_INLINE_COPY = 128


def recognise(function: Function, inlines_copies: bool) -> None:
    function.remove_unused(REMOVABLE)
    for block in function.blocks.values():
        block[:] = _with_primitives(block)
        if inlines_copies:
            block[:] = [new for old in block for new in _inlined_copy(function, old) or [old]]
    definitions = function.definitions()
    for block in function.blocks.values():
        block[:] = [new for old in block for new in _load(function, old, definitions) or [old]]
    function.blocks[function.entry].insert(0, Instruction("arguments", function.parameters[0]))
    function.remove_unused(REMOVABLE)
    _copy_indices(function)
    _fill_in_places(function)


def _with_primitives(block: list[Instruction]) -> list[Instruction]:
    kept: list[Instruction] = []
    for instruction in block:
        if instruction.op == "call" and instruction.operands[0].name in primitives.PRIMITIVES:
            instruction.op = instruction.operands.pop(0).name.removeprefix("@usmrt_")
            instruction.op = instruction.op.replace("yield", "sleep")
        elif instruction.op == "result" and kept[-1].op not in ("call", "result"):
            kept[-1].result = instruction.result
            continue
        kept.append(instruction)
    return kept


def base_and_offset(pointer: Value, definitions: dict[str, Instruction]) -> tuple[Value, int]:
    total = 0
    while (source := definitions.get(pointer.name)) and source.op == "offset":
        if (nbytes := source.operands[1].integer) is None:
            break
        pointer, total = source.operands[0], total + nbytes
    return pointer, total


def _load(
    function: Function, load: Instruction, definitions: dict[str, Instruction]
) -> list[Instruction] | None:
    if load.op != "load":
        return None
    base, offset = base_and_offset(load.operands[0], definitions)
    if base == function.parameters[0]:
        return [Instruction("argument", load.result, number=offset, place=load.place)]
    source = definitions.get(base.name)
    is_index = source is not None and source.op == "shared" and source.mode in primitives.INDICES
    if source is None or not is_index or offset not in (0, 4, 8):
        return None
    if load.value.type == "i32":
        return [Instruction("index", load.result, mode=source.mode, number=offset // 4)]
    if load.value.type != "i64" or offset == 8:
        return None
    low, high = (Value("i32", function.new_name()) for _ in range(2))
    wide_low, wide_high, moved = (Value("i64", function.new_name()) for _ in range(3))
    return [
        Instruction("index", low, mode=source.mode, number=offset // 4),
        Instruction("index", high, mode=source.mode, number=offset // 4 + 1),
        Instruction("zext", wide_low, [low]),
        Instruction("zext", wide_high, [high]),
        Instruction("shl", moved, [wide_high, Value("i64", "32")]),
        Instruction("add", load.result, [moved, wide_low]),
    ]


def _copy_indices(function: Function) -> None:
    """An index whose address is used for anything else gets a copy in the thread's own memory."""
    copies: dict[str, Value] = {}
    for instruction in function:
        if instruction.op == "shared" and instruction.mode in primitives.INDICES:
            copy = copies.setdefault(instruction.mode, Value("ptr", function.new_name()))
            instruction.op, instruction.operands = "offset", [copy, Value("i64", "0")]
    for name, copy in copies.items():
        filling = [Instruction("local", copy, number=12, alignment=4)]
        for axis in range(3):
            index, address = Value("i32", function.new_name()), Value("ptr", function.new_name())
            filling += [
                Instruction("index", index, mode=name, number=axis),
                Instruction("offset", address, [copy, Value("i64", str(4 * axis))]),
                Instruction("store", None, [address, index]),
            ]
        function.blocks[function.entry][:0] = filling


def _inlined_copy(function: Function, call: Instruction) -> list[Instruction] | None:
    """A short memcpy, or a memset to zero, as loads and stores that a warp can make at once."""
    callee = call.operands[0].name if call.op == "call" else ""
    if not callee.startswith(("@llvm.memcpy.", "@llvm.memmove.", "@llvm.memset.")):
        return None
    _, target, source, length, is_volatile = call.operands
    nbytes, is_fill = length.integer, source.type != "ptr"
    if not nbytes or not 0 < nbytes <= _LONGEST_INLINE_COPY or is_volatile.integer:
        return None
    unit = min(4, nbytes & -nbytes)
    if (is_fill and source.integer != 0) or nbytes // unit > _LONGEST_INLINE_COPY // 4:
        return None
    steps: list[Instruction] = []

    def add(op: str, kind: str, *operands: Value) -> Any:
        result = Value(kind, function.new_name()) if kind else None
        steps.append(Instruction(op, result, list(operands), place=call.place))
        return result

    kind, offsets = f"i{8 * unit}", [Value("i64", str(at)) for at in range(0, nbytes, unit)]
    words = [
        Value(kind, "0") if is_fill else add("load", kind, add("offset", "ptr", source, offset))
        for offset in offsets
    ]
    for offset, word in zip(offsets, words, strict=True):
        add("store", "", add("offset", "ptr", target, offset), word)
    return steps


def _fill_in_places(function: Function) -> None:
    """An instruction that the optimiser has moved loses its line. It takes that of its user."""
    definitions = function.definitions()
    for instruction in reversed(list(function)):
        for operand in instruction.operands:
            if (source := definitions.get(operand.name)) and not source.place:
                source.place = instruction.place
