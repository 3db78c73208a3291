"""Interleaves the lanes' copies of a local array, so that one element of all is one vector."""

from __future__ import annotations

from collections import defaultdict

from ..ir.code import Instruction
from ..ir.layout import stored_bytes
from ..ir.text import Value
from .flow import Flow

INTERLEAVED = "interleaved"
"""The `mode` of such a local. Its `alignment` is then the size of an element."""


def interleave(flow: Flow, width: int, room: int) -> None:
    """For up to `room` bytes of arrays that are only ever indexed, in elements of one size."""
    function = flow.function
    users = defaultdict(list)
    for instruction in function:
        for operand in instruction.operands:
            users[operand.name].append(instruction)
    for local in [item for item in function if item.op == "local"]:
        steps, size = _steps_and_element_size(flow, local, users)
        if not size or local.number % size or local.number > room:
            continue
        room -= local.number
        local.mode, local.alignment = INTERLEAVED, size
        for step in steps:
            pointer, distance = step.operands
            if distance.integer is not None:
                step.operands = [pointer, Value("i64", str(distance.integer * width))]
                continue
            spread, block = Value("i64", function.new_name()), function.blocks[step.block]
            scaling = Instruction("mul", spread, [distance, Value("i64", str(width))])
            block.insert(block.index(step), scaling)
            step.operands = [pointer, spread]
    flow.definitions = function.definitions()


def _steps_and_element_size(
    flow: Flow, local: Instruction, users: dict[str, list[Instruction]]
) -> tuple[list[Instruction], int]:
    """The size is 0 if the array's address is used in any other way."""
    steps, sizes, pointers = [], set(), [local.value]
    for pointer in pointers:
        for user in users[pointer.name]:
            if user.op == "offset":
                steps.append(user)
                pointers.append(user.value)
            elif user.op in ("load", "store") and pointer not in user.operands[1:]:
                sizes.add(stored_bytes(user.accessed_type))
            else:
                return [], 0
    size = sizes.pop() if len(sizes) == 1 else 0
    is_regular = size in (1, 2, 4, 8) and all(
        _known_factor(flow, step.operands[1]) % size == 0 for step in steps
    )
    return steps, size * is_regular


def _known_factor(flow: Flow, distance: Value) -> int:
    source = flow.definitions.get(distance.name)
    number = source.operands[1].integer if source and source.op == "mul" else distance.integer
    return 1 if number is None or abs(number) >> 32 else number
