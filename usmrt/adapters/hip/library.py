"""Opening shared libraries, with a record of each place that was tried."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable


class Library:
    """A shared library, which stays loaded for the life of the process. Raises OSError."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        self._handle = ctypes.CDLL(self.path)

    def address(self, symbol: str) -> int | None:
        try:
            return ctypes.cast(self._handle[symbol], ctypes.c_void_p).value
        except AttributeError:
            return None

    def file(self, symbol: str) -> str:
        """Where the loader found the library, which `path` may give by name alone."""
        found = (ctypes.c_char_p * 4)()  # a Dl_info: its first member is the file's name
        address = ctypes.c_void_p(self.address(symbol))
        if address and ctypes.CDLL(None).dladdr(address, found) and found[0]:
            return os.path.abspath(os.fsdecode(found[0]))
        return self.path


def open_first(candidates: Iterable[str], searched: list[str]) -> Library | None:
    """The first candidate that loads. Each failure is added to `searched`."""
    for candidate in candidates:
        try:
            return Library(candidate)
        except OSError as error:
            searched.append(f"{candidate}: {str(error).removeprefix(candidate + ': ')}")
    return None
