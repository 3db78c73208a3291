"""How each variable is used: where it may change, and whether its address gets away."""

from __future__ import annotations

from clang.cindex import TypeKind

from ....compiler.layouts import Layouts, Unresolved, is_const, is_reference, type_kind
from ....compiler.parsing import Kind, Type, is_builtin, kind_of, marks_of
from .program import constant
from .syntax import (
    Node,
    Role,
    Variable,
    is_assignment,
    mentioned,
    render,
    stripped,
    walk,
)

_AGGREGATES = (TypeKind.RECORD.value, TypeKind.CONSTANTARRAY.value, TypeKind.INCOMPLETEARRAY.value)


def is_scalar(canonical: Type) -> bool:
    return type_kind(canonical) not in _AGGREGATES and not is_reference(canonical)


def is_pointer(canonical: Type | None) -> bool:
    return canonical is not None and type_kind(canonical) == TypeKind.POINTER.value


def is_in_shared_variable(node: Node) -> bool:
    """Whether it is a __shared__ variable or a part of one, reached through no pointer."""
    node = stripped(node)
    if node.kind == Kind.ARRAY_SUBSCRIPT_EXPR or node.operator.startswith("."):
        whole = stripped(node.children[0])
        return not is_scalar(whole.type) and is_in_shared_variable(whole)
    target = node.cursor.referenced if node.kind == Kind.DECL_REF_EXPR and node.cursor else None
    return target is not None and "shared" in marks_of(target)


def is_static(node: Node) -> bool:
    """Whether a statement declares something that does not depend on the thread or the time."""
    variable = node.variable
    if node.kind != Kind.VAR_DECL or variable is None:
        return bool(node.kind == Kind.TYPEDEF_DECL)
    if variable.role == Role.MEMORY or "constexpr" in str(node.parts[0]).split():
        return True
    if not node.children or not node.integer or not is_const(variable.type):
        return False
    is_known = constant(node.children[0].cursor) is not None
    return is_known and not any(map(is_assignment, walk(node)))


def find_uses(body: Node, layouts: Layouts) -> None:
    """Fills in `writers` and `escapes`."""
    parents = {child: node for node in walk(body) for child in node.children}
    for variable in mentioned(body):
        variable.writers, variable.escapes = [], False
    for node in walk(body):
        if node.kind == Kind.DECL_REF_EXPR and node.variable is not None:
            _follow(node, node.variable, parents, layouts)


def _follow(name: Node, variable: Variable, parents: dict[Node, Node], layouts: Layouts) -> None:
    """Climbs for as long as the expression still stands for the variable or a part of it."""
    if variable.type is not None and is_reference(variable.type):
        return  # what it is bound to has escaped already
    node, is_written = name, False
    while True:
        parent = parents[node]
        if _only_reads(node, parent):
            break
        if _is_same_object(node, parent, parents):
            node = parents[parent] if is_pointer(parent.type) and _decays(node, parent) else parent
        elif is_assignment(parent) and parent.children[0] is node:
            node, is_written = parent, True
        elif parent.kind == Kind.CALL_EXPR and not _may_keep(parent, layouts):
            is_written |= not _is_read_only(node)
            if not _returns_reference(parent):
                break
            node = parent
        else:
            is_written |= not _is_read_only(node)
            variable.escapes = True
            break
    if is_written:
        variable.writers.append(name)


def _only_reads(node: Node, parent: Node) -> bool:
    if parent.kind.is_statement() and parent.kind != Kind.CXX_FOR_RANGE_STMT:
        return True
    if parent.kind == Kind.CSTYLE_CAST_EXPR and type_kind(parent.type) == TypeKind.VOID.value:
        return True
    # libclang does not say which implicit conversion this is. Only a value has lost its const.
    if parent.kind == Kind.UNEXPOSED_EXPR and is_scalar(node.type) and not _is_method(node):
        return not is_const(parent.type) and not parent.type.is_volatile_qualified()
    return node.operator in ("++", "--") and not render(node).startswith(node.operator)


def _is_method(node: Node) -> bool:
    is_member = node.kind == Kind.MEMBER_REF_EXPR and node.cursor is not None
    return is_member and kind_of(node.cursor.referenced) != Kind.FIELD_DECL


def _decays(node: Node, parent: Node) -> bool:
    return bool(parent.kind == Kind.UNEXPOSED_EXPR) and node.type.get_array_size() >= 0


def _is_same_object(node: Node, parent: Node, parents: dict[Node, Node]) -> bool:
    if _decays(node, parent) and is_pointer(parent.type):
        return bool(parents[parent].kind == Kind.ARRAY_SUBSCRIPT_EXPR)
    if parent.kind == Kind.CONDITIONAL_OPERATOR:
        return True  # `c ? a : b` is one of them
    return parent.kind in (Kind.PAREN_EXPR, Kind.UNEXPOSED_EXPR, Kind.MEMBER_REF_EXPR)


def _is_read_only(node: Node) -> bool:
    if _is_method(node):
        return bool(node.cursor.referenced.is_const_method())
    return is_const(node.type)


def _returns_reference(call: Node) -> bool:
    target = call.cursor.referenced
    return target is not None and is_reference(target.result_type)


def _may_keep(call: Node, layouts: Layouts) -> bool:
    """Whether a function that gets a reference has anywhere to leave its address."""
    target = call.cursor.referenced
    if target is None:
        return True
    if is_builtin(target) or target.is_default_method():
        return False
    places = [_referent(passed) for passed in target.type.get_canonical().argument_types()]
    if type_kind(call.type) != TypeKind.VOID.value:
        places.append(call.type)
    if kind_of(target) != Kind.FUNCTION_DECL:
        places.append(target.semantic_parent.type)  # a method's object
    try:
        return any(layouts.of(place).holds_pointer for place in places)
    except Unresolved:  # as for void*
        return True


def _referent(passed: Type) -> Type:
    return passed.get_pointee() if is_pointer(passed) or is_reference(passed) else passed
