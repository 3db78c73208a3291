"""Just enough of 64-bit little-endian ELF to see what the compiler made of a program."""

from __future__ import annotations

import struct
from collections import defaultdict
from typing import NamedTuple

_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QIIq")

_SYMBOL_TABLE, _RELOCATIONS, _NO_BITS = 2, 4, 8
_WRITABLE, _ALLOCATED = 1, 2
OBJECT, FUNCTION, THREAD_LOCAL = 1, 2, 6  # kinds of symbol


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


class Symbol(NamedTuple):
    name: str
    kind: int
    section: int
    value: int
    size: int


class Elf:
    """An object file or a shared library. Raises ValueError for anything else."""

    def __init__(self, data: bytes) -> None:
        if not data.startswith(b"\x7fELF\x02\x01"):
            raise ValueError("it is not a 64-bit little-endian ELF file")
        self.data = bytearray(data)
        (self._table,) = struct.unpack_from("<Q", data, 40)
        count, self._names = struct.unpack_from("<HH", data, 60)
        table = data[self._table : self._table + count * _SECTION.size]
        self.sections = [Section(*fields) for fields in _SECTION.iter_unpack(table)]
        self.symbols = self._read_symbols()
        self._by_name = {symbol.name: symbol for symbol in self.symbols}
        self._references = self._read_references()

    @property
    def mapped_bytes(self) -> int:
        loaded = (section for section in self.sections if section.flags & _ALLOCATED)
        return max(section.address + section.size for section in loaded)

    def contents(self, section: Section) -> bytes:
        if section.is_zero_filled:
            return bytes(section.size)
        return bytes(self.data[section.offset : section.offset + section.size])

    def section_named(self, name: str) -> Section | None:
        names = self.sections[self._names]
        found = (item for item in self.sections if self._string(names, item.name_offset) == name)
        return next(found, None)

    def symbol_named(self, name: str) -> Symbol | None:
        return self._by_name.get(name)

    def integer(self, symbol: Symbol) -> int:
        """The value of a constant in an object file."""
        contents = self.contents(self.sections[symbol.section])
        return int.from_bytes(contents[symbol.value : symbol.value + symbol.size], "little")

    def pointee(self, symbol: Symbol, offset: int = 0) -> int | None:
        """The section that a pointer inside an object file's variable points into."""
        return self._references[symbol.section].get(symbol.value + offset)

    def reachable(self, root: int) -> set[int]:
        """The sections that an object file's section refers to, at any depth, and itself."""
        found, unvisited = {root}, [root]
        while unvisited:
            new = set(self._references[unvisited.pop()].values()) - found
            found |= new
            unvisited += new
        return found

    def pad_section(self, index: int, nbytes: int) -> None:
        """Makes a section of an object file longer, so that the linker leaves a gap after it."""
        section = self.sections[index]
        padded = section._replace(size=section.size + nbytes)
        if not section.is_zero_filled:
            self.data += bytes(-len(self.data) % max(1, section.alignment))
            padded = padded._replace(offset=len(self.data))
            self.data += self.contents(section) + bytes(nbytes)
        self.sections[index] = padded
        _SECTION.pack_into(self.data, self._table + index * _SECTION.size, *padded)

    def _string(self, strings: Section, offset: int) -> str:
        start = strings.offset + offset
        return self.data[start : self.data.index(0, start)].decode(errors="replace")

    def _read_symbols(self) -> list[Symbol]:
        return [
            Symbol(self._string(self.sections[table.link], name), info & 15, section, value, size)
            for table in self.sections
            if table.kind == _SYMBOL_TABLE
            for name, info, _, section, value, size in _SYMBOL.iter_unpack(self.contents(table))
        ]

    def _read_references(self) -> dict[int, dict[int, int]]:
        """Section -> offset in it -> the section referred to from there."""
        references: dict[int, dict[int, int]] = defaultdict(dict)
        for table in self.sections:
            is_static = table.kind == _RELOCATIONS and not table.flags & _ALLOCATED
            if is_static and self.sections[table.info].flags & _ALLOCATED:
                for offset, _, symbol, _ in _RELOCATION.iter_unpack(self.contents(table)):
                    if symbol:
                        references[table.info][offset] = self.symbols[symbol].section
        return references
