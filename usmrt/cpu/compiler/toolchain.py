"""HIP C++ to a module for the CPU device.

The pinned Clang builds it (with_clang.py). What that refuses, the system's C++ compiler may still
accept (with_cxx.py).
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path

from ...errors import CompileError, StaticSharedMemoryError
from ...language import HEADERS, digest
from ...signature import Image, Unit
from ...support.cxx import Compiler, find_compiler, zig_path
from .. import processor
from . import flags, generation, image
from .image import Built

_PACKAGE = Path(__file__).parent
_ENTERED_HEADER = re.compile(r'^# \d+ "(/[^"\\]*)" 1$', re.MULTILINE)  # not a system header


class CpuToolchain:
    def __init__(self, warp_size: int, check: bool) -> None:
        self._warp_size = warp_size
        self._check = check

    @cached_property
    def identity(self) -> str:
        zig = zig_path()
        compilers = [Compiler((str(zig),))] if zig else []
        compilers += [self._system_compiler] if self._system_compiler else []
        parts = (*(item.identity for item in compilers), processor.features(), _own_digest())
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
    def _system_compiler(self) -> Compiler | None:
        """None if there is only the pinned Clang."""
        compiler = find_compiler()
        return None if compiler.is_zig else compiler

    def compile(self, unit: Unit) -> Image:
        import tempfile  # slow to import, and not needed for a program in the cache

        try:
            with tempfile.TemporaryDirectory(prefix="usmrt-") as folder:
                return self._pack(unit, self._build_in(Path(folder), unit))
        except StaticSharedMemoryError:
            raise  # which is a ValueError too
        except OSError as error:
            raise CompileError(f"cannot compile {unit.file_name}: {error}") from None
        except ValueError as error:
            raise CompileError(
                f"the compiler's output with the options {list(unit.options)} is unusable: {error}"
            ) from None

    def disassemble(self, module: Image) -> str:
        from .disassembly import disassemble

        return disassemble(module)

    def _build_in(self, folder: Path, unit: Unit) -> Built:
        from . import with_clang, with_cxx

        flags.require_usable(unit.options)
        system, environment = self._system_compiler, self._environment(unit)
        if system and not zig_path():
            why = "the package ziglang, which has the compiler for vectors, is not installed"
            return with_cxx.build(system, folder, unit, environment, self._check, why)
        inherited = flags.preprocessor_options(system.command[1:]) if system else []
        try:
            build = with_clang.ClangBuild(folder, unit, self._warp_size, self._check)
            return build.build([*inherited, *environment])
        except CompileError as refusal:
            if system is None or not refusal.log:  # with no log, the compiler did not get to judge
                raise
            why = f"Clang refused it ({flags.first_complaint(refusal.log)})"
            try:
                return with_cxx.build(system, folder, unit, environment, self._check, why)
            except CompileError:
                raise refusal from None

    def _environment(self, unit: Unit) -> list[str]:
        """The user's headers hide usmrt's."""
        options = [f"-D{name}={value}" for name, value in self.macros.items()]
        for folder in unit.include_dirs:
            options += ["-I", os.path.abspath(folder)]
        for name in ("cpu", "common", "libraries"):
            options += ["-isystem", str(HEADERS / name)]
        return [*options, "-include", str(HEADERS / "cpu/usmrt/prelude.h")]

    def _pack(self, unit: Unit, built: Built) -> Image:
        records, symbols, notes = [], {}, {}
        for index, (kernel, facts) in enumerate(zip(unit.kernels, built.kernels, strict=True)):
            if facts.static_shared > image.MAX_SHARED_BYTES:
                most = image.MAX_SHARED_BYTES
                raise StaticSharedMemoryError.of(kernel.name, facts.static_shared, most)
            records.append(image.kernel_record(index, kernel.name, facts))
            symbols[kernel.name] = generation.kernel_symbol(index)
            notes[kernel.name] = "checked; " * self._check + facts.note
        for index, variable in enumerate(unit.variables):
            symbols[variable.name] = generation.variable_symbol(index)
        if self._check:
            records += image.check_records(built)
        code = image.pack(built.library, self._check, self._warp_size, records)
        entered = dict.fromkeys(_ENTERED_HEADER.findall(built.preprocessed))
        headers = tuple(path for path in entered if not image.is_own_file(path))
        return Image(code, symbols, built.log, notes, headers)


@cache
def _own_digest() -> str:
    """Covers the headers and the Python that shape a module."""
    code = b"".join(path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))
    return hashlib.sha256(code + digest("cpu").encode()).hexdigest()
