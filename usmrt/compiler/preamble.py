"""What is compiled between the language's prelude and the user's text.

The user's macros are defined here, after the language's headers, so that -DT=float cannot
reach those. A header that the source includes later is then read here first.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence

from .. import language
from ..errors import CompileError
from .options import forced_includes
from .source import Source
from .text import WORD, Survey

# These steer the compiler's own headers, so they stay options.
_EARLY_MACRO = re.compile(r"-[DU](_|USMRT_|HIP_|CUDA_|CCCL_|NDEBUG\b)")

# hiprtc has these built in, so source may use them with no #include.
_IMPLIED = {
    "hip/hip_fp16.h": re.compile(r"__half.*|__floats?2half.*"),
    "hip/hip_bf16.h": re.compile(r"__hip_bfloat162?"),
    "cuda_bf16.h": re.compile(r"__nv_bfloat162?"),
    "hip/hip_bfloat16.h": re.compile(r"hip_bfloat16"),
    "hip/hip_complex.h": re.compile(r"(make_)?hip(Float|Double)?Complex"),
    "hip/hip_cooperative_groups.h": re.compile(r"cooperative_groups"),
    "usmrt_common/images.h": re.compile(r"(cuda|hip)(Texture|Surface)Object_t"),
}
_IMAGE_REFERENCE = re.compile(r"(?:^|[;{}]|\bstatic)\s*(texture|surface)\s*<[^;<>]*>\s*\w", re.M)
_IMAGE_FORM = re.compile(r"(cuda|hip)(Texture|Surface)Type[123]D(Layered)?")
_LINKAGE_BLOCK = re.compile(r"\bextern\s+\{")  # templates cannot be declared inside extern "C"
_HALF_SWITCH = ("__CUDA_NO_", "__HIP_NO_")
_SHORT_NAME = 3  # a vendor's header may use any name of up to this length


def is_deferred(option: str) -> bool:
    return option.startswith(("-D", "-U")) and not _EARLY_MACRO.match(option)


def remaining_options(options: Sequence[str]) -> list[str]:
    """Those that the preamble does not carry out."""
    kept = []
    for previous, option in zip(["", *options], options, strict=False):
        if "-include" not in (previous, option) and not is_deferred(option):
            kept.append(option)
    return kept


def definitions(options: Sequence[str]) -> str:
    """-D and -U as directives."""
    lines = []
    for option in filter(is_deferred, options):
        name, has_value, value = option[2:].partition("=")
        if not (word := WORD.match(name)) or value.endswith("\\"):
            raise CompileError(f"the option {option!r} does not define a macro")
        lines.append(f"#undef {word[0]}\n")
        if option.startswith("-D"):
            lines.append(f"#define {name} {value if has_value else 1}\n")
    return "".join(lines)


def preamble(source: Source, survey: Survey, own_types: Collection[str] = ()) -> str:
    """`own_types` are names of the language's that the source gives types of its own."""
    lines = []
    for header in _early_headers(source, survey, bool(own_types)):
        include = f"#include <{header}>\n"
        is_certain = header in language.STANDARD_HEADERS  # another adapter may lack the rest
        lines.append(include if is_certain else f"#if __has_include(<{header}>)\n{include}#endif\n")
    lines += _image_references(survey)
    for name in own_types:
        if name.endswith("_t"):
            lines.append(f"namespace std {{ typedef ::{name} usmrt_own_{name}; }}\n")
        lines.append(f"#define {name} usmrt_own_{name}\n")
    lines.append(definitions(source.options))
    for header in forced_includes(source.options):
        if '"' in header:
            raise CompileError(f"C++ has no way to include a file named {header!r}")
        lines.append(f'#include "{header}"\n')
    return "".join(lines)


def _early_headers(source: Source, survey: Survey, has_own_types: bool) -> Iterator[str]:
    headers = [
        header
        for header, use in _IMPLIED.items()
        if any(use.fullmatch(word) and not _defines(survey, word) for word in survey.words)
    ]
    if survey.includes and (has_own_types or _could_spoil_headers(survey)):
        headers += [name for name in survey.includes if name in language.public_headers()]
    has_switch = any(name.startswith(_HALF_SWITCH) for name in survey.macros)
    for header in dict.fromkeys(headers):
        is_users = any(os.path.isfile(os.path.join(item, header)) for item in source.include_dirs)
        if not is_users and not (has_switch and "16" in header):
            yield header


def _image_references(survey: Survey) -> Iterator[str]:
    """`texture` and `surface` are everyday words, so they are keywords only where so used."""
    if survey.words.isdisjoint(("texture", "surface")):
        return
    words = {word for word in _IMAGE_REFERENCE.findall(survey.code) if not _defines(survey, word)}
    for word in sorted(words):
        yield "#include <usmrt_common/image_references.h>\n"
        yield f"#define {word} __device__ usmrt_{word}_reference\n"
    for form in sorted(filter(_IMAGE_FORM.fullmatch, survey.words)) if words else ():
        yield f"#undef {form}\n#define {form} 0\n"


def _defines(survey: Survey, word: str) -> bool:
    definition = rf"\b(struct|class)\b[^;{{]*\b{word}\s*\{{|\btypedef\b[^;]*\b{word}\s*;"
    return re.search(definition, survey.code) is not None


def _could_spoil_headers(survey: Survey) -> bool:
    return bool(_LINKAGE_BLOCK.search(survey.code)) or any(
        len(name) <= _SHORT_NAME or name in language.words() for name in survey.macros
    )
