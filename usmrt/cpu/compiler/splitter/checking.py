"""Splitting for check mode, where each access must be made by its own thread, on its own line."""

from __future__ import annotations

from collections.abc import Iterator

from ....compiler.parsing import Kind
from .effects import Effect
from .emission import Emitter, Lines
from .probing import LANE
from .program import Program
from .steps import Barrier, Guard, Piece, Step, Threads
from .storage import SLOT
from .syntax import Node, walk
from .variation import Variation


class CheckedVariation(Variation):
    """No read of memory is made once for several threads, since any of them might race."""

    is_checked = True

    def is_pure(self, node: Node) -> bool:
        return super().is_pure(node) and not self._reads_memory(node)


class CheckedEmitter(Emitter):
    """Tells the checker of each barrier and each change of thread. Nothing is vectorised."""

    def _step(self, step: Step, span: str) -> Lines:
        if isinstance(step, Barrier):
            yield "pass_barrier();"
            return
        if isinstance(step, Guard):  # a division in its condition may fail
            yield f"enter_thread(usmrt_row.slot({span}.begin));"
        yield from super()._step(step, span)
        if isinstance(step, Threads):  # or one in what the block does once
            yield f"enter_thread({'usmrt_exits.first_live()' if self._has_exits else 0});"

    def _lanes(self, piece: Piece, span: str, body: Lines) -> Lines:
        yield f"for (int {LANE} = 0; {LANE} < {span}_size; ++{LANE}) {{"
        yield from self._position(span)
        yield f"enter_thread({SLOT});"
        if Effect.POSITION in self._effects.of(*piece.statements):
            # Here threadIdx is a constant, so what reads it may not be merged with the loop.
            yield "set_position(usmrt_thread); [&]() __attribute__((noinline)) {"
            yield from body
            yield "}();"
        else:
            yield from body
        yield "}"


def mark_lines(body: Node, program: Program) -> None:
    """Gives a line marker to each statement, and to each expression that starts a new line."""
    for node in list(_starts(body)):
        cursor = next((item.cursor for item in walk(node) if item.cursor is not None), None)
        if cursor is not None:
            place = cursor.location if node.kind == Kind.VAR_DECL else cursor.extent.start
            node.marker = f"\n{program.marker(place.offset)}\n"


def _starts(body: Node) -> Iterator[Node]:
    for parent in walk(body):
        for node in parent.children:
            has_text = bool(node.parts) and node.parts != [""]
            if has_text and (not parent.parts or node.line != parent.line):
                yield node
