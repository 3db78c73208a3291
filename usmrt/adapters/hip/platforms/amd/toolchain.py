"""HIP C++ to a code object, with hiprtc."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from .....errors import CompileError, DeviceError
from .....signature import Image, Unit
from .....support.elf import MAGIC, Elf
from ...library import Library
from .. import rtc
from .disassembler import listing

# hiprtc adds what these hold to every compile.
_OPTION_VARIABLES = ("HIPRTC_COMPILE_OPTIONS_APPEND", "HIPRTC_LINK_OPTIONS_APPEND")


class Hiprtc:
    """`target` is as in "gfx90a:xnack-", and `runtime` is the path of libamdhip64."""

    def __init__(self, target: str, runtime: str) -> None:
        self._target = target
        self._runtime = runtime

    @cached_property
    def identity(self) -> str:
        library = rtc.file_identity(self._library)
        appended = [os.environ.get(name, "") for name in _OPTION_VARIABLES]
        return f"hiprtc {library} {self._target} {appended} {rtc.own_identity('amd')}"

    @property
    def description(self) -> str:
        return f"hiprtc ({os.path.realpath(self._library)})"

    @property
    def macros(self) -> Mapping[str, str]:
        processor = self._target.partition(":")[0]
        family = processor[:-2].upper()  # the last two digits name a chip within it
        return {
            "__HIP_PLATFORM_AMD__": "1",
            "__HIP__": "1",
            "__HIPCC__": "1",
            "__HIPCC_RTC__": "1",
            "__HIP_DEVICE_COMPILE__": "1",
            "__AMDGCN__": "1",
            "__AMDGPU__": "1",
            "__AMDGCN_WAVEFRONT_SIZE": "64" if family in ("GFX8", "GFX9") else "32",
            f"__{processor}__": "1",
            f"__{family}__": "1",
        }

    @property
    def header_dirs(self) -> tuple[Path, ...]:
        folder = Path(self._library).parent.parent / "include"
        return (folder,) if (folder / "hip").is_dir() else ()

    def compile(self, unit: Unit) -> Image:
        # -munsafe-fp-atomics stays off: with it, float atomics on host memory are lost too.
        options = [f"--offload-arch={self._target}", "-std=c++17", *unit.options]
        options += rtc.include_options(unit, "amd", self.header_dirs)
        # clang exports a static variable only if host code uses it.
        uses = "".join(f"*usmrt_sink = &{variable.name};" for variable in unit.variables)
        exports = f"__host__ void usmrt_export(const volatile void** usmrt_sink) {{ {uses} }}"
        unit = replace(unit, epilogue=f"{unit.epilogue}\n{exports}" if uses else unit.epilogue)
        compiler = _compiler(self._library)
        try:
            image = compiler.compile(unit, options)
        except CompileError as error:
            if "__host__ function" not in error.log:
                raise
            image = compiler.compile(unit, options, ["usmrt/unmarked_functions.h"])
        return replace(image, symbols=_static_symbols(unit, image.code) | dict(image.symbols))

    def disassemble(self, image: Image) -> str:
        try:
            return "\n".join(listing(self._target.partition(":")[0], image.code))
        except OSError as error:
            raise DeviceError(f"cannot disassemble the program: {error}") from None

    @cached_property
    def _library(self) -> str:
        beside = sorted(Path(self._runtime).parent.glob("libhiprtc.so*"))
        if beside:
            return str(beside[0])
        if Library(self._runtime).address("hiprtcCreateProgram"):  # early ROCm 5 has one library
            return self._runtime
        raise CompileError(
            f"hiprtc, AMD's run-time compiler, is not beside {self._runtime}. "
            "Install ROCm's hip-runtime-amd package."
        )


def _static_symbols(unit: Unit, code: bytes) -> dict[str, str]:
    """hiprtc does not name a static variable's symbol, so it is found by how C++ mangles it.

    A `__device__ const` variable is left out: clang never exports one.
    """
    exported = Elf(code).dynamic_symbols if code.startswith(MAGIC) else []
    symbols = {}
    for variable in unit.variables:
        scopes = "".join(
            f"(?:12_GLOBAL__N_1)*L?{len(part.encode())}{re.escape(part)}"
            for part in variable.name.split("::")
        )
        mangled = re.compile(f"_ZN?{scopes}E?")
        if found := [symbol.name for symbol in exported if mangled.fullmatch(symbol.name)]:
            symbols[variable.name] = found[0]
    return symbols


@cache
def _compiler(path: str) -> rtc.RuntimeCompiler:
    return rtc.RuntimeCompiler(path, "hiprtc", "Code")
