"""The functions of a code object, and which of them a kernel may call."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from .....support.elf import FUNCTION, Elf
from .disassembler import instructions

_EXECUTABLE = 4  # a section's flag
_PADDING = re.compile(rb"(?:\0\0(?:\0\0|\x80\xbf|\x9f\xbf))*")  # zeros, s_nop and s_code_end
_RETURN = "s_setpc_b64 s[30:31]"
_CALL = re.compile(r"s_(swappc|setpc|call)_b64")
_BRANCH = re.compile(r"s_(branch|cbranch_\w+) (-?\d+)$")
_SCALAR_REGISTERS = re.compile(r"\bs\[?(\d+)(?::(\d+))?")
# The three instructions with which LLVM puts a function's address in a pair of registers.
_ADDRESS = re.compile(
    r"s_getpc_b64 (s\[(\d+):(\d+)\]);s_add_u32 s\2, s\2, (-?\d+|0x\w+);s_addc_u32 s\3, s\3, (0|-1)"
)


class Function(NamedTuple):
    name: str  # empty for code that no symbol covers
    address: int
    body: bytes
    is_kernel: bool


@lru_cache(maxsize=4)  # each of a module's kernels asks
def functions(code: bytes) -> list[Function]:
    """All of its machine code. Symbols may have been stripped, and in assembly may have no size."""
    elf = Elf(code)
    kernels = {symbol.name[:-3] for symbol in elf.definitions if symbol.name.endswith(".kd")}
    found = []
    for index, section in enumerate(elf.sections):
        if not section.flags & _EXECUTABLE:
            continue
        text, base = elf.contents(section), section.address
        symbols = [
            symbol
            for symbol in elf.definitions
            if symbol.section == index and (symbol.kind == FUNCTION or symbol.name in kernels)
        ]
        starts = sorted({base, base + len(text), *(symbol.value for symbol in symbols)})
        limits = dict(pairwise(starts))
        unnamed = {start: start for start in limits}
        for symbol in symbols:
            start = symbol.value
            end = unnamed[start] = start + symbol.size if symbol.size else limits.get(start, start)
            body = text[start - base : end - base]
            found.append(Function(symbol.name, start, body, symbol.name in kernels))
        for start, limit in limits.items():
            body = text[unnamed[start] - base : limit - base]
            if not _PADDING.fullmatch(body):
                found.append(Function("", unnamed[start], body, False))
    return found


def reached(processor: str, kernel: Function, others: list[Function]) -> list[Function]:
    """The kernel, and those of the others that it may call: all, if any call cannot be followed."""
    found = [kernel]
    for caller in found:
        for target in _targets(processor, caller):
            if target is not None and _holds(caller, target):
                continue
            callees = [each for each in others if target is not None and _holds(each, target)]
            if not callees:
                return [kernel, *others]
            found += [each for each in callees if each not in found]
    return found


def _holds(function: Function, address: int) -> bool:
    return 0 <= address - function.address < len(function.body)


def _targets(processor: str, function: Function) -> Iterator[int | None]:
    """The address of each branch and call, or None where the code before it does not show one."""
    code = list(instructions(processor, function.body))
    labels = {
        offset + 4 + 4 * ((int(branch[2]) + 2**15) % 2**16 - 2**15)  # a signed count of words
        for offset, text in code
        if (branch := _BRANCH.match(text))
    }
    yield from (function.address + label for label in labels)
    for index, (_, text) in enumerate(code):
        if _CALL.match(text) and (function.is_kernel or text != _RETURN):
            target = _callee(code, index, labels)
            yield None if target is None else function.address + target


def _callee(code: list[tuple[int, str]], call: int, labels: set[int]) -> int | None:
    """As an offset, if the only way to the call leads through the making of its address."""
    pair = code[call][1].rpartition(" ")[2]
    registers = _registers(pair)
    for index in range(call, 2, -1):
        if code[index][0] in labels:
            return None
        before = code[index - 1][1]
        if registers & _registers(before) or _CALL.match(before):
            offsets, texts = zip(*code[index - 3 : index], strict=True)
            address = _ADDRESS.fullmatch(";".join(texts))
            if address is None or address[1] != pair or labels.intersection(offsets[1:]):
                return None
            return int(offsets[1]) + int(address[4], 0) % 2**32 + (int(address[5]) << 32)
    return None


def _registers(text: str) -> set[int]:
    spans = _SCALAR_REGISTERS.findall(text)
    return {number for low, high in spans for number in range(int(low), int(high or low) + 1)}
