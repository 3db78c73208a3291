"""What the user asked to compile, validated and put in one form."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..errors import ArgumentError
from .options import Options

PathLike = str | os.PathLike[str]

MAX_CHARACTERS = 2**24

_TEXT_NAME = "kernel.hip"
_FILE_NAME = re.compile(r"[^\n;{}()#]*\.(hip|cu|cuh|cpp|cc|cxx|h|hpp)")

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@dataclass
class History:
    """What the builds of one program so far oblige its later ones to."""

    headers: dict[str, str | None] = field(default_factory=dict)  # path -> digest, or no file
    static_users: dict[tuple[str, str], tuple[str, bool]] = field(default_factory=dict)
    """For a target and a static variable: the first build that used it, and whether to write."""


@dataclass(frozen=True)
class Source:
    """One for each program."""

    text: str  # no byte order mark, "\n" line ends
    file_name: str
    options: tuple[str, ...]  # without -I, which is in `include_dirs`
    include_dirs: tuple[str, ...]  # absolute
    history: History = field(default_factory=History, compare=False, repr=False)

    @classmethod
    def load(
        cls,
        source: PathLike,
        options: Sequence[str] = (),
        include_dirs: Sequence[PathLike] = (),
    ) -> Source:
        """A string is source text. A path is read, and its folder is searched for includes."""
        parsed = Options.parse(_as_list("options", options))
        folders = [_folder(entry) for entry in _as_list("include_dirs", include_dirs)]
        folders += parsed.include_dirs
        if isinstance(source, os.PathLike):
            file_name = _absolute("source", source)
            text = _read(file_name)
            folders.insert(0, os.path.dirname(file_name))
        elif isinstance(source, str):
            if _FILE_NAME.fullmatch(source) and not source.lstrip().startswith("//"):
                raise ArgumentError(
                    f"a string is source text, but {source!r} looks like a file name: "
                    "pass a pathlib.Path"
                )
            file_name, text = _TEXT_NAME, source
        else:
            raise ArgumentError(f"source must be a str or a Path, not {type(source).__name__}")
        return cls(
            _normalise(text, file_name), file_name, parsed.arguments, tuple(dict.fromkeys(folders))
        )


def _as_list(name: str, values: object) -> list[object]:
    if isinstance(values, str | bytes | os.PathLike):
        raise ArgumentError(f"{name} must be a list: write [{values!r}], not {values!r}")
    if not isinstance(values, Iterable):
        raise ArgumentError(f"{name} must be a list, not {values!r}")
    return list(values)


def _absolute(role: str, path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"{role} must be a path, not {path!r}")
    text = os.fsdecode(path)
    if "\0" in text:
        raise ArgumentError(f"{role} has a NUL character in its path: {text!r}")
    return os.path.abspath(text)


def _folder(entry: object) -> str:
    path = _absolute("each of include_dirs", entry)
    if not os.path.isdir(path):
        raise ArgumentError(f"include_dirs names {path!r}, which is not a folder")
    return path


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(4 * MAX_CHARACTERS + 8)
    except OSError as error:
        raise ArgumentError(f"cannot read the source file {path!r}: {error.strerror}") from error
    # Bytes of a legacy code page occur in comments, where replacing them is harmless.
    return data.decode(encoding_of(data), errors="replace")


def encoding_of(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # Unmarked UTF-16: source starts with ASCII, so every other byte is zero.
    even, odd = data[0:8:2], data[1:8:2]
    if odd and all(even) and not any(odd):
        return "utf-16-le"
    if odd and all(odd) and not any(even):
        return "utf-16-be"
    return "utf-8"


def _normalise(text: str, file_name: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise ArgumentError(f"{file_name} is too long: the limit is {MAX_CHARACTERS:,} characters")
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ArgumentError(f"{file_name} is not source text: line {line} has a NUL character")
    text = text.encode(errors="replace").decode()  # lone surrogates cannot reach a compiler
    return text if text.endswith("\n") else text + "\n"
