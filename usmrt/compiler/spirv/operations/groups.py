"""Barriers, and operations across a work-group or a sub-group."""

from __future__ import annotations

import re

from ..grammar import FORMS, GROUP_ARITHMETIC, Scope, Storage
from ..instructions import Instruction
from ..refusals import Unserved
from ..types import Type
from ..writer import Operation, Writer, assign_each, component, components, rounded
from .atomics import scope_of

_CLUSTERED = 3
_ARITHMETIC = re.compile(r"Group(NonUniform)?(I|F|S|U|Bitwise|Logical)([A-Z][a-z]+)(?:KHR)?")
_INFINITIES = {16: "bit_cast<f32>(0x7f800000u)", 32: "bit_cast<f32>(0x7f800000u)"}
_INFINITIES[64] = "bit_cast<f64>(0x7ff0000000000000ull)"

# Where each lane reads. A "NonUniform" instruction involves only the lanes that reach it.
_SOURCES = {
    "GroupNonUniformBroadcast": "{0}",
    "GroupNonUniformBroadcastFirst": "lowest_bit(SubGroup::ballot(true))",
    "GroupNonUniformShuffle": "{0}",
    "GroupNonUniformShuffleXor": "SubGroup::lane() ^ {0}",
    "GroupNonUniformShuffleUp": "SubGroup::lane() - {0}",
    "GroupNonUniformShuffleDown": "SubGroup::lane() + {0}",
    "SubgroupShuffleINTEL": "{0}",
    "SubgroupShuffleXorINTEL": "SubGroup::lane() ^ {0}",
}
# In terms of the operands, where the first of a vector's is the whole mask.
_VOTES = {
    "GroupNonUniformElect": "SubGroup::lane() == lowest_bit(SubGroup::ballot(true))",
    "GroupNonUniformAll": "!SubGroup::ballot(!{0})",
    "GroupNonUniformAny": "SubGroup::ballot({0}) != 0",
    "GroupNonUniformInverseBallot": "{0} >> SubGroup::lane() & 1",
    "GroupNonUniformBallotBitExtract": "{0} >> ({1} & 63) & 1",
    "GroupNonUniformBallotFindLSB": "lowest_bit({0})",
    "GroupNonUniformBallotFindMSB": "63 - leading_zeros({0} & low_bits(SubGroup::size()))",
}
_COUNTED_LANES = ("SubGroup::size()", "SubGroup::lane() + 1", "SubGroup::lane()")


def _is_work_group(instruction: Instruction) -> bool:
    scope = instruction.args[0].constant
    if scope == Scope.SUB_GROUP:
        return False
    if scope != Scope.WORK_GROUP or "NonUniform" in instruction.op:
        raise Unserved(f"Op{instruction.op} with the scope {scope} is not served")
    return True


def _barrier(writer: Writer, barrier: Instruction) -> None:
    if barrier.args[0].constant == Scope.WORK_ITEM:
        return
    text = "__syncthreads();" if _is_work_group(barrier) else "SubGroup::barrier();"
    if barrier.op != "GroupWaitEvents" and (scope := scope_of(barrier.args[1])) < Scope.WORK_GROUP:
        text = f"fence<{scope}>(); {text} fence<{scope}>();"
    writer.emit(text)


def _arrive(writer: Writer, barrier: Instruction) -> None:
    """The wait that follows is a whole barrier, so arriving need only publish."""
    writer.emit(f"fence<{scope_of(barrier.args[1])}>();")


def _vote(writer: Writer, vote: Instruction) -> None:
    predicate, is_all = writer.value(vote.args[1]), vote.op == "GroupAll"
    if _is_work_group(vote):
        text = f"__syncthreads_{'and' if is_all else 'or'}({predicate}) != 0"
    else:
        text = f"!SubGroup::any(!{predicate})" if is_all else f"SubGroup::any({predicate})"
    writer.emit(f"{vote.name} = {text};")


