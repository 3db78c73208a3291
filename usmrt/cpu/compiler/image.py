"""The bytes that the runtime library loads as a module: a header, a manifest, a shared library.

The manifest is a list of text records, each ended by a NUL, which runtime/module.cpp reads.
It holds what is found by looking at the compiler's output rather than at the source.
"""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import NamedTuple

from . import elf
from .elf import Elf, Symbol
from .generation import RUNNER_PREFIX, function_symbol, kernel_symbol
from .line_table import Row, read_sequences
from .lowering import DYNAMIC_SHARED, LAUNCH_BOUND

IMAGE_MAGIC = b"usmrtcpu-image-4"
MAX_BLOCK_THREADS = 1024
MAX_SHARED_BYTES = 65536

_RUN_BLOCKS, _RUN_THREAD = 0, 8  # offsets in a KernelEntry
_SMALLEST_GAP, _LARGEST_GLOBAL_GAP = 1024, 65536
_BUILTIN = re.compile(r"usmrt_(?!dynamic)\w+|_ZL\d+(threadIdx|blockIdx|blockDim|gridDim)|_ZGV.*")


class _SymbolKind(IntEnum):
    BUILTIN = 0
    SHARED = 1
    DYNAMIC_SHARED = 2
    GLOBAL = 3


class KernelFacts(NamedTuple):
    static_shared: int
    max_block: int
    needs_fibres: bool


def kernel_facts(program: Elf, index: int) -> KernelFacts:
    """`program` is an object file with a section for each function and variable."""
    entry = _required(program, kernel_symbol(index))
    run_thread = program.pointee(entry, _RUN_THREAD)
    assert run_thread is not None
    used = program.reachable(run_thread)
    static_shared = sum(
        symbol.size
        for symbol in program.symbols
        if symbol.section in used and _kind_of(program, symbol) == _SymbolKind.SHARED
    )
    fibres = program.symbol_named("usmrt_fibres")
    runner = program.pointee(entry, _RUN_BLOCKS) or run_thread
    needs_fibres = fibres is not None and fibres.section in program.reachable(runner)
    return KernelFacts(static_shared, _launch_bound(program, index), needs_fibres)


def separate_variables(program: Elf) -> None:
    """Leaves a gap after each variable, so that an access past its end hits no other."""
    sizes = {
        symbol.section: (kind, symbol.size)
        for symbol in program.symbols
        if (kind := _kind_of(program, symbol)) is not None
    }
    for section, (kind, size) in sizes.items():
        gap = min(size, _LARGEST_GLOBAL_GAP) if kind == _SymbolKind.GLOBAL else size
        program.pad_section(section, max(gap, _SMALLEST_GAP))


def kernel_record(index: int, name: str, facts: KernelFacts) -> str:
    numbers = f"{facts.static_shared} {facts.max_block} {facts.needs_fibres:d}"
    return f"kernel {kernel_symbol(index)} {numbers} {name}"


def check_records(program: Elf, library: Elf, is_own_file: Callable[[str], bool]) -> Iterator[str]:
    """Where the variables are, and which line each instruction belongs to."""
    anchor = _required(library, "usmrt_anchor").value
    for symbol in program.symbols:
        kind = _kind_of(program, symbol)
        placed = library.symbol_named(symbol.name)
        if kind is not None and placed is not None:
            offset = placed.value if kind == _SymbolKind.GLOBAL else placed.value - anchor
            yield f"symbol {kind:d} {offset} {symbol.size} {_describe(symbol, kind)}"
    files: dict[str, int] = {}
    for row in _program_rows(library, is_own_file):
        if row.file not in files:
            files[row.file] = len(files)
            yield f"file {row.file}"
        yield f"line {row.address} {files[row.file]} {row.line}"


def pack(library: Elf, check: bool, warp_size: int, records: list[str]) -> bytes:
    records = [f"module {check:d} {warp_size} {library.mapped_bytes}", *records]
    manifest = b"".join(os.fsencode(record) + b"\0" for record in records)
    sizes = struct.pack("<QQ", len(manifest), len(library.data))
    return IMAGE_MAGIC + sizes + manifest + library.data


def _required(file: Elf, name: str) -> Symbol:
    symbol = file.symbol_named(name)
    if symbol is None:
        raise ValueError(f"it has no symbol {name}")
    return symbol


def _kind_of(program: Elf, symbol: Symbol) -> _SymbolKind | None:
    if not symbol.size or not 0 < symbol.section < len(program.sections):
        return None
    is_builtin = _BUILTIN.fullmatch(symbol.name) is not None
    if symbol.kind == elf.THREAD_LOCAL:
        if symbol.name == DYNAMIC_SHARED:
            return _SymbolKind.DYNAMIC_SHARED
        return _SymbolKind.BUILTIN if is_builtin else _SymbolKind.SHARED
    is_writable = program.sections[symbol.section].is_writable
    if symbol.kind == elf.OBJECT and is_writable and not is_builtin and "5usmrt" not in symbol.name:
        return _SymbolKind.GLOBAL
    return None


def _describe(symbol: Symbol, kind: _SymbolKind) -> str:
    if kind == _SymbolKind.DYNAMIC_SHARED:
        return "the launch's dynamic shared memory"
    # A mangled name ends in the variable's own, after its length; a discriminator may follow.
    if symbol.name.startswith("_Z"):
        for match in re.finditer(r"(?=([1-9]\d*)(\D.*))", symbol.name):
            length, rest = int(match[1]), match[2]
            if len(rest) >= length and re.fullmatch(r"E?(_+\d+_?)?", rest[length:]):
                name = rest[:length]
                if RUNNER_PREFIX in symbol.name:
                    name = re.sub(r"_v\d+$", "", name)  # the splitter numbers its variables
                return f"'{name}'"
    return f"'{symbol.name}'"


def _launch_bound(program: Elf, index: int) -> int:
    """Finds the kernel's static local by its mangled name, which starts with the kernel's."""
    section = program.pointee(_required(program, function_symbol(index)))
    for function in program.symbols:
        if function.section != section or function.kind != elf.FUNCTION:
            continue
        name = function.name
        encoding = name[2:] if name.startswith("_Z") else f"{len(name)}{name}"
        for spelling in (encoding, encoding.removeprefix("L")):
            bound = program.symbol_named(f"_ZZ{spelling}E{len(LAUNCH_BOUND)}{LAUNCH_BOUND}")
            if bound is not None:
                return min(program.integer(bound) or MAX_BLOCK_THREADS, MAX_BLOCK_THREADS)
    return MAX_BLOCK_THREADS


def _program_rows(library: Elf, is_own_file: Callable[[str], bool]) -> list[Row]:
    """Code inlined from usmrt's headers counts as the program's line before it."""
    section = library.section_named(".debug_line")
    sequences = read_sequences(library.contents(section)) if section else ()
    rows = []
    for sequence in sorted(sequences):
        if sequence[0].address:  # the linker puts discarded code at 0
            rows += [row for row in sequence[:-1] if row.line and not is_own_file(row.file)]
            rows.append(sequence[-1])
    return rows
