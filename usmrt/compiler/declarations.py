"""Finds a source's kernels, globals and structs, under the names that C++ reaches them by."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..support.demangling import demangled
from .parsing import (
    Cursor,
    Kind,
    Problem,
    Tree,
    is_builtin,
    is_inline_namespace,
    is_invalid,
    kind_of,
    marks_of,
    template_of,
)

RECORDS = (Kind.STRUCT_DECL, Kind.CLASS_DECL, Kind.UNION_DECL)
CLASS_TEMPLATES = (Kind.CLASS_TEMPLATE, Kind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION)
FUNCTIONS = (
    Kind.FUNCTION_DECL,
    Kind.FUNCTION_TEMPLATE,
    Kind.CXX_METHOD,
    Kind.CONSTRUCTOR,
    Kind.DESTRUCTOR,
    Kind.CONVERSION_FUNCTION,
)
_ALIASES = (Kind.TYPEDEF_DECL, Kind.TYPE_ALIAS_DECL)


class Declarations:
    def __init__(self, tree: Tree) -> None:
        self.kernels: dict[str, Cursor] = {}  # the definition, where there is one
        self.templates: dict[str, Cursor] = {}
        self.variables: dict[str, Cursor] = {}
        self.structs: list[str] = []
        self.functions: list[Cursor] = []  # every declaration, methods included
        self._overloads: dict[str, set[str]] = defaultdict(set)
        self.type_names: set[str] = set()  # at file scope
        self._tree = tree
        self._visit(tree.declarations, "")

    def is_overloaded(self, name: str) -> bool:
        return len(self._overloads[name]) > 1

    def builtin_names(self) -> set[str]:
        return {cursor.spelling for cursor in self._tree.root.get_children() if is_builtin(cursor)}

    def problems_outside_functions(self) -> list[Problem]:
        inside = {item for cursor in self.functions for item in self._tree.problems_in(cursor)}
        return [item for item in self._tree.problems if item not in inside]

    def _visit(self, members: Iterable[Cursor], prefix: str) -> None:
        for cursor in members:
            kind = kind_of(cursor)
            if not prefix and kind in (*RECORDS, *_ALIASES):
                self.type_names.add(cursor.spelling)
            if is_builtin(cursor):
                continue
            if kind in (Kind.LINKAGE_SPEC, Kind.UNEXPOSED_DECL):
                self._visit(cursor.get_children(), prefix)
            elif kind == Kind.NAMESPACE:
                self._visit(cursor.get_children(), prefix + _qualifier(cursor))
            elif kind in FUNCTIONS:
                self._add_function(cursor)
            elif kind == Kind.VAR_DECL:
                self._add_variable(cursor)
            elif kind in RECORDS or kind in CLASS_TEMPLATES:
                self._add_struct(cursor, prefix)
            elif kind in _ALIASES:
                target = cursor.underlying_typedef_type.get_canonical().get_declaration()
                if kind_of(target) in RECORDS:
                    self.structs.append(prefix + cursor.spelling)

    def _add_function(self, cursor: Cursor) -> None:
        self.functions.append(cursor)
        is_template = kind_of(cursor) == Kind.FUNCTION_TEMPLATE
        if not is_template and template_of(cursor) is not None:
            return  # an explicit specialisation is reached through its template
        name = qualified_name(cursor)
        self._overloads[name].add(cursor.canonical.get_usr())
        if "global" in marks_of(cursor):
            found = self.templates if is_template else self.kernels
            found[name] = cursor.get_definition() or cursor

    def _add_variable(self, cursor: Cursor) -> None:
        spaces = marks_of(cursor)
        is_on_device = spaces & {"device", "constant"} and "shared" not in spaces
        is_member = kind_of(cursor.semantic_parent) in (*RECORDS, *CLASS_TEMPLATES)
        if is_on_device and not is_member and (cursor.is_definition() or is_invalid(cursor)):
            self.variables[qualified_name(cursor)] = cursor

    def _add_struct(self, cursor: Cursor, prefix: str) -> None:
        name = prefix + cursor.spelling
        if kind_of(cursor) in CLASS_TEMPLATES:
            name += "<...>"
        if cursor.is_definition() and cursor.spelling.isidentifier():
            self.structs.append(name)
        self._visit(cursor.get_children(), name + "::")


def qualified_name(cursor: Cursor) -> str:
    name: str = cursor.spelling
    scope = cursor.semantic_parent
    while scope is not None and kind_of(scope) != Kind.TRANSLATION_UNIT:
        name = _qualifier(scope) + name
        scope = scope.semantic_parent
    return name


def instance_name(cursor: Cursor) -> str:
    """A template's instance with its arguments, which libclang spells only in a symbol."""
    return demangled(cursor.mangled_name).replace("(anonymous namespace)::", "")


def _qualifier(scope: Cursor) -> str:
    """Lookup sees through anonymous and inline namespaces, so names leave them out."""
    is_transparent = not scope.spelling or is_inline_namespace(scope)
    return "" if is_transparent else f"{scope.spelling}::"
