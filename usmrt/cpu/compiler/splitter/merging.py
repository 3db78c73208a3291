"""Finds kernels that cannot tell where one block ends and the next along x begins.

Such blocks run as one wide block, whose rows are long enough for vector loops to pay.
"""

from __future__ import annotations

from ....compiler.parsing import Kind
from .effects import Effect, Effects
from .steps import Step, Threads, pieces
from .syntax import CASTS, Node, Role, Variable
from .usage import is_in_shared_variable

_TELLS_BLOCKS_APART = Effect.BARRIER | Effect.ORDERED | Effect.POSITION | Effect.BLOCK


def can_merge(
    body: Node, steps: list[Step], effects: Effects, builtins: dict[str, Variable]
) -> bool:
    """True if threadIdx.x and blockIdx.x occur only in `blockIdx.x * blockDim.x + threadIdx.x`."""
    if effects.of(body) & _TELLS_BLOCKS_APART:
        return False
    # Rows of a wide block share their storage, so each must run from start to end.
    passes = sum(isinstance(step, Threads) for step in steps)
    if passes != 1 or not isinstance(steps[-1], Threads):
        return False
    if any(piece.records_exits for piece in pieces(steps)):
        return False
    positions = (builtins["threadIdx"], builtins["blockIdx"])
    pending = [body]
    while pending:
        node = pending.pop()
        if node.operator in (".y", ".z") and node.children[0].variable in positions:
            continue
        if _is_global_x(node, builtins):
            continue
        is_static = node.variable is not None and node.variable.role == Role.MEMORY
        if node.variable in positions or is_static or is_in_shared_variable(node):
            return False
        pending += node.children
    return True


def _is_global_x(node: Node, builtins: dict[str, Variable]) -> bool:
    if node.operator != "+" or node.integer is None:
        return False
    for product, thread in (node.children, node.children[::-1]):
        product = _uncast(product)
        if product.operator != "*" or _axis_x_of(thread) is not builtins["threadIdx"]:
            continue
        factors = set(map(_axis_x_of, product.children))
        wraps_alike = product.integer is not None and product.integer.bits == node.integer.bits
        return wraps_alike and factors == {builtins["blockIdx"], builtins["blockDim"]}
    return False


def _axis_x_of(node: Node) -> Variable | None:
    node = _uncast(node)
    return node.children[0].variable if node.operator == ".x" else None


def _uncast(node: Node) -> Node:
    """Without parentheses and conversions that keep every bit."""
    while node.kind in (*CASTS, Kind.PAREN_EXPR) and node.integer and len(node.children) == 1:
        inner = node.children[0].integer
        if inner is None or inner.bits > node.integer.bits:
            break
        node = node.children[0]
    return node
