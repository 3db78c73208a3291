"""Which source line each instruction came from: a reader for DWARF 4's .debug_line."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

_NEWEST_VERSION = 4  # the toolchain asks for it; newer tables belong to start-up code
_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE = range(5)
_CONST_ADD_PC, _FIXED_ADVANCE_PC = 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2


class Row(NamedTuple):
    """Holds from `address` to the next row's."""

    address: int
    file: str
    line: int


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.position = 0

    def __bool__(self) -> bool:
        return self.position < len(self._data)

    def take(self, count: int) -> bytes:
        self.position += count
        return self._data[self.position - count : self.position]

    def fixed(self, size: int, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), "little", signed=signed)

    def variable(self, signed: bool = False) -> int:
        value = shift = 0
        while True:
            byte = self.fixed(1)
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value - (1 << shift) if signed and byte & 0x40 else value

    def string(self) -> str:
        length = self._data.index(0, self.position) - self.position
        return os.fsdecode(self.take(length + 1)[:-1])


def read_sequences(debug_line: bytes) -> Iterator[list[Row]]:
    """Each run of contiguous code. Its last row only marks the end."""
    section = _Reader(debug_line)
    while section:
        unit = _Reader(section.take(section.fixed(4)))
        if unit.fixed(2) == _NEWEST_VERSION:
            header = _Reader(unit.take(unit.fixed(4)))
            yield from _run_program(header, unit)


def _read_files(header: _Reader) -> list[str]:
    folders = ["", *iter(header.string, "")]
    files = [""]
    while name := header.string():
        files.append(os.path.join(folders[header.variable()], name))
        header.variable()  # its time
        header.variable()  # its size
    return files


def _run_program(header: _Reader, program: _Reader) -> Iterator[list[Row]]:
    instruction_size = header.fixed(1)
    header.take(2)  # operations per instruction, and the default of is_stmt
    line_base, line_range = header.fixed(1, signed=True), header.fixed(1)
    first_special = header.fixed(1)
    operand_counts = header.take(first_special - 1)
    files = _read_files(header)

    rows: list[Row] = []
    address, file, line = 0, 1, 1
    while program:
        opcode = program.fixed(1)
        if opcode >= first_special:
            steps, line_step = divmod(opcode - first_special, line_range)
            address += steps * instruction_size
            line += line_base + line_step
            rows.append(Row(address, files[file], line))
        elif opcode == _EXTENDED:
            operation = program.take(program.variable())
            if operation[0] == _SET_ADDRESS:
                address = int.from_bytes(operation[1:], "little")
            elif operation[0] == _END_SEQUENCE:
                yield [*rows, Row(address, "", 0)]
                rows = []
                address, file, line = 0, 1, 1
        elif opcode == _COPY:
            rows.append(Row(address, files[file], line))
        elif opcode == _ADVANCE_PC:
            address += program.variable() * instruction_size
        elif opcode == _ADVANCE_LINE:
            line += program.variable(signed=True)
        elif opcode == _SET_FILE:
            file = program.variable()
        elif opcode == _CONST_ADD_PC:
            address += (255 - first_special) // line_range * instruction_size
        elif opcode == _FIXED_ADVANCE_PC:
            address += program.fixed(2)
        else:
            for _ in range(operand_counts[opcode - 1]):
                program.variable()
