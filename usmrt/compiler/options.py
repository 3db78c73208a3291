"""Compiler options: one spelling for those that change what the source means."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..errors import ArgumentError

# Each takes a value: joined, after "=", or as the next option.
_SPELLINGS = {
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--include-path": "-I",
    "--pre-include": "-include",
    "--std": "-std=",
    "-std": "-std=",
    "-include": "-include",
    "-isystem": "-I",
    "-iquote": "-I",
    "-D": "-D",
    "-U": "-U",
    "-I": "-I",
}
_LAYOUT_OPTIONS = ("-fsigned-char", "-funsigned-char", "-fshort-enums", "-fshort-wchar")


@dataclass(frozen=True)
class Options:
    arguments: tuple[str, ...]
    include_dirs: tuple[str, ...]

    @classmethod
    def parse(cls, options: Sequence[object]) -> Options:
        arguments: list[str] = []
        folders: list[str] = []
        remaining = map(_checked, options)
        may_be_value = False  # of an option that only the toolchain knows, as in "-mllvm X"
        for option in remaining:
            flag, value = _split(option, remaining)
            if flag == "-I":
                folders.append(os.path.abspath(value))
            elif flag == "-include":
                arguments += [flag, os.path.abspath(value) if os.path.isfile(value) else value]
            elif flag:
                arguments.append(flag + value)
            elif option.startswith("-") or (may_be_value and not option.startswith("@")):
                arguments.append(option)
            else:
                raise ArgumentError(f"the option {option!r} does not start with '-'")
            may_be_value = not flag and option.startswith("-")
        return cls(tuple(arguments), tuple(folders))


def forced_includes(arguments: Sequence[str]) -> list[str]:
    """The files that `-include` names."""
    return [arguments[index + 1] for index, flag in enumerate(arguments) if flag == "-include"]


def language_options(arguments: Sequence[str]) -> list[str]:
    """The options, other than `-include`, that decide which declarations there are."""
    return [
        option
        for option in arguments
        if option.startswith(("-D", "-U", "-std=")) or option in _LAYOUT_OPTIONS
    ]


def _checked(option: object) -> str:
    if not isinstance(option, str):
        raise ArgumentError(f"each option must be a str, not {option!r}")
    if not option.replace("\t", " ").isprintable():
        raise ArgumentError(f"the option {option!r} has a character that is not printable")
    return option


def _split(option: str, remaining: Iterator[str]) -> tuple[str, str]:
    """The usual spelling of a known option and its value, or two empty strings."""
    for spelling, flag in _SPELLINGS.items():
        if option == spelling:
            value = next(remaining, "")
        elif option.startswith(spelling + "="):
            value = option[len(spelling) + 1 :]
        elif option.startswith(spelling) and flag != "-std=" and not spelling.startswith("--"):
            value = option[len(spelling) :].lstrip()
        else:
            continue
        if not value or value.startswith("-"):
            raise ArgumentError(f"the option {option!r} needs a value")
        return flag, value
    return "", ""
