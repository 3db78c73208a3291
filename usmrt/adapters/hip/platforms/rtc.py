"""Compiling with hiprtc or NVRTC, whose interfaces differ only in their names."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from .... import language
from ....errors import CompileError
from ....signature import Image, Unit
from ....support.isolation import Workers

_CALLS = Path(__file__).with_name("rtc_calls.py")
_STACK_BYTES = 512 * 2**20  # compilers recurse over an expression's terms


class RuntimeCompiler:
    """`prefix` starts each symbol's name, and `code` is what the library calls its output.

    `companions` are libraries to load before it.
    """

    def __init__(self, path: str, prefix: str, code: str, companions: Sequence[str] = ()) -> None:
        self._prefix = prefix
        self._library = ([*companions, path], prefix, code)
        self._workers = Workers(_CALLS, prefix, _STACK_BYTES)

    def warm_up(self, options: Sequence[str]) -> None:
        """Has the library load and set itself up, while the caller does something else."""
        texts = [_c_string(option, "an option") for option in options]
        self._workers.warm_up("compile_program", self._library, b"", {}, [], texts)

    def compile(self, unit: Unit, options: Sequence[str], headers: Sequence[str] = ()) -> Image:
        """`headers` are included before the source, and so is any that an -include names."""
        options, forced_headers = _take_forced_headers(options)
        expressions = {kernel.name: kernel.name for kernel in unit.kernels}
        expressions |= {variable.name: "&" + variable.name for variable in unit.variables}
        answer = self._workers.call(
            "compile_program",
            self._library,
            _c_string(_source(unit, [*headers, *forced_headers]), "the source"),
            _standard_headers(unit),
            [_c_string(expression, "a name") for expression in expressions.values()],
            [_c_string(option, "an option") for option in options],
        )
        if "failure" in answer:
            raise CompileError(answer["failure"])
        log = answer["log"]
        if answer["status"]:
            raise CompileError(f"{unit.file_name} did not compile: {answer['status']}", log)
        if not answer["code"]:
            raise CompileError(f"the options {list(unit.options)} leave no device code", log)
        found = dict(zip(expressions, answer["symbols"], strict=True))
        for kernel in unit.kernels:
            if not found[kernel.name]:
                raise CompileError(f"{self._prefix} gave no symbol for {kernel.name!r}", log)
        symbols = {name: item for name, item in found.items() if item}
        return Image(answer["code"], symbols, log, listing=answer["ptx"])


def include_options(
    unit: Unit, platform: str, vendor_dirs: Sequence[Path], prefers_vendor: bool = False
) -> list[str]:
    """The user's headers hide usmrt's, which hide the vendor's."""
    ours = (language.HEADERS / platform, language.COMMON, language.STANDARD)
    libraries = [*vendor_dirs]
    libraries.insert(len(libraries) if prefers_vendor else 0, language.LIBRARIES)
    folders = (*unit.include_dirs, *ours, *libraries, *language.environment_folders())
    return [f"-I{folder}" for folder in folders]


def file_identity(path: str) -> str:
    """Tells one build of a library from another without loading it."""
    real_path = os.path.realpath(path)
    try:
        status = os.stat(real_path)
    except OSError as error:
        raise CompileError(f"cannot read the compiler: {error}") from None
    return f"{real_path} {status.st_size} {status.st_mtime_ns}"


@cache
def own_identity(platform: str) -> str:
    """A digest of the headers and the code with which usmrt drives the compiler."""
    files = [Path(__file__), _CALLS, Path(__file__).parent / platform / "toolchain.py"]
    code = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(code + language.digest(platform).encode()).hexdigest()


def _standard_headers(unit: Unit) -> dict[bytes, bytes]:
    return {
        name.encode(): text.encode()
        for name, text in language.STANDARD_HEADERS.items()
        if not any(os.path.isfile(os.path.join(folder, name)) for folder in unit.include_dirs)
    }


def _take_forced_headers(options: Sequence[str]) -> tuple[list[str], list[str]]:
    """The compiler would read them before the prelude, which they may need."""
    others, headers = [], []
    remaining = iter(options)
    for option in remaining:
        if option == "-include":
            headers.append(next(remaining, ""))
        else:
            others.append(option)
    return others, headers


def _source(unit: Unit, headers: Sequence[str]) -> str:
    lines = []
    for header in ("usmrt_prelude.h", *headers):
        if '"' in header or not header.isprintable():
            raise CompileError(f"C++ has no way to include a file named {header!r}")
        lines.append(f'#include "{header}"')
    # The blank line ends a last line of the user's that ends in a backslash.
    lines += [f"#line 1 {_literal(unit.file_name)}", unit.text, ""]
    lines += ['#line 1 "usmrt-epilogue"', unit.epilogue, ""]
    return "\n".join(lines)


def _literal(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(letter if letter.isprintable() else "_" for letter in escaped) + '"'


def _c_string(text: str, what: str) -> bytes:
    if "\0" in text:
        raise CompileError(f"{what} holds a null character, at index {text.index(chr(0))}")
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise CompileError(f"{what} is not valid text: {error}") from None
