"""Leaves out the host's part of a file that was written for nvcc or hipcc.

It works on text, since host code names types and headers that no device compiler knows.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from .joining import with_headers_in_place
from .source import Source
from .text import DIRECTIVE, WORD, Survey, blank, code_of

HOST_API = (
    r"(?:cuda|hip)(?:Launch|Malloc|Free|Mem[a-z]|Stream|Event|Device|Error|Get|Set|Success|Host)\w*"
)
_SIGN = re.compile(
    rf"<<<|\bint\s+main\s*\(|\b{HOST_API}|\b(nccl|cublas|cudnn|cufft|cusparse|cusolver)[A-Z]"
    r"|\b(RAND_MAX|fprintf|fopen)\b"
)
# What no device code can have.
_ONLY_HOSTS = re.compile(
    rf"<<<|\b(?={HOST_API})\w+\s*\(|\b(cout|cerr)\s*<<|\b[io]stream\s*&"
    r"|\bstd\s*::\s*(vector|string|chrono|[iof]+stream)\b"
)
_DEVICE_WORDS = {"__global__", "__device__", "__constant__", "__shared__", "__managed__"}
_ALWAYS_KEPT = {"operator", "static_assert", "namespace", "using", "enum", "constexpr"}
_CLASS_WORDS = {"struct", "class", "union"}
_HOST_HEADER = re.compile(
    r"(io|f|s|i|o)stream|iomanip|string|vector|(unordered_)?(map|set)|chrono|random|numeric|memory"
    r"|thread|stdexcept|(unistd|omp|mpi|nccl|getopt|cuda_profiler_api|cudnn\w*|cufft)\.h"
    r"|(sys|arpa|netinet|nvtx3)/.*|thrust/(host|device)_vector\.h|(dirent|fcntl|glob|pthread)\.h"
    r"|filesystem|mutex|list|deque|queue|exception|(ctype|errno|signal|stdarg)\.h|cctype|cstdarg"
    r"|bitset|regex|future|condition_variable|stack|(cusparse|cusolver|nvml|nvToolsExt)\w*\.h"
)
_MAY_BE_HOSTS = re.compile(rf"{_SIGN.pattern}|\(|\b(std|thrust)\s*::|\b(FILE|MPI_\w+|glob_t)\b")
_PUNCTUATION = re.compile(r"[{}();]")
_OPENS_SCOPE = re.compile(r"\s*(extern|(inline\s+)?namespace\b[\w\s:]*)\s*")
_TEMPLATE_HEAD = re.compile(r"\btemplate\s*<(?:[^<>]|<[^<>]*>)*>")
_ATTRIBUTE = re.compile(r"\b(alignas|__align__|__attribute__)\s*\((?:[^()]|\([^()]*\))*\)")
_ALIAS = re.compile(r"\s*(?:(?:using|namespace)\s+(\w+)\s*=.*|using\s+std\s*::\s*(\w+)\s*;)", re.S)
_ACCESS = re.compile(r"(\s*(public|protected|private)\s*:)*")
_METHOD_DECLARATION = re.compile(r"(?![^(]*(=|decltype))(?:[^<(]|<[^<>]*>)*\((?!\s*[*&])")
_TYPEDEF_NAME = re.compile(r"(\w+)\s*;\Z")
_DECLARED = re.compile(r"(\w+)\s*(?:<[^<>]*>\s*)?(?:[(=\[;{,]|(?<!:):(?!:))")


class _Declaration(NamedTuple):
    start: int
    end: int
    name: str  # empty unless it can be left out
    words: frozenset[str]
    is_hosts: bool = False  # even if device code has the same name for something


def without_host_code(source: Source, survey: Survey) -> Source | None:
    """None if it has none. A declaration stays if any device code names it, however remotely."""
    if not _has_host_code(survey):
        return None
    text = with_headers_in_place(source, _has_host_code, _HOST_HEADER).text
    code = code_of(text)
    statements = DIRECTIVE.sub(lambda directive: blank(directive[0]), code)
    macros = {name: frozenset(WORD.findall(body)) for name, body in survey.macros.items()}
    marks = _DEVICE_WORDS | {name for name, words in macros.items() if words & _DEVICE_WORDS}
    letters, kept = list(text), list(statements)
    for start, end in _certainly_hosts(statements, code, marks, 0, len(code)):
        letters[start:end] = kept[start:end] = blank(code[start:end])
    code = code_of("".join(letters))
    statements = "".join(kept)
    spans = list(_spans(statements, 0, len(code)))
    declarations = [_declaration(statements, *span, marks | _ALWAYS_KEPT) for span in spans]
    rest = statements[spans[-1][1] if spans else 0 :]
    declarations.append(_Declaration(0, 0, "", frozenset(WORD.findall(rest))))
    needed = _needed(declarations, macros)
    for item in declarations:
        if item.name and (item.is_hosts or item.name not in needed):
            _blank_all_but_directives(letters, code, item)
    text = "".join(letters)
    return None if text == source.text else replace(source, text=text)


def _has_host_code(survey: Survey) -> bool:
    return bool(_SIGN.search(survey.code)) or any(map(_HOST_HEADER.fullmatch, survey.includes))


def _certainly_hosts(
    statements: str, code: str, marks: set[str], first: int, last: int, in_class: bool = False
) -> Iterator[tuple[int, int]]:
    """Functions, methods and globals that go even if device code has their names for something."""
    for start, end in _spans(statements, first, last):
        text = statements[start:end]
        if not _ONLY_HOSTS.search(text):
            continue
        head = _plain(text.partition("{")[0])
        words = set(WORD.findall(head))
        if words & _CLASS_WORDS and "(" not in head and "{" in text:
            body = (start + text.index("{") + 1, start + text.rindex("}"))
            yield from _certainly_hosts(statements, code, marks, *body, in_class=True)
        # A field, or a virtual function, is part of its class's layout.
        elif (not in_class or ("(" in head and _is_plain_method(text, head))) and not (
            marks.intersection(WORD.findall(text))
            or "#" in code[end - len(text.lstrip()) : end]  # the host's part may be left out
            or (not in_class and re.match(r"\s*\w+\s*\(", text))  # a macro's
        ):
            labels = _ACCESS.match(text)
            yield end - len(text[labels.end() if labels else 0 :].lstrip()), end


def _is_plain_method(text: str, head: str) -> bool:
    is_virtual = re.search(r"\b(virtual|override|final)\b", head)
    return not is_virtual and (text.endswith("}") or _METHOD_DECLARATION.match(head) is not None)


def _spans(code: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Of each declaration."""
    depth = 0
    is_function = False
    for mark in _PUNCTUATION.finditer(code, start, end):
        if depth == 0 and mark[0] == "{":
            if _OPENS_SCOPE.fullmatch(code, start, mark.start()):
                start = mark.end()
                continue
            head = _plain(code[start : mark.start()])
            is_function = "(" in head.partition("=")[0] or "operator" in head
        elif depth == 0 and mark[0] == "}":
            start = mark.end()
            continue
        depth += (mark[0] in "{(") - (mark[0] in "})")
        if depth == 0 and (mark[0] == ";" or (mark[0] == "}" and is_function)):
            yield start, mark.end()
            start, is_function = mark.end(), False


