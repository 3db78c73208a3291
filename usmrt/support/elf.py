"""The sections, symbols and notes of a 64-bit, little-endian ELF file."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from ..errors import ArgumentError

OBJECT, FUNCTION = 1, 2

_SYMBOL_TABLES, _NOTE, _NO_BITS = (2, 11), 7, 8
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SYMBOL = struct.Struct("<IBBHQQ")


class Symbol(NamedTuple):
    name: str
    kind: int
    other: int
    size: int


class Elf:
    """Raises ArgumentError unless all that its headers refer to is there."""

    def __init__(self, data: bytes) -> None:
        header = piece(data, 0, 64, "its header")
        if header[4:6] != b"\2\1":
            raise ArgumentError("the code object is not a 64-bit, little-endian ELF file")
        self.data = data
        self.abi_version = header[8]
        self.machine, segments_at, sections_at, self.flags = struct.unpack_from(
            "<H12xQQI", header, 18
        )
        segment_count, section_count, names_index = struct.unpack_from("<H2xHH", header, 56)
        table = piece(data, segments_at, segment_count * _SEGMENT.size, "its table of segments")
        for _, _, offset, _, _, size, *_ in _SEGMENT.iter_unpack(table):
            piece(data, offset, size, "a segment")
        table = piece(data, sections_at, section_count * _SECTION.size, "its table of sections")
        self._sections = [
            (name, kind, link, b"" if kind == _NO_BITS else piece(data, at, size, "a section"))
            for name, kind, _, _, at, size, link, *_ in _SECTION.iter_unpack(table)
        ]
        self._addresses = [entry[3] for entry in _SECTION.iter_unpack(table)]
        names = self._sections[names_index][3]
        self.sections = {_text(names, name): contents for name, _, _, contents in self._sections}

    def symbols(self) -> Iterator[Symbol]:
        """Those that the file defines."""
        return (symbol for symbol, _, _ in self._definitions())

    def functions(self) -> Iterator[tuple[str, bytes]]:
        """Each one's name and machine code."""
        for symbol, section, address in set(self._definitions()):
            if symbol.kind == FUNCTION and section < len(self._sections):
                start = address - self._addresses[section]
                yield symbol.name, self._sections[section][3][start : start + symbol.size]

    def _definitions(self) -> Iterator[tuple[Symbol, int, int]]:
        """Each symbol with its section and its address."""
        for _, kind, link, table in self._sections:
            entries = _SYMBOL.iter_unpack(table) if kind in _SYMBOL_TABLES else ()
            for name, info, other, section, address, size in entries:
                if section:
                    text = _text(self._sections[link][3], name)
                    yield Symbol(text, info & 15, other, size), section, address

    def notes(self, owner: bytes, wanted_type: int) -> Iterator[bytes]:
        for _, kind, _, notes in self._sections:
            at = 0
            while kind == _NOTE and at < len(notes):
                name_size, size, note_type = struct.unpack_from("<III", notes, at)
                start = at + 12 + name_size + -name_size % 4
                if note_type == wanted_type and notes[at + 12 : start].rstrip(b"\0") == owner:
                    yield piece(notes, start, size, "a note")
                at = start + size + -size % 4


def _text(strings: bytes, offset: int) -> str:
    return strings[offset : strings.index(0, offset)].decode(errors="replace")


def piece(data: bytes, offset: int, size: int, what: str) -> bytes:
    if offset + size > len(data):
        raise ArgumentError(
            f"the code object is cut short: {what} ends at byte {offset + size:,}, and there "
            f"are {len(data):,}"
        )
    return data[offset : offset + size]
