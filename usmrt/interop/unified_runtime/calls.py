"""Entry points as Python functions.

The shim passes a call as an array of 64-bit words. A parameter's annotation says how it is made
from them: `int` is one word as it is, and any other class has a `from_words`, which takes as
many as it has parameters and refuses bad ones.
"""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable
from typing import Any, Self, TypeVar

from .handles import Handle
from .spec import Refusal, Revision

_Function = TypeVar("_Function", bound=Callable[..., None])


class Pointer(int):
    """An address that must not be null."""

    @classmethod
    def from_words(cls, address: int) -> Self:
        if not address:
            raise Refusal("INVALID_NULL_POINTER", "a required pointer is null")
        return cls(address)


class Entry:
    def __init__(self, function: Callable[..., None], kinds: list[Any], is_cleanup: bool) -> None:
        self.function = function
        self.is_cleanup = is_cleanup
        self.word_count = 0
        self._makers: list[tuple[Callable[..., Any], int, int]] = []
        for place, kind in enumerate(kinds):
            count = 1 if kind is int else len(inspect.signature(kind.from_words).parameters)
            if kind is not int:
                self._makers.append((kind.from_words, place, place + count))
            self.word_count += count

    def call(self, words: list[Any]) -> None:
        """Each parameter takes the place of its words."""
        for make, start, end in self._makers:
            if end == start + 1:
                words[start] = make(words[start])
            else:
                words[start:end] = (make(*words[start:end]),)
        self.function(*words)


_entries: dict[Revision | None, dict[str, Entry]] = {None: {}, "2025": {}, "2026": {}}


def entries_of(revision: Revision) -> dict[str, Entry]:
    return dict(sorted((_entries[None] | _entries[revision]).items()))


def entry(
    name: str, is_cleanup: bool = False, revision: Revision | None = None
) -> Callable[[_Function], _Function]:
    """Serves `name`. A clean-up call succeeds, doing nothing, once Python has shut down."""

    def register(function: _Function) -> _Function:
        hints = typing.get_type_hints(function)
        kinds = [hints[parameter] for parameter in inspect.signature(function).parameters]
        _entries[revision][name] = Entry(function, kinds, is_cleanup)
        return function

    return register


def serve_reference_counting(kind: type[Handle]) -> None:
    _entries[None][f"ur{kind.__name__}Retain"] = Entry(kind.retain, [kind], is_cleanup=True)
    _entries[None][f"ur{kind.__name__}Release"] = Entry(kind.release, [kind], is_cleanup=True)
