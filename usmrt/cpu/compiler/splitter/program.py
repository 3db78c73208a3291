"""A preprocessed program, parsed by libclang.

The real preprocessor has run, so macros and headers are as the compiler will see them. libclang
is shown the same text with directives and system headers blanked, which keeps every offset.
"""

from __future__ import annotations

import ctypes
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence

from clang import cindex

from ....compiler.declarations import Declarations
from ....compiler.layouts import Layouts
from ....compiler.options import language_options
from ....compiler.parsing import Cursor, Kind, Tree, bind, descendants, is_builtin, kind_of
from ....compiler.reach import Reach
from ....compiler.source import Source
from .syntax import Unsplittable

_DIRECTIVE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_LINE_MARKER = re.compile(r'# (\d+) (".*")((?: \d)*)$')
_LOOP_HINT = re.compile(r"\s*#\s*pragma\s+(unroll|nounroll|clang loop|GCC unroll|GCC ivdep)\b")
_ENTERS, _LEAVES, _SYSTEM = "1", "2", "3"  # a line marker's flags

_evaluate = bind("clang_Cursor_Evaluate", ctypes.c_void_p, cindex.Cursor)
_result_kind = bind("clang_EvalResult_getKind", ctypes.c_int, ctypes.c_void_p)
_result_value = bind("clang_EvalResult_getAsLongLong", ctypes.c_longlong, ctypes.c_void_p)
_dispose_result = bind("clang_EvalResult_dispose", None, ctypes.c_void_p)
_INTEGER_RESULT = 1


class Program:
    def __init__(
        self, text: str, kernels: Sequence[str], options: Sequence[str], macros: Mapping[str, str]
    ) -> None:
        # Where each ends, and the next line's number and quoted file.
        self._markers: list[tuple[int, int, str]] = []
        self._original = text
        self.text = self._blanked(text)
        language = [item for item in language_options(options) if item[:2] not in ("-D", "-U")]
        ascii_text = self.text.encode("ascii", "replace").decode()  # offsets are in bytes
        probes = [
            f"auto* usmrt_probe_{index} = usmrt_as_kernel(&{name});"
            for index, name in enumerate(kernels)
        ]
        helper = "template <class... Ts> void* usmrt_as_kernel(void (*)(Ts...));"
        source = Source(ascii_text, "the kernels", tuple(language), ())
        self.tree = Tree(source, macros, "\n".join([helper, *probes]))
        self.layouts = Layouts(self.tree)
        self.reach = Reach(self.tree, Declarations(self.tree), self.layouts, set())
        self._named: dict[str, list[Cursor]] = {}
        for cursor in _namespace_members(self.tree.root):
            self._named.setdefault(cursor.spelling, []).append(cursor)

    def kernel(self, index: int) -> Cursor:
        for probe in self._named.get(f"usmrt_probe_{index}", ()):
            for cursor in descendants(probe):
                target = cursor.referenced if kind_of(cursor) == Kind.DECL_REF_EXPR else None
                if target is not None and (definition := target.get_definition()) is not None:
                    return definition
        raise Unsplittable("libclang could not read it")

    def line(self, offset: int) -> int:
        """In the user's own file."""
        return self._place(offset)[0]

    def marker(self, offset: int) -> str:
        """The directive that gives the next line this offset's place, as a system header."""
        return "# {} {} 3".format(*self._place(offset))

    def _place(self, offset: int) -> tuple[int, str]:
        index = bisect_right(self._markers, offset, key=lambda marker: marker[0]) - 1
        start, line, file = self._markers[index] if index >= 0 else (-1, 1, '""')
        return line + self._original.count("\n", start + 1, offset), file

    def is_redeclared_after(self, entity: Cursor, offset: int) -> bool:
        """Whether its name might mean something else at the end of the program."""
        own = entity.canonical.location.offset if not is_builtin(entity) else -1
        return any(
            other.canonical.location.offset > max(offset, own)
            for other in self._named.get(entity.spelling, ())
            if other.get_num_template_arguments() < 0 and not is_builtin(other.canonical)
        )

    def _blanked(self, text: str) -> str:
        pieces, position = [], 0
        depth = 0  # of system headers
        for directive in _DIRECTIVE.finditer(text):
            between = text[position : directive.start()]
            pieces.append(" " * len(between) if depth else between)
            marker = _LINE_MARKER.match(directive[0])
            is_blank = depth or marker or _LOOP_HINT.match(directive[0])
            pieces.append(" " * len(directive[0]) if is_blank else directive[0])
            position = directive.end()
            if marker:
                self._markers.append((position, int(marker[1]), marker[2]))
                flags = marker[3].split()
                if _ENTERS in flags and (depth or _SYSTEM in flags):
                    depth += 1
                elif _LEAVES in flags and depth:
                    depth -= 1
        return "".join([*pieces, text[position:]])


def constant(cursor: Cursor | None) -> int | None:
    """An expression's value, if it is an integer known while compiling."""
    result = None if cursor is None else _evaluate(cursor)
    if not result:
        return None
    value: int | None = _result_value(result) if _result_kind(result) == _INTEGER_RESULT else None
    _dispose_result(result)
    return value


def _namespace_members(scope: Cursor) -> Iterator[Cursor]:
    for cursor in scope.get_children():
        if is_builtin(cursor):
            continue
        if kind_of(cursor) in (Kind.NAMESPACE, Kind.LINKAGE_SPEC):
            yield from _namespace_members(cursor)
        else:
            yield cursor
