"""Parses HIP source with libclang, as plain C++ over the language's headers."""

from __future__ import annotations

import copy
import ctypes
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from clang import cindex

from .. import language
from ..errors import CompileError
from . import libclang
from .libclang import bind as bind
from .options import language_options
from .preamble import preamble, remaining_options
from .source import Source
from .text import Survey

# libclang's bindings have no type annotations.
Cursor = Any
Type = Any
Kind = cindex.CursorKind

_LANGUAGE = str(language.HEADERS)
_INCLUDE = str(language.HEADERS / "front_end")
_MAIN_FILE = os.path.join(_INCLUDE, "source", "main.hip")  # exists only in memory
_PRELUDE = os.path.join(_INCLUDE, "prelude-in-use.h")  # likewise
_PREAMBLE = os.path.join(_INCLUDE, "preamble.h")  # likewise
_CLASH_WORDS = ("redefinition", "conflict", "follows", "cannot be overloaded", "previous")

# The prelude declares all that we know of these, so including one adds nothing.
_IN_THE_PRELUDE = (
    *("ctype.h", "cctype", "stdarg.h", "cstdarg"),
    *("hip/hip_fp16.h", "hip/hip_bf16.h", "hip/hip_bfloat16.h"),
)
_HEADERS_IN_MEMORY = {
    os.path.join(_INCLUDE, name): text
    for name, text in (language.STANDARD_HEADERS | dict.fromkeys(_IN_THE_PRELUDE, "\n")).items()
}

# The prelude's other parts, and what a source that needs each is likely to hold. Reading them all
# takes as long as compiling a small kernel. A wrong guess causes errors, and then all are read.
_INTRINSIC = r"\b__(?!global__|device__|host__|shared__|restrict__|syncthreads|constant__)[a-z]"
_PARTS = {
    "vectors.h": re.compile(rf"(char|short|int|long|float|double)[1-4]\b|half|bfloat|{_INTRINSIC}"),
    "maths.h": re.compile(
        r"\b(f?abs|r?sqrt|exp|log|pow|a?sin|a?cos|a?tan|fm[ia]|fmod|floor|ceil|round|erf|std\b)"
    ),
    "atomics.h": re.compile(r"[aA]tomic"),
    "intrinsics.h": re.compile(_INTRINSIC),
    "numbers.h": re.compile(r"_r[nzud]\b|half|bfloat"),
    "standard.h": re.compile(r"\bstd\b"),
}
_HARMLESS_INCLUDE = re.compile(r"(hip/hip|cuda)_runtime\.h|(std\w+|assert|float|limits)\.h")

# Source with none of these takes time and stack in proportion to its length.
_CAN_GROW = re.compile(r"\b(template|constexpr|consteval)\b|#\s*include\s*\w")
_SIMPLE_MACRO = re.compile(r"\s*([\w.+-]*)\s*")
_SHORT_SOURCE = 10_000

is_invalid = bind("clang_isInvalidDeclaration", ctypes.c_uint, cindex.Cursor)
is_inline_namespace = bind("clang_Cursor_isInlineNamespace", ctypes.c_uint, cindex.Cursor)
is_virtual_base = bind("clang_isVirtualBase", ctypes.c_uint, cindex.Cursor)
_is_in_system_header = bind("clang_Location_isInSystemHeader", ctypes.c_int, cindex.SourceLocation)
_location_of = bind("clang_getCursorLocation", cindex.SourceLocation, cindex.Cursor)


class Unreadable(CompileError):
    """libclang would not start on the source, as with an option that it does not know."""


class Problem(NamedTuple):
    """An error that libclang reported. The toolchain may well accept the same source."""

    file: str
    offset: int
    message: str


class Surroundings(NamedTuple):
    """What a parse needs to know, beyond the source, to see it as the toolchain does."""

    survey: Survey
    tested_macros: Mapping[str, str | None]
    vendor_dirs: Sequence[str]


