"""Rewrites the parts of HIP that no macro can express, in preprocessed source.

Line breaks are kept, so diagnostics keep their line numbers.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...errors import CompileError
from .generation import START

LAUNCH_BOUND = "usmrt_launch_bound"
"""The static local that holds a kernel's __launch_bounds__."""

LAUNCH_MARK = "usmrt_launch_in_chevrons"
"""Never declared. It makes a complaint that names what would be a bare syntax error."""

DYNAMIC_SHARED = "usmrt_dynamic_shared"
_DYNAMIC_SHARED_DEFINITION = f"""
alignas(256) __attribute__((used)) __thread char {DYNAMIC_SHARED}[usmrt::max_shared_bytes];
"""
_LOCAL_ALIAS = " = usmrt::DynamicShared{}"
_GLOBAL_ALIAS = f' __asm__("{DYNAMIC_SHARED}")'

_LITERAL = r"""
    R"(?P<fence>[^(\s]*)\([\s\S]*?\)(?P=fence)"
    | "(?:\\.|[^"\\\n])*"
    | (?<![0-9a-fA-F])'(?:\\.|[^'\\\n])*'    # not a digit separator
"""
# The hint is not followed, and its count may name a macro that the preprocessor left unexpanded.
_UNROLL_HINT = re.compile(
    rf"(?P<literal>{_LITERAL}) | ^[ \t]*\#pragma[ ](?:no)?unroll\b.*", re.VERBOSE | re.MULTILINE
)
_TOKEN = re.compile(
    r"""(?=[R"'_en<{}();]) (?:"""  # what a token starts with, which is quick to rule out
    + _LITERAL
    + r"""
    | \b(?:__shared__|__launch_bounds__|extern|namespace)\b
    | (?<!operator)(?<!operator[ ])<<<
    | [{}();]
    )""",
    re.VERBOSE,
)
_DIRECTIVE = re.compile(r"^#.*", re.MULTILINE)  # a line marker or a pragma
_WORD = re.compile(r"\S+")
_UNSIZED_ARRAY = re.compile(r"(\w+)\s*\[\s*\]((?:\s*\[[^\]]*\])*)")


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def lower(text: str, keeps_extern: bool = False, library: str = "") -> str:
    """The prelude is left as it is, and so are the standard headers in the folder `library`.

    With `keeps_extern`, any lambda can use a function's `extern __shared__` array, but all arrays
    of one name must have one type.
    """
    prelude, start, text = text.partition(START)
    if not start:
        raise CompileError("the compiler's options left no preprocessed source")
    # <algorithm> alone is a megabyte. Each such header closes the braces that it opens.
    standard = rf'(?m)^(# \d+ "{re.escape(library)}/.*\n(?:(?!# \d).*\n)*)'
    parts = re.split(standard, text) if library else [text]
    parts[::2] = [_UNROLL_HINT.sub(lambda found: found["literal"] or "", own) for own in parts[::2]]
    text = "".join(parts)
    parts[1::2] = [" " * (len(header) - 1) + "\n" for header in parts[1::2]]
    # A line marker can fall between any two tokens, so the search is made with them blanked.
    code = _DIRECTIVE.sub(lambda directive: " " * len(directive[0]), "".join(parts))
    edits = list(_find_edits(code, keeps_extern))
    uses_dynamic_shared = any(edit.text in (_LOCAL_ALIAS, _GLOBAL_ALIAS) for edit in edits)
    return prelude + start + _edited(text, edits) + _DYNAMIC_SHARED_DEFINITION * uses_dynamic_shared


def _edited(text: str, edits: list[Edit]) -> str:
    pieces, position = [], 0
    for edit in sorted(edits):
        pieces += [text[position : edit.start], edit.text]
        position = edit.end
    return "".join([*pieces, text[position:]])


def _find_edits(text: str, keeps_extern: bool) -> Iterator[Edit]:
    scopes: list[bool] = []  # for each open brace, whether it is a function's or a class's
    statement: list[re.Match[str]] = []
    for token in _TOKEN.finditer(text):
        word = token[0]
        if word == "<<<":
            yield _replace(token, f"({LAUNCH_MARK})<<<")
            continue
        if word not in ("{", "}", ";"):
            statement.append(token)
            continue
        words = [item[0] for item in statement]
        if "__shared__" in words:
            yield from _lower_shared(text, statement, token, any(scopes) and not keeps_extern)
        if "__launch_bounds__" in words:
            yield from _lower_bounds(text, statement[words.index("__launch_bounds__") :], token)
        if word == "{":
            is_linkage = words[-2:] in (["extern", '"C"'], ["extern", '"C++"'])
            is_linkage = is_linkage and not text[statement[-1].end() : token.start()].strip()
            scopes.append("namespace" not in words and not is_linkage)
        elif word == "}" and scopes:
            scopes.pop()
        statement = []


def _replace(token: re.Match[str], text: str) -> Edit:
    return Edit(token.start(), token.end(), text)


def _lower_shared(
    text: str, statement: list[re.Match[str]], end: re.Match[str], as_references: bool
) -> Iterator[Edit]:
    """A block runs on one worker from start to end, so its memory is the worker's own."""
    shared = next(token for token in statement if token[0] == "__shared__")
    extern = next((token for token in statement if token[0] == "extern"), None)
    arrays = list(_UNSIZED_ARRAY.finditer(text, shared.end(), end.start())) if extern else []
    if extern is None or not arrays:
        yield _replace(shared, "thread_local")
    elif as_references:
        # References, so that each instance of a template can give the memory its own type.
        yield _replace(extern, "")
        yield _replace(shared, "")
        for array in arrays:
            yield Edit(array.start(1), array.end(1), f"(&{array[1]})")
            yield _initialiser(text, array, end, _LOCAL_ALIAS)
    else:
        yield _replace(shared, "__thread")
        for array in arrays:
            yield Edit(array.end(), array.end(), _GLOBAL_ALIAS)


def _initialiser(text: str, array: re.Match[str], end: re.Match[str], value: str) -> Edit:
    """It goes after any attributes that follow the declarator."""
    comma = text.find(",", array.end(), end.start())
    position = end.start() if comma < 0 else comma
    return Edit(position, position, value)


def _lower_bounds(text: str, tokens: list[re.Match[str]], end: re.Match[str]) -> Iterator[Edit]:
    """Moves the bound into the kernel's body, where it may depend on template parameters."""
    depth = 0
    for token in tokens[1:]:
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0:
            break
    else:
        return  # the compiler will say what is wrong
    for word in _WORD.finditer(text, tokens[0].start(), token.end()):
        yield _replace(word, "")
    if end[0] == "{":
        bound = "usmrt::max_threads" + " ".join(text[tokens[0].end() : token.end()].split())
        yield _replace(
            end, f"{{ __attribute__((used)) static constexpr unsigned {LAUNCH_BOUND} = {bound};"
        )
