"""Keeps, for each thread, the variables that outlive one loop over the threads."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ....compiler.layouts import Layout, Layouts, Unresolved, is_const, is_reference, spelling
from ....compiler.parsing import Cursor, Kind, descendants, kind_of
from .steps import Piece, Step, pieces
from .syntax import Node, Role, Unsplittable, Variable, mentioned, walk

_MAX_LEAVES = 16
_MAX_BYTES_PER_THREAD = 4096  # a block then takes 4 MiB of the worker's 16 MiB stack

SLOT = "usmrt_slot"
"""The running thread's index in the block."""


@dataclass(frozen=True)
class Kept:
    """A variable is either copied in and out of one array for each number in it, which vectorises
    best, or it stays in an array of its own type, so that pointers to it remain valid.
    """

    variable: Variable
    leaves: tuple[str, ...] | None  # such as "", ".x" or "[2]"; None if it stays in place

    @property
    def _type(self) -> str:
        return f"{self.variable.name}_type"

    def arrays(self) -> Iterator[str]:
        name, written = self.variable.name, self.variable.type
        if is_reference(written):
            yield f"Lanes<usmrt::Same<{spelling(written.get_pointee())}>*> {name}_all;"
            return
        yield f"using {self._type} = Plain<{spelling(written)}>;"
        if self.leaves is None:
            yield f"Lanes<{self._type}> {name}_all;"
        for index, leaf in enumerate(self.leaves or ()):
            yield f"Lanes<Plain<decltype((*({self._type}*)0){leaf})>> {name}_all{index};"

    def define(self, declaration: str, has_value: bool) -> Iterator[str]:
        name = self.variable.name
        if is_reference(self.variable.type):
            yield f"{declaration} {name}_all[{SLOT}] = __builtin_addressof({name});"
            return
        # libclang deduces `auto` from looser declarations than the compiler's.
        check = f"static_assert(usmrt::is_same<Plain<decltype({name})>, {self._type}>);"
        if self.leaves is not None:
            yield f"{declaration} {check}"
            return
        if has_value:
            yield f"{{ {declaration} {check} {name}_all.set({SLOT}, {name}); }}"
        yield from self.load()

    def load(self) -> Iterator[str]:
        name, written = self.variable.name, self.variable.type
        if is_reference(written):
            yield f"auto& {name} = *{name}_all[{SLOT}];"
        elif self.leaves is None:
            yield f"usmrt::Same<{spelling(written)}>& {name} = {name}_all[{SLOT}];"
        elif self.leaves == ("",):
            yield f"usmrt::Same<{spelling(written)}> {name} = {name}_all0[{SLOT}];"
        else:
            yield f"{self._type} {name};"
            for index, leaf in enumerate(self.leaves):
                yield f"{name}{leaf} = {name}_all{index}[{SLOT}];"

    def store(self) -> Iterator[str]:
        name = self.variable.name
        for index, leaf in enumerate(self.leaves or ()):
            yield f"{name}_all{index}[{SLOT}] = {name}{leaf};"


def find_kept(steps: Sequence[Step], layouts: Layouts) -> dict[Variable, Kept]:
    all_pieces = list(pieces(steps))
    users: dict[Variable, list[Piece]] = defaultdict(list)
    for piece in all_pieces:
        for used in mentioned(*piece.statements):
            users[used].append(piece)
    kept, total = {}, 0
    for piece in all_pieces:
        for node in piece.statements:
            variable = node.variable
            if node.kind != Kind.VAR_DECL or variable is None or variable.role != Role.THREAD:
                continue
            if len(users[variable]) > 1 or (variable.escapes and piece is not all_pieces[-1]):
                layout = _layout(node, variable, layouts)
                kept[variable] = Kept(variable, _leaves_of(variable, layout))
                total += layout.size
    if total > _MAX_BYTES_PER_THREAD:
        raise Unsplittable(f"each thread would have to keep {total} bytes between loops")
    return kept


def _layout(declaration: Node, variable: Variable, layouts: Layouts) -> Layout:
    refusal = f"the variable at line {declaration.line} cannot be kept for each thread:"
    written = variable.type
    if is_reference(written) and (is_const(written.get_pointee()) or "&&" in written.spelling):
        raise Unsplittable(f"{refusal} it may refer to a temporary")
    try:
        layout = layouts.of(written)
    except Unresolved:
        raise Unsplittable(f"{refusal} its type is unknown") from None
    if layout.holds_pointer and _is_constructed(declaration):
        raise Unsplittable(f"{refusal} it may point to itself")
    return layout


def _is_constructed(declaration: Node) -> bool:
    """Whether a constructor makes it that uses `this`, and so could keep an address in it."""
    calls = (node.cursor for node in walk(declaration) if node.kind == Kind.CALL_EXPR)
    targets = (call.referenced for call in calls if call.referenced is not None)
    return any(
        target.kind == Kind.CONSTRUCTOR and any(map(_uses_this, descendants(target)))
        for target in (item.get_definition() or item for item in targets)
    )


def _uses_this(cursor: Cursor) -> bool:
    return kind_of(cursor) in (Kind.CXX_THIS_EXPR, Kind.MEMBER_REF_EXPR)


def _leaves_of(variable: Variable, layout: Layout) -> tuple[str, ...] | None:
    if variable.escapes or is_reference(variable.type):
        return None
    if layout.category != "array" and not layout.members and layout.category != "opaque":
        return ("",)
    leaves = list(itertools.islice(_leaves(layout, ""), _MAX_LEAVES + 1))
    is_simple = variable.type.is_pod() and 0 < len(leaves) <= _MAX_LEAVES and None not in leaves
    return tuple(filter(None, leaves)) if is_simple else None


def _leaves(layout: Layout, path: str) -> Iterator[str | None]:
    if layout.element is not None:
        for index in range(layout.shape[0]):
            yield from _leaves(layout.element, f"{path}[{index}]")
    elif layout.members:
        for member in layout.members:
            yield from _leaves(member.layout, f"{path}.{member.name}")
    else:
        yield None if layout.category == "opaque" else path
