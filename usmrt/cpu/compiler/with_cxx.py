"""The way to build a unit that the pinned Clang refuses: with the system's C++ compiler.

Kernels run as they are written, in plain loops or on fibres. What the runtime needs to know of
them is read from the object file. In check mode the compiler's thread sanitizer marks each access.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ...errors import CompileError
from ...signature import Unit
from ...support.cxx import Compiler
from ...support.elf import FUNCTION, THREAD_LOCAL, Elf
from . import flags, generation, image
from .clang import write
from .image import Built, Fibres, KernelFacts, required
from .ir.places import Place
from .line_table import read_sequences
from .lowering import lower
from .object_file import ObjectFile

_PLAIN_TLS = "-mtls-dialect=gnu"
_RUN_THREAD = 8  # its offset in a KernelEntry


def build(
    compiler: Compiler, folder: Path, unit: Unit, environment: Sequence[str], check: bool, why: str
) -> Built:
    """`why` says why this way was taken."""
    failure = f"{unit.file_name} did not compile"
    if flags.LOCKSTEP in unit.options:
        raise CompileError(f"cannot keep the warps of {unit.file_name} in step: {why}")
    options = flags.for_threads(compiler, check, unit.options)
    write(folder / "usmrt_unit.cpp", generation.generate(unit))
    preprocess = [*environment, *options, "-E", "usmrt_unit.cpp", "-o", "usmrt_unit.ii"]
    log = compiler.run(preprocess, folder, failure)
    preprocessed = (folder / "usmrt_unit.ii").read_text("utf-8", "surrogateescape")

    write(folder / "usmrt_unit.ii", lower(preprocessed + generation.exports(unit, check)))
    options = flags.without_preprocessor_options(options)
    log += compiler.run([*options, "-c", "usmrt_unit.ii", "-o", "unit.o"], folder, failure)
    program = ObjectFile((folder / "unit.o").read_bytes())
    facts = [_kernel_facts(program, index, why) for index in range(len(unit.kernels))]
    if check:
        image.separate_variables(program)
        (folder / "unit.o").write_bytes(program.data)

    try:
        log += _link(compiler, folder, failure)
    except CompileError as error:
        # With descriptors, g++ 12 can fold a wrapped index of dead code into a 32-bit offset.
        if "R_X86_64_DTPOFF32" not in error.log or _PLAIN_TLS in unit.options:
            raise
        unit = replace(unit, options=(*unit.options, _PLAIN_TLS))
        return build(compiler, folder, unit, environment, check, why)
    library = Elf((folder / "unit.so").read_bytes())
    return Built(program, library, facts, list(_lines(library)) if check else [], log, preprocessed)


def _link(compiler: Compiler, folder: Path, failure: str) -> str:
    """Few programs need the C++ library (<iostream> does), and linking to it is slow."""
    link = ["unit.o", *flags.LINK, "-o", "unit.so"]
    try:
        return compiler.run(link, folder, failure, only_c=True)
    except CompileError:
        return compiler.run(link, folder, failure)


def _kernel_facts(program: ObjectFile, index: int, why: str) -> KernelFacts:
    run_thread = program.pointee(required(program, generation.kernel_symbol(index)), _RUN_THREAD)
    assert run_thread is not None
    used = program.reachable(run_thread)
    static_shared = sum(
        symbol.size
        for symbol in program.symbols
        if symbol.section in used
        and symbol.kind == THREAD_LOCAL
        and image.is_static_shared(symbol.name)
    )
    fibres = program.symbol_named("usmrt_fibres")
    needs_fibres = fibres is not None and fibres.section in used
    note = f"{'fibres' if needs_fibres else 'plain loops'}: {why}"
    return KernelFacts(static_shared, _launch_bound(program, index), Fibres(needs_fibres), note)


def _launch_bound(program: ObjectFile, index: int) -> int:
    section = program.pointee(required(program, generation.function_symbol(index)))
    for function in program.symbols:
        if function.section == section and function.kind == FUNCTION:
            for name in image.launch_bound_symbols(function.name):
                if (bound := program.symbol_named(name)) is not None:
                    return image.block_limit(program.integer(bound))
    return image.MAX_BLOCK_THREADS


def _lines(library: Elf) -> Iterator[tuple[int, Place]]:
    """Code inlined from usmrt's headers counts as the program's line before it."""
    section = library.sections_by_name.get(".debug_line")
    for *rows, end in sorted(read_sequences(library.contents(section)) if section else ()):
        if rows and rows[0].address:  # the linker puts discarded code at 0
            own = [row for row in rows if row.line and not image.is_own_file(row.file)]
            yield from ((row.address, Place(row.file, row.line)) for row in (*own, end))
