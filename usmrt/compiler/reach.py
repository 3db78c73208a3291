"""What a kernel can reach through the functions that it calls: atomics, globals and casts."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from clang.cindex import StorageClass, TypeKind

from .declarations import FUNCTIONS, RECORDS, Declarations, instance_name, qualified_name
from .layouts import Layouts, Unresolved, class_body, is_const, is_number, type_kind
from .parsing import (
    Cursor,
    Kind,
    Tree,
    Type,
    descendants,
    is_builtin,
    is_invalid,
    is_primitive,
    kind_of,
    marks_of,
    template_of,
)
from .statics import SCOPE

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
_CASTS = (
    Kind.CSTYLE_CAST_EXPR,
    Kind.CXX_CONST_CAST_EXPR,
    Kind.CXX_FUNCTIONAL_CAST_EXPR,
    Kind.CXX_REINTERPRET_CAST_EXPR,
)
_SELECTIONS = (
    Kind.ARRAY_SUBSCRIPT_EXPR,
    Kind.MEMBER_REF_EXPR,
    Kind.PAREN_EXPR,
    Kind.UNEXPOSED_EXPR,
)
# In an instance's name: a type that only this parser knows by that name, or one inside a function.
_UNSPELLABLE = re.compile(rf"(?!{SCOPE})usmrt|[{{$']|\)( const)?::")
_RANGE_FOR_CALLS = ("begin", "end", "operator++", "operator*", "operator!=")
_RUN_IMPLICITLY = (Kind.CONSTRUCTOR, Kind.DESTRUCTOR, Kind.FIELD_DECL, Kind.CXX_BASE_SPECIFIER)


@dataclass
class Effects:
    uses_atomics: bool = False
    is_in_doubt: bool = False  # some code could not be followed
    has_hidden_pointer: bool = False  # in static storage that is not one of `variables`
    syncs_grid: bool = False
    drops_const: bool = False  # a cast lets it write through a pointer to const
    variables: set[str] = field(default_factory=set)
    instances: dict[str, Cursor] = field(default_factory=dict)  # of variable templates
    statics: dict[str, bool] = field(default_factory=dict)  # others -> whether it may write them
    calls_pointer: bool = False
    open_calls: set[str] = field(default_factory=set)  # names that several functions could answer
    uses: list[Cursor] = field(default_factory=list)  # the declarations that it leads to


class Reach:
    def __init__(
        self, tree: Tree, declarations: Declarations, layouts: Layouts, exported: set[str]
    ) -> None:
        self._tree = tree
        self._declarations = declarations
        self._layouts = layouts
        self._exported = exported
        self._direct: dict[tuple[str, int], Effects] = {}
        # The parser silently drops statements that use a broken declaration.
        self._has_broken_declarations = bool(declarations.problems_outside_functions()) or any(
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

    def may_sync_grid_indirectly(self, effects: Effects) -> bool:
        """Through a call whose target only the running kernel knows, such as a virtual one."""
        if not (effects.calls_pointer or effects.open_calls):
            return False
        functions = [
            item for item in self._declarations.functions if "global" not in marks_of(item)
        ]
        calls_pointer, names = effects.calls_pointer, set(effects.open_calls)
        while targets := [
            item
            for item in functions
            if _called_as(item) in names or (calls_pointer and item.get_usr() in self._pointed_to)
        ]:
            reached = self._follow(Effects(uses=list(targets)))
            if reached.syncs_grid:
                return True
            calls_pointer |= reached.calls_pointer
            names |= reached.open_calls
            functions = [item for item in functions if item not in targets]
        return False

    @cached_property
    def _pointed_to(self) -> set[str]:
        """The functions that the source names more often than it calls them."""
        named: Counter[str] = Counter()
        for declaration in self._tree.declarations:
            for cursor in () if is_builtin(declaration) else descendants(declaration):
                kind = kind_of(cursor)
                target = cursor.referenced if kind in _REFERENCES else None
                if target is not None and kind_of(target) in FUNCTIONS:
                    usr = (template_of(target) or target).get_usr()
                    named[usr] += -1 if kind == Kind.CALL_EXPR else 1
        return set(+named)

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
            total.syncs_grid |= effects.syncs_grid
            total.drops_const |= effects.drops_const
            total.calls_pointer |= effects.calls_pointer
            total.open_calls |= effects.open_calls
            total.variables |= effects.variables
            total.instances |= effects.instances
            for static, is_written in effects.statics.items():
                total.statics[static] = is_written or total.statics.get(static, False)
            total.uses.append(cursor)
            pending += effects.uses
        return total

    def _scan(self, declaration: Cursor) -> Effects:
        effects = Effects(is_in_doubt=bool(self._tree.problems_in(declaration)))
        is_users = not is_builtin(declaration)
        for cursor in descendants(declaration, without=Kind.USING_DECLARATION):
            self._note(cursor, effects)
            if is_users and kind_of(cursor) in _CASTS:
                effects.drops_const |= _drops_const(cursor)
        if effects.statics:
            effects.statics = dict.fromkeys(effects.statics, False)
            effects.statics |= dict.fromkeys(
                _possibly_written(declaration) & {*effects.statics}, True
            )
        return effects

    def _note(self, cursor: Cursor, effects: Effects) -> None:
        kind = kind_of(cursor)
        if kind in _REFERENCES:
            self._note_reference(cursor, effects)
        elif kind in _UNREADABLE:
            effects.is_in_doubt = True
            if kind == Kind.CXX_DELETE_EXPR:
                effects.open_calls.add("~")
        elif kind == Kind.CXX_FOR_RANGE_STMT and _calls_begin(cursor):
            effects.is_in_doubt = True
            effects.open_calls.update(_RANGE_FOR_CALLS)
        if kind in _HOLD_OBJECTS:
            effects.uses += _implicit_code(cursor.type)

    def _note_reference(self, cursor: Cursor, effects: Effects) -> None:
        target = cursor.referenced
        kind = None if target is None else kind_of(target)
        if kind in FUNCTIONS:
            _note_function(target, effects)
        elif kind_of(cursor) == Kind.CALL_EXPR:
            operands = [item for item in cursor.get_children() if kind_of(item).is_expression()]
            is_construction = target is None and not operands
            effects.is_in_doubt |= not is_construction  # else through a pointer
            effects.calls_pointer |= not is_construction
        elif kind in (Kind.VAR_DECL, Kind.UNEXPOSED_DECL) and _is_static(target):
            self._note_static(target, effects)

    def _note_static(self, variable: Cursor, effects: Effects) -> None:
        if is_builtin(variable):
            return
        definition = variable.get_definition() or variable
        marks = marks_of(definition)
        effects.uses.append(definition)  # its initialiser may name others
        is_instance = kind_of(variable) == Kind.UNEXPOSED_DECL
        if not is_instance and (name := qualified_name(variable)) in self._exported:
            effects.variables.add(name)
        elif "shared" in marks or is_const(definition.type):
            return
        elif is_instance and marks and not _UNSPELLABLE.search(name := instance_name(variable)):
            effects.instances[name] = variable
        else:
            effects.statics[_static_name(variable)] = True
            try:
                effects.has_hidden_pointer |= self._layouts.of(definition.type).holds_pointer
            except Unresolved:
                effects.has_hidden_pointer = True


def _static_name(variable: Cursor) -> str:
    """Its name, "@", and what tells it from others of that name."""
    return f"{variable.spelling}@{variable.mangled_name}"


def _possibly_written(function: Cursor) -> set[str]:
    """The variables that it names other than to read a number from them, as from a table."""
    reads, written = set(), set()
    for cursor in descendants(function):  # parents come first
        kind = kind_of(cursor)
        if kind == Kind.UNEXPOSED_EXPR and is_number(cursor.type):
            while kind_of(cursor) in _SELECTIONS and (inner := next(cursor.get_children(), None)):
                cursor = inner
            reads.add(cursor.hash)
        elif kind == Kind.DECL_REF_EXPR and cursor.hash not in reads:
            target = cursor.referenced
            is_variable = target and kind_of(target) in (Kind.VAR_DECL, Kind.UNEXPOSED_DECL)
            if is_variable and _is_static(target):
                written.add(_static_name(target))
    return written


def _drops_const(cast: Cursor) -> bool:
    """Whether it could make a pointer or reference to const into one that allows writing."""
    operand = [*cast.get_children()][-1]
    while kind_of(operand) in (Kind.UNEXPOSED_EXPR, Kind.PAREN_EXPR) and (
        inner := next(operand.get_children(), None)
    ):
        operand = inner
    result, original = cast.type.get_canonical(), operand.type.get_canonical()
    if type_kind(result) != TypeKind.POINTER.value:
        # A cast to a reference has the type that is referred to.
        is_const_object = is_const(original) and not is_const(result)
        return is_const_object and not _makes_value(cast)
    if is_const(result.get_pointee()) and type_kind(result.get_pointee()) != TypeKind.POINTER.value:
        return False
    if type_kind(original) == TypeKind.POINTER.value:
        return "const" in original.get_pointee().spelling
    is_array = type_kind(original) in (TypeKind.CONSTANTARRAY.value, TypeKind.INCOMPLETEARRAY.value)
    if is_array:
        return is_const(original)
    return is_number(original) and kind_of(operand) != Kind.INTEGER_LITERAL


def _makes_value(cast: Cursor) -> bool:
    """A cast of a const object to a value reads or copies it first, which shows in the tree."""
    return kind_of([*cast.get_children()][-1]) in (Kind.UNEXPOSED_EXPR, Kind.CALL_EXPR)


def _called_as(function: Cursor) -> str:
    name: str = function.spelling
    if kind_of(function) == Kind.DESTRUCTOR:
        return "~"
    return f"virtual {name}" if function.is_virtual_method() else name


def _note_function(function: Cursor, effects: Effects) -> None:
    name = function.spelling
    definition = function.get_definition()
    effects.syncs_grid |= name == "usmrt_sync_grid"
    if is_primitive(function.canonical) or name.startswith(("__builtin_", "__sync_")):
        effects.uses_atomics |= "atomic" in name.lower() or name.startswith("__sync_")
    elif function.is_virtual_method():
        effects.is_in_doubt = True
        effects.open_calls.add(_called_as(function))
    elif definition is None and not function.is_default_method():
        effects.is_in_doubt |= not function.spelling.startswith("usmrt_")  # ours, for `decltype`
    if definition is not None and not is_primitive(definition):
        effects.uses.append(definition)
        effects.uses.append(function.canonical)  # it has the default arguments


def _is_static(variable: Cursor) -> bool:
    if kind_of(variable) == Kind.UNEXPOSED_DECL:  # else a structured binding
        return ">#" in variable.get_usr() and kind_of(variable.semantic_parent) not in FUNCTIONS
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
    if kind_of(declaration) not in RECORDS or is_primitive(declaration):
        return []
    members = [item for item in class_body(declaration) if kind_of(item) in _RUN_IMPLICITLY]
    definitions = [item.get_definition() for item in members if kind_of(item) in FUNCTIONS]
    return [*members, *filter(None, definitions), *canonical.get_fields()]
