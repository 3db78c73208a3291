"""A kernel as a tree that can be examined, changed and printed again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from ....compiler.parsing import Cursor, Kind, Type


class Unsplittable(Exception):
    """Why a kernel is left as it is. The message completes "fibres: ..."."""


class Role(Enum):
    """Where a variable lives once the threads are loops."""

    THREAD = auto()  # one for each thread
    FIXED = auto()  # a constant, or a parameter that is never written
    MEMORY = auto()  # __shared__ or static
    BLOCK = auto()  # one for the block, since all threads would hold the same value
    COUNTER = auto()  # of a loop that a span of threads runs in step
    RECOMPUTED = auto()  # cheaper to work out again than to keep
    POSITION = auto()  # threadIdx


class Integer(NamedTuple):
    bits: int
    is_signed: bool


@dataclass(eq=False)
class Variable:
    name: str  # unique in the kernel, so that moving code cannot change what a name means
    type: Type = None  # canonical; None for those that we make up
    role: Role = Role.THREAD
    declaration: Node | None = None
    writers: list[Node] = field(default_factory=list)  # references through which it may change
    escapes: bool = False  # a pointer or reference to it may outlive a statement


@dataclass(eq=False)
class Node:
    """An expression or a statement.

    Most are printed from `parts`, which is their source text. Statements of these kinds are
    printed from `children` instead, so that they can be rearranged:

        COMPOUND_STMT  its statements
        IF_STMT        condition, then, else
        FOR_STMT       start, condition, step, body; a `while` is one of these too
        DO_STMT        body, condition

    Every child of these, other than a condition, is a compound. A VAR_DECL declares one variable,
    and its only child is the initialiser.
    """

    kind: Any
    parts: list[Part] = field(default_factory=list)
    children: list[Node] = field(default_factory=list)
    line: int = 0
    cursor: Cursor = None  # None, like `type`, in a node that we make up
    type: Type = None  # canonical
    integer: Integer | None = None  # for integer types of 32 or 64 bits
    operator: str = ""  # or a member's name, after "." or "->"
    variable: Variable | None = None  # that it names or declares
    marker: str = ""  # a line marker to print before its parts

    def is_structured(self, kind: Any) -> bool:
        return bool(self.kind == kind) and not self.parts


Part = str | Node | Variable

EXPRESSION_STATEMENT = Kind.NULL_STMT
CASTS = (
    Kind.UNEXPOSED_EXPR,  # the implicit ones
    Kind.CSTYLE_CAST_EXPR,
    Kind.CXX_STATIC_CAST_EXPR,
    Kind.CXX_FUNCTIONAL_CAST_EXPR,
    Kind.CXX_REINTERPRET_CAST_EXPR,
    Kind.CXX_CONST_CAST_EXPR,
)
JUMPS = (Kind.BREAK_STMT, Kind.CONTINUE_STMT)
LOOPS = (Kind.FOR_STMT, Kind.WHILE_STMT, Kind.DO_STMT, Kind.CXX_FOR_RANGE_STMT)


def compound(statements: Iterable[Node] = ()) -> Node:
    return Node(Kind.COMPOUND_STMT, children=list(statements))


def statement(expression: Node) -> Node:
    return Node(EXPRESSION_STATEMENT, [expression, ";"], [expression], expression.line)


def declare(variable: Variable, type_name: str, value: Node) -> Node:
    parts: list[Part] = [f"usmrt::Same<{type_name}> ", variable, " = ", value, ";"]
    node = Node(Kind.VAR_DECL, parts, [value], value.line, type=variable.type, variable=variable)
    variable.declaration = node
    return node


def walk(*roots: Node) -> Iterator[Node]:
    """In source order."""
    pending = list(reversed(roots))
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(node.children)


def mentioned(*roots: Node) -> dict[Variable, None]:
    """The variables named in the text, even inside types. An ordered set."""
    parts = (part for node in walk(*roots) for part in node.parts)
    return dict.fromkeys(part for part in parts if isinstance(part, Variable))


def stripped(node: Node) -> Node:
    """Without parentheses and implicit conversions."""
    while node.kind in (Kind.PAREN_EXPR, Kind.UNEXPOSED_EXPR) and len(node.children) == 1:
        node = node.children[0]
    return node


def is_assignment(node: Node) -> bool:
    """`=`, `+=`, `++` and their kin, on built-in types."""
    return node.kind == Kind.COMPOUND_ASSIGNMENT_OPERATOR or node.operator in ("=", "++", "--")


def has_cases(node: Node) -> bool:
    """Whether a switch around it can jump into its middle."""
    if node.kind in (Kind.CASE_STMT, Kind.DEFAULT_STMT):
        return True
    is_closed = node.kind == Kind.SWITCH_STMT or node.type is not None
    return not is_closed and any(map(has_cases, node.children))


def may_return(*roots: Node) -> bool:
    return any(node.kind == Kind.RETURN_STMT for node in walk(*roots))


def jumps_out(node: Node, kinds: tuple[Any, ...] = JUMPS) -> bool:
    """Whether it holds a `break` or `continue` of a loop around it."""
    if node.kind in LOOPS or node.kind.is_expression():
        return False
    if node.kind == Kind.SWITCH_STMT:
        kinds = tuple(kind for kind in kinds if kind != Kind.BREAK_STMT)
    return node.kind in kinds or any(jumps_out(child, kinds) for child in node.children)


def render(node: Node, replaced: Mapping[Node, str] | None = None) -> str:
    if replaced and node in replaced:
        return replaced[node]
    if node.parts:
        return node.marker + "".join(_render_part(part, replaced) for part in node.parts)
    if node.kind == Kind.FOR_STMT:
        start, condition, step, body = node.children
        opening = "".join(render(item, replaced) for item in start.children)
        steps = ", ".join(render(item.children[0], replaced) for item in step.children)
        header = f"{node.operator}for (; {render(condition, replaced)}; {steps})"
        return f"{{ {opening} {header} {render(body, replaced)} }}"
    children = [render(child, replaced) for child in node.children]
    if node.kind == Kind.IF_STMT:
        return "if ({}) {} else {}".format(*children)
    if node.kind == Kind.DO_STMT:
        return "do {} while ({});".format(*children)
    return "\n".join(["{", *children, "}"]) if node.kind == Kind.COMPOUND_STMT else ""


def _render_part(part: Part, replaced: Mapping[Node, str] | None) -> str:
    if isinstance(part, Node):
        return render(part, replaced)
    return part if isinstance(part, str) else part.name
