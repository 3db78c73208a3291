"""Gives functions' static variables names at file scope, by which builds can share them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from clang.cindex import StorageClass

from .declarations import Declarations
from .layouts import is_const
from .parsing import Cursor, Kind, descendants, is_in_main_file, kind_of, marks_of
from .source import Source
from .text import Survey, code_of

ORDERING_VARIABLE = "usmrt_statics"
"""Stands, when kernels are ordered, for every static variable that has no such name."""

_MAY_HAVE_STATICS = re.compile(r"\bstatic\s+(?![^;={]*\([^;]*\{)(?!const|__shared__)")
_NAMES = (Kind.DECL_REF_EXPR, Kind.TYPE_REF)
_STATIC = re.compile(r"\b(static|__device__)\b")


def has_statics(survey: Survey, declarations: Declarations) -> bool:
    """Whether any function has a static variable that can change."""
    return _MAY_HAVE_STATICS.search(survey.code) is not None and any(
        kind_of(cursor) == Kind.VAR_DECL and _can_change(cursor)
        for function in declarations.functions
        for cursor in descendants(function)
    )


def with_statics_at_file_scope(source: Source, declarations: Declarations) -> Source | None:
    """`static int n;` becomes a using-declaration of a variable before its function.

    None if there is none to move: one in a template, a class, a header or a macro stays.
    Line numbers are kept.
    """
    text = source.text.encode()
    edits = []
    for index, (function, statement) in enumerate(_static_declarations(declarations)):
        start, end = statement.extent.start.offset, statement.extent.end.offset
        written = text[start:end].decode()
        if not re.match(r"(static|__device__)\b", written) or code_of(written) != written:
            continue
        scope = f"usmrt_static_{index}"
        moved = f"namespace {scope} {{ __device__ {_STATIC.sub('', ' '.join(written.split()))} }} "
        uses = "".join(f"using {scope}::{item.spelling}; " for item in _variables(statement))
        before = _start_of_statement(text, function.extent.start.offset)
        edits += [(before, before, moved), (start, end, uses + "\n" * written.count("\n"))]
    for start, end, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement.encode() + text[end:]
    return replace(source, text=text.decode()) if edits else None


def _static_declarations(declarations: Declarations) -> Iterator[tuple[Cursor, Cursor]]:
    for function in declarations.functions:
        if kind_of(function) != Kind.FUNCTION_DECL or not is_in_main_file(function.location):
            continue
        for cursor in descendants(function):
            variables = _variables(cursor) if kind_of(cursor) == Kind.DECL_STMT else []
            if variables and all(map(_is_state, variables)):
                yield function, cursor


def _variables(statement: Cursor) -> list[Cursor]:
    return [child for child in statement.get_children() if kind_of(child) == Kind.VAR_DECL]


def _can_change(variable: Cursor) -> bool:
    is_static = variable.storage_class == StorageClass.STATIC
    return is_static and not is_const(variable.type) and "shared" not in marks_of(variable)


def _is_state(variable: Cursor) -> bool:
    """Whether it is static, can change, and is declared without its function's other names."""
    if not _can_change(variable):
        return False
    named = (item.referenced for item in descendants(variable) if kind_of(item) in _NAMES)
    is_local = any(item.semantic_parent == variable.semantic_parent for item in named if item)
    return not is_local and marks_of(variable) <= {"device"}


def _start_of_statement(text: bytes, offset: int) -> int:
    """A function's extent leaves out `extern "C"` and those qualifiers that expand to nothing."""
    before = re.search(rb'(?:(?:extern\s*"C"|__\w+__(?:\([^;{}]*\))?)\s*)*\Z', text[:offset][-500:])
    return offset - (len(before[0]) if before else 0)
