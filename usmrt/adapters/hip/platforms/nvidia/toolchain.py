"""HIP C++ to a cubin, with NVRTC."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path

from .....compiler.options import in_spelling_of
from .....errors import CompileError, DeviceError
from .....signature import Image, Unit
from .....support.deadline import CompileTimeout
from .. import rtc
from . import compilers, headers

_ARCHITECTURE = "--gpu-architecture="


class Nvrtc:
    """`library` is NVRTC's path. By default, one is found that a driver of that version runs."""

    def __init__(
        self, compute_capability: int, cuda_major: int | None, library: str | None = None
    ) -> None:
        self._compute_capability = compute_capability
        self._cuda_major = cuda_major
        self._given_library = library

    @cached_property
    def identity(self) -> str:
        library = rtc.file_identity(self._library)
        library += "".join(f" {rtc.file_identity(str(folder))}" for folder in self.header_dirs)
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
            "__CUDA_ARCH__": f"{self._architecture}0",
        }

    @property
    def _architecture(self) -> str:
        try:
            return self._target.partition("_")[2]
        except CompileError:  # loading a code object needs the macros, and no NVRTC
            return str(self._compute_capability)

    @property
    def header_dirs(self) -> tuple[Path, ...]:
        return headers.toolkit_folders(self._library)

    def warm_up(self) -> None:
        self._compiler.warm_up(self._options(Unit("", "")))

    def compile(self, unit: Unit) -> Image:
        try:
            return self._compile(unit, prefers_vendor=False)
        except CompileTimeout:
            raise
        except CompileError as error:
            # The source may need more of a library than the language has, and NVIDIA's be here.
            if not (self.header_dirs and headers.hides_names(unit.text)):
                raise
            try:
                return self._compile(unit, prefers_vendor=True)
            except CompileTimeout:
                raise
            except CompileError as second:
                is_incomplete = "catastrophic" in second.log or "#error" in second.log
                raise (error if is_incomplete else second) from None

    def disassemble(self, image: Image) -> str:
        """PTX. Only NVIDIA's own tools can read the machine code."""
        if image.code.startswith(b"\x7fELF"):
            raise DeviceError(
                "this cubin came with no PTX: save program.code, and run nvdisasm on it"
            )
        return image.code.rstrip(b"\0").decode(errors="replace")

    def _compile(self, unit: Unit, prefers_vendor: bool) -> Image:
        options = self._options(unit)
        options += rtc.include_options(unit, "nvidia", self.header_dirs, prefers_vendor)
        if prefers_vendor:
            options.append("--diag-suppress=47")  # its headers define INT_MAX and the like again
        text = " ".join([unit.text, *unit.options])  # a -D or an -include can bring in names
        if self._choice.major >= 13 and not headers.needs_runtime_types(text):
            options += [] if "--minimal" in options else ["--minimal"]
        return self._compiler.compile(unit, options, headers.prelude_parts(text))

    def _options(self, unit: Unit) -> list[str]:
        architecture = _ARCHITECTURE + self._target
        given = in_spelling_of(self.macros, unit.options)
        # The device decides, but a program may ask for the instructions that only it has.
        variants = [item for item in given if item[:-1] == architecture and item[-1] in "af"]
        options = [variants[-1] if variants else architecture, "--device-int128"]
        options.append("--device-as-default-execution-space")  # as constexpr functions are in HIP
        options.append("--diag-suppress=1444")  # CUDA 13 deprecates double4, which HIP does not
        options += [f"-D{name}=1" for name in self.macros if name.startswith("__HIP")]
        for kind in ("fp16", "bf16"):
            if path := headers.find(self.header_dirs, f"cuda_{kind}.h"):
                options.append(f'-DUSMRT_CUDA_{kind.upper()}="{path}"')
        if not any(option.startswith(("-std=", "--std=")) for option in given):
            options.append("--std=c++17")
        return options + [item for item in given if not item.startswith(_ARCHITECTURE)]

    @property
    def description(self) -> str:
        form = "" if self._target.startswith("sm_") else f", as PTX for {self._target}"
        return f"NVRTC {self._choice.version} ({self._library}){form}"

    @property
    def _compiler(self) -> rtc.RuntimeCompiler:
        return _compiler(self._library, "CUBIN" if self._target.startswith("sm_") else "PTX")

    @cached_property
    def _choice(self) -> compilers.Compiler:
        if self._given_library:
            return compilers.Compiler(self._given_library, self._cuda_major or 0)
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
    builtins = [str(item) for item in Path(path).parent.glob("libnvrtc-builtins.so.*")]
    return rtc.RuntimeCompiler(path, "nvrtc", output, builtins)
