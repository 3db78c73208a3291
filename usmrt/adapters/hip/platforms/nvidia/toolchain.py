"""HIP C++ to a cubin, with NVRTC and the headers in include/nvidia."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from .....signature import Image, Unit
from ...library import Library
from .. import rtc
from . import compilers

# Options as hipcc spells them. Any other goes to NVRTC as it is.
_TRANSLATIONS = {
    "-ffast-math": "--use_fast_math",
    "-ffp-contract=fast": "--fmad=true",
    "-ffp-contract=off": "--fmad=false",
    "-g": "--generate-line-info",
}
_NO_EFFECT = re.compile(r"-O[0-3sz]?|-W[a-z].*|-m(no-)?unsafe-fp-atomics|-fno-fast-math")

# hiprtc has these built in, so source may use them with no #include. They are slow to compile.
_ON_DEMAND = {
    "hip/hip_fp16.h": re.compile(r"\b__(half|floats?2half)"),
    "hip/hip_bf16.h": re.compile(r"\b__hip_bfloat16"),
    "hip/hip_bfloat16.h": re.compile(r"\bhip_bfloat16\b"),
    "hip/hip_cooperative_groups.h": re.compile(r"\bcooperative_groups\b(?!\.h)"),
}


class Nvrtc:
    """`library` is NVRTC's path. By default, one is found that a driver of that version runs."""

    def __init__(self, compute_capability: int, cuda_major: int, library: str | None = None):
        self._compute_capability = compute_capability
        self._cuda_major = cuda_major
        self._given_library = library

    @cached_property
    def identity(self) -> str:
        library = rtc.file_identity(self._library)
        return f"nvrtc {library} sm_{self._compute_capability} {rtc.own_identity('nvidia')}"

    @property
    def macros(self) -> Mapping[str, str]:
        return {
            "__HIP_PLATFORM_NVIDIA__": "1",
            "__HIPCC__": "1",
            "__HIPCC_RTC__": "1",
            "__HIP_DEVICE_COMPILE__": "1",
            "__CUDACC__": "1",
            "__CUDACC_RTC__": "1",
            "__CUDA_ARCH__": self._target.partition("_")[2] + "0",
        }

    def compile(self, unit: Unit) -> Image:
        options = [f"--gpu-architecture={self._target}", "--device-int128"]
        options.append("--device-as-default-execution-space")  # as constexpr functions are in HIP
        options += [f"-D{name}=1" for name in self.macros if name.startswith("__HIP")]
        if not any(option.startswith(("-std=", "--std=")) for option in unit.options):
            options.append("--std=c++17")
        options += [
            _TRANSLATIONS.get(option, option)
            for option in unit.options
            if not _NO_EFFECT.fullmatch(option)
        ]
        options += rtc.include_options(unit, "nvidia", _toolkit_headers(self._library))
        headers = [header for header, use in _ON_DEMAND.items() if use.search(unit.text)]
        output = "CUBIN" if self._target.startswith("sm_") else "PTX"
        return _compiler(self._library, output).compile(unit, options, headers)

    @property
    def description(self) -> str:
        form = "" if self._target.startswith("sm_") else f", as PTX for {self._target}"
        return f"NVRTC {self._choice.version} ({self._library}){form}"

    @cached_property
    def _choice(self) -> compilers.Compiler:
        if self._given_library:
            return compilers.Compiler(self._given_library, self._cuda_major)
        return compilers.choose(self._compute_capability, self._cuda_major)

    @property
    def _library(self) -> str:
        return self._choice.path

    @property
    def _target(self) -> str:
        return compilers.target(self._choice, self._compute_capability)


@cache
def _compiler(path: str, output: str) -> rtc.RuntimeCompiler:
    # NVRTC opens this library by name alone, and some builds do not look beside themselves.
    for builtins in Path(path).parent.glob("libnvrtc-builtins.so.*"):
        with suppress(OSError):
            Library(builtins)
    return rtc.RuntimeCompiler(path, "nvrtc", output)


@cache
def _toolkit_headers(library: str) -> tuple[Path, ...]:
    """Folders with CUDA's own headers. Only the half and bfloat16 types need them."""
    root = Path(library).parent.parent
    for folder in (root / "include", root.parent / "cuda_runtime" / "include"):
        if (folder / "cuda_fp16.h").is_file():
            return folder, folder / "cccl"

    from cuda import pathfinder

    with suppress(AttributeError, RuntimeError, OSError):  # an old pathfinder finds no headers
        if found := pathfinder.find_nvidia_header_directory("cudart"):
            return Path(found), Path(found, "cccl")
    return ()
