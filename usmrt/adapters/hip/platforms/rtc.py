"""Compiling with hiprtc or NVRTC, whose interfaces differ only in their names."""

from __future__ import annotations

import ctypes
import hashlib
import os
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ....errors import CompileError
from ....language import HEADERS
from ....signature import Image, Unit
from ..library import Library

_IN_THE_PRELUDE = ("assert", "float", "inttypes", "limits", "stdbool", "stddef", "stdint", "time")

# A standard header -> the one in language/common/usmrt that stands for it, if any is needed.
_STANDARD_HEADERS = {
    **{f"c{name}": "" for name in _IN_THE_PRELUDE},
    **{f"{name}.h": "" for name in (*_IN_THE_PRELUDE, "math", "stdio", "stdlib", "string")},
    **dict.fromkeys(("cstdio", "cstdlib", "cstring"), "cstdlib.h"),
    **dict.fromkeys(("algorithm", "array", "utility"), "utility.h"),
    "cmath": "cmath.h",
    "limits": "limits.h",
    "new": "",
    "type_traits": "type_traits.h",
}

_pointer, _text, _int = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int

# ctypes and not cffi: a compile should not wait for a C parser to read these few declarations.
PARAMETERS: dict[str, tuple[Any, ...]] = {
    "CreateProgram": (_pointer, _text, _text, _int, _pointer, _pointer),
    "DestroyProgram": (_pointer,),
    "AddNameExpression": (_pointer, _text),
    "CompileProgram": (_pointer, _int, _pointer),
    "GetLoweredName": (_pointer, _text, _pointer),
    "GetProgramLogSize": (_pointer, _pointer),
    "GetProgramLog": (_pointer, _pointer),
    "Get{code}Size": (_pointer, _pointer),
    "Get{code}": (_pointer, _pointer),
    "GetErrorString": (_int,),
}


class RuntimeCompiler:
    """`prefix` starts each symbol's name, and `code` is what the library calls its output."""

    def __init__(self, path: str, prefix: str, code: str) -> None:
        try:
            library = Library(path)
        except OSError as error:
            raise CompileError(f"cannot load {prefix}: {error}") from None
        self._prefix = prefix
        self._functions: dict[str, Any] = {}
        for name, parameters in PARAMETERS.items():
            symbol = prefix + name.format(code=code)
            address = library.address(symbol)
            if address is None:
                raise CompileError(f"{path} lacks {symbol}")
            returns = _text if name == "GetErrorString" else _int
            self._functions[name] = ctypes.CFUNCTYPE(returns, *parameters)(address)

    def compile(self, unit: Unit, options: Sequence[str], headers: Sequence[str] = ()) -> Image:
        """`headers` are included before the source, and so is any that an -include names."""
        options, forced_headers = _take_forced_headers(options)
        expressions = {kernel.name: kernel.name for kernel in unit.kernels}
        expressions |= {variable.name: "&" + variable.name for variable in unit.variables}
        program = _pointer()
        source = _c_string(_source(unit, [*headers, *forced_headers]), "the source")
        standard = _standard_headers(unit)
        self._call(
            "CreateProgram",
            ctypes.byref(program),
            source,
            b"usmrt_unit.cu",  # hiprtc names a file after it, so the user's goes in a #line
            len(standard),
            _c_strings(standard.values(), "a header"),
            _c_strings(standard, "a header's name"),
        )
        try:
            for expression in expressions.values():
                self._call("AddNameExpression", program, _c_string(expression, "a name"))
            texts = _c_strings(options, "an option")
            status = self._functions["CompileProgram"](program, len(texts), texts)
            log = self._read(program, "GetProgramLog").rstrip(b"\0").decode(errors="replace")
            if status:
                raise CompileError(f"{unit.file_name} did not compile: {self._name(status)}", log)
            code = self._read(program, "Get{code}")
            if not code:
                raise CompileError(f"the options {list(unit.options)} leave no device code", log)
            found = {name: self._symbol(program, text) for name, text in expressions.items()}
            for kernel in unit.kernels:
                if not found[kernel.name]:
                    raise CompileError(f"{self._prefix} gave no symbol for {kernel.name!r}", log)
            return Image(code, {name: symbol for name, symbol in found.items() if symbol}, log)
        finally:
            self._functions["DestroyProgram"](ctypes.byref(program))

    def _symbol(self, program: Any, expression: str) -> str:
        symbol = _text()
        name = _c_string(expression, "a name")
        status = self._functions["GetLoweredName"](program, name, ctypes.byref(symbol))
        return symbol.value.decode() if symbol.value and not status else ""

    def _read(self, program: Any, getter: str) -> bytes:
        size = ctypes.c_size_t()
        self._call(getter + "Size", program, ctypes.byref(size))
        contents = ctypes.create_string_buffer(size.value + 1)
        if size.value:
            self._call(getter, program, contents)
        return contents.raw[: size.value]

    def _call(self, name: str, *arguments: Any) -> None:
        status = self._functions[name](*arguments)
        if status:
            raise CompileError(f"{self._prefix}{name} returned {self._name(status)}")

    def _name(self, status: int) -> str:
        name: bytes | None = self._functions["GetErrorString"](status)
        return name.decode() if name else f"status {status}"


def include_options(unit: Unit, platform: str, vendor_dirs: Sequence[Path]) -> list[str]:
    """The user's headers hide usmrt's, which hide the vendor's."""
    folders = (*unit.include_dirs, HEADERS / platform, HEADERS / "common", *vendor_dirs)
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
    files = [Path(__file__), Path(__file__).parent / platform / "toolchain.py"]
    for folder in (platform, "common"):
        files += sorted((HEADERS / folder).rglob("*"))
    digest = hashlib.sha256()
    for file in filter(Path.is_file, files):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _standard_headers(unit: Unit) -> dict[str, str]:
    return {
        name: f"#include <usmrt/{ours}>\n" if ours else "\n"
        for name, ours in _STANDARD_HEADERS.items()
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


def _c_strings(texts: Collection[str], what: str) -> Any:
    return (_text * len(texts))(*(_c_string(text, what) for text in texts))


def _c_string(text: str, what: str) -> bytes:
    if "\0" in text:
        raise CompileError(f"{what} holds a null character, at index {text.index(chr(0))}")
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise CompileError(f"{what} is not valid text: {error}") from None
