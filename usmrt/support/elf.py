"""The sections, symbols and notes of a 64-bit, little-endian ELF file."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ..errors import ArgumentError

MAGIC = b"\x7fELF"
HEADER_BYTES = 64
OBJECT, FUNCTION, THREAD_LOCAL = 1, 2, 6  # kinds of symbol
SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")

_SYMBOL_TABLE, _NOTE, _NO_BITS, _DYNAMIC_SYMBOLS = 2, 7, 8, 11
_WRITABLE, _ALLOCATED = 1, 2
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SYMBOL = struct.Struct("<IBBHQQ")


class Section(NamedTuple):
    name_offset: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int

    @property
    def is_zero_filled(self) -> bool:
        return self.kind == _NO_BITS

    @property
    def is_writable(self) -> bool:
        return bool(self.flags & _WRITABLE)

    @property
    def is_loaded(self) -> bool:
        return bool(self.flags & _ALLOCATED)


class Symbol(NamedTuple):
    name: str
    kind: int
    other: int
    section: int  # 0 if the file does not define it
    value: int
    size: int


class Elf:
    """Raises ArgumentError unless all that its headers refer to is there."""

    def __init__(self, data: bytes) -> None:
        header = piece(data, 0, HEADER_BYTES, "its header")
        if not header.startswith(MAGIC + b"\2\1"):
            raise ArgumentError("the code object is not a 64-bit, little-endian ELF file")
        self.data = data
        self.abi_version = header[8]
        self.machine, segments_at, self._sections_at, self.flags = struct.unpack_from(
            "<H12xQQI", header, 18
        )
        segment_count, section_count, self._names = struct.unpack_from("<H2xHH", header, 56)
        table = piece(data, segments_at, segment_count * _SEGMENT.size, "its table of segments")
        for _, _, offset, _, _, size, *_ in _SEGMENT.iter_unpack(table):
            piece(data, offset, size, "a segment")
        size = section_count * SECTION_HEADER.size
        table = piece(data, self._sections_at, size, "its table of sections")
        self.sections = [Section(*fields) for fields in SECTION_HEADER.iter_unpack(table)]
        for section in self.sections:
            self.contents(section)

    @cached_property
    def symbols(self) -> list[Symbol]:
        """In the order of their table. A stripped file has only the dynamic ones."""
        return self._symbols_in(_SYMBOL_TABLE) or self.dynamic_symbols

    @cached_property
    def dynamic_symbols(self) -> list[Symbol]:
        return self._symbols_in(_DYNAMIC_SYMBOLS)

    @cached_property
    def sections_by_name(self) -> dict[str, Section]:
        names = self.contents(self.sections[self._names])
        return {_text(names, section.name_offset): section for section in self.sections}

    @property
    def definitions(self) -> list[Symbol]:
        return [symbol for symbol in self.symbols if symbol.section]

    @property
    def mapped_bytes(self) -> int:
        return max(each.address + each.size for each in self.sections if each.is_loaded)

    def symbol_named(self, name: str) -> Symbol | None:
        return self._symbols_by_name.get(name)

    def contents(self, section: Section) -> bytes:
        """A zero-filled section has none in the file."""
        if section.is_zero_filled:
            return b""
        return piece(self.data, section.offset, section.size, "a section")

    def functions(self) -> Iterator[tuple[str, bytes]]:
        """Each one's name and machine code."""
        for symbol in self.definitions:
            if symbol.kind == FUNCTION and symbol.section < len(self.sections):
                section = self.sections[symbol.section]
                start = section.offset + symbol.value - section.address
                yield symbol.name, self.data[start : start + symbol.size]

    def notes(self, owner: bytes, wanted_type: int) -> Iterator[bytes]:
        for notes in [self.contents(each) for each in self.sections if each.kind == _NOTE]:
            at = 0
            while at < len(notes):
                name_size, size, note_type = struct.unpack_from("<III", notes, at)
                start = at + 12 + name_size + -name_size % 4
                if note_type == wanted_type and notes[at + 12 : start].rstrip(b"\0") == owner:
                    yield piece(notes, start, size, "a note")
                at = start + size + -size % 4

    @cached_property
    def _symbols_by_name(self) -> dict[str, Symbol]:
        return {symbol.name: symbol for symbol in self.symbols}

    def _symbols_in(self, kind: int) -> list[Symbol]:
        for table in self.sections:
            if table.kind == kind:
                names = self.contents(self.sections[table.link])
                return [
                    Symbol(_text(names, name), info & 15, *rest)
                    for name, info, *rest in _SYMBOL.iter_unpack(self.contents(table))
                ]
        return []


def _text(strings: bytes, offset: int) -> str:
    return strings[offset : strings.index(0, offset)].decode(errors="replace")


def piece(data: bytes, offset: int, size: int, what: str) -> bytes:
    if offset + size > len(data):
        raise ArgumentError(
            f"the code object is cut short: {what} ends at byte {offset + size:,}, and there "
            f"are {len(data):,}"
        )
    return data[offset : offset + size]
