"""What the compiler made of a program, before it is linked."""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from ...support.elf import SECTION_HEADER, Elf, Symbol

_RELOCATIONS = 4
_RELOCATION = struct.Struct("<QIIq")


class ObjectFile(Elf):
    """It has a section for each function and variable."""

    def integer(self, symbol: Symbol) -> int:
        """The value of a constant."""
        contents = self.contents(self.sections[symbol.section])
        return int.from_bytes(contents[symbol.value : symbol.value + symbol.size], "little")

    def pointee(self, symbol: Symbol, offset: int = 0) -> int | None:
        """The section that a pointer inside a variable points into."""
        return self._references[symbol.section].get(symbol.value + offset)

    def reachable(self, root: int) -> set[int]:
        """The sections that a section refers to, at any depth, and itself."""
        found, unvisited = {root}, [root]
        while unvisited:
            new = set(self._references[unvisited.pop()].values()) - found
            found |= new
            unvisited += new
        return found

    def pad_sections(self, gaps: Mapping[int, int]) -> None:
        """Makes sections longer, so that the linker leaves so many bytes after each."""
        data = bytearray(self.data)
        for index, nbytes in gaps.items():
            section = self.sections[index]
            padded = section._replace(size=section.size + nbytes)
            if not section.is_zero_filled:
                data += bytes(-len(data) % max(1, section.alignment))
                padded = padded._replace(offset=len(data))
                data += self.contents(section) + bytes(nbytes)
            self.sections[index] = padded
            SECTION_HEADER.pack_into(data, self._sections_at + index * SECTION_HEADER.size, *padded)
        self.data = bytes(data)

    @cached_property
    def _references(self) -> dict[int, dict[int, int]]:
        """Section -> offset in it -> the section referred to from there."""
        references: dict[int, dict[int, int]] = defaultdict(dict)
        for table in self.sections:
            if table.kind == _RELOCATIONS and self.sections[table.info].is_loaded:
                for offset, _, symbol, _ in _RELOCATION.iter_unpack(self.contents(table)):
                    if symbol:
                        references[table.info][offset] = self.symbols[symbol].section
        return references
