"""Prints a plan as the C++ that runs one block."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from ....compiler.layouts import Layouts
from ....compiler.parsing import Kind
from .effects import Effect, Effects
from .probing import LANE, Probe, recomputed
from .steps import (
    Branch,
    Guard,
    Lockstep,
    Loop,
    Once,
    Piece,
    Scope,
    Step,
    Stride,
    Survivors,
    Threads,
    every,
    pieces,
)
from .storage import SLOT, find_kept
from .syntax import Node, mentioned, render, walk
from .uniformity import written_in
from .usage import is_scalar
from .variation import Variation

Lines = Iterator[str]

_NOT_SIMD = Effect.ORDERED | Effect.POSITION | Effect.STACK


class Emitter:
    def __init__(
        self, steps: list[Step], effects: Effects, variation: Variation, layouts: Layouts
    ) -> None:
        self._steps = steps
        self._effects = effects
        self._variation = variation
        self._kept = find_kept(steps, layouts)
        self._has_exits = any(piece.records_exits for piece in pieces(steps))
        self._numbers = itertools.count()
        self._latches: list[str] = []  # where `continue` goes, for each open loop

    def merged_width(self) -> int:
        """How many threads a row of merged blocks may have."""
        if self._kept:
            return 256  # their variables stay in the first-level cache
        return 1024 if any(isinstance(step, Stride) for step in every(self._steps)) else 16384

    def body(self, is_merged: bool) -> Lines:
        yield "using namespace usmrt::split;"
        yield "const uint3 usmrt_block_index = blockIdx;"
        yield "const dim3 usmrt_block_size = blockDim, usmrt_grid_size = gridDim;"
        yield f"const int usmrt_row_pitch = {0 if is_merged else 'usmrt_worker.width'};"
        for kept in self._kept.values():
            yield from kept.arrays()
        if self._has_exits:
            yield "Exits usmrt_exits(usmrt_block_size);"
        yield from self._sequence(self._steps, "")

    def is_simd(self, piece: Piece) -> bool:
        return not self._effects.of(*piece.statements) & _NOT_SIMD

    def _name(self, stem: str) -> str:
        return f"usmrt_{stem}_{next(self._numbers)}"

    def _sequence(self, steps: Sequence[Step], span: str) -> Lines:
        yield "{"
        for step in steps:
            yield from self._step(step, span)
        yield "}"

    def _step(self, step: Step, span: str) -> Lines:
        match step:
            case Once(statement):
                yield self._once(statement)
            case Scope(body):
                yield from self._sequence(body, span)
            case Branch(condition, then, otherwise):
                yield f"if ({render(condition)})"
                yield from self._sequence(then, span)
                yield "else"
                yield from self._sequence(otherwise, span)
            case Loop():
                yield from self._loop(step)
            case Threads():
                yield from self._threads(step)
            case Piece():
                yield from self._piece(step, span)
            case Guard():
                yield from self._guard(step, span)
            case Survivors(body):
                inner = self._name("span")
                yield f"for (Span {inner}{{{span}.begin, {span}.begin}};"
                yield f"     usmrt_exits.find_next({inner}, {span}.end, usmrt_row);)"
                yield from self._sequence(body, inner)
            case Lockstep():
                yield from self._lockstep(step, span)
            case Stride():
                yield from self._stride(step, span)

    def _once(self, statement: Node) -> str:
        if statement.kind == Kind.CONTINUE_STMT:
            return f"goto {self._latches[-1]};"
        text = render(statement)
        specifiers = str(statement.parts[0]).split() if statement.kind == Kind.VAR_DECL else []
        is_sized_shared = "__shared__" in specifiers and "extern" not in specifiers
        return f"__attribute__((aligned(64))) {text}" if is_sized_shared else text

    def _loop(self, loop: Loop) -> Lines:
        test = f"if (!({render(loop.condition)})) break;"
        self._latches.append(self._name("latch"))
        yield "for (;;) {"
        yield test if loop.tests_first else ""
        yield from self._sequence(loop.body, "")
        yield f"{self._latches.pop()}:"
        yield from self._sequence(loop.step, "")
        yield "" if loop.tests_first else test
        yield "}"

    def _threads(self, threads: Threads) -> Lines:
        span = self._name("span")
        yield "for (Row usmrt_row{}; usmrt_row.z < usmrt_block_size.z;"
        yield "     usmrt_row.advance(usmrt_block_size, usmrt_row_pitch)) {"
        yield f"const Span {span} = whole_row(usmrt_worker.width);"
        yield from self._sequence(
            [Survivors(threads.body)] if self._has_exits else threads.body, span
        )
        yield "}"
        if any(piece.records_exits for piece in pieces(threads.body)):
            yield "if (usmrt_exits.are_all()) return;"

    def _cuts(self, outer: str) -> tuple[str, str]:
        """A span that covers `outer` part by part, and the opening of the loop that moves it."""
        span = self._name("span")
        moves = f"{span} = {{{span}.end, {outer}.end}}"
        return span, f"for (Span {span} = {outer}; {span}.begin < {outer}.end; {moves}) {{"

    def _guard(self, guard: Guard, outer: str) -> Lines:
        span, opening = self._cuts(outer)
        probe = Probe(self._variation, span)
        yield opening
        yield from probe.opening(guard.condition)
        yield f"if ({probe.value(guard.condition)})"
        yield from self._sequence(guard.then, span)
        yield "else"
        yield from self._sequence(guard.otherwise, span)
        yield "}"

    def _lockstep(self, step: Lockstep, outer: str) -> Lines:
        start, condition, change, _ = step.loop.children
        span, opening = self._cuts(outer)
        yield opening
        yield from Probe(self._variation, span).opening(start, condition, change)
        first, advance = start.children[0], change.children[0].children[0]
        yield f"for ({render(first)} {render(condition)}; {render(advance)})"
        yield from self._sequence(step.body, span)
        yield "}"

    def _stride(self, step: Stride, outer: str) -> Lines:
        """Threads that the condition cuts off wait, and go on later from the same offset."""
        waiting, span, offset = self._name("waiting"), self._name("span"), step.offset.name
        probe = Probe(self._variation, span)
        yield f"for (Waiting<{step.offset_type}> {waiting}({outer}); {waiting}.any();) {{"
        yield f"{step.offset_type} {offset};"
        yield f"for (Span {span} = {waiting}.resume({offset});;) {{"
        yield f"const int {span}_end = {span}.end;"
        yield from probe.opening(step.condition, step.amount)
        yield f"const bool {span}_goes_on = {probe.value(step.condition)};"
        yield f"{waiting}.add({{{span}.end, {span}_end}}, {offset});"
        yield f"if (!{span}_goes_on) break;"
        yield from self._sequence(step.body, span)
        yield f"{offset} {step.operator} {render(step.amount)};"
        yield "}}"

    def _piece(self, piece: Piece, outer: str) -> Lines:
        span, opening = self._cuts(outer)
        lines, replaced = Probe(self._variation, span).regularise(piece.statements)
        yield opening
        yield from lines
        yield f"const int {span}_size = {span}.size();"
        yield from self._lanes(piece, span, self._lane(piece, replaced))
        if piece.records_exits:
            yield f"usmrt_exits.count({span}, usmrt_row);"
        yield "}"

    def _lanes(self, piece: Piece, span: str, body: Lines) -> Lines:
        if self.is_simd(piece):
            yield "#pragma omp simd"
        yield f"for (int {LANE} = 0; {LANE} < {span}_size; ++{LANE}) {{"
        yield from self._position(span)
        if Effect.POSITION in self._effects.of(*piece.statements):
            yield "threadIdx = usmrt_thread;"
        yield from body
        yield "}"

    def _position(self, span: str) -> Lines:
        yield f"const uint3 usmrt_thread = usmrt_row.thread({span}.begin + {LANE});"
        yield f"const long {SLOT} = usmrt_row.slot({span}.begin) + {LANE};"

    def _lane(self, piece: Piece, replaced: dict[Node, str]) -> Lines:
        done = self._name("done")
        record = f"usmrt_exits.add({SLOT});" if piece.records_exits else ""
        for node in walk(*piece.statements):
            if node.kind == Kind.RETURN_STMT:
                value = "".join(f"{render(child, replaced)};" for child in node.children)
                replaced[node] = f"{node.marker}do {{ {value} {record} goto {done}; }} while (0)"
                replaced[node] += ";" * (node.parts[-1] == ";")
        yield "{"
        yield from self._statements(piece.statements, replaced)
        yield f"}} {done}:;"

    def _statements(self, statements: list[Node], replaced: dict[Node, str]) -> Lines:
        for declaration in recomputed(*statements):
            yield render(declaration, replaced)
        declared = {node.variable for node in statements if node.kind == Kind.VAR_DECL}
        used = [self._kept[item] for item in mentioned(*statements) if item in self._kept]
        for kept in used:
            if kept.variable not in declared:
                yield from kept.load()
        changed = set()
        for node in statements:
            variable, text = node.variable, render(node, replaced)
            is_bare = node.kind == Kind.VAR_DECL and not node.children
            changed |= set() if is_bare else set(written_in(node))
            if variable in self._kept:
                yield from self._kept[variable].define(text, has_value=not is_bare)
                continue
            yield text
            if variable is not None and not is_scalar(variable.type):
                claim = f"ends_quietly<decltype({variable.name})>"
                complaint = f"the variable at line {node.line} has a destructor"
                yield f'static_assert({claim}, "{complaint}");'
        for kept in used:
            if kept.variable in changed:
                yield from kept.store()
