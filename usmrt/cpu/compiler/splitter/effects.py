"""What running a piece of a kernel involves, through the functions that it calls."""

from __future__ import annotations

import re
from enum import Flag, auto

from clang.cindex import StorageClass

from ....compiler.declarations import FUNCTIONS
from ....compiler.layouts import is_reference
from ....compiler.parsing import Cursor, Kind, Type, descendants, is_builtin, kind_of, marks_of
from .program import Program
from .reader import operator_of
from .syntax import Node, Unsplittable, walk


class Effect(Flag):
    NONE = 0
    BARRIER = auto()
    ORDERED = auto()  # an atomic, a fence, a volatile access or output: order among threads shows
    POSITION = auto()  # code outside the kernel's own text reads threadIdx
    BLOCK = auto()  # such code reads blockIdx, or uses __shared__ memory
    STORE = auto()  # a function that it calls writes to more than its own variables
    LOAD = auto()  # it calls a function that may read memory
    STACK = auto()  # such a function keeps something in memory, which lanes must not share


_WARP_OPERATION = re.compile(
    r"__(shfl|ballot|all|any|activemask|syncwarp|syncthreads_|match_|reduce_|uni_sync).*"
    r"|__nanosleep|(tiled|binary|labeled)_partition|coalesced_threads|this_thread|usmrt_in_step"
)
_REPORTS_POSITION = ("__assert_fail", "__trap", "abort", "free")
_READS_POSITION = re.compile(r"threadIdx|__lane_id|__lanemask_..|thread_index")
_ORDERED = re.compile(r".*[aA]tomic.*|__sync_.*|__threadfence.*|printf|malloc|clock|.*clock64")
_CHANGES_OPERAND = re.compile(r"operator([-+*/%&|^]|<<|>>)?=|swap")
_MAY_CALL = (Kind.CALL_EXPR, Kind.VAR_DECL, Kind.INIT_LIST_EXPR)


class Effects:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._of_call: dict[Node, Effect] = {}
        self._of_declaration: dict[tuple[str, int], Effect] = {}

    def of(self, *roots: Node) -> Effect:
        total = Effect.NONE
        for node in walk(*roots):
            total |= self.of_one(node)
        return total

    def of_one(self, node: Node) -> Effect:
        """Leaving out its children."""
        if node not in self._of_call:
            is_volatile = node.type is not None and node.type.is_volatile_qualified()
            effect = Effect.ORDERED if is_volatile else Effect.NONE
            if node.kind in _MAY_CALL and node.cursor is not None:
                effect |= self._behind(node.cursor, node.line)
            self._of_call[node] = effect
        return self._of_call[node]

    def forget(self, changed: Node) -> None:
        self._of_call.pop(changed, None)

    def _behind(self, cursor: Cursor, line: int) -> Effect:
        reached = self._program.reach.behind(cursor)
        if reached.is_in_doubt:
            raise Unsplittable(f"line {line} runs code that cannot be followed")
        effect = _of_builtin(cursor, line) if kind_of(cursor) == Kind.CALL_EXPR else Effect.NONE
        for declaration in reached.uses:
            key = (declaration.get_usr(), declaration.hash)
            if key not in self._of_declaration:
                self._of_declaration[key] = _of_declaration(declaration, line)
            effect |= self._of_declaration[key]
        return effect


def is_barrier(call: Cursor) -> bool:
    """`__syncthreads()`, or `sync` of a cooperative group that is the whole block."""
    target = call.referenced
    if target is None or not is_builtin(target):
        return False
    if target.spelling == "sync":
        group = next(call.get_arguments(), None)
        if group is None:
            return bool(target.semantic_parent.spelling == "thread_block")
        while kind_of(group) == Kind.UNEXPOSED_EXPR:
            group = next(group.get_children())
        return is_thread_block(group.type)
    return bool(target.spelling == "__syncthreads")


def is_thread_block(written: Type) -> bool:
    declaration = written.get_canonical().get_declaration()
    return bool(declaration.spelling == "thread_block") and is_builtin(declaration)


def _of_builtin(use: Cursor, line: int) -> Effect:
    target = use.referenced
    if target is None:
        return Effect.NONE
    name = target.spelling
    if not is_builtin(target) and not name.startswith(("__builtin_", "__sync_")):
        return Effect.NONE
    if kind_of(use) == Kind.CALL_EXPR and is_barrier(use):
        return Effect.BARRIER
    if _WARP_OPERATION.fullmatch(name) or (name == "sync" and kind_of(use) == Kind.CALL_EXPR):
        raise Unsplittable(
            f"line {line} reaches {name}, for which threads must wait for each other"
        )
    if name in _REPORTS_POSITION:
        return Effect.POSITION | Effect.STORE
    if _READS_POSITION.fullmatch(name):
        return Effect.POSITION
    if name == "thread_rank":
        is_in_block = target.semantic_parent.spelling == "thread_block"  # else maybe in the grid
        return Effect.POSITION if is_in_block else Effect.POSITION | Effect.BLOCK
    if name in ("blockIdx", "group_index", "block_index", "block_rank"):
        return Effect.BLOCK
    if _ORDERED.fullmatch(name):
        return Effect.ORDERED | Effect.STORE
    if name in ("__ldg", "__ldca", "__ldcg", "__ldcs", "__ldlu", "memcmp"):
        return Effect.LOAD
    takes_pointer = any("*" in item.type.get_canonical().spelling for item in use.get_arguments())
    return Effect.STORE if takes_pointer or _CHANGES_OPERAND.fullmatch(name) else Effect.NONE


def _of_declaration(declaration: Cursor, line: int) -> Effect:
    effect = Effect.LOAD if kind_of(declaration) in FUNCTIONS else Effect.NONE
    if kind_of(declaration) == Kind.FIELD_DECL and declaration.type.is_volatile_qualified():
        effect |= Effect.ORDERED
    if declaration.spelling == "operator=":
        effect |= Effect.STORE  # an implicit one shows no body
    for cursor in descendants(declaration):
        kind, operator = kind_of(cursor), operator_of(cursor)
        if kind in (Kind.CALL_EXPR, Kind.DECL_REF_EXPR):
            effect |= _of_builtin(cursor, line)
        if kind.is_expression() and cursor.type.get_canonical().is_volatile_qualified():
            effect |= Effect.ORDERED
        if kind == Kind.VAR_DECL and "shared" in marks_of(cursor):
            effect |= Effect.BLOCK
        is_write = kind == Kind.COMPOUND_ASSIGNMENT_OPERATOR or operator in ("=", "++", "--")
        if is_write and not _is_own_variable(next(cursor.get_children())):
            effect |= Effect.STORE
        is_array = kind in (Kind.VAR_DECL, Kind.FIELD_DECL) and _is_stack_array(cursor)
        if is_array or operator == "u&":
            effect |= Effect.STACK
    return effect


def _is_own_variable(cursor: Cursor) -> bool:
    target = cursor.referenced if kind_of(cursor) == Kind.DECL_REF_EXPR else None
    return target is not None and _is_automatic(target) and not is_reference(target.type)


def _is_automatic(variable: Cursor) -> bool:
    return (
        kind_of(variable.semantic_parent) in FUNCTIONS
        and variable.storage_class == StorageClass.NONE
        and "shared" not in marks_of(variable)
    )


def _is_stack_array(cursor: Cursor) -> bool:
    is_array = cursor.type.get_canonical().get_array_size() >= 0
    return is_array and (kind_of(cursor) == Kind.FIELD_DECL or _is_automatic(cursor))
