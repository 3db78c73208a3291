"""What a function can do, at any depth of calls, as far as running it on a warp is concerned."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from . import primitives
from .ir.code import Instruction
from .ir.module import LOCAL, Module
from .ir.reader import read_function
from .ir.text import Unsupported
from .warps.flow import Flow
from .warps.spinning import spin_loops

_POLL = re.compile(r"= (?:atomicrmw|cmpxchg|load atomic|load volatile) |^  fence ", re.MULTILINE)
_VOLATILE_STORE = re.compile(r"^  store volatile ", re.MULTILINE)
_INDIRECT_CALL = re.compile(rf"\bcall [^@\n]*{LOCAL}\(")


class Effects(NamedTuple):
    waits: bool  # at a barrier, a warp operation or a sleep
    polls: bool  # it has an atomic operation, a volatile load or a fence
    stores_volatile: bool
    uses_indices: bool
    allocates: bool

    @property
    def needs_fibres(self) -> bool:
        return self.waits or (self.polls and self.stores_volatile)


class Callees:
    def __init__(self, module: Module, roots: Iterable[str]) -> None:
        """A pointer can lead to any function whose address is taken in what `roots` reach."""
        self._module = module
        self._roots = list(roots)
        self._known: dict[str, Effects] = {}
        self._spins: dict[str, bool] = {}

    def of(self, call: Instruction) -> Effects:
        return self.of_symbol(call.operands[0].name)

    def of_symbol(self, callee: str) -> Effects:
        """For an indirect call, give the name of any local value."""
        key = "%" if callee[0] == "%" else callee
        if key not in self._known:
            self._known[key] = self._effects(self._pointed_to if key == "%" else {callee})
        return self._known[key]

    def may_spin(self, call: Instruction) -> bool:
        """Whether the callee has a loop that may wait for another thread."""
        if not self.of(call).polls:
            return False
        callee = call.operands[0].name
        reached = self._reached(self._pointed_to if callee[0] == "%" else {callee})
        return any(map(self._has_spin, reached & self._module.functions.keys()))

    def _has_spin(self, symbol: str) -> bool:
        module = self._module
        if symbol not in self._spins and self.of_symbol(symbol).polls:
            try:
                text = module.functions[symbol]
                flow = Flow(read_function(text, module.layout, module.functions.__contains__))
                self._spins[symbol] = bool(spin_loops(flow, lambda call: self.of(call).polls))
            except Unsupported:
                self._spins[symbol] = True
        return self._spins.get(symbol, False)

    @cached_property
    def _pointed_to(self) -> set[str]:
        return self._module.addressed_functions(self._module.reachable(self._roots))

    def _reached(self, start: set[str]) -> set[str]:
        functions = self._module.functions
        reached = self._module.reachable(start)
        if any(_INDIRECT_CALL.search(functions.get(symbol, "")) for symbol in reached):
            reached |= self._module.reachable(self._pointed_to)
        return reached

    def _effects(self, start: set[str]) -> Effects:
        functions, reached = self._module.functions, self._reached(start)
        code = "\n".join(functions.get(symbol, "") for symbol in reached)
        return Effects(
            waits=not reached.isdisjoint(primitives.WAITS),
            polls=_POLL.search(code) is not None,
            stores_volatile=_VOLATILE_STORE.search(code) is not None,
            uses_indices=not reached.isdisjoint((*primitives.INDICES, primitives.LANE)),
            allocates="@malloc" in reached,
        )
