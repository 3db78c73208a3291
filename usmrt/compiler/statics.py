"""Gives functions' static variables names at file scope, by which builds can share them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from clang.cindex import StorageClass

from .declarations import CLASS_TEMPLATES, RECORDS, Declarations
from .layouts import is_const
from .parsing import Cursor, Kind, descendants, is_in_main_file, kind_of, marks_of
from .source import Source
from .text import DIRECTIVE, WORD, Survey, code_of

ORDERING_VARIABLE = "usmrt_statics"
"""Stands, when kernels are ordered, for every static variable that has no such name."""

SCOPE = "usmrt_static_"

_MAY_HAVE_STATICS = re.compile(r"\bstatic\s+(?![^;={]*\([^;]*\{)(?!const|__shared__)")
_NAMES = (Kind.DECL_REF_EXPR, Kind.TYPE_REF, Kind.TEMPLATE_REF)
_TEMPLATES = (Kind.FUNCTION_TEMPLATE, *CLASS_TEMPLATES)
_TEMPLATE_PARAMETERS = (
    Kind.TEMPLATE_TYPE_PARAMETER,
    Kind.TEMPLATE_NON_TYPE_PARAMETER,
    Kind.TEMPLATE_TEMPLATE_PARAMETER,
)
_STATIC = re.compile(r"\b(static|__device__)\b")
_ALIAS = re.compile(r"\busing\b[^;=]*;|\bnamespace\s+\w+\s*=")
_PLACE_NAMES = {"__LINE__", "__COUNTER__", "__func__", "__FUNCTION__", "__PRETTY_FUNCTION__"}


def has_statics(survey: Survey, declarations: Declarations) -> bool:
    """Whether any function has a static variable that can change."""
    return may_have_statics(survey) and any(
        kind_of(cursor) == Kind.VAR_DECL and _can_change(cursor)
        for function in declarations.functions
        for cursor in descendants(function)
    )


def may_have_statics(survey: Survey) -> bool:
    return _MAY_HAVE_STATICS.search(survey.code) is not None


def with_statics_at_file_scope(
    source: Source, survey: Survey, declarations: Declarations
) -> Source | None:
    """`static int n;` becomes another name for a variable that is declared before its function.

    In a template, that is a variable template. None if there is none to move: one that a macro
    declares, or whose declaration needs names or macros from its function or class, stays.
    Line numbers are kept.
    """
    text = source.text.encode()
    edits = []
    for index, (scopes, statement) in enumerate(_static_declarations(declarations)):
        start, end = statement.extent.start.offset, statement.extent.end.offset
        written, variables = text[start:end].decode(), _variables(statement)
        if not re.match(r"(static|__device__)\b", written) or code_of(written) != written:
            continue
        before = _start_of_statement(text, scopes[-1].extent.start.offset)
        if _changes_meaning(written, text[before:start].decode(), survey):
            continue
        scope = f"{SCOPE}{index}"
        declared = f"__device__ {_STATIC.sub('', ' '.join(written.split()))}"
        uses = "".join(f"using {scope}::{item.spelling}; " for item in variables)
        if any(kind_of(item) in _TEMPLATES for item in scopes):
            if len(variables) > 1 or not (parameters := _template_parameters(scopes, text)):
                continue
            declared = f"template <{', '.join(parameters.values())}> {declared}"
            name = variables[0].spelling
            uses = f"auto& {name} = {scope}::{name}<{', '.join(parameters)}>; "
        edits.append((before, before, f"namespace {scope} {{ {declared} }} "))
        edits.append((start, end, uses + "\n" * written.count("\n")))
    for start, end, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement.encode() + text[end:]
    return replace(source, text=text.decode()) if edits else None


def _changes_meaning(written: str, crossed: str, survey: Survey) -> bool:
    """Whether a declaration could mean something else if it came before the text `crossed`."""
    code = code_of(crossed)
    changed = {*_PLACE_NAMES}
    for alias in _ALIAS.findall(code):
        changed.update(WORD.findall(alias)[-1:])
    for directive in DIRECTIVE.finditer(code):
        if directive["kind"] in ("define", "undef"):
            changed.update(WORD.findall(directive["rest"])[:1])
        elif directive["kind"] == "include":
            changed.update(survey.macros)
    return not changed.isdisjoint(survey.expanded(WORD.findall(written)))


def _static_declarations(declarations: Declarations) -> Iterator[tuple[list[Cursor], Cursor]]:
    """Each with its function, and then the classes around that."""
    for function in declarations.functions:
        is_one_instances = kind_of(function) in _TEMPLATES and "global" in marks_of(function)
        if is_one_instances or not is_in_main_file(function.location):
            continue
        scopes = [function]
        while kind_of(scopes[-1].semantic_parent) in (*RECORDS, *CLASS_TEMPLATES):
            scopes.append(scopes[-1].semantic_parent)
        if scopes[1:] and function.lexical_parent != scopes[1]:  # defined outside its class
            continue
        for cursor in descendants(function):
            variables = _variables(cursor) if kind_of(cursor) == Kind.DECL_STMT else []
            if variables and all(_is_state(item, scopes) for item in variables):
                yield scopes, cursor


def _template_parameters(scopes: list[Cursor], text: bytes) -> dict[str, str]:
    """Each as an argument, and as it is declared. Empty if one has no name, or is a pack."""
    parameters = {}
    for item in (child for scope in reversed(scopes) for child in scope.get_children()):
        if kind_of(item) in _TEMPLATE_PARAMETERS:
            written = code_of(text[item.extent.start.offset : item.extent.end.offset].decode())
            declared = " ".join(written.partition("=")[0].split())
            if not item.spelling or "..." in declared or not declared.endswith(item.spelling):
                return {}
            parameters[item.spelling] = declared
    return parameters


def _variables(statement: Cursor) -> list[Cursor]:
    return [child for child in statement.get_children() if kind_of(child) == Kind.VAR_DECL]


def _can_change(variable: Cursor) -> bool:
    is_static = variable.storage_class == StorageClass.STATIC
    return is_static and not is_const(variable.type) and "shared" not in marks_of(variable)


def _is_state(variable: Cursor, scopes: list[Cursor]) -> bool:
    """Whether it is static, can change, and is declared without other names of those scopes."""
    if not _can_change(variable):
        return False
    named = (item.referenced for item in descendants(variable) if kind_of(item) in _NAMES)
    own = [variable.semantic_parent, *scopes]
    is_local = any(
        kind_of(item) not in _TEMPLATE_PARAMETERS
        and (_scope_of(item) in own or (scopes[1:] and _is_member(item)))
        for item in named
        if item
    )
    return not is_local and marks_of(variable) <= {"device"}


def _is_member(cursor: Cursor) -> bool:
    """Of any class, since a base's members are in scope too."""
    return kind_of(_scope_of(cursor)) in (*RECORDS, *CLASS_TEMPLATES)


def _scope_of(cursor: Cursor) -> Cursor:
    """An enumerator is in the scope of its enum."""
    parent = cursor.semantic_parent
    return parent.semantic_parent if kind_of(parent) == Kind.ENUM_DECL else parent


def _start_of_statement(text: bytes, offset: int) -> int:
    """A function's extent leaves out `extern "C"` and those qualifiers that expand to nothing."""
    before = re.search(
        rb'(?:(?:extern\s*"C"|typedef|__\w+__(?:\([^;{}]*\))?)\s*)*\Z', text[:offset][-500:]
    )
    return offset - (len(before[0]) if before else 0)
