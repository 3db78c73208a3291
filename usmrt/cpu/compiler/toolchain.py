"""HIP C++ to a module for the CPU device, with an ordinary C++ compiler.

A unit is preprocessed, split (splitter/), lowered (lowering.py), compiled, examined (image.py)
and linked.

The splitter offers a runner for each kernel that it can: code that runs whole blocks as loops,
which outside check mode are vector loops. A kernel with no runner gets plain loops over its
threads. Whichever it has, if that code can reach a barrier or a warp operation it is not used: the
kernel itself runs, on fibres. A runner that does not compile is dropped.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from ...errors import CompileError
from ...language import HEADERS
from ...signature import Image, Unit
from ...support.cxx import Compiler, find_compiler
from .. import processor
from . import flags, generation, image, splitter
from .elf import Elf
from .image import KernelFacts
from .lowering import lower
from .missing import name_what_is_missing
from .splitter import Rewrite

_PACKAGE = Path(__file__).parent
_INCLUDE = HEADERS / "cpu"
_PLAIN_TLS = "-mtls-dialect=gnu"
_LOCKSTEP = "-DUSMRT_WARP_LOCKSTEP"  # a macro, so that GPUs' compilers accept it too
_ENTERED_HEADER = re.compile(r'^# \d+ "(/[^"\\]*)" 1$', re.MULTILINE)  # not a system header


class CpuToolchain:
    def __init__(self, warp_size: int, check: bool) -> None:
        self._warp_size = warp_size
        self._check = check

    @cached_property
    def identity(self) -> str:
        parts = (self._compiler.identity, processor.features(), _own_digest())
        return f"cpu warp={self._warp_size} check={self._check} {' '.join(parts)}"

    @property
    def macros(self) -> Mapping[str, str]:
        return {
            "__HIP_PLATFORM_CPU__": "1",
            "__HIPCC__": "1",
            "__HIP_DEVICE_COMPILE__": "1",
            "__AMDGCN_WAVEFRONT_SIZE": str(self._warp_size),
        }

    @cached_property
    def _compiler(self) -> Compiler:
        return find_compiler()

    def compile(self, unit: Unit) -> Image:
        import tempfile  # slow to import, and not needed for a program in the cache

        try:
            with tempfile.TemporaryDirectory(prefix="usmrt-") as folder:
                return self._build_in(Path(folder), unit)
        except CompileError as error:
            # With descriptors, g++ 12 can fold a wrapped index of dead code into a 32-bit offset.
            if "R_X86_64_DTPOFF32" in error.log and _PLAIN_TLS not in unit.options:
                return self.compile(replace(unit, options=(*unit.options, _PLAIN_TLS)))
            raise name_what_is_missing(error, unit.file_name) from None
        except OSError as error:
            raise CompileError(f"cannot compile {unit.file_name}: {error}") from None
        except ValueError as error:
            raise CompileError(
                f"the compiler's output with the options {list(unit.options)} is unusable: {error}"
            ) from None

    def _build_in(self, folder: Path, unit: Unit) -> Image:
        compiler = self._compiler
        failure = f"{unit.file_name} did not compile"
        options = flags.compile_options(compiler, self._check, unit.options)

        _write(folder / "usmrt_unit.cpp", generation.generate(unit))
        preprocess = [*self._environment(unit), *options, "-E", "usmrt_unit.cpp"]
        log = compiler.run([*preprocess, "-o", "usmrt_unit.ii"], folder, failure)
        preprocessed = (folder / "usmrt_unit.ii").read_text("utf-8", "surrogateescape")
        if _LOCKSTEP in unit.options:
            from .lockstep import keep_in_step  # loads libclang

            text = generation.own_text(preprocessed)
            preprocessed = preprocessed.replace(text, keep_in_step(text, unit, self.macros), 1)

        options = flags.without_preprocessor_options(options)
        rewrite = Rewrite()
        if unit.kernels:
            text = generation.own_text(preprocessed)
            rewrite = splitter.rewrite(text, unit, self.macros, self._check)
        while True:
            exports = generation.exports(unit, rewrite.runners, self._check)
            _write(folder / "usmrt_unit.ii", _lowered(preprocessed + rewrite.text + exports))
            arguments = [*options, "-c", "usmrt_unit.ii", "-o", "unit.o"]
            try:
                log += compiler.run(arguments, folder, failure)
                break
            except CompileError as error:
                if not rewrite.runners:
                    raise
                rewrite = rewrite.without_failures(error.log)
        program = Elf((folder / "unit.o").read_bytes())
        facts = [image.kernel_facts(program, index) for index in range(len(unit.kernels))]
        if self._check:
            image.separate_variables(program)
            (folder / "unit.o").write_bytes(program.data)

        log += self._link(folder, failure)
        library = Elf((folder / "unit.so").read_bytes())

        records, symbols, notes = [], {}, {}
        for index, (kernel, fact) in enumerate(zip(unit.kernels, facts, strict=True)):
            _require_fit(kernel.name, fact)
            records.append(image.kernel_record(index, kernel.name, fact))
            symbols[kernel.name] = generation.kernel_symbol(index)
            notes[kernel.name] = self._note(kernel.name, fact, rewrite)
        for index, variable in enumerate(unit.variables):
            symbols[variable.name] = generation.variable_symbol(index)
        if self._check:
            records += image.check_records(program, library, _is_own_file)
        code = image.pack(library, self._check, self._warp_size, records)
        entered = dict.fromkeys(_ENTERED_HEADER.findall(preprocessed))
        headers = tuple(path for path in entered if not _is_own_file(path))
        return Image(code, symbols, log, notes, headers)

    def _link(self, folder: Path, failure: str) -> str:
        """Few programs need the C++ library (<iostream> does), and linking to it is slow."""
        link = ["unit.o", *flags.LINK, "-o", "unit.so"]
        try:
            return self._compiler.run(link, folder, failure, only_c=True)
        except CompileError:
            return self._compiler.run(link, folder, failure)

    def _environment(self, unit: Unit) -> list[str]:
        """The user's headers hide usmrt's."""
        options = [f"-D{name}={value}" for name, value in self.macros.items()]
        for folder in unit.include_dirs:
            options += ["-I", os.path.abspath(folder)]
        for name in ("cpu", "common", "libraries"):
            options += ["-isystem", str(HEADERS / name)]
        options += ["-include", str(_INCLUDE / "usmrt/prelude.h")]
        return [*options, "-include", str(splitter.HEADER)]

    def _note(self, name: str, facts: KernelFacts, rewrite: Rewrite) -> str:
        prefix = "checked; " if self._check else ""
        if name in rewrite.runners and not facts.needs_fibres:
            return prefix + rewrite.notes[name]
        reason = rewrite.refusals.get(name, "it has a barrier or a warp operation")
        return f"{prefix}{'fibres' if facts.needs_fibres else 'plain loops'}: {reason}"


def _lowered(preprocessed: str) -> str:
    text, uses_dynamic_shared = lower(preprocessed)
    return text + generation.DYNAMIC_SHARED_DEFINITION if uses_dynamic_shared else text


def _require_fit(name: str, facts: KernelFacts) -> None:
    if facts.static_shared > image.MAX_SHARED_BYTES:
        raise CompileError(
            f"the kernel {name} has {facts.static_shared} bytes of __shared__ variables, "
            f"but a block may have {image.MAX_SHARED_BYTES}"
        )


def _write(path: Path, text: str) -> None:
    path.write_text(text, "utf-8", "surrogateescape")


def _is_own_file(path: str) -> bool:
    is_generated = path == generation.GENERATED_FILE or path.startswith(generation.RUNNER_PREFIX)
    return is_generated or path.startswith((str(_PACKAGE), str(HEADERS), "/usr/include/"))


@cache
def _own_digest() -> str:
    """Covers the headers and the Python that shape a module."""
    digest = hashlib.sha256()
    for path in sorted([*_PACKAGE.rglob("*"), *HEADERS.rglob("*")]):
        if path.suffix in (".py", ".h", ".cuh") and path.parent.name != "runtime":
            digest.update(path.read_bytes())
    return digest.hexdigest()
