"""Turns the number of an instruction's debug location into a file and a line of the program."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from .text import unescaped

_PLACE = re.compile(r"!dbg !(\d+)")
_FIELD = re.compile(r"\b(line|scope|inlinedAt|file): !?(\d+)")
_FILE_NAME = re.compile(r'filename: "([^"]*)"')


class Place(NamedTuple):
    file: str
    line: int  # 0 if it is not known


NOWHERE = Place("", 0)


def place_number(instruction: str) -> int:
    """0 if the instruction has no location."""
    found = _PLACE.search(instruction)
    return int(found[1]) if found else 0


class Places:
    """Code that was inlined from usmrt's own headers counts as the line that called it."""

    def __init__(self, metadata: Iterable[str], is_own_file: Callable[[str], bool]) -> None:
        self._nodes = dict(node[1:].split(" = ", 1) for node in metadata)
        self._is_own_file = is_own_file
        self._known = {0: NOWHERE}

    def __getitem__(self, number: int) -> Place:
        if number not in self._known:
            self._known[number] = self._find(number)
        return self._known[number]

    def _find(self, number: int) -> Place:
        fields = self._fields(str(number))
        file = self._file(fields["scope"])
        if fields.get("line", "0") != "0" and not self._is_own_file(file):
            return Place(file, int(fields["line"]))
        return self[int(fields.get("inlinedAt", 0))]

    def _fields(self, number: str) -> dict[str, str]:
        return dict(_FIELD.findall(self._nodes[number]))

    def _file(self, scope: str) -> str:
        file = self._fields(scope).get("file")
        name = _FILE_NAME.search(self._nodes[file]) if file else None
        return unescaped(name[1]) if name else ""
