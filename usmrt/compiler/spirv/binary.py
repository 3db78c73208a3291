"""One module's words, checked for structure and indexed. Nothing is decoded until it is used."""

from __future__ import annotations

import array
import hashlib
from collections import defaultdict
from collections.abc import Sequence

from .grammar import FORMS, HINTS, UNSERVED, Decoration
from .refusals import WRONG_OPERANDS, Malformed, Unserved, wrong_operands

_MAGIC = b"\x03\x02\x23\x07"
_HEADER_WORDS = 5
_NEWEST_VERSION = (1, 6)
_KERNEL_MODEL = 6
_PHYSICAL_64 = 2
_NAME, _FUNCTION, _FUNCTION_END, _VARIABLE = 5, 54, 56, 59
_KNOWN = frozenset([*FORMS, *HINTS, *UNSERVED])
_IMPORT = 1


def is_spirv(data: bytes) -> bool:
    return data[:4] in (_MAGIC, _MAGIC[::-1])


def read_text(words: Sequence[int]) -> tuple[str, Sequence[int]]:
    """A literal string, and the words that follow it."""
    data = array.array("I", words).tobytes()
    length = data.index(0)
    return data[:length].decode(errors="replace"), words[length // 4 + 1 :]


class Binary:
    """Positions are in words."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.digest = hashlib.sha256(data).hexdigest()
        self.words = _words(data)
        self.positions: dict[int, int] = {}  # of functions, and of all that is outside them
        self.decorations: dict[int, dict[int, list[Sequence[int]]]] = defaultdict(dict)
        self.entry_points: dict[str, int] = {}
        self.modes: dict[int, dict[int, Sequence[int]]] = defaultdict(dict)
        self.exports: dict[str, int] = {}
        self.link_names: dict[int, str] = {}
        self.imports: set[int] = set()
        self.host_names: dict[int, str] = {}  # of the globals that the host may read or write
        self.strings: dict[int, str] = {}  # file names, and the names of instruction sets
        self._name_positions: dict[int, int] = {}
        self._has_memory_model = False
        self._index()
        self._check_whole()

    def operands(self, position: int) -> list[int]:
        """All that follows the instruction's first word."""
        return self.words[position + 1 : position + (self.words[position] >> 16)].tolist()

    def name(self, number: int) -> str:
        """The name that it is linked by, or else that which it had in the source."""
        if number in self.link_names or number not in self._name_positions:
            return self.link_names.get(number, "")
        return read_text(self.operands(self._name_positions[number])[1:])[0]

    def is_variable(self, number: int) -> bool:
        return number in self.positions and self.words[self.positions[number]] & 0xFFFF == _VARIABLE

    def _index(self) -> None:
        words, position, is_in_function = self.words, _HEADER_WORDS, False
        end = len(words)
        while position < end:
            length, opcode = divmod(words[position], 1 << 16)
            if opcode not in _KNOWN:
                raise Malformed(f"unknown instruction {opcode} at byte {4 * position:,}")
            if not 0 < length <= end - position:
                name = FORMS[opcode].name if opcode in FORMS else HINTS.get(opcode, opcode)
                raise Malformed(
                    f"Op{name} at byte {4 * position:,} has {length} words, and the module has "
                    f"{end - position} left: it is truncated"
                )
            if not is_in_function:
                if opcode in FORMS:
                    self._note(opcode, position)
                elif opcode == _NAME and length > 2:
                    self._name_positions[words[position + 1]] = position
                elif opcode in UNSERVED:  # a type or a constant: its id is one of the first two
                    for word in self.operands(position)[:2]:
                        self.positions.setdefault(word, position)
                is_in_function = opcode == _FUNCTION
            elif opcode == _FUNCTION_END:
                is_in_function = False
            position += length
        if is_in_function:
            raise Malformed("the last function has no OpFunctionEnd: the module is truncated")

    def _note(self, opcode: int, position: int) -> None:
        form, operands = FORMS[opcode], self.operands(position)
        try:
            if form.has_result:
                self.positions[operands[form.has_type]] = position
            match form.name:
                case "Decorate":
                    self._decorate(operands[0], operands[1], operands[2:])
                case "GroupDecorate":
                    for kind, values in list(self.decorations[operands[0]].items()):
                        for target in set(operands[1:]) - {operands[0]}:
                            self.decorations[target].setdefault(kind, []).extend(values[:8])
                case "String" | "ExtInstImport":
                    self.strings[operands[0]] = read_text(operands[1:])[0]
                case "EntryPoint":
                    name = read_text(operands[2:])[0]
                    if operands[0] != _KERNEL_MODEL:
                        raise Unserved(f"{name!r} is a shader, and usmrt runs only kernels")
                    self.entry_points[name] = operands[1]
                case "ExecutionMode" | "ExecutionModeId":
                    self.modes[operands[0]][operands[1]] = operands[2:]
                case "MemoryModel":
                    if operands[0] != _PHYSICAL_64:
                        raise Unserved(
                            f"the module has addressing model {operands[0]}, and usmrt runs only "
                            "kernels with 64-bit pointers (spir64)"
                        )
                    self._has_memory_model = True
        except WRONG_OPERANDS:
            raise wrong_operands(form.name, position) from None

    def _decorate(self, target: int, kind: int, values: Sequence[int]) -> None:
        self.decorations[target].setdefault(kind, []).append(values)
        if kind == Decoration.LINKAGE:
            name, rest = read_text(values)
            self.link_names[target] = name
            if rest[0] == _IMPORT:
                self.imports.add(target)
            else:
                self.exports[name] = target
        elif kind in (Decoration.HOST_ACCESS, Decoration.OLD_HOST_ACCESS):
            self.host_names[target] = read_text(values[1:])[0]

    def _check_whole(self) -> None:
        """A module that is cut between two functions lacks what its header names."""
        if not self._has_memory_model:
            raise Malformed("there is no OpMemoryModel: the module is truncated")
        for name, number in (*self.entry_points.items(), *self.exports.items()):
            if number not in self.positions:
                raise Malformed(f"{name!r} is never defined: the module is truncated")


def _words(data: bytes) -> array.array[int]:
    if not is_spirv(data):
        raise Malformed(f"it begins with {data[:4].hex()!r}, not with the magic number")
    if len(data) % 4 or len(data) < 4 * _HEADER_WORDS:
        raise Malformed(f"{len(data):,} bytes are not a header and whole words: it is truncated")
    words = array.array("I", data)
    if data[:4] != _MAGIC:
        words.byteswap()
    version = (words[1] >> 16, words[1] >> 8 & 0xFF)
    if version > _NEWEST_VERSION:
        raise Unserved("this is SPIR-V {}.{}, and usmrt reads up to 1.6".format(*version))
    return words
