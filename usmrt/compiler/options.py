"""Compiler options: one spelling for those that change what the source means."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..errors import ArgumentError

# Each takes a value: joined, after "=", or as the next option.
_SPELLINGS = {
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--include-path": "-I",
    "--pre-include": "-include",
    "--std": "-std=",
    "-std": "-std=",
    "-include": "-include",
    "-isystem": "-I",
    "-iquote": "-I",
    "-D": "-D",
    "-U": "-U",
    "-I": "-I",
}
_LAYOUT_OPTIONS = ("-fsigned-char", "-funsigned-char", "-fshort-enums", "-fshort-wchar")
_OLDER_STANDARD = re.compile(r"-std=(c|gnu)\+\+(98|03|0x|11|1y|14)")  # the headers need C++17

# NVRTC's options: the long name, then the short one. These take a value.
_NVRTC_VALUED = {
    **{name: name for name in ("ftz", "fmad", "prec-div", "prec-sqrt", "maxrregcount", "dopt")},
    **{name: name for name in ("diag-suppress", "diag-warn", "diag-error", "split-compile")},
    "gpu-architecture": "arch",
    "ptxas-options": "Xptxas",
    "relocatable-device-code": "rdc",
}
_NVRTC_SWITCHES = {
    **{name: name for name in ("use_fast_math", "restrict", "device-int128", "minimal")},
    **{name: name for name in ("extra-device-vectorization", "expt-relaxed-constexpr")},
    **{name: name for name in ("extended-lambda", "expt-extended-lambda")},
    "device-as-default-execution-space": "default-device",
    "device-c": "dc",
    "device-debug": "G",
    "device-w": "dw",
    "disable-warnings": "w",
    "generate-line-info": "lineinfo",
}
_NVRTC_NAMES = {
    spelling: name
    for name, short in (_NVRTC_VALUED | _NVRTC_SWITCHES).items()
    for spelling in (f"--{name}", f"-{short}")
}
_TRUE_OR_FALSE = ("ftz", "fmad", "prec-div", "prec-sqrt", "relocatable-device-code")

# What those options are to Clang. The rest only permit or tune, and so may do nothing.
_FOR_CLANG = {
    "--ftz=true": "-fgpu-flush-denormals-to-zero",
    "--ftz=false": "-fno-gpu-flush-denormals-to-zero",
    "--use_fast_math": "-fgpu-flush-denormals-to-zero",
    "--fmad=true": "-ffp-contract=fast",
    "--fmad=false": "-ffp-contract=off",
    "--disable-warnings": "-w",
}
_FOR_NVRTC = {
    **{theirs: ours for ours, theirs in _FOR_CLANG.items() if "=" in ours},
    "-ffast-math": "--use_fast_math",
    "-g": "--generate-line-info",
}
# Always on, or about linking, or Clang's ways of tuning.
_NOTHING_TO_NVRTC = re.compile(
    r"--(relocatable-device-code=.*|device-(c|w|int128|as-default.*)|expt-.*|extended-lambda)"
    r"|-O[0-3sz]?|-W[a-z].*|-m(no-)?unsafe-fp-atomics|-fno-fast-math|--offload-arch=.*"
)


@dataclass(frozen=True)
class Options:
    arguments: tuple[str, ...]
    include_dirs: tuple[str, ...]

    @classmethod
    def parse(cls, options: Sequence[object]) -> Options:
        arguments: list[str] = []
        folders: list[str] = []
        remaining = map(_checked, options)
        may_be_value = False  # of an option that only the toolchain knows, as in "-mllvm X"
        for option in remaining:
            if option.partition("=")[0] in _NVRTC_NAMES:
                arguments.append(_nvrtc_option(option, remaining))
                may_be_value = False
                continue
            flag, value = _split(option, remaining)
            if flag == "-I":
                folders.append(os.path.abspath(value))
            elif flag == "-include":
                arguments += [flag, os.path.abspath(value) if os.path.isfile(value) else value]
            elif flag:
                is_old = _OLDER_STANDARD.fullmatch(flag + value)
                arguments.append("-std=c++17" if is_old else flag + value)
            elif option.startswith("-") or (may_be_value and not option.startswith("@")):
                arguments.append(option)
            else:
                raise ArgumentError(f"the option {option!r} does not start with '-'")
            may_be_value = not flag and option.startswith("-")
        return cls(tuple(arguments), tuple(folders))


def forced_includes(arguments: Sequence[str]) -> list[str]:
    """The files that `-include` names."""
    return [arguments[index + 1] for index, flag in enumerate(arguments) if flag == "-include"]


def language_options(arguments: Sequence[str]) -> list[str]:
    """The options, other than `-include`, that decide which declarations there are."""
    return [
        option
        for option in arguments
        if option.startswith(("-D", "-U", "-std=")) or option in _LAYOUT_OPTIONS
    ]


def in_spelling_of(macros: Mapping[str, str], arguments: Sequence[str]) -> list[str]:
    """For the compiler that has those macros: NVRTC, or else one that takes Clang's options."""
    if "__CUDACC_RTC__" in macros:
        kept = (item for item in arguments if not _NOTHING_TO_NVRTC.fullmatch(item))
        return [_FOR_NVRTC.get(item, item) for item in kept]
    return [
        _FOR_CLANG.get(item, item)
        for item in arguments
        if item in _FOR_CLANG or item.partition("=")[0] not in _NVRTC_NAMES
    ]


def _nvrtc_option(option: str, remaining: Iterator[str]) -> str:
    """As --name or --name=value."""
    spelling, has_value, value = option.partition("=")
    name = _NVRTC_NAMES[spelling]
    if name in _NVRTC_SWITCHES:
        if has_value:
            raise ArgumentError(f"the option {spelling!r} takes no value, but has {value!r}")
        return f"--{name}"
    if not (value := value if has_value else next(remaining, "")):
        raise ArgumentError(f"the option {option!r} needs a value")
    if name in _TRUE_OR_FALSE and value not in ("true", "false"):
        raise ArgumentError(f"the option {spelling!r} takes true or false, not {value!r}")
    return f"--{name}={value}"


def _checked(option: object) -> str:
    if not isinstance(option, str):
        raise ArgumentError(f"each option must be a str, not {option!r}")
    if not option.replace("\t", " ").isprintable():
        raise ArgumentError(f"the option {option!r} has a character that is not printable")
    return option


def _split(option: str, remaining: Iterator[str]) -> tuple[str, str]:
    """The usual spelling of a known option and its value, or two empty strings."""
    for spelling, flag in _SPELLINGS.items():
        if option == spelling:
            value = next(remaining, "")
        elif option.startswith(spelling + "="):
            value = option[len(spelling) + 1 :]
        elif option.startswith(spelling) and flag != "-std=" and not spelling.startswith("--"):
            value = option[len(spelling) :].lstrip()
        else:
            continue
        if not value or value.startswith("-"):
            raise ArgumentError(f"the option {option!r} needs a value")
        return flag, value
    return "", ""
