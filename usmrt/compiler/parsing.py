"""Parses HIP source with libclang, as plain C++ over our own declarations-only headers."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from clang import cindex

from ..errors import CompileError
from ..language import HEADERS
from .options import forced_includes, language_options
from .source import Source

# libclang's bindings have no type annotations.
Cursor = Any
Type = Any
Kind = cindex.CursorKind

_INCLUDE = str(HEADERS / "front_end")
_MAIN_FILE = os.path.join(_INCLUDE, "source", "main.hip")  # exists only in memory
_PRELUDE = os.path.join(_INCLUDE, "prelude-in-use.h")  # likewise
_CLASH_WORDS = ("redefinition", "conflict", "follows", "cannot be overloaded", "previous")
_KEEP_GOING = 0x200  # a missing header is an ordinary error

# The prelude declares all that we know of these, so including one adds nothing.
_STANDARD_C = "assert ctype float inttypes limits math stdarg stdbool stddef stdint stdio stdlib"
_KNOWN_HEADERS = (
    *(f"{name}.h" for name in [*_STANDARD_C.split(), "string", "time"]),
    *(f"c{name}" for name in [*_STANDARD_C.split(), "string", "time"]),
    *("algorithm", "array", "initializer_list", "limits", "new", "type_traits", "utility"),
    *(f"hip/hip_{name}.h" for name in ("runtime", "runtime_api", "vector_types", "complex")),
    *(f"hip/hip_{name}.h" for name in ("fp16", "bf16", "bfloat16", "cooperative_groups")),
    *("hip/device_functions.h", "hip/math_functions.h", "device_launch_parameters.h"),
    *("cuda.h", "cuda_runtime.h", "cuda_fp16.h", "cuda_bf16.h", "cooperative_groups.h"),
    *("cuda_runtime_api.h", "vector_types.h", "vector_functions.h"),
    *("cooperative_groups/reduce.h", "cooperative_groups/scan.h"),
)
_EMPTY_HEADERS = [(os.path.join(_INCLUDE, name), "\n") for name in _KNOWN_HEADERS]

_library = cindex.conf.lib
_parser_lock = threading.Lock()
os.register_at_fork(
    before=_parser_lock.acquire,
    after_in_parent=_parser_lock.release,
    after_in_child=_parser_lock.release,
)


def bind(name: str, result: Any, *parameters: Any) -> Any:
    """A libclang function that the Python bindings leave out."""
    return ctypes.CFUNCTYPE(result, *parameters)((name, _library))


is_invalid = bind("clang_isInvalidDeclaration", ctypes.c_uint, cindex.Cursor)
is_inline_namespace = bind("clang_Cursor_isInlineNamespace", ctypes.c_uint, cindex.Cursor)
is_virtual_base = bind("clang_isVirtualBase", ctypes.c_uint, cindex.Cursor)
_is_in_system_header = bind("clang_Location_isInSystemHeader", ctypes.c_int, cindex.SourceLocation)
_set_crash_recovery = bind("clang_toggleCrashRecovery", None, ctypes.c_uint)


class Problem(NamedTuple):
    """An error that libclang reported. The toolchain may well accept the same source."""

    file: str
    offset: int
    message: str


class Tree:
    """One parse of a source, with `suffix` appended. Cursors and types keep it alive."""

    def __init__(self, source: Source, macros: Mapping[str, str], suffix: str = "") -> None:
        self._source = source
        self._macros = macros
        self._suffix = suffix
        self._unit = self._parse(hidden=set())
        if hidden := self._redefined_builtins():
            self._unit = self._parse(hidden)
        self.root: Cursor = self._unit.cursor
        self.problems = [problem for error in self._errors() for problem in _problems(error)]

    def extended(self, suffix: str) -> Tree:
        """The same source, followed by declarations that ask the parser something."""
        return Tree(self._source, self._macros, f"{self._suffix}\n{suffix}")

    def last_declaration(self, name: str) -> Cursor | None:
        """A valid declaration of that name at file scope, as a suffix makes."""
        for cursor in reversed(list(self.root.get_children())):
            if cursor.spelling == name:
                return None if is_invalid(cursor) else cursor
        return None

    def headers(self) -> list[str]:
        """The user's files that were included."""
        names = (file_name(inclusion.include) for inclusion in self._unit.get_includes())
        return [name for name in names if not name.startswith(_INCLUDE)]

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

    def _parse(self, hidden: set[str]) -> Any:
        source = self._source
        prelude = [f"#define {name} usmrt_hidden_{name}" for name in hidden]
        prelude += ['#include "prelude.h"', *(f"#undef {name}" for name in hidden)]
        arguments = ["-xc++", "-std=c++17", "-nostdinc", "-w", "-ferror-limit=0"]
        arguments += ["-fno-spell-checking", "-fno-access-control", "-Wno-c++11-narrowing"]
        arguments += [f"-D{name}={value}" for name, value in self._macros.items()]
        arguments += language_options(source.options)
        for folder in source.include_dirs:
            arguments += ["-I", folder]
        arguments += ["-isystem", _INCLUDE]
        for header in (_PRELUDE, *forced_includes(source.options)):
            arguments += ["-Xclang", "-include", "-Xclang", header]
        files = [
            (_MAIN_FILE, f"{source.text}\n{self._suffix}\n"),
            (_PRELUDE, "\n".join(["#pragma clang system_header", *prelude, ""])),
            *_EMPTY_HEADERS,
        ]
        with _parser_lock:
            try:
                return cindex.Index.create().parse(
                    _MAIN_FILE, [os.fsencode(item) for item in arguments], files, _KEEP_GOING
                )
            except cindex.TranslationUnitLoadError as error:
                raise CompileError(
                    f"libclang could not read {source.file_name} with the options {source.options}"
                ) from error
            finally:
                _set_crash_recovery(0)  # gives the process its signal handlers back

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
    """Whether our prelude declares it."""
    location = cursor.location
    return bool(_is_in_system_header(location)) and file_name(location.file).startswith(_INCLUDE)


def marks_of(cursor: Cursor) -> set[str]:
    """The prelude turns `__global__` into the annotation "global", and so on."""
    return {
        child.spelling for child in cursor.get_children() if kind_of(child) == Kind.ANNOTATE_ATTR
    }


def template_of(cursor: Cursor) -> Cursor | None:
    """The template that a specialisation, or a member of one, was made from."""
    return _library.clang_getSpecializedCursorTemplate(cursor)


def descendants(cursor: Cursor) -> Iterator[Cursor]:
    """The cursor and all below it, without recursion: expressions can be very deep."""
    pending = [cursor]
    while pending:
        current = pending.pop()
        yield current
        pending += current.get_children()
