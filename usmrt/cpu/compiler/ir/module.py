"""A module's functions and variables, kept as text, and what refers to what."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable
from functools import cached_property

from .layout import Layout
from .text import first_word

SYMBOL = r'@(?:"[^"]*"|[\w.$-]+)'
LOCAL = "%" + SYMBOL[1:]
_SYMBOL = re.compile(SYMBOL)
_ENTITY = re.compile(r"^define .*\n(?:.*\n)*?\}$|^.+", re.MULTILINE)
_CALLEE = re.compile(rf"({SYMBOL})\(")
_GROUP = re.compile(r"(?<=[)\w]) (#\d+)(?= |$)")
_STORAGE = re.compile(r" (?:global|constant) ")


class Module:
    """Symbols are named with their @."""

    def __init__(self, text: str) -> None:
        self.functions: dict[str, str] = {}
        self.declarations: dict[str, str] = {}
        self.variables: dict[str, str] = {}
        self.attribute_groups: dict[str, str] = {}
        self.metadata: list[str] = []
        self._types: dict[str, str] = {}
        self._preamble: list[str] = []
        for entity in _ENTITY.findall(text):
            self.add(entity)

    def add(self, entity: str) -> None:
        if entity[0] == "!":
            self.metadata.append(entity)
        elif entity[0] == "@":
            self.variables[_name_of(entity)] = entity
        elif entity.startswith("define"):
            self.functions[_name_of(entity)] = entity
            self.declarations.pop(_name_of(entity), None)
        elif entity.startswith("declare"):
            if _name_of(entity) not in self.functions:
                self.declarations[_name_of(entity)] = entity
        elif entity.startswith("attributes"):
            self.attribute_groups[entity.split()[1]] = entity.partition("{ ")[2][:-2]
        elif entity[0] != ";":
            if entity[0] == "%":
                name, rest = first_word(entity)
                self._types[name] = rest.removeprefix("= type ")
            self._preamble.append(entity)

    def __str__(self) -> str:
        groups = (f"attributes {key} = {{ {text} }}" for key, text in self.attribute_groups.items())
        symbols = (*self.variables.values(), *self.declarations.values(), *self.functions.values())
        return "\n".join([*self._preamble, *symbols, *groups, *self.metadata, ""])

    @cached_property
    def layout(self) -> Layout:
        return Layout(self._types)

    def references(self, symbol: str) -> set[str]:
        text = self.functions.get(symbol) or self.variables.get(symbol, "")
        return set(_SYMBOL.findall(text)) - {symbol}

    def reachable(self, roots: Iterable[str], leaves: Container[str] = ()) -> set[str]:
        """The roots, and all that they refer to at any depth, but not through `leaves`."""
        found = set(roots)
        unvisited = list(found)
        while unvisited:
            symbol = unvisited.pop()
            if symbol not in leaves:
                new = self.references(symbol) - found
                found |= new
                unvisited += new
        return found

    def keep_only(self, symbols: Container[str]) -> None:
        for table in (self.functions, self.declarations, self.variables):
            for symbol in [symbol for symbol in table if symbol not in symbols]:
                del table[symbol]

    def addressed_functions(self, users: Iterable[str]) -> set[str]:
        """Those whose address one of `users` takes, so that a pointer might lead to them."""
        found: set[str] = set()
        for user in users:
            text = self.functions.get(user) or self.variables.get(user, "")
            found.update(_SYMBOL.findall(_CALLEE.sub("", text)))
        return found & self.functions.keys()

    def attributes(self, function: str) -> str:
        text = self.functions.get(function) or self.declarations[function]
        group = _GROUP.search(text.partition("\n")[0])
        return self.attribute_groups[group[1]] if group else ""

    def set_attributes(self, function: str, attributes: str) -> None:
        """For a definition, which Clang always gives a group."""
        self.functions[function] = _GROUP.sub(
            lambda _: f" {self.group_of(attributes)}", self.functions[function], 1
        )

    def group_of(self, attributes: str) -> str:
        for key, text in self.attribute_groups.items():
            if text == attributes:
                return key
        key = f"#{len(self.attribute_groups)}"
        self.attribute_groups[key] = attributes
        return key

    def is_thread_local(self, symbol: str) -> bool:
        return " thread_local" in _STORAGE.split(self.variables.get(symbol, ""), 1)[0]

    def contents(self, variable: str) -> tuple[str, str]:
        """Its type, and the rest of its line."""
        return first_word(_STORAGE.split(self.variables[variable], 1)[1])


def _name_of(entity: str) -> str:
    symbol = _SYMBOL.search(entity)
    if symbol is None:
        raise ValueError(f"{entity[:80]!r} names no symbol")
    return symbol[0]
