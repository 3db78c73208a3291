"""Features that are not in the language, recognised in a compiler's complaints."""

from __future__ import annotations

import re

from ..errors import CompileError
from .host_code import HOST_API

# docs/language.md lists these.
_FEATURES = {
    "cube maps, mipmaps or gathers": r"(tex|surf)Cubemap\w*|tex[123]D\w*(Lod|Grad|gather)",
    "one vendor's matrix cores": r"rocwmma[\w./]*|nvcuda|mma\.h",
    "one vendor's builtins": r"__builtin_amdgcn_\w+|__ockl_\w+|__ocml_\w+|__nvvm_\w+|__cvta_\w+",
    "one vendor's assembly": (
        r"no such instruction|invalid (instruction( mnemonic)?|register name)"
        r"|'asm'|in (inline )?asm\b|inline assembly|asm operand|asm constraint"
    ),
    "clusters, or a grid over several devices": r"this_multi_grid|this_cluster",
    "tiles larger than a warp": r"thread_block_tile(?='s size)",
    "asynchronous barriers and copies": r"cuda/(barrier|pipeline)|cuda_pipeline\.h|__pipeline_\w+",
    "floating point of 8 bits or fewer": r"(hip|cuda)_fp[468]\.h|__(hip|nv)_fp[468]\w*",
    "intrinsics on packed bytes and halfwords": r"__v[a-z]+[24]|__dp2a_\w+",
    "arithmetic in a directed rounding mode": r"__[fd](add|sub|mul|div|maf?|rcp|sqrt)_r[duz]",
    "a launch from a kernel": (
        r"usmrt_launch_in_chevrons|(hip|cuda)ConfigureCall|<<<"
        r"|__global__ function( call)?|device-side kernel launch"
    ),
    "constructors of vector types": (
        r"(?<=call to ')(u?(char|short|int|long)+|float|double)[1-4](?=::)"
        r"|(?<=constructor for initialization of ')(u?(char|short|int|long)+|float|double)[1-4]"
        r'|(?<=instance of constructor ")(u?(char|short|int|long)+|float|double)[1-4]'
    ),
    "host code": (
        rf"{HOST_API}|(hip|cuda)(PitchedPtr|Extent)|(io|f|s|i|o)stream|cublas\w+"
        r"|(vector|string|chrono|cout|cerr|endl|rand|fprintf|fopen)(?=[\"'])"
    ),
    "a part of a vendor's library that is not in the language": (
        r"(thrust|cub|hipcub|rocprim|cuda)/[\w./]+|(hip|cu)rand\w*"
        r"|CArray|CIndexer|(?<=[\"'])(thrust|cub|hipcub|rocprim)(?=[\"'])"
    ),
    # For what is left, the name at least.
    "a header that was not found": (
        r"""(?<=cannot open source file ")[^"]+|(?<=')[^']+(?=' file not found)"""
    ),
    "an intrinsic that is not in the language": (
        r"""(?<=undeclared identifier ')__\w+|(?<=identifier ")__\w+(?=" is undefined)"""
    ),
}
_COMPLAINT = re.compile(r"(?:[Ee]rror\s*:|undefined reference|undefined symbol:) (.*)")
_PLAIN_HEADLINE = re.compile(r".* did not compile(: \w+)?")


def name_what_is_missing(error: CompileError, file_name: str) -> CompileError:
    """The same error, with a first line that names the feature if one is to blame."""
    if not _PLAIN_HEADLINE.fullmatch(str(error).partition("\n")[0]):
        return error
    for complaint in _COMPLAINT.findall(error.log)[:3]:  # later ones follow from these
        complaint = complaint.partition("did you mean")[0]
        for feature, pattern in _FEATURES.items():
            if found := re.search(rf"(?<!\w)(?:{pattern})(?!\w)", complaint):
                is_name = " " not in found[0] and "usmrt" not in found[0]
                name = f" ({found[0]})" if is_name else ""
                headline = f"{file_name} uses {feature}{name}, which this device's compiler lacks"
                return CompileError(headline, error.log)
    return error
