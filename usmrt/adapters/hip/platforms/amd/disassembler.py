"""Machine code as text, from the comgr library that AMD's runtime brings."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from typing import Any

from .....support.elf import Elf
from . import locations

_size, _pointer = ctypes.c_uint64, ctypes.c_void_p
_Read = ctypes.CFUNCTYPE(_size, _size, _pointer, _size, _pointer)
_Print = ctypes.CFUNCTYPE(None, ctypes.c_char_p, _pointer)
_Annotate = ctypes.CFUNCTYPE(None, _size, _pointer)


class Disassembler:
    """For one thread, and one piece of code. Raises OSError if comgr is missing or refuses."""

    def __init__(self, processor: str, code: bytes) -> None:
        self._code = code
        self._text = ""
        self._callbacks = _Read(self._read), _Print(self._print), _Annotate(lambda *_: None)
        self._handle = _size()
        isa = f"amdgcn-amd-amdhsa--{processor}".encode()
        create = _comgr().amd_comgr_create_disassembly_info
        if create(isa, *self._callbacks, ctypes.byref(self._handle)):
            raise OSError(f"comgr cannot disassemble code for {processor}")

    def at(self, offset: int) -> tuple[str, int]:
        """An instruction's text and size. Bytes that are no instruction have no text."""
        size = _size()
        decode = _comgr().amd_comgr_disassemble_instruction
        if decode(self._handle, _size(offset), None, ctypes.byref(size)):
            return "", 4
        return self._text, size.value

    def close(self) -> None:
        _comgr().amd_comgr_destroy_disassembly_info(self._handle)

    def _read(self, offset: int, destination: int, size: int, _: Any) -> int:
        piece = self._code[offset : offset + size]
        ctypes.memmove(destination, piece, len(piece))
        return len(piece)

    def _print(self, text: bytes, _: Any) -> None:
        self._text = text.decode().strip()


def instructions(processor: str, body: bytes) -> Iterator[tuple[int, str]]:
    """Each one's offset and text."""
    with closing(Disassembler(processor, body)) as disassembler:
        offset = 0
        while offset < len(body):
            text, size = disassembler.at(offset)
            yield offset, text or ".bytes " + body[offset : offset + size].hex()
            offset += size


def listing(processor: str, code: bytes) -> Iterator[str]:
    """The lines of every function in a code object, each with its offset for branches to name."""
    for name, body in sorted(Elf(code).functions()):
        yield f"{name}:"
        yield from (f"{offset:8x}:  {text}" for offset, text in instructions(processor, body))
        yield ""


@cache
def _comgr() -> ctypes.CDLL:
    path = locations.loaded("libamd_comgr")
    if path is None:
        raise OSError("AMD's runtime has not loaded libamd_comgr")
    return ctypes.CDLL(path)
