"""What a C++ symbol says of a kernel: its name, and its parameters' types."""

from __future__ import annotations

import ctypes
import functools
import re
from typing import Any, NamedTuple

from ...errors import DeviceError

_PLAIN_TYPES = re.compile(r"[\w:<>,*&\[\]() -]*", re.ASCII)  # such text stays one declaration
_HIP_VECTOR = re.compile(r"HIP_vector_type<(unsigned )?(long long|\w+), (\d)u?>")


class Demangled(NamedTuple):
    name: str
    parameters: str | None  # None for a variable, and for extern "C"


def demangle(symbol: str) -> Demangled:
    text = _demangled(symbol).replace("(anonymous namespace)::", "")
    if not text.endswith(")"):
        return Demangled(text, None)
    depth = 0
    for start in reversed(range(len(text))):
        depth += (text[start] == ")") - (text[start] == "(")
        if not depth:
            break
    # Only a template's symbol has the return type.
    name, parameters = text[:start].removeprefix("void "), text[start + 1 : -1]
    if not _PLAIN_TYPES.fullmatch(parameters):
        return Demangled(name, None)
    return Demangled(name, _HIP_VECTOR.sub(_vector_name, parameters))


def _vector_name(match: re.Match[str]) -> str:
    return f"{'u' if match[1] else ''}{match[2].replace(' ', '')}{match[3]}"


def _demangled(symbol: str) -> str:
    if not symbol.startswith("_Z"):
        return symbol
    demangler, free = _cxx_runtime()
    status = ctypes.c_int()
    address = demangler(symbol.encode(), None, None, ctypes.byref(status))
    if not address:
        return symbol
    try:
        return ctypes.string_at(address).decode(errors="replace")
    finally:
        free(address)


@functools.cache
def _cxx_runtime() -> tuple[Any, Any]:
    try:
        demangler = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except OSError as error:
        raise DeviceError(f"libstdc++ is needed to read C++ symbols: {error}") from None
    demangler.restype = ctypes.c_void_p
    free = ctypes.CDLL(None).free
    free.argtypes, free.restype = (ctypes.c_void_p,), None
    return demangler, free