class Tree:
    """One parse of a source, with `suffix` appended. Cursors and types keep it alive.

    Without `surroundings`, the source is one that has been preprocessed.
    """

    def __init__(
        self,
        source: Source,
        macros: Mapping[str, str],
        suffix: str = "",
        surroundings: Surroundings | None = None,
    ) -> None:
        self._source = source
        self._macros = macros
        self._suffix = suffix
        self._surroundings = surroundings
        self._hidden: set[str] = set()
        survey = Survey([source.text]) if surroundings is None else surroundings.survey
        every_part = [*_PARTS] if surroundings else [*_PARTS, "groups.h"]
        self._parts = every_part
        if surroundings and all(map(_HARMLESS_INCLUDE.fullmatch, survey.includes)):
            code = survey.code + suffix
            self._parts = [name for name, sign in _PARTS.items() if sign.search(code)]
        if not _is_modest(survey):
            libclang.try_first(source.file_name, _MAIN_FILE, self._arguments(), self._files())
        self._parse()
        if self.problems and self._parts != every_part:
            self._parts = every_part
            self._parse()
        if hidden := self._redefined_builtins():
            self._hidden = hidden
            self._parse()

    def extended(self, suffix: str) -> Tree:
        """The same source, followed by declarations that ask the parser something."""
        tree = copy.copy(self)
        tree._suffix = f"{self._suffix}\n{suffix}"
        tree._parse()
        return tree

    def last_declaration(self, name: str) -> Cursor | None:
        """A valid declaration of that name at file scope, as a suffix makes."""
        for cursor in reversed(self.declarations):
            if cursor.spelling == name:
                return None if is_invalid(cursor) else cursor
        return None

    def headers(self) -> list[str]:
        """The user's files that were included."""
        names = (file_name(inclusion.include) for inclusion in self._unit.get_includes())
        vendors = self._surroundings.vendor_dirs if self._surroundings else ()
        return [name for name in names if not name.startswith((_LANGUAGE, *vendors))]

    def has_problems_in_source(self) -> bool:
        """Whether there are any outside the suffix."""
        length = len(self._source.text.encode())
        return any(item.file != _MAIN_FILE or item.offset < length for item in self.problems)

    def problems_in(self, cursor: Cursor) -> list[Problem]:
        if not self.problems:
            return []
        start, end = cursor.extent.start, cursor.extent.end
        file = file_name(start.file)
        return [
            problem
            for problem in self.problems
            if problem.file == file and start.offset <= problem.offset <= end.offset
        ]

    def _parse(self) -> None:
        source = self._source
        self._unit = libclang.parse(_MAIN_FILE, self._arguments(), self._files())
        if self._unit is None:
            raise Unreadable(
                f"libclang could not read {source.file_name} with the options {source.options}"
            )
        self.root: Cursor = self._unit.cursor
        self.declarations = _own_children(self.root)
        """Those at file scope that are not the language's or a vendor's."""
        self.problems = [problem for error in self._errors() for problem in _problems(error)]

    def _arguments(self) -> list[str]:
        arguments = ["-xc++", "-std=c++17", "-nostdinc", "-w", "-ferror-limit=0"]
        arguments += ["-fno-spell-checking", "-fno-access-control", "-Wno-c++11-narrowing"]
        arguments += [
            "-DUSMRT_FRONT_END",
            *(f"-D{item[0]}={item[1]}" for item in self._macros.items()),
        ]
        arguments += language_options(remaining_options(self._source.options))
        for folder in self._source.include_dirs:
            arguments += ["-I", folder]
        ours = (_INCLUDE, language.COMMON, language.STANDARD, language.LIBRARIES)
        for system in (*ours, *(self._surroundings.vendor_dirs if self._surroundings else ())):
            arguments += ["-isystem", str(system)]
        for folder in language.environment_folders():
            arguments += ["-idirafter", folder]
        for header in (_PRELUDE, _PREAMBLE):
            arguments += ["-Xclang", "-include", "-Xclang", header]
        return arguments

    def _files(self) -> dict[str, str]:
        prelude = ["#pragma clang system_header"]
        prelude += [f"#define {name} usmrt_hidden_{name}" for name in self._hidden]
        prelude += [f'#include "{name}"' for name in ("prelude.h", *self._parts)]
        prelude += [f"#undef {name}" for name in self._hidden]
        opening = []
        if self._surroundings:
            for name, value in self._surroundings.tested_macros.items():
                opening += [f"#undef {name}", "" if value is None else f"#define {name} {value}"]
            opening.append(preamble(self._source, self._surroundings.survey))
        return {
            _MAIN_FILE: f"{self._source.text}\n{self._suffix}\n",
            _PRELUDE: "\n".join([*prelude, ""]),
            _PREAMBLE: "\n".join([*opening, ""]),
            **_HEADERS_IN_MEMORY,
        }

    def _errors(self) -> Iterator[Any]:
        return (item for item in self._unit.diagnostics if item.severity >= cindex.Diagnostic.Error)

    def _redefined_builtins(self) -> set[str]:
        """Names of our prelude that the source defines for itself, as in its own `uint64_t`."""
        names = set()
        for error in self._errors():
            if not any(word in error.spelling for word in _CLASH_WORDS):
                continue
            for note in error.children:
                if _is_in_system_header(note.location):
                    names.add(cindex.Cursor.from_location(self._unit, note.location).spelling)
        return {name for name in names if name.isidentifier()}


