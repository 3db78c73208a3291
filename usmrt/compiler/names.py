"""Checks the C++ names that users give, which end up in generated source."""

from __future__ import annotations

import re

_MAX_LENGTH = 1000
_TOKEN = re.compile(r" *(?:(?P<word>[^\W\d]\w*)|(?P<mark>::|[<>])|(?P<inner>\d\w*|[,*&+-]))")


def without_arguments(name: str) -> str | None:
    """`ns::scale` for `ns::scale<float>`; None unless `name` is one qualified name.

    Template arguments may hold only words, integers and `:: < > , * & + -`. With no brackets,
    quotes, semicolons, comments or line ends, such text cannot leave the place it is put in.
    """
    name = name.strip(" ")
    if len(name) > _MAX_LENGTH:
        return None
    outer: list[str] = []  # the tokens outside all template arguments
    depth = position = 0
    previous = "start"
    while position < len(name):
        match = _TOKEN.match(name, position)
        if match is None:
            return None
        position = match.end()
        token = match[0].lstrip()
        if depth == 0:
            kind = "word" if match["word"] else token
            if kind not in _MAY_FOLLOW[previous]:
                return None
            previous = kind
            if token != "<":
                outer.append(token)
        depth += (token == "<") - (token == ">")
    if depth or previous not in ("word", "<"):
        return None
    return "".join(outer).removeprefix("::")


# "<" stands for a whole argument list.
_MAY_FOLLOW = {"start": ("word", "::"), "word": ("::", "<"), "::": ("word",), "<": ("::",)}
