"""Atomics and fences. Each atomic is relaxed, between the fences that its order asks for."""

from __future__ import annotations

from ..grammar import Scope
from ..instructions import Instruction
from ..writer import Operation, Writer

_ACQUIRE, _RELEASE, _ACQUIRE_RELEASE, _SEQUENTIAL = 0x2, 0x4, 0x8, 0x10
_BEFORE = _RELEASE | _ACQUIRE_RELEASE | _SEQUENTIAL
_AFTER = _ACQUIRE | _ACQUIRE_RELEASE | _SEQUENTIAL

# The function in include/atomics.h, and whether it reads the operands as signed.
_UPDATES = {
    "AtomicExchange": ("Exchange", False),
    "AtomicIAdd": ("Add", False),
    "AtomicFAddEXT": ("Add", False),
    "AtomicSMin": ("Min", True),
    "AtomicUMin": ("Min", False),
    "AtomicFMinEXT": ("Min", False),
    "AtomicSMax": ("Max", True),
    "AtomicUMax": ("Max", False),
    "AtomicFMaxEXT": ("Max", False),
    "AtomicAnd": ("And", False),
    "AtomicOr": ("Or", False),
    "AtomicXor": ("Xor", False),
}


def scope_of(operand: Instruction) -> int:
    """One that is not a constant is taken as the widest."""
    return min(operand.constant or Scope.SYSTEM, Scope.WORK_GROUP)


def fence(writer: Writer, scope: Instruction, semantics: Instruction, orders: int) -> None:
    text = f"fence<{scope_of(scope)}>();"
    if semantics.constant is None:
        writer.emit(f"if ({writer.value(semantics)} & {orders}) {text}")
    elif semantics.constant & orders:
        writer.emit(text)


def _memory_barrier(writer: Writer, barrier: Instruction) -> None:
    scope, semantics = barrier.args
    fence(writer, scope, semantics, _BEFORE | _AFTER)


def _atomic(writer: Writer, atomic: Instruction) -> None:
    pointer, scope, semantics, *rest = atomic.args
    orders = [semantics, rest.pop(0)] if "CompareExchange" in atomic.op else [semantics]
    call = _call(atomic, writer.value(pointer), scope_of(scope), [*map(writer.value, rest)])
    fence(writer, scope, semantics, _BEFORE)
    writer.emit(f"{call};" if atomic.type.kind == "void" else f"{atomic.name} = {call};")
    for order in dict.fromkeys(orders):
        fence(writer, scope, order, _AFTER)


def _call(atomic: Instruction, address: str, scope: int, values: list[str]) -> str:
    op = atomic.op
    layout = atomic.args[3].type if op == "AtomicStore" else atomic.type
    name = "u32" if "Flag" in op else layout.name

    def update(operation: str, value: str, spelling: str = name) -> str:
        return f"atomic_update<{scope}, {operation}>(({spelling}*){address}, ({spelling})({value}))"

    match op:
        case "AtomicLoad":
            return f"atomic_load<{scope}>(({name}*){address})"
        case "AtomicStore" | "AtomicFlagClear":
            value = values[0] if op == "AtomicStore" else "0u"
            return f"atomic_store<{scope}>(({name}*){address}, {value})"
        case "AtomicFlagTestAndSet":
            return update("Exchange", "1")
        case "AtomicCompareExchange" | "AtomicCompareExchangeWeak":
            return f"atomic_replace<{scope}>(({name}*){address}, {values[1]}, {values[0]})"
        case "AtomicIIncrement":
            return update("Add", "1")
        case "AtomicIDecrement":
            return update("Add", "-1")
        case "AtomicISub":
            return update("Add", f"0 - {values[0]}")
    operation, is_signed = _UPDATES[op]
    if layout.is_half and operation != "Exchange":
        operation = f"OnHalves<{operation}>"
    return update(operation, values[0], f"i{layout.bits}" if is_signed else name)


_OTHERS = (
    *("AtomicLoad", "AtomicStore", "AtomicFlagTestAndSet", "AtomicFlagClear", "AtomicISub"),
    *("AtomicCompareExchange", "AtomicCompareExchangeWeak", "AtomicIIncrement", "AtomicIDecrement"),
)

OPERATIONS: dict[str, Operation] = {
    **dict.fromkeys([*_UPDATES, *_OTHERS], _atomic),
    "MemoryBarrier": _memory_barrier,
}
