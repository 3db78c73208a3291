"""Two kinds of atomicAdd that need no locked instruction each."""

from __future__ import annotations

from collections.abc import Iterator

from ....compiler.layouts import spelling
from ....compiler.parsing import Kind, is_builtin
from .effects import Effect, Effects
from .syntax import EXPRESSION_STATEMENT, Node, stripped, walk
from .usage import is_in_shared_variable


def cheapen(body: Node, effects: Effects) -> str | None:
    """Changes the calls. Returns the type that the worker is to gather sums of, if any.

    A block's threads take turns on one core, so an add to __shared__ memory can be a plain one.

    An integer add that is a thread's last act, and whose result is dropped, can wait: if the kernel
    has no other atomic or fence, none of its threads can tell. Adds to one address are gathered.
    """
    others = []
    for node in walk(body):
        if _is_add(node) and _targets_shared(node.children[1]):
            _redirect(node, "add_in_block")
        elif Effect.ORDERED in effects.of_one(node):
            others.append(node)
    last = set(_last_expressions(body))
    types = {spelling(node.type) if node.integer else None for node in others}
    if len(types) != 1 or None in types or not all(_is_add(n) and n in last for n in others):
        return None
    for node in others:
        _redirect(node, "usmrt_worker.add_later")
    return types.pop()


def _is_add(node: Node) -> bool:
    target = node.cursor.referenced if node.kind == Kind.CALL_EXPR and node.cursor else None
    if target is None or target.spelling != "atomicAdd" or not is_builtin(target):
        return False
    is_number = node.integer is not None or node.type.spelling in ("float", "double")
    return is_number and len(node.children) == 3


def _targets_shared(address: Node) -> bool:
    address = stripped(address)
    if address.operator == "+":
        address = stripped(address.children[0])
    if address.operator == "u&":
        return is_in_shared_variable(address.children[0])
    return address.type.spelling.endswith("]") and is_in_shared_variable(address)


def _redirect(call: Node, function: str) -> None:
    call.children[0].parts = [function]


def _last_expressions(node: Node) -> Iterator[Node]:
    """Those after which a thread does nothing more."""
    if node.kind == EXPRESSION_STATEMENT:
        yield from map(stripped, node.children)
    elif node.is_structured(Kind.IF_STMT):
        for branch in node.children[1:]:
            yield from _last_expressions(branch)
    elif node.kind == Kind.COMPOUND_STMT and node.children:
        yield from _last_expressions(node.children[-1])
