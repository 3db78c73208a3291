"""C++ symbols as text."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

from ..errors import DeviceError


def demangled(symbol: str) -> str:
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
