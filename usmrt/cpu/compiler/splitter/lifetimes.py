"""Gives `int i; for (i = 0; ...) ...; i = threadIdx.x; ...` a new variable at each `i =`.

C-style code then has counters and indices that can each be judged alone.
"""

from __future__ import annotations

from collections.abc import Iterator

from ....compiler.layouts import spelling
from ....compiler.parsing import Kind
from .reader import Names
from .syntax import EXPRESSION_STATEMENT, Node, Role, Variable, declare, has_cases, mentioned, walk
from .usage import is_scalar


class _ReadsEarlierValue(Exception):
    pass


def separate_lifetimes(body: Node, names: Names) -> None:
    for old in dict.fromkeys(map(_variable_set_by, walk(body))):
        if old is None or old.declaration is None or old.escapes or old.role != Role.THREAD:
            continue
        specifiers = str(old.declaration.parts[0])
        if not is_scalar(old.type) or "auto" in specifiers or "decltype" in specifiers:
            continue
        try:
            lifetimes = list(_lifetimes(body, old, _users(body, old)))
        except _ReadsEarlierValue:
            continue
        for start, *rest in lifetimes:
            new = names.fresh(old.name, old.type)
            for node in walk(*rest):
                node.parts = [new if part is old else part for part in node.parts]
                node.variable = new if node.variable is old else node.variable
            replacement = declare(new, spelling(old.type), start.children[0].children[1])
            vars(start).update(vars(replacement))
            new.declaration = start


def _users(body: Node, variable: Variable) -> set[Node]:
    """The nodes that name it at any depth, leaving out its declaration."""
    users: set[Node] = set()
    for node in reversed(list(walk(body))):  # children first
        names_it = node is not variable.declaration and variable in node.parts
        if names_it or not users.isdisjoint(node.children):
            users.add(node)
    return users


def _lifetimes(node: Node, variable: Variable, users: set[Node]) -> Iterator[list[Node]]:
    """Runs of statements that start by setting the variable, and that cover all its uses."""
    if node not in users:
        return
    if node.parts or has_cases(node):
        raise _ReadsEarlierValue
    items = node.children
    if node.kind == Kind.FOR_STMT:
        start, _, step, _ = items
        if step in users and variable not in map(_variable_set_by, start.children):
            raise _ReadsEarlierValue  # and a step could not hold a declaration
        items = [*start.children, *items[1:]]
    current: list[Node] = []
    for item in items:
        if _variable_set_by(item) is variable:
            if current:
                yield current
            current = [item]
        elif current:
            current.append(item)
        else:
            yield from _lifetimes(item, variable, users)
    if current:
        yield current


def _variable_set_by(node: Node) -> Variable | None:
    """For a statement `v = value;`, where the value does not use `v`."""
    if node.kind != EXPRESSION_STATEMENT or not node.children or node.children[0].operator != "=":
        return None
    target, value = node.children[0].children
    return None if target.variable in mentioned(value) else target.variable
