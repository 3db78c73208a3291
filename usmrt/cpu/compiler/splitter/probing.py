"""Code that runs once for a span's first thread, and shortens the span until it is regular.

A compiler vectorises `a[i]` only if it can tell that `i` does not wrap, which for unsigned
arithmetic it cannot. So the span is cut wherever an index would wrap or a comparison would change
its answer, and the loop gets `first + lane` or a constant instead. split.h does the arithmetic.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ....compiler.parsing import Kind
from .syntax import CASTS, Integer, Node, Role, Variable, mentioned, render, walk
from .usage import is_in_shared_variable, is_pointer
from .variation import Variation, is_thread_x

LANE = "usmrt_lane"
"""Counts the threads of a span from 0."""

_INT, _UNSIGNED = Integer(32, True), Integer(32, False)
_COMPARISONS = {
    "<": "{span}.is_less<{a_slope}, {b_slope}>({a}, {b})",
    ">": "{span}.is_less<{b_slope}, {a_slope}>({b}, {a})",
    ">=": "!{span}.is_less<{a_slope}, {b_slope}>({a}, {b})",
    "<=": "!{span}.is_less<{b_slope}, {a_slope}>({b}, {a})",
    "==": "{span}.is_equal<{a_slope}, {b_slope}>({a}, {b})",
    "!=": "!{span}.is_equal<{a_slope}, {b_slope}>({a}, {b})",
}


def recomputed(*roots: Node) -> list[Node]:
    """The declarations that must come before these nodes, in order."""
    declarations: dict[Variable, Node] = {}

    def add(nodes: Sequence[Node]) -> None:
        for variable in mentioned(*nodes):
            declaration = variable.declaration
            if variable.role == Role.RECOMPUTED and variable not in seen and declaration:
                seen.add(variable)
                add([declaration])
                declarations[variable] = declaration

    seen: set[Variable] = set()
    add(roots)
    return list(declarations.values())


class Probe:
    """`span` names the C++ variable that is shortened."""

    def __init__(self, variation: Variation, span: str) -> None:
        self._variation = variation
        self._span = span

    def opening(self, *roots: Node) -> list[str]:
        """Declares what `value` needs for these nodes."""
        position = f"const uint3 usmrt_thread = usmrt_row.thread({self._span}.begin);"
        return [position, *(self.value(node) for node in recomputed(*roots))]

    def value(self, root: Node) -> str:
        """The text of a node, for the first thread."""
        replaced: dict[Node, str] = {}
        for node in reversed(list(walk(root))):  # operands first
            if self._variation.is_sloped_comparison(node):
                a, b = (render(child, replaced) for child in node.children)
                a_slope, b_slope = map(self._variation.slope, node.children)
                call = _COMPARISONS[node.operator].format(
                    span=self._span, a=a, b=b, a_slope=a_slope, b_slope=b_slope
                )
                replaced[node] = f"({call})"
            elif _widens(node) and self._variation.slope(node.children[0]):
                operand = node.children[0]
                replaced[operand] = self._steady(operand, render(operand, replaced))
        return render(root, replaced)

    def regularise(self, statements: Sequence[Node]) -> tuple[list[str], dict[Node, str]]:
        """Lines to run before a loop, and the text that replaces some nodes inside it."""
        roots = [*recomputed(*statements), *statements]
        inner = {node.variable for node in walk(*statements) if node.kind == Kind.VAR_DECL}
        sites = [site for root in roots for site in self._sites(root, inner)]
        lines, replaced = self.opening(*(node for node, _ in sites)), {}
        for index, (node, use) in enumerate(sites):
            name, first = f"usmrt_first_{index}", self.value(node)
            if use == "comparison":
                lines.append(f"const bool {name} = {first};")
                replaced[node] = name
                continue
            if use == "shared":  # a valid index is small, so it is right as a signed number
                lines.append(f"const long {name} = int({first});")
            elif use == "int":  # the conversion may be implicit, and so have no text
                lines.append(f"const int {name} = {self._steady(node, f'int({first})')};")
            else:
                lines.append(f"const long {name} = {self._steady(node, first)};")
            lane = LANE if use == "int" else f"long({LANE})"
            total = f"({name} + {self._variation.slope(node)} * {lane})"
            replaced[node] = f"(unsigned long){total}" if use == "unsigned long" else total
        return (lines if sites else []), replaced

    def _steady(self, node: Node, text: str) -> str:
        if is_thread_x(node):
            return text
        return f"{self._span}.steady<{self._variation.slope(node)}>({text})"

    def _sites(self, parent: Node, inner: set[Variable | None]) -> Iterator[tuple[Node, str]]:
        """`inner` are the variables that do not exist before the loop."""
        for node in parent.children:
            use = self._use(node, parent)
            if use and self._variation.is_cheap(node) and inner.isdisjoint(mentioned(node)):
                yield node, use
            else:
                yield from self._sites(node, inner)

    def _use(self, node: Node, parent: Node) -> str | None:
        """How the loop is to see a node, if it is one that a compiler would stumble on."""
        if self._variation.is_sloped_comparison(node):
            return "comparison"
        if node.integer is None or not self._variation.slope(node):
            return None
        if node.integer == _INT and node.kind in CASTS and node.children[0].integer != _INT:
            return "int"
        if node.integer != _UNSIGNED:
            return None
        if parent.kind == Kind.ARRAY_SUBSCRIPT_EXPR:
            return "shared" if is_in_shared_variable(parent) else "long"
        if parent.operator in ("+", "-") and is_pointer(parent.type):
            return "long"
        if parent.integer is not None and _widens(parent):
            return "long" if parent.integer.is_signed else "unsigned long"
        return None


def _widens(node: Node) -> bool:
    if node.kind not in CASTS or node.integer is None or len(node.children) != 1:
        return False
    narrow = node.children[0].integer
    return narrow is not None and narrow.bits < node.integer.bits
