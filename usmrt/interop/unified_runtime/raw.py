"""The client's memory and functions, by address."""

from __future__ import annotations

import array
import ctypes
import struct
import sys
from collections.abc import Sequence
from typing import Any

import cffi
import numpy as np
import numpy.typing as npt

NDArray = npt.NDArray[Any]

ffi = cffi.FFI()

# One view of the whole address space, since making one for each access is most of its cost.
_memory = memoryview((ctypes.c_ubyte * (sys.maxsize - 1)).from_address(0)).cast("B")
_WORD, _UINT32 = struct.Struct("Q"), struct.Struct("I")
_FEW_WORDS = [struct.Struct(f"{count}Q") for count in range(16)]


def read(address: int, nbytes: int) -> bytes:
    return _memory[address : address + nbytes].tobytes()


def write(address: int, data: bytes) -> None:
    _memory[address : address + len(data)] = data


def text(address: int) -> str:
    return ctypes.string_at(address).decode(errors="surrogateescape") if address else ""


def c_string(value: str) -> bytes:
    return value.encode(errors="backslashreplace") + b"\0"


def words(address: int, count: int) -> list[int]:
    """An array of pointers, handles or `size_t`."""
    if count < len(_FEW_WORDS):
        return [*_FEW_WORDS[count].unpack_from(_memory, address)]
    return _memory[address : address + 8 * count].cast("Q").tolist()


def write_words(address: int, values: Sequence[int]) -> None:
    """Like the two below, does nothing for null: most outputs are optional."""
    if address:
        write(address, array.array("Q", values).tobytes())


def write_word(address: int, value: int) -> None:
    if address:
        _WORD.pack_into(_memory, address, value)


def write_uint32(address: int, value: int) -> None:
    if address:
        _UINT32.pack_into(_memory, address, value)


def rows(address: int, width: int, height: int, pitch: int) -> NDArray:
    """A view of pitched bytes."""
    memory = _buffer(address, (height - 1) * pitch + width)
    return np.ndarray((height, width), np.uint8, memory, 0, (pitch, 1))


def call(function: int, *arguments: int) -> None:
    """Calls back a function of integers and pointers. It runs without the GIL."""
    ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * len(arguments))(function)(*arguments)


def _buffer(address: int, nbytes: int) -> memoryview:
    return memoryview(ffi.buffer(ffi.cast("char *", address), nbytes))
