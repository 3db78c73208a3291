"""HIP C++ to a module for the CPU device, with an ordinary C++ compiler.

A unit is preprocessed, lowered (lowering.py), compiled, examined (image.py) and linked.

The seam for faster kernels
---------------------------
Outside check mode, `splitter.rewrite(unit, macros)` is called once for each unit that has
kernels. It returns a `generation.Rewrite`, or None to leave the unit as it is.

`Rewrite.text` is compiled instead of the user's text, after the same prelude. It must still
define every kernel and variable under its own name. `Rewrite.runners` maps a kernel's name to a
C++ expression for a `void (const usmrt::Blocks&)`, which runs whole blocks. A runner is built on
the per-block entry point in include/usmrt/entry.h:

    __attribute__((flatten)) static void runner(const usmrt::Blocks& blocks) {
        usmrt::for_each_block(kernel, blocks, [](float* data, int n) {
            // One block. blockIdx, blockDim and gridDim are set; threadIdx is the runner's to
            // set, with usmrt::set_thread. The stack has 16 MiB.
        });
    }

A kernel with no runner gets plain loops over its threads. Whichever it has, if that code can
reach a barrier or a warp operation it is not used: the kernel itself runs, on fibres. If the
rewritten text does not compile, the user's own is compiled instead.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path

from .....errors import CompileError
from .....signature import Image, Unit
from . import flags, generation, image, processor
from .compiler import Compiler, find_compiler
from .elf import Elf
from .generation import Rewrite
from .image import KernelFacts
from .lowering import lower
from .missing import name_what_is_missing

_PACKAGE = Path(__file__).parent
_INCLUDE = _PACKAGE / "include"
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

    def compile(self, unit: Unit) -> Image:
        rewrite = _rewrite(unit, self.macros) if unit.kernels and not self._check else None
        if rewrite is None:
            return self._build(unit, Rewrite(unit.text))
        try:
            return self._build(unit, rewrite)
        except CompileError as error:
            cause = next((line for line in error.log.splitlines() if "error" in line), error)
            remark = f"; its faster form did not compile ({cause})"
        return self._build(unit, Rewrite(unit.text), remark)

    @cached_property
    def _compiler(self) -> Compiler:
        return find_compiler()

    def _build(self, unit: Unit, rewrite: Rewrite, remark: str = "") -> Image:
        import tempfile  # slow to import, and not needed for a program in the cache

        try:
            with tempfile.TemporaryDirectory(prefix="usmrt-") as folder:
                return self._build_in(Path(folder), unit, rewrite, remark)
        except CompileError as error:
            raise name_what_is_missing(error, unit.file_name) from None
        except OSError as error:
            raise CompileError(f"cannot compile {unit.file_name}: {error}") from None
        except ValueError as error:
            raise CompileError(
                f"the compiler's output with the options {list(unit.options)} is unusable: {error}"
            ) from None

    def _build_in(self, folder: Path, unit: Unit, rewrite: Rewrite, remark: str) -> Image:
        compiler = self._compiler
        failure = f"{unit.file_name} did not compile"
        options = flags.compile_options(compiler, self._check, (*rewrite.options, *unit.options))

        _write(folder / "usmrt_unit.cpp", generation.generate(unit, rewrite, self._check))
        preprocess = [*self._environment(unit), *options, "-E", "usmrt_unit.cpp"]
        log = compiler.run([*preprocess, "-o", "usmrt_unit.ii"], folder, failure)
        preprocessed = (folder / "usmrt_unit.ii").read_text("utf-8", "surrogateescape")
        text, uses_dynamic_shared = lower(preprocessed)
        if uses_dynamic_shared:
            text += generation.DYNAMIC_SHARED_DEFINITION
        _write(folder / "usmrt_unit.ii", text)

        options = flags.without_preprocessor_options(options)
        log += compiler.run([*options, "-c", "usmrt_unit.ii", "-o", "unit.o"], folder, failure)
        program = Elf((folder / "unit.o").read_bytes())
        facts = [image.kernel_facts(program, index) for index in range(len(unit.kernels))]
        if self._check:
            image.separate_variables(program)
            (folder / "unit.o").write_bytes(program.data)

        link = ["unit.o", *flags.link_options(compiler), "-o", "unit.so"]
        log += compiler.run(link, folder, failure, c=True)
        library = Elf((folder / "unit.so").read_bytes())

        records, symbols, notes = [], {}, {}
        for index, (kernel, fact) in enumerate(zip(unit.kernels, facts, strict=True)):
            _require_fit(kernel.name, fact)
            records.append(image.kernel_record(index, kernel.name, fact))
            symbols[kernel.name] = generation.kernel_symbol(index)
            notes[kernel.name] = self._note(kernel.name, fact, rewrite) + remark
        for index, variable in enumerate(unit.variables):
            symbols[variable.name] = generation.variable_symbol(index)
        if self._check:
            records += image.check_records(program, library, _is_own_file)
        code = image.pack(library, self._check, self._warp_size, records)
        entered = dict.fromkeys(_ENTERED_HEADER.findall(preprocessed))
        headers = tuple(path for path in entered if not _is_own_file(path))
        return Image(code, symbols, log, notes, headers)

    def _environment(self, unit: Unit) -> list[str]:
        """The user's headers hide usmrt's."""
        options = [f"-D{name}={value}" for name, value in self.macros.items()]
        for folder in unit.include_dirs:
            options += ["-I", os.path.abspath(folder)]
        return [*options, "-isystem", str(_INCLUDE), "-include", str(_INCLUDE / "usmrt/prelude.h")]

    def _note(self, name: str, facts: KernelFacts, rewrite: Rewrite) -> str:
        if self._check:
            return "checked: one thread at a time" + (", on fibres" if facts.needs_fibres else "")
        if not facts.needs_fibres:
            return rewrite.notes.get(name, "loops: it has no barrier or warp operation")
        if name in rewrite.notes and name not in rewrite.runners:
            return rewrite.notes[name]
        return "fibres: it has a barrier or a warp operation"


def _rewrite(unit: Unit, macros: Mapping[str, str]) -> Rewrite | None:
    if not (_PACKAGE / "splitter" / "__init__.py").is_file():
        return None
    rewrite: Rewrite | None = import_module(f"{__package__}.splitter").rewrite(unit, macros)
    return rewrite


def _require_fit(name: str, facts: KernelFacts) -> None:
    if facts.static_shared > image.MAX_SHARED_BYTES:
        raise CompileError(
            f"the kernel {name} has {facts.static_shared} bytes of __shared__ variables, "
            f"but a block may have {image.MAX_SHARED_BYTES}"
        )


def _write(path: Path, text: str) -> None:
    path.write_text(text, "utf-8", "surrogateescape")


def _is_own_file(path: str) -> bool:
    return path.startswith((str(_INCLUDE), "/usr/include/")) or path == generation.GENERATED_FILE


@cache
def _own_digest() -> str:
    """Covers the headers and the Python that shape a module."""
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*")):
        if path.suffix in (".py", ".h", ".cuh") and path.parent.name != "runtime":
            digest.update(path.read_bytes())
    return digest.hexdigest()
