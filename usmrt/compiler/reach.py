"""What a kernel can reach through the functions that it calls: atomics and globals."""

from __future__ import annotations

from dataclasses import dataclass, field

from clang.cindex import StorageClass, TypeKind

from .declarations import FUNCTIONS, RECORDS, Declarations, qualified_name
from .layouts import Layouts, Unresolved, class_body, is_const, type_kind
from .parsing import (
    Cursor,
    Kind,
    Tree,
    Type,
    descendants,
    is_builtin,
    is_invalid,
    kind_of,
    marks_of,
)

_REFERENCES = (Kind.DECL_REF_EXPR, Kind.MEMBER_REF_EXPR, Kind.CALL_EXPR)
# An overloaded name is in a template, where only an instantiation would say which is meant.
_UNREADABLE = (Kind.ASM_STMT, Kind.CXX_NEW_EXPR, Kind.CXX_DELETE_EXPR, Kind.OVERLOADED_DECL_REF)
_HOLD_OBJECTS = (
    Kind.VAR_DECL,
    Kind.FIELD_DECL,
    Kind.CXX_BASE_SPECIFIER,
    Kind.CALL_EXPR,
    Kind.INIT_LIST_EXPR,
)
_RUN_IMPLICITLY = (Kind.CONSTRUCTOR, Kind.DESTRUCTOR, Kind.FIELD_DECL, Kind.CXX_BASE_SPECIFIER)


@dataclass
class Effects:
    uses_atomics: bool = False
    is_in_doubt: bool = False  # some code could not be followed
    has_hidden_pointer: bool = False  # in static storage that is not one of `variables`
    variables: set[str] = field(default_factory=set)
    uses: list[Cursor] = field(default_factory=list)  # the declarations that it leads to


class Reach:
    def __init__(
        self, tree: Tree, declarations: Declarations, layouts: Layouts, exported: set[str]
    ) -> None:
        self._tree = tree
        self._layouts = layouts
        self._exported = exported
        self._direct: dict[tuple[str, int], Effects] = {}
        # The parser silently drops statements that use a broken declaration.
        inside = {item for cursor in declarations.functions for item in tree.problems_in(cursor)}
        self._has_broken_declarations = not inside.issuperset(tree.problems) or any(
            is_invalid(cursor) and "global" not in marks_of(cursor)
            for cursor in declarations.functions
        )

    def of(self, function: Cursor) -> Effects:
        return self._follow(Effects(uses=[function]))

    def behind(self, cursor: Cursor) -> Effects:
        """The code that one call or variable runs, leaving out its operands."""
        effects = Effects()
        self._note(cursor, effects)
        return self._follow(effects)

    def _follow(self, total: Effects) -> Effects:
        total.is_in_doubt |= self._has_broken_declarations
        pending, total.uses = total.uses, []
        seen = set()
        while pending:
            cursor = pending.pop()
            key = (cursor.get_usr(), cursor.hash)
            if key in seen:
                continue
            seen.add(key)
            if key not in self._direct:
                self._direct[key] = self._scan(cursor)
            effects = self._direct[key]
            total.uses_atomics |= effects.uses_atomics
            total.is_in_doubt |= effects.is_in_doubt
            total.has_hidden_pointer |= effects.has_hidden_pointer
            total.variables |= effects.variables
            total.uses.append(cursor)
            pending += effects.uses
        return total

    def _scan(self, declaration: Cursor) -> Effects:
        effects = Effects(is_in_doubt=bool(self._tree.problems_in(declaration)))
        for cursor in descendants(declaration):
            self._note(cursor, effects)
        return effects

    def _note(self, cursor: Cursor, effects: Effects) -> None:
        kind = kind_of(cursor)
        if kind in _REFERENCES:
            self._note_reference(cursor, effects)
        elif kind in _UNREADABLE or (kind == Kind.CXX_FOR_RANGE_STMT and _calls_begin(cursor)):
            effects.is_in_doubt = True
        if kind in _HOLD_OBJECTS:
            effects.uses += _implicit_code(cursor.type)

    def _note_reference(self, cursor: Cursor, effects: Effects) -> None:
        target = cursor.referenced
        kind = None if target is None else kind_of(target)
        if kind in FUNCTIONS:
            _note_function(target, effects)
        elif kind_of(cursor) == Kind.CALL_EXPR:
            is_construction = target is None and not list(cursor.get_children())
            effects.is_in_doubt |= not is_construction  # else through a pointer
        elif kind == Kind.VAR_DECL and _is_static(target) and not is_builtin(target):
            definition = target.get_definition() or target
            effects.uses.append(definition)  # its initialiser may name others
            if (name := qualified_name(target)) in self._exported:
                effects.variables.add(name)
            elif "shared" not in marks_of(definition) and not is_const(definition.type):
                try:
                    effects.has_hidden_pointer |= self._layouts.of(definition.type).holds_pointer
                except Unresolved:
                    effects.has_hidden_pointer = True


def _note_function(function: Cursor, effects: Effects) -> None:
    name = function.spelling
    definition = function.get_definition()
    if is_builtin(function.canonical) or name.startswith(("__builtin_", "__sync_")):
        effects.uses_atomics |= "atomic" in name.lower() or name.startswith("__sync_")
    elif function.is_virtual_method() or (definition is None and not function.is_default_method()):
        effects.is_in_doubt = True
    if definition is not None and not is_builtin(definition):
        effects.uses.append(definition)
        effects.uses.append(function.canonical)  # it has the default arguments


def _is_static(variable: Cursor) -> bool:
    is_local = kind_of(variable.semantic_parent) in FUNCTIONS
    return not is_local or variable.storage_class in (StorageClass.STATIC, StorageClass.EXTERN)


def _calls_begin(loop: Cursor) -> bool:
    """A range-for over a class calls functions that libclang does not show."""
    ranges = [child for child in list(loop.get_children())[:-1] if kind_of(child).is_expression()]
    return any(
        type_kind(item.type.get_canonical()) != TypeKind.CONSTANTARRAY.value for item in ranges
    )


def _implicit_code(written: Type) -> list[Cursor]:
    """What may run, unseen in the tree, when an object of this type is made or destroyed."""
    canonical = written.get_canonical()
    while type_kind(canonical) == TypeKind.CONSTANTARRAY.value:
        canonical = canonical.get_array_element_type()
    declaration = canonical.get_declaration()
    if kind_of(declaration) not in RECORDS or is_builtin(declaration):
        return []
    members = [item for item in class_body(declaration) if kind_of(item) in _RUN_IMPLICITLY]
    definitions = [item.get_definition() for item in members if kind_of(item) in FUNCTIONS]
    return [*members, *filter(None, definitions), *canonical.get_fields()]
