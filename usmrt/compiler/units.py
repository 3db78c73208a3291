"""Hands a source to the toolchain, in the form in which it means the same on every platform."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from ..adapter import Toolchain
from ..errors import CompileError
from ..signature import Image, Unit
from ..support.deadline import CompileTimeout
from .missing import name_what_is_missing
from .options import in_spelling_of
from .preamble import preamble, remaining_options
from .source import Source
from .text import Survey, literal

# Types of the prelude's that programs also define, with another meaning on some platform.
_REDEFINED_TYPE = re.compile(
    r"u?int(8|16|32|64|ptr|max)_t|(s?size|ptrdiff)_t|u(char|short|int|long)|half2?"
)
# Complaints on which the source is compiled again, and the option that answers each.
_REMEDIES = {
    "usmrt: this mask is for warps of 32": "-DUSMRT_WARPS_OF_32",  # see amd/usmrt/warp.h
    "more than one instance of overloaded function": "-DUSMRT_PROMOTIONS",  # NVRTC's words
}

# Macros that tell platforms apart. A toolchain that does not state one does not define it.
_STATED_MACRO = re.compile(
    r"__(HIP_PLATFORM_(AMD|NVIDIA|CPU)|HIP|HIPCC(_RTC)?|HIP_DEVICE_COMPILE|CUDACC(_RTC)?|CUDA_ARCH"
    r"|FILE|LINE|COUNTER)__|__cplusplus|__has_\w+"
)
_MACRO_PROBE = """#ifdef {0}
static_assert(sizeof(int) == 0, "usmrt-macro {0}=" USMRT_EXPANDED({0}) " usmrt-end");
#endif"""
_MACRO_ANSWER = re.compile(r'usmrt-macro (\w+)=([^"\n]*) usmrt-end')
QUOTING = """
#define USMRT_QUOTED(...) #__VA_ARGS__
#define USMRT_EXPANDED(...) USMRT_QUOTED(__VA_ARGS__)
"""


class Units:
    """Compiles one source, with whichever epilogue and exports are asked for."""

    def __init__(self, toolchain: Toolchain, survey: Survey) -> None:
        self._toolchain = toolchain
        self._survey = survey
        self._own_types: Collection[str] = ()
        self._extra_options: tuple[str, ...] = ()

    def compile(self, source: Source, unit: Unit, type_names: Collection[str]) -> Image:
        """`type_names` are those that the source defines at file scope."""
        own_types = [name for name in type_names if _REDEFINED_TYPE.fullmatch(name)]
        while True:
            try:
                return self._toolchain.compile(self._completed(source, unit))
            except CompileTimeout:
                raise
            except CompileError as error:
                remedies = [option for sign, option in _REMEDIES.items() if sign in error.log]
                if untried := [item for item in remedies if item not in self._extra_options]:
                    self._extra_options += tuple(untried)
                elif not self._own_types and any(name in error.log for name in own_types):
                    self._own_types = own_types
                else:
                    raise name_what_is_missing(error, source.file_name) from None

    def tested_macros(self, source: Source) -> Mapping[str, str | None]:
        """The compiler's own macros that the source tests, such as __clang__. None is undefined."""
        names = sorted(
            name
            for name in self._survey.tested - self._survey.macros.keys()
            if name.startswith(("__", "HIP_VERSION"))
            and name not in self._toolchain.macros
            and not _STATED_MACRO.fullmatch(name)
        )
        if not names:
            return {}
        # A compiler can be made to print anything only by failing.
        probes = map(_MACRO_PROBE.format, ["USMRT_ASKED", *names])
        text = "\n".join([QUOTING, "#define USMRT_ASKED 1", *probes, ""])
        try:
            self._toolchain.compile(Unit(text, source.file_name, options=self._options(source)))
        except CompileTimeout:
            raise
        except CompileError as error:
            if "USMRT_ASKED" in (values := dict(_MACRO_ANSWER.findall(error.log))):
                return {name: values.get(name) for name in names}
        return {}

    def _completed(self, source: Source, unit: Unit) -> Unit:
        text = source.text
        if opening := preamble(source, self._survey, self._own_types):
            text = f'#line 1 "usmrt-options"\n{opening}#line 1 {literal(source.file_name)}\n{text}'
        unit = replace(unit, text=text, file_name=source.file_name)
        return replace(unit, options=self._options(source), include_dirs=source.include_dirs)

    def _options(self, source: Source) -> tuple[str, ...]:
        options = in_spelling_of(self._toolchain.macros, remaining_options(source.options))
        return (*options, *self._extra_options)