def _broadcast(writer: Writer, broadcast: Instruction) -> None:
    value, source = broadcast.args[1:]
    strides = ("1", "blockDim.x", "blockDim.x * blockDim.y")
    parts = components(writer, source)
    rank = " + ".join(f"(u32){part} * {strides[axis]}" for axis, part in enumerate(parts))
    function = "group_broadcast" if _is_work_group(broadcast) else "SubGroup::broadcast"
    assign_each(
        writer, broadcast, lambda at: f"{function}({component(writer, value, at).text}, {rank})"
    )


def _identity(family: str, operation: str, scalar: Type) -> str:
    if family == "F" and operation in ("Min", "Max"):
        return "-" * (operation == "Max") + _INFINITIES[scalar.bits]
    largest = (1 << scalar.bits - (family == "S")) - 1
    values = {"Mul": 1, "And": largest, "Min": largest, "Max": (largest + 1) * (family == "S")}
    return f"{values.get(operation, 0)}ull"


def _arithmetic(writer: Writer, instruction: Instruction) -> None:
    match = _ARITHMETIC.fullmatch(instruction.op)
    assert match is not None
    is_partial, family, operation = match.groups()
    scalar, kind = instruction.type.scalar, instruction.literals[0]
    spelling = f"i{scalar.bits}" if family == "S" else "f32" if scalar.is_half else scalar.name
    identity = f"({spelling})({_identity(family, operation, scalar)})"
    if _is_work_group(instruction):
        function = f"group_collective<{operation}, {kind}>"
    elif kind == _CLUSTERED:
        function = f"Lanes<{instruction.args[2].literals[0]}>::among_active<{operation}, 0>"
    else:
        function = (
            f"SubGroup::{'among_active' if is_partial else 'collective'}<{operation}, {kind}>"
        )
    if kind > _CLUSTERED:
        raise Unserved(f"Op{instruction.op} with the group operation {kind} is not served")

    def make(index: int) -> str:
        value = component(writer, instruction.args[1], index)
        return rounded(scalar, f"{function}(({spelling}){value}, {identity})")

    assign_each(writer, instruction, make)


def _operands(instruction: Instruction) -> list[Instruction]:
    """Those after the scope, which Intel's own instructions lack."""
    if instruction.op.endswith("INTEL"):
        return instruction.args
    _is_work_group(instruction)
    return instruction.args[1:]


def _shuffled(writer: Writer, value: Instruction, index: int, lane: str) -> str:
    return f"SubGroup::shuffle({component(writer, value, index).text}, (u32)({lane}))"


def _shuffle(writer: Writer, shuffle: Instruction) -> None:
    value, *rest = _operands(shuffle)
    lane = _SOURCES[shuffle.op].format(*map(writer.value, rest))
    assign_each(writer, shuffle, lambda index: _shuffled(writer, value, index, lane))


def _rotate(writer: Writer, rotate: Instruction) -> None:
    value, distance, *cluster = _operands(rotate)
    last = f"({writer.value(cluster[0]) if cluster else 'SubGroup::width'} - 1)"
    lane = (
        f"(SubGroup::lane() & ~{last}) | ((SubGroup::lane() + {writer.value(distance)}) & {last})"
    )
    assign_each(writer, rotate, lambda index: _shuffled(writer, value, index, lane))


def _shift(writer: Writer, shift: Instruction) -> None:
    """Reads past the sub-group's end come from a second value."""
    first, second, distance = shift.args
    is_up = shift.op == "SubgroupShuffleUpINTEL"
    current, beyond = (second, first) if is_up else (first, second)
    lane = f"SubGroup::lane() {'-' if is_up else '+'} (u32){writer.value(distance)}"

    def make(index: int) -> str:
        near = _shuffled(writer, current, index, lane)
        if current is beyond:
            return near
        far = _shuffled(writer, beyond, index, lane)
        return f"either({lane} < SubGroup::width, {near}, {far})"

    assign_each(writer, shift, make)


