"""Finds what a block can do once for all its threads: above all, the conditions around barriers."""

from __future__ import annotations

from collections.abc import Iterator

from ....compiler.layouts import is_reference
from ....compiler.parsing import Kind
from .effects import Effect, Effects, is_barrier
from .reader import integer_of
from .syntax import (
    EXPRESSION_STATEMENT,
    JUMPS,
    Node,
    Role,
    Unsplittable,
    Variable,
    is_assignment,
    jumps_out,
    may_return,
    mentioned,
    stripped,
    walk,
)
from .usage import is_pointer, is_static
from .variation import Variation

_CONTROL = (
    Kind.COMPOUND_STMT,
    Kind.IF_STMT,
    Kind.FOR_STMT,
    Kind.DO_STMT,
    *JUMPS,
    Kind.RETURN_STMT,
    EXPRESSION_STATEMENT,
)


class Uniformity:
    """Gives variables the role BLOCK, and lists the statements that the block runs once."""

    def __init__(self, body: Node, effects: Effects, variation: Variation) -> None:
        self._effects = effects
        self._variation = variation
        self._conditions: list[Node] = []
        self._plain: list[Node] = []  # statements that every live thread comes to
        self._collect(body)
        self._writes = {node: set(written_in(node)) for node in self._plain}

        uniform = self._largest_uniform_set()
        for condition in self._conditions:
            if not self._is_uniform(condition, uniform) or any(written_in(condition)):
                raise Unsplittable(
                    f"the condition at line {condition.line} decides whether a barrier is reached, "
                    "and may differ between threads"
                )
        # Running a statement once ends a loop over the threads. One that holds a lock must not end.
        is_ordered = Effect.ORDERED in effects.of(body)
        wanted = set(mentioned(*self._conditions, *filter(is_static, self._plain)))
        if not is_ordered:
            wanted |= {item for item in uniform if _is_index(item)}
        self._variables = self._with_sources(wanted & uniform, uniform)
        for variable in self._variables:
            variable.role = Role.BLOCK
        self.statements = {
            node
            for node in self._plain
            if self._writes[node] & self._variables
            or (may_return(node) and not is_ordered and self._is_uniform(node, self._variables))
        }

    def is_structural(self, node: Node) -> bool:
        """Whether it holds a barrier, or leaves a loop that does."""
        return Effect.BARRIER in self._effects.of(node) or jumps_out(node)

    def _collect(self, block: Node) -> None:
        for node in block.children:
            if not self.is_structural(node):
                self._plain.append(node)
            elif node.kind == Kind.COMPOUND_STMT:
                self._collect(node)
            elif not node.parts:
                for child in node.children:
                    if child.kind == Kind.COMPOUND_STMT:
                        self._collect(child)
                    else:
                        self._conditions.append(child)
            elif not is_barrier_statement(node) and node.kind not in JUMPS:
                raise Unsplittable(
                    f"the barrier at line {node.line} is inside a switch, a larger expression or a "
                    "function that cannot be inlined"
                )

    def _largest_uniform_set(self) -> set[Variable]:
        """Assumes that all variables are uniform, then drops those that a statement contradicts."""
        declared = (node.variable for node in self._plain if node.kind == Kind.VAR_DECL)
        uniform = {
            variable
            for variable in declared
            if variable is not None and variable.role == Role.THREAD
            if not variable.escapes and not is_reference(variable.type)
        }
        while varying := {
            variable
            for node in self._plain
            if self._writes[node] & uniform and not self._is_uniform(node, uniform)
            for variable in self._writes[node] & uniform
        }:
            uniform -= varying
        return uniform

    def _with_sources(self, wanted: set[Variable], uniform: set[Variable]) -> set[Variable]:
        """Adds the variables of every statement that sets a wanted one."""
        while True:
            setters = [node for node in self._plain if self._writes[node] & wanted]
            more = uniform.intersection(mentioned(*setters)) - wanted
            if not more:
                return wanted
            wanted |= more

    def _is_uniform(self, root: Node, uniform: set[Variable]) -> bool:
        inner = {node.variable for node in walk(root) if node.kind == Kind.VAR_DECL}
        own = uniform | (inner - {root.variable})
        for node in walk(root):
            if node.kind in _CONTROL:
                continue
            if self._effects.of_one(node) & (Effect.ORDERED | Effect.POSITION | Effect.STORE):
                return False
            if is_assignment(node):
                target = _assigned_variable(node)
                if target is None or target not in own or is_reference(target.type):
                    return False
            elif node.kind != Kind.VAR_DECL and not self._variation.is_pure(node):
                return False
            variable = node.variable
            is_common = variable is None or variable.role in (Role.FIXED, Role.MEMORY)
            if not is_common and variable not in own:
                return False
        return True


def is_barrier_statement(node: Node) -> bool:
    if node.kind != EXPRESSION_STATEMENT or not node.children:
        return False
    call = stripped(node.children[0])
    return call.kind == Kind.CALL_EXPR and is_barrier(call.cursor)


def written_in(root: Node) -> Iterator[Variable]:
    for node in walk(root):
        variable = node.variable
        if variable is not None and (node.kind == Kind.VAR_DECL or node in variable.writers):
            yield variable


def _assigned_variable(assignment: Node) -> Variable | None:
    target = assignment.children[0]
    while target.kind == Kind.PAREN_EXPR or target.operator.startswith("."):
        target = target.children[0]
    return target.variable


def _is_index(variable: Variable) -> bool:
    return is_pointer(variable.type) or integer_of(variable.type) is not None
