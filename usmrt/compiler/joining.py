"""Puts the user's headers in a source's own text, where they can be rewritten with it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import replace

from .. import language
from .source import Source
from .text import DIRECTIVE, Survey, code_of, literal

_READ_ONCE = re.compile(
    r"#\s*pragma\s+once|\A\s*#\s*if(?:ndef|\s*!\s*defined)\W*(\w+)\W*define\s+\1"
)


def with_headers_in_place(
    source: Source, is_wanted: Callable[[Survey], bool], unwanted: re.Pattern[str] | None = None
) -> Source:
    """Those that `is_wanted`, and those that lead to one. Line numbers are kept.

    An #include of an `unwanted` name that is not the user's is left out.
    """
    joiner = _Joiner(source, is_wanted, unwanted)
    return replace(source, text=joiner.join(source.text, source.file_name)[0])


class _Joiner:
    def __init__(
        self, source: Source, is_wanted: Callable[[Survey], bool], unwanted: re.Pattern[str] | None
    ) -> None:
        self._folders = source.include_dirs
        self._is_wanted = is_wanted
        self._unwanted = unwanted
        self._in_place: set[str] = set()  # each has a guard, or is being read
        self._left_alone: set[str] = set()

    def join(self, text: str, path: str) -> tuple[str, bool]:
        """Also says whether it includes a header that is in place."""
        pieces, position, has_joined = [], 0, False
        for directive in DIRECTIVE.finditer(code_of(text)):
            kind, name = directive["kind"], directive["rest"].strip(' \t<>"')
            replacement = None
            if kind == "pragma" and name == "once":
                replacement = ""
            elif kind == "include" and name not in language.public_headers():
                folders = (os.path.dirname(path), *self._folders)
                places = (os.path.join(folder, name) for folder in folders)
                if header := next(filter(os.path.isfile, places), None):
                    line = text.count("\n", 0, directive.end()) + 2
                    if (inner := self._header(header)) is not None:
                        replacement = inner and f"{inner}#line {line} {literal(path)}"
                        has_joined = True
                    elif '"' not in header and header.isprintable():  # this text may be moving
                        replacement = f'#include "{os.path.abspath(header)}"'
                elif self._unwanted and self._unwanted.fullmatch(name):
                    replacement = ""
            if replacement is not None:
                pieces += [text[position : directive.start()], replacement]
                position = directive.end()
        return "".join([*pieces, text[position:]]), has_joined

    def _header(self, path: str) -> str | None:
        if (real_path := os.path.realpath(path)) in self._in_place:
            return ""
        if real_path in self._left_alone:
            return None
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read()
        survey = Survey([text])
        self._in_place.add(real_path)
        joined, has_joined = self.join(text, path)
        if not (has_joined or self._is_wanted(survey)):
            self._in_place.remove(real_path)
            self._left_alone.add(real_path)
            return None
        if not _READ_ONCE.search(survey.code):
            self._in_place.remove(real_path)
        return f"#line 1 {literal(path)}\n{joined}\n"
