"""The part of a compiler's log that is about the user's own lines."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ..errors import CompileError, StaticSharedMemoryError
from ..support.demangling import demangled
from .text import code_of

_MOST_ERRORS = 3
_MOST_NOTES = 2
_MOST_LINES = 12  # of a log that names no line of the user's
_LONGEST_LINE = 240
_MADE_UP = ("usmrt", "hiprtc", "<", "__")  # how the names of generated files start

# As Clang and GCC write a place, and as NVRTC does.
_DIAGNOSTIC = re.compile(
    r"(?:(?P<file>\S.*?)(?::(?P<line>\d+)(?::(?P<column>\d+))?|\((?P<line2>\d+)\))"
    r"|At end of source): +"
    r"(?:(?:fatal |catastrophic )?(?P<kind>error|warning|note|remark)(?: #[\w-]+)?: )?(?P<text>.*)"
)
_INSTANTIATED_AT = re.compile(r" at line (?P<line>\d+) of (?P<file>.+?)\s*$")
_QUOTED = re.compile(r" *\d+ \| (?P<text>.*)")
_TOO_MUCH_SHARED = re.compile(
    r"function '(?P<name>.*)' uses too much shared data \((?P<size>\w+) bytes, (?P<most>\w+) max\)"
    r"|local memory \((?P<size2>\d+)\) exceeds limit \((?P<most2>\d+)\) "
    r"in (?:function )?'(?P<name2>.*)'"
)


@dataclass
class _Diagnostic:
    kind: str
    text: str
    file: str
    line: int
    column: int
    rest: list[str] = field(default_factory=list)  # the lines below it


def abridged(error: CompileError, file_name: str, files: Mapping[str, str]) -> CompileError:
    """The same error, showing only the user's lines. `files` has their source and headers."""
    if not error.log or type(error) is not CompileError:
        return error
    if found := _TOO_MUCH_SHARED.search(error.log):
        name, size, most = (found[part] or found[f"{part}2"] for part in ("name", "size", "most"))
        name = (demangled(name) or name).partition("(")[0]
        return StaticSharedMemoryError.of(name, int(size, 0), int(most, 0), error.log)
    reports = [list(_report(group, files)) for group in _errors(error.log)]
    reports = [report for report in reports if report]
    lines = [line for report in reports[:_MOST_ERRORS] for line in report]
    lines = lines or _unclosed_brace(file_name, files[file_name])
    if len(reports) > _MOST_ERRORS:
        lines.append(f"and {len(reports) - _MOST_ERRORS} more")
    whole = error.log.splitlines()
    lines = lines or whole[:_MOST_LINES]
    if len(whole) > len(lines) + 2:
        lines.append(f"The compiler's {len(whole)} lines are in this error's `log`.")
    excerpt = "\n".join(
        line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + "…" for line in lines
    )
    return CompileError(str(error).removesuffix("\n" + error.excerpt), error.log, excerpt)


def _errors(log: str) -> list[list[_Diagnostic]]:
    """Each error, followed by the notes on it."""
    groups: list[list[_Diagnostic]] = []
    context: list[_Diagnostic] = []  # GCC says "required from here" before the error
    latest = None
    for line in log.splitlines():
        found = None if line.startswith("In file included") else _DIAGNOSTIC.fullmatch(line)
        if found is None:
            if latest is not None:
                latest.rest.append(line)
            continue
        number, column = int(found["line"] or found["line2"] or 0), int(found["column"] or 0)
        latest = _Diagnostic(
            found["kind"] or "", found["text"], found["file"] or "", number, column
        )
        if not latest.kind:
            context.append(latest)
        elif latest.kind != "note":
            groups.append([latest, *context])
            context = []
        elif groups:
            groups[-1].append(latest)
    return [group for group in groups if group[0].kind == "error"]


def _report(group: list[_Diagnostic], files: Mapping[str, str]) -> Iterator[str]:
    """An error inside a header of usmrt's or the vendor's is put at the line that led there."""
    error = group[0]
    callers = (_INSTANTIATED_AT.search(line) for each in group for line in each.rest)
    group = [*group, *(_Diagnostic("", "", at["file"], int(at["line"]), 0) for at in callers if at)]
    own = [each for each in group if _is_users(each, files)]
    if not own:
        return
    details = [
        line.strip() for line in error.rest[:1] if line.startswith(" " * 10) and "|" not in line
    ]
    remark = [own[0].text] if own[0].text.startswith("to match") else []
    yield f"{_place(own[0])}: error: {'; '.join([error.text, *details, *remark])}"
    yield from _quotation(own[0], files)
    notes = [each for each in own if each.kind == "note" and _place(each) != _place(own[0])]
    for note in notes[:_MOST_NOTES]:
        yield f"{_place(note)}: note: {note.text}"
        yield from _quotation(note, files)


def _is_users(diagnostic: _Diagnostic, files: Mapping[str, str]) -> bool:
    """A name that is no path comes from a #line: the user's, unless usmrt made it up."""
    file, text = diagnostic.file, _text_of(diagnostic, files)
    if text:
        return "#line" in text or diagnostic.line <= text.rstrip().count("\n") + 1
    return bool(file) and not os.path.isabs(file) and not file.startswith(_MADE_UP)


def _text_of(diagnostic: _Diagnostic, files: Mapping[str, str]) -> str:
    return files.get(diagnostic.file) or files.get(os.path.normpath(diagnostic.file), "")


def _place(diagnostic: _Diagnostic) -> str:
    return f"{diagnostic.file}:{diagnostic.line}"


def _quotation(diagnostic: _Diagnostic, files: Mapping[str, str]) -> Iterator[str]:
    """The line as it was written. The compiler may have seen it with its macros expanded."""
    text = _text_of(diagnostic, files)
    written = text.split("\n")[diagnostic.line - 1 : diagnostic.line] if "#line" not in text else []
    quoted = [found["text"] for found in map(_QUOTED.fullmatch, diagnostic.rest[:1]) if found]
    for line in written or quoted:
        if line.strip():
            yield f"{diagnostic.line:5} | {line.rstrip()}"
            if diagnostic.column and quoted == [line]:
                yield f"{'':5} | {'^':>{diagnostic.column}}"


def _unclosed_brace(file_name: str, text: str) -> list[str]:
    """After one, a compiler complains only of the code that usmrt appends."""
    opened: list[int] = []
    for found in re.finditer(r"[{}]", code_of(text)):
        opened = [*opened, found.start()] if found[0] == "{" else opened[:-1]
    if not opened or "#if" in text:  # its branches may each open one
        return []
    place = _Diagnostic("error", "", file_name, text.count("\n", 0, opened[-1]) + 1, 0)
    return [
        f"{_place(place)}: error: this '{{' is never closed",
        *_quotation(place, {file_name: text}),
    ]
