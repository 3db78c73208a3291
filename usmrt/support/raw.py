"""What the engine needs from C: memory by address, and calls through function pointers.

This is the interface, and what runs where nothing could be compiled. raw.pyx is its fast form.
"""

from __future__ import annotations

import ctypes
import struct
import sys
import threading
import time
from functools import partial
from typing import Any, Final

NOT_SMALL: Final = -(2**63) + 1

_REAL_FORMATS = {2: "=e", 4: "=f", 8: "=d"}
_word = ctypes.c_size_t
_Call = ctypes.CFUNCTYPE(ctypes.c_int, *[_word] * 5)
_Launch = ctypes.CFUNCTYPE(ctypes.c_int, _word, *[ctypes.c_uint] * 7, _word, ctypes.c_void_p, _word)
_Wait = ctypes.CFUNCTYPE(ctypes.c_int, _word, ctypes.c_double)


def small(value: Any) -> int:
    """The value if it is exactly an `int` that 64 bits hold, and otherwise NOT_SMALL."""
    return value if type(value) is int and NOT_SMALL < value < 2**63 else NOT_SMALL


def new_bytes(nbytes: int) -> bytearray:
    return bytearray(nbytes)


def put_integer(data: bytearray, at: int, size: int, value: int) -> None:
    data[at : at + size] = value.to_bytes(size, sys.byteorder, signed=value < 0)


def put_real(data: bytearray, at: int, size: int, value: float) -> None:
    """Raises OverflowError for a finite value that does not fit."""
    struct.pack_into(_REAL_FORMATS[size], data, at, value)


def get_word(data: bytearray, at: int) -> int:
    return int.from_bytes(data[at : at + 8], sys.byteorder, signed=True)


def address_of_bytes(data: bytearray) -> int:
    return ctypes.addressof((ctypes.c_char * len(data)).from_buffer(data))


def address_of(array: Any) -> int:
    """Where a NumPy array's first element is."""
    return int(array.ctypes.data)


def is_contiguous(array: Any) -> bool:
    """Whether a NumPy array is in C's order, with no gaps."""
    return bool(array.flags.c_contiguous)


def copy_memory(destination: int, source: int, nbytes: int) -> None:
    """Compiled, a large copy takes several cores: one cannot keep a GPU's bus busy."""
    ctypes.memmove(destination, source, nbytes)


def zero_memory(address: int, nbytes: int) -> None:
    ctypes.memset(address, 0, nbytes)


def exchanged_tensor(table: Any, value: Any) -> tuple[int, int, int, int, int, int] | None:
    """A contiguous array as DLPack's C exchange API describes it, or None.

    That is its address, its count of elements, type code * 256 + bits, its device's type and
    index, and the producer's current stream there. `table` is the API's capsule.
    """
    return None  # the caller then asks through `__dlpack__`


class RecursiveLock:
    """`threading.RLock`, whose methods compiled code can call directly."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def acquire(self) -> None:
        self._lock.acquire()

    def release(self) -> None:
        self._lock.release()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *exception: object) -> None:
        self.release()


class Caller:
    """Calls a driver's C functions with one device current. Each gives a status."""

    def __init__(self, activate: int, activate_argument: int) -> None:
        self._activate = partial(_Call(activate), activate_argument, 0, 0, 0, 0)

    def call(self, function: int, a: int, b: int, c: int, d: int, e: int) -> int:
        """For a function of up to five integers or pointers."""
        return int(self._activate() or _Call(function)(a, b, c, d, e))

    def ask(self, function: int, argument: int, result_is_first: bool) -> tuple[int, int]:
        """For a function of one value and a pointer to its result: the status, and that."""
        result = _word(0)
        pair = (ctypes.addressof(result), argument)
        a, b = pair if result_is_first else pair[::-1]
        return self.call(function, a, b, 0, 0, 0), result.value

    def launch(
        self,
        function: int,
        kernel: int,
        x: int,
        y: int,
        z: int,
        block_x: int,
        block_y: int,
        block_z: int,
        shared: int,
        stream: int,
        arguments: bytearray,
        offsets: tuple[int, ...],
    ) -> int:
        start = address_of_bytes(arguments)
        pointers = (_word * (len(offsets) + 1))(*(start + offset for offset in offsets))
        shape = (x, y, z, block_x, block_y, block_z, shared)
        return int(self._activate() or _Launch(function)(kernel, *shape, stream, pointers, 0))

    def wait(self, function: int, handle: int, seconds: float) -> int:
        """For a function that waits by itself, for at most that long."""
        return int(self._activate() or _Wait(function)(handle, seconds))

    def poll(self, function: int, handle: int, not_ready: int, seconds: float, nap: float) -> int:
        """Asks until the status is another, or the time is up, sleeping `nap` in between."""
        end = time.perf_counter() + seconds
        while (status := self.call(function, handle, 0, 0, 0, 0)) == not_ready:
            if time.perf_counter() >= end:
                break
            time.sleep(nap)
        return status
