"""The small pieces of LLVM's text form: lists, types and typed operands."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

_DELIMITER = re.compile(r'"[^"]*"|[(\[{<)\]}>,]')
_WORD = re.compile(r'[%@]"[^"]*"|[^\s,()]+')
_ATTRIBUTES = re.compile(
    r"(?:(?:noundef|nonnull|signext|zeroext|inreg|noalias|readonly|writeonly|readnone|immarg"
    r"|returned|nofree|writable|allocptr|allocalign|dead_on_\w+(?:\(\d+\))?|align \d+"
    r"|(?:captures|range|nofpclass|dereferenceable\w*)\([^)]*\)"
    r'|(?:byval|sret|elementtype)\((?:"[^"]*"|[^)])*\)|initializes\(\(.*?\)\))\s+)*'
)


class Unsupported(Exception):
    """Why a kernel cannot run a warp at a time. The message follows "line N" or "it"."""

    def __init__(self, reason: str, place: int = 0) -> None:
        super().__init__(reason)
        self.place = place


class Value(NamedTuple):
    """An operand. Its name starts with % if the function defines it; else it is a constant."""

    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def integer(self) -> int | None:
        """As LLVM prints it, which is signed."""
        if self.name[0] in "-0123456789" and self.type[0] == "i":
            return int(self.name)
        return {"true": 1, "false": 0}.get(self.name)


def items(text: str) -> list[str]:
    """Splits at the commas that are outside all brackets."""
    found, depth, start = [], 0, 0
    for delimiter in _DELIMITER.finditer(text):
        mark = delimiter[0]
        if mark in "([{<":
            depth += 1
        elif mark in ")]}>":
            depth -= 1
        elif mark == "," and depth == 0:
            found.append(text[start : delimiter.start()].strip())
            start = delimiter.end()
    return [*found, text[start:].strip()] if text.strip() else []


def bracketed(text: str) -> tuple[str, str]:
    """The text up to the match of its first bracket, and the rest."""
    depth = 0
    for delimiter in _DELIMITER.finditer(text):
        depth += (delimiter[0] in "([{<") - (delimiter[0] in ")]}>")
        if depth == 0:
            return text[: delimiter.end()], text[delimiter.end() :].lstrip()
    raise ValueError(f"a bracket is not closed in {text!r}")


def first_word(text: str) -> tuple[str, str]:
    """A type or a name, and what follows it."""
    if text[0] in "[{<":
        return bracketed(text)
    word = _WORD.match(text)
    if word is None:
        raise ValueError(f"{text!r} starts with no type or name")
    return word[0], text[word.end() :].lstrip()


def attributes(text: str) -> tuple[str, str]:
    """The attributes of an argument or a result, and what follows them."""
    found = _ATTRIBUTES.match(text)
    end = found.end() if found else 0
    return text[:end], text[end:]


def typed(text: str) -> Value:
    kind, rest = first_word(text)
    return Value(kind, attributes(rest)[1])


def unescaped(text: str) -> str:
    encoded = re.sub(rb"\\(\\|\w\w)", _unescaped_byte, os.fsencode(text))
    return os.fsdecode(encoded)


def _unescaped_byte(escape: re.Match[bytes]) -> bytes:
    return b"\\" if escape[1] == b"\\" else bytes([int(escape[1], 16)])
