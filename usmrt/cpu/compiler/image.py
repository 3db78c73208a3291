"""The bytes that the runtime library loads as a module: a header, a manifest, a shared library.

The manifest is a list of text records, each ended by a NUL, which runtime/module.cpp reads.
It holds what is found by looking at the compiler's output rather than at the source.
"""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from ...language import HEADERS
from ...support.cxx import zig_path
from ...support.elf import OBJECT, THREAD_LOCAL, Elf, Symbol
from .generation import GENERATED_FILE, kernel_symbol
from .ir.places import Place
from .lowering import DYNAMIC_SHARED, LAUNCH_BOUND
from .object_file import ObjectFile

IMAGE_MAGIC = b"usmrtcpu-image-6"
MAX_BLOCK_THREADS = 1024
MAX_SHARED_BYTES = 65536

_SMALLEST_GAP, _LARGEST_GLOBAL_GAP = 1024, 65536
_BUILTIN = re.compile(
    r"usmrt_(?!dynamic)\w+|_ZL\d+(threadIdx|blockIdx|blockDim|gridDim)|_ZGV.*|__tls_guard"
)


class _SymbolKind(IntEnum):
    BUILTIN = 0
    SHARED = 1
    DYNAMIC_SHARED = 2
    GLOBAL = 3


class Fibres(IntEnum):
    """When a kernel runs on them."""

    NEVER = 0
    ALWAYS = 1
    UNLESS_ROWS_ARE_WHOLE_WARPS = 2


class KernelFacts(NamedTuple):
    static_shared: int
    max_block: int
    fibres: Fibres
    note: str  # how it runs, and why


class Built(NamedTuple):
    program: ObjectFile
    library: Elf
    kernels: list[KernelFacts]
    lines: list[tuple[int, Place]]  # each holds from its offset in the module to the next one's
    log: str
    preprocessed: str


def is_own_file(path: str) -> bool:
    """Whether it is usmrt's or the system's, and not the program's."""
    return path == GENERATED_FILE or path.startswith(_own_folders())


def is_static_shared(thread_local: str) -> bool:
    return thread_local != DYNAMIC_SHARED and not _BUILTIN.fullmatch(thread_local)


def launch_bound_symbols(kernel: str) -> list[str]:
    """The mangled names that a kernel's static local can have. They start with the kernel's."""
    encoding = kernel[2:] if kernel.startswith("_Z") else f"{len(kernel)}{kernel}"
    spellings = (encoding, encoding.removeprefix("L"))
    return [f"_ZZ{spelling}E{len(LAUNCH_BOUND)}{LAUNCH_BOUND}" for spelling in spellings]


def block_limit(launch_bound: int) -> int:
    return launch_bound if 0 < launch_bound < MAX_BLOCK_THREADS else MAX_BLOCK_THREADS


def separate_variables(program: ObjectFile) -> None:
    """Leaves a gap after each variable, so that an access past its end hits no other."""
    gaps = {}
    for symbol in program.symbols:
        if (kind := _kind_of(program, symbol)) is not None:
            largest = _LARGEST_GLOBAL_GAP if kind == _SymbolKind.GLOBAL else symbol.size
            gaps[symbol.section] = max(min(symbol.size, largest), _SMALLEST_GAP)
    program.pad_sections(gaps)


def leave_margins(program: ObjectFile, nbytes: int) -> None:
    """After each __shared__ variable."""
    kinds = (_SymbolKind.SHARED, _SymbolKind.DYNAMIC_SHARED)
    shared = (symbol for symbol in program.symbols if _kind_of(program, symbol) in kinds)
    program.pad_sections({symbol.section: nbytes for symbol in shared})


def kernel_record(index: int, name: str, facts: KernelFacts) -> str:
    numbers = f"{facts.static_shared} {facts.max_block} {facts.fibres:d}"
    return f"kernel {kernel_symbol(index)} {numbers} {name}"


def check_records(built: Built) -> Iterator[str]:
    """Where the variables are, and which line each instruction belongs to."""
    program, library = built.program, built.library
    anchor = required(library, "usmrt_anchor").value
    for symbol in program.symbols:
        kind = _kind_of(program, symbol)
        placed = library.symbol_named(symbol.name)
        if kind is not None and placed is not None:
            offset = placed.value if kind == _SymbolKind.GLOBAL else placed.value - anchor
            yield f"symbol {kind:d} {offset} {symbol.size} {_describe(symbol, kind)}"
    files: dict[str, int] = {}
    for offset, (file, line) in built.lines:
        if file not in files:
            files[file] = len(files)
            yield f"file {file}"
        yield f"line {offset} {files[file]} {line}"


def pack(library: Elf, check: bool, warp_size: int, records: list[str]) -> bytes:
    records = [f"module {check:d} {warp_size} {library.mapped_bytes}", *records]
    manifest = b"".join(os.fsencode(record) + b"\0" for record in records)
    sizes = struct.pack("<QQ", len(manifest), len(library.data))
    return IMAGE_MAGIC + sizes + manifest + library.data


def library_in(code: bytes) -> bytes:
    """The shared library that `pack` was given."""
    _, size = struct.unpack_from("<QQ", code, len(IMAGE_MAGIC))
    return code[-size:]


def required(file: Elf, name: str) -> Symbol:
    symbol = file.symbol_named(name)
    if symbol is None:
        raise ValueError(f"it has no symbol {name}")
    return symbol


def _kind_of(program: ObjectFile, symbol: Symbol) -> _SymbolKind | None:
    if not symbol.size or not 0 < symbol.section < len(program.sections):
        return None
    is_builtin = _BUILTIN.fullmatch(symbol.name) is not None
    if symbol.kind == THREAD_LOCAL:
        if symbol.name == DYNAMIC_SHARED:
            return _SymbolKind.DYNAMIC_SHARED
        return _SymbolKind.BUILTIN if is_builtin else _SymbolKind.SHARED
    is_writable = program.sections[symbol.section].is_writable
    if symbol.kind == OBJECT and is_writable and not is_builtin and "5usmrt" not in symbol.name:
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
                return f"'{rest[:length]}'"
    return f"'{symbol.name}'"


@cache
def _own_folders() -> tuple[str, ...]:
    zig = zig_path()
    return (str(HEADERS), "/usr/include/", *([str(zig.parent)] if zig else []))
