"""The client's memory and functions, by address."""

from __future__ import annotations

import array
import ctypes
from collections.abc import Sequence
from typing import Any

import cffi
import numpy as np
import numpy.typing as npt

NDArray = npt.NDArray[Any]

ffi = cffi.FFI()


def read(address: int, nbytes: int) -> bytes:
    return bytes(_buffer(address, nbytes))


def write(address: int, data: bytes) -> None:
    ctypes.memmove(address, data, len(data))


def text(address: int) -> str:
    return ctypes.string_at(address).decode(errors="surrogateescape") if address else ""


def c_string(value: str) -> bytes:
    return value.encode(errors="backslashreplace") + b"\0"


def words(address: int, count: int) -> list[int]:
    """An array of pointers, handles or `size_t`."""
    return array.array("Q", read(address, 8 * count)).tolist()


def write_words(address: int, values: Sequence[int]) -> None:
    """Like the two below, does nothing for null: most outputs are optional."""
    if address:
        write(address, array.array("Q", values).tobytes())


def write_word(address: int, value: int) -> None:
    if address:
        ctypes.c_uint64.from_address(address).value = value


def write_uint32(address: int, value: int) -> None:
    if address:
        ctypes.c_uint32.from_address(address).value = value


def rows(address: int, width: int, height: int, pitch: int) -> NDArray:
    """A view of pitched bytes."""
    memory = _buffer(address, (height - 1) * pitch + width)
    return np.ndarray((height, width), np.uint8, memory, 0, (pitch, 1))


def call(function: int, *arguments: int) -> None:
    """Calls back a function of integers and pointers. It runs without the GIL."""
    ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * len(arguments))(function)(*arguments)


def _buffer(address: int, nbytes: int) -> memoryview:
    return memoryview(ffi.buffer(ffi.cast("char *", address), nbytes))
