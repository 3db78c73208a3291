"""A function as plain data: blocks of instructions, each of which works on scalars."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .text import Value

INTEGER_ARITHMETIC = frozenset(
    ("add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or", "xor")
)
BINARY = INTEGER_ARITHMETIC | {"fadd", "fsub", "fmul", "fdiv", "frem"}
DIVISIONS = frozenset(("udiv", "sdiv", "urem", "srem"))
EXTENSIONS = frozenset(("zext", "sext"))
CASTS = EXTENSIONS | {
    *("trunc", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp"),
    *("ptrtoint", "inttoptr", "bitcast"),
}
PURE = BINARY | CASTS | {"icmp", "fcmp", "select", "fneg", "offset", "intrinsic", "maths"}
"""Operations whose result depends on their operands alone. `offset` adds bytes to a pointer."""

ACCESSES = frozenset(("load", "store", "update", "exchange"))
"""Their first operand is the address. `update` is atomicrmw, and `exchange` is cmpxchg."""


class Argument(NamedTuple):
    type: str
    attributes: str


class Signature(NamedTuple):
    """Of a call, whose operands are the callee and then the scalars of each argument."""

    convention: str
    result: str
    variadic_type: str
    arguments: tuple[Argument, ...]


@dataclass(eq=False, slots=True)
class Instruction:
    """`op` is one of PURE or ACCESSES, or:

    phi, branch   `labels` are the blocks that it comes from, or goes to; none ends the thread
    call, result  a call, and scalar `number` of what the call before it returned
    local         `number` bytes of the thread's own
    shared        the address of the thread-local variable `mode`
    fence         `mode` is its text
    opaque        its operand, hidden from the optimiser

    The passes add others.
    """

    op: str
    result: Value | None = None
    operands: list[Value] = field(default_factory=list)
    mode: str = ""  # a predicate, flags, or the name of a function or an atomic operation
    number: int = 0
    alignment: int = 1
    ordering: str = ""  # of an atomic access
    is_volatile: bool = False
    labels: list[str] = field(default_factory=list)
    signature: Signature | None = None
    place: int = 0
    block: str = ""

    @property
    def value(self) -> Value:
        assert self.result is not None
        return self.result

    @property
    def accessed_type(self) -> str:
        return self.value.type if self.op == "load" else self.operands[1].type


class Function:
    """The first block is the entry. Each has its phis first, and ends in a branch."""

    def __init__(self) -> None:
        self.parameters: list[Value] = []
        self.blocks: dict[str, list[Instruction]] = {}
        self._names = 0

    def __iter__(self) -> Iterator[Instruction]:
        for block in self.blocks.values():
            yield from block

    @property
    def entry(self) -> str:
        return next(iter(self.blocks))

    def new_name(self) -> str:
        self._names += 1
        return f"%#{self._names}"  # none of LLVM's has that sign

    def successors(self, label: str) -> list[str]:
        return self.blocks[label][-1].labels

    def phis(self, label: str) -> list[Instruction]:
        return [item for item in self.blocks[label] if item.op == "phi"]

    def rename_predecessor(self, label: str, old: str, new: str) -> None:
        for phi in self.phis(label):
            phi.labels = [new if source == old else source for source in phi.labels]

    def definitions(self) -> dict[str, Instruction]:
        """By the name of their result. Also tells each instruction its block."""
        for label, block in self.blocks.items():
            for instruction in block:
                instruction.block = label
        return {item.result.name: item for item in self if item.result}

    def remove_unused(self, removable: frozenset[str]) -> None:
        """Drops the instructions of those kinds that no other kind depends on."""
        definitions = self.definitions()
        unvisited = [item for item in self if item.op not in removable]
        needed = set(unvisited)
        while unvisited:
            for operand in unvisited.pop().operands:
                source = definitions.get(operand.name)
                if source is not None and source not in needed:
                    needed.add(source)
                    unvisited.append(source)
        for block in self.blocks.values():
            block[:] = [item for item in block if item in needed]
