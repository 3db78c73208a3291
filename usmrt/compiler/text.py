"""What can be told from a program's text without parsing it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property

_COMMENT_OR_LITERAL = re.compile(
    r"""
    //(?:\\\n|[^\n])* | /\*[\s\S]*?(?:\*/|\Z)
    | (?P<include>^[ \t]*\#[ \t]*include[ \t]*(?:"[^"\n]*"|<[^>\n]*>))
    | R"(?P<fence>[^(\s]{0,16})\([\s\S]*?\)(?P=fence)"
    | "(?:\\.|[^"\\\n])*"
    | (?<![0-9a-fA-F])'(?:\\.|[^'\\\n])*'  # not a digit separator
    """,
    re.VERBOSE | re.MULTILINE,
)
WORD = re.compile(r"[^\W\d]\w*")
DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?P<kind>\w*)(?P<rest>(?:\\\n|[^\n])*)", re.MULTILINE)


def blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def code_of(text: str) -> str:
    """The text with spaces for its comments and literals, so that positions stay."""
    return _COMMENT_OR_LITERAL.sub(lambda found: found["include"] or blank(found[0]), text)


def literal(text: str) -> str:
    """A C string literal that holds `text`, or as much of it as can be printed."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(letter if letter.isprintable() else "_" for letter in escaped) + '"'


class Survey:
    """Covers branches of the preprocessor that are not taken too, so it can only find too much."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.code = "\n".join(map(code_of, texts))
        self._directives = [(item["kind"], item["rest"]) for item in DIRECTIVE.finditer(self.code)]

    @cached_property
    def statements(self) -> str:
        """The code without its directives."""
        return DIRECTIVE.sub("", self.code)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(WORD.findall(self.code))

    @cached_property
    def includes(self) -> list[str]:
        """An include whose name is a macro is given as that macro."""
        names = (rest.strip(' \t<>"') for kind, rest in self._directives if kind == "include")
        return list(dict.fromkeys(names))

    @cached_property
    def macros(self) -> dict[str, str]:
        """Each name, with all that follows it in all of its definitions."""
        macros: dict[str, str] = {}
        for kind, rest in self._directives:
            if kind == "define" and (name := WORD.search(rest)):
                macros[name[0]] = macros.get(name[0], "") + rest[name.end() :]
        return macros

    def expanded(self, words: Iterable[str]) -> set[str]:
        """Those words, and all that macros could make of them."""
        pending, found = list(words), set()
        while pending:
            if (word := pending.pop()) not in found:
                found.add(word)
                pending += WORD.findall(self.macros.get(word, ""))
        return found

    @cached_property
    def tested(self) -> frozenset[str]:
        """The names in the conditions of #if and its like."""
        conditions = [rest for kind, rest in self._directives if kind.startswith(("if", "elif"))]
        return frozenset(WORD.findall(" ".join(conditions)))