def _is_modest(survey: Survey) -> bool:
    is_short = len(survey.code) < _SHORT_SOURCE and not _CAN_GROW.search(survey.code)
    return is_short and all(map(_SIMPLE_MACRO.fullmatch, survey.macros.values()))


def _own_children(root: Cursor) -> list[Cursor]:
    """The bindings' own loop is too slow for the prelude's hundreds of declarations."""
    children = []

    def visit(child: Cursor, parent: Cursor, data: object) -> int:
        if not _is_in_system_header(_location_of(child)):
            child._tu = root._tu
            children.append(child)
        return 1  # on to the next

    libclang.library.clang_visitChildren(root, cindex.callbacks["cursor_visit"](visit), None)
    return children


def _problems(error: Any) -> Iterator[Problem]:
    """An error counts where it is, and wherever the template that has it was asked for."""
    requests = [note for note in error.children if note.spelling.startswith("in instantiation")]
    for location in (item.location for item in (error, *requests)):
        if not (requests and _is_in_system_header(location)):
            yield Problem(file_name(location.file), location.offset, error.spelling)


_file_name = bind("clang_getFileName", cindex._CXString, cindex.File)
_bytes_of = bind("clang_getCString", ctypes.c_char_p, cindex._CXString)


def file_name(file: Any) -> str:
    # The bindings' own `name` fails on a path that is not UTF-8.
    return "" if file is None else os.fsdecode(_bytes_of(_file_name(file)))


def kind_of(cursor: Cursor) -> Any:
    """`cursor.kind`, which raises for kinds that are newer than the bindings."""
    try:
        return cursor.kind
    except ValueError:
        return Kind.NOT_IMPLEMENTED


def is_builtin(cursor: Cursor) -> bool:
    """Whether the language or a vendor declares it."""
    return bool(_is_in_system_header(_location_of(cursor)))


def is_primitive(cursor: Cursor) -> bool:
    """Whether it stands for something of the platform's own, whose definition is not shown."""
    return is_builtin(cursor) and file_name(cursor.location.file).startswith(_INCLUDE)


def is_in_main_file(location: Any) -> bool:
    return file_name(location.file) == _MAIN_FILE


def marks_of(cursor: Cursor) -> set[str]:
    """The prelude turns `__global__` into the annotation "global", and so on."""
    return {
        child.spelling for child in cursor.get_children() if kind_of(child) == Kind.ANNOTATE_ATTR
    }


def template_of(cursor: Cursor) -> Cursor | None:
    """The template that a specialisation, or a member of one, was made from."""
    return libclang.library.clang_getSpecializedCursorTemplate(cursor)


def descendants(cursor: Cursor, without: Any = None) -> Iterator[Cursor]:
    """The cursor and all below it, without recursion: expressions can be very deep."""
    pending = [cursor]
    while pending:
        current = pending.pop()
        if without is None or current._kind_id != without.value:
            yield current
            pending += current.get_children()