def _mask_or_value(writer: Writer, operand: Instruction) -> str:
    parts = components(writer, operand)
    return parts[0].text if len(parts) == 1 else f"((u64){parts[1]} << 32 | {parts[0]})"


def _partial_vote(writer: Writer, vote: Instruction) -> None:
    operands = [_mask_or_value(writer, each) for each in _operands(vote)]
    assign_each(writer, vote, lambda _: _VOTES[vote.op].format(*operands))


def _all_equal(writer: Writer, vote: Instruction) -> None:
    first = "lowest_bit(SubGroup::ballot(true))"
    parts = components(writer, _operands(vote)[0])
    differences = " | ".join(f"({part} != SubGroup::shuffle({part}, {first}))" for part in parts)
    writer.emit(f"{vote.name} = !SubGroup::ballot({differences});")


def _ballot(writer: Writer, ballot: Instruction) -> None:
    name, predicate = ballot.name, writer.value(_operands(ballot)[0])
    low = f"{name} = {{}}; {name}.at[0] = (u32)mask;"
    writer.emit(f"{{ u64 mask = SubGroup::ballot({predicate}); {low} {name}.at[1] = mask >> 32; }}")


def _count_ballot(writer: Writer, count: Instruction) -> None:
    mask, lanes = _mask_or_value(writer, _operands(count)[0]), _COUNTED_LANES[count.literals[0]]
    assign_each(writer, count, lambda _: f"count_ones({mask} & low_bits({lanes}))")


def _block_place(writer: Writer, access: Instruction, scalar: Type, index: int) -> str:
    start = f"({scalar.name}*){writer.value(access.args[0])}"
    return f"({start} + {index} * SubGroup::width)[SubGroup::lane()]"


def _block_read(writer: Writer, read: Instruction) -> None:
    assign_each(writer, read, lambda index: _block_place(writer, read, read.type.scalar, index))


def _block_write(writer: Writer, write: Instruction) -> None:
    for index, part in enumerate(components(writer, write.args[1])):
        writer.emit(f"{_block_place(writer, write, part.type, index)} = {part.text};")


def _copy_together(writer: Writer, copy: Instruction) -> None:
    """It is done at once. The stride is that of the side in global memory."""
    target, source, count, stride, event = map(writer.value, copy.args[1:])
    element = copy.args[1].type.pointee
    first, step = "rank()", "group_size()"
    if not _is_work_group(copy):
        first, step = "SubGroup::lane()", "SubGroup::size()"
    is_to_local = copy.args[1].type.storage == Storage.LOCAL
    to, start = ("at", f"at * {stride}") if is_to_local else (f"at * {stride}", "at")
    move = f"(({element.name}*){target})[{to}] = (({element.name}*){source})[{start}];"
    writer.emit(f"for (u64 at = {first}; at < {count}; at += {step}) {move}")
    writer.emit(f"{copy.name} = {event};")


OPERATIONS: dict[str, Operation] = {
    "ControlBarrier": _barrier,
    "ControlBarrierArriveINTEL": _arrive,
    "ControlBarrierWaitINTEL": _barrier,
    "GroupWaitEvents": _barrier,
    "GroupAsyncCopy": _copy_together,
    "GroupAll": _vote,
    "GroupAny": _vote,
    "GroupBroadcast": _broadcast,
    **{FORMS[number].name: _arithmetic for number in GROUP_ARITHMETIC},
    **dict.fromkeys(_SOURCES, _shuffle),
    **dict.fromkeys(_VOTES, _partial_vote),
    "GroupNonUniformRotateKHR": _rotate,
    "GroupNonUniformAllEqual": _all_equal,
    "GroupNonUniformBallot": _ballot,
    "GroupNonUniformBallotBitCount": _count_ballot,
    "SubgroupShuffleUpINTEL": _shift,
    "SubgroupShuffleDownINTEL": _shift,
    "SubgroupBlockReadINTEL": _block_read,
    "SubgroupBlockWriteINTEL": _block_write,
}