def _declaration(code: str, start: int, end: int, kept_words: set[str]) -> _Declaration:
    text = _plain(code[start:end])
    words = frozenset(WORD.findall(code, start, end))
    if (alias := _ALIAS.fullmatch(text)) and "std" in words:
        return _Declaration(start, end, alias[1] or alias[2], words)
    head = frozenset(WORD.findall(text.partition("{")[0]))
    name = (_TYPEDEF_NAME if "typedef" in head else _DECLARED).search(text)
    # Only the host may name it, as in `Program.struct`.
    is_plain_type = head & {*_CLASS_WORDS, "typedef"} and not _MAY_BE_HOSTS.search(text)
    # A declaration that starts with a call is a macro's, and could be anything.
    is_kept = (
        re.match(r"\s*\w+\s*\(", text)
        or words & (kept_words - _ALWAYS_KEPT)
        or head & kept_words
        or is_plain_type
    )
    if is_kept or name is None:
        return _Declaration(start, end, "", words)
    return _Declaration(start, end, name[1], words, is_hosts="<<<" in text)


def _plain(code: str) -> str:
    return _ATTRIBUTE.sub(" ", _TEMPLATE_HEAD.sub(" ", code))


def _needed(declarations: list[_Declaration], macros: dict[str, frozenset[str]]) -> set[str]:
    named = dict(macros)
    for item in declarations:
        if not item.is_hosts:
            named[item.name] = named.get(item.name, frozenset()) | item.words
    pending = [""]
    needed: set[str] = set()
    while pending:
        if (word := pending.pop()) not in needed:
            needed.add(word)
            pending += named.get(word, ())
    return needed


def _blank_all_but_directives(letters: list[str], code: str, item: _Declaration) -> None:
    # Comments and literals are spaces in `code`, so any comment before it goes whole.
    start = item.start
    for directive in DIRECTIVE.finditer(code, item.start, item.end):
        letters[start : directive.start()] = blank(code[start : directive.start()])
        start = directive.end()
    letters[start : item.end] = blank(code[start : item.end])
