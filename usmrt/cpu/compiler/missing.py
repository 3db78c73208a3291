"""Parts of HIP and CUDA that the CPU device lacks, recognised in a compiler's complaints."""

from __future__ import annotations

import re

from ...errors import CompileError
from .lowering import LAUNCH_MARK

# docs/cpu.md lists these.
_MISSING = {
    "textures and surfaces": (
        r"tex[123]D\w*|texCubemap\w*|surf[123]D\w*|(hip|cuda)(Texture|Surface)Object_t"
        r"|(?<=')texture(?=' (was not|does not)|'$)"
    ),
    "matrix cores": r"rocwmma[\w./]*|nvcuda|mma\.h",
    "a GPU's own builtins": r"__builtin_amdgcn_\w+|__ockl_\w+|__ocml_\w+|__nvvm_\w+",
    "inline GPU assembly": (
        r"no such instruction|invalid (instruction mnemonic|register name)"
        r"|'asm'|in asm\b|inline assembly"
    ),
    "synchronising a grid or a cluster": r"grid_group::sync|this_multi_grid|this_cluster",
    "tiles larger than a warp": r"thread_block_tile(?='s size)",
    "asynchronous copies in a kernel": r"memcpy_async|__pipeline_\w+",
    "8-bit floating point": r"hip_fp8\.h|cuda_fp8\.h|__(hip|nv)_fp8\w*",
    "intrinsics on packed bytes and halfwords": r"__v[a-z]+[24]|__dp2a_\w+",
    "host code or launches from a kernel": (
        r"(hip|cuda)(Launch|Malloc|Free|Memcpy|Memset|Stream|Event|Device|Error|Get|Success)\w*"
        r"|(hip|cuda)(PitchedPtr|Extent)"
    ),
    "a launch with <<<...>>>": LAUNCH_MARK,
    "vendors' device libraries": (
        r"(thrust|cub|hipcub|rocprim|cuda)/[\w./]+|(hip|cu)rand\w*"
        r"|(?<=')(thrust|cub|hipcub|rocprim)(?=')"
    ),
    "Clang's own vector types": r"ext_vector_type",
    "constructors of vector types": (
        r"(?<=call to ')(u?(char|short|int|long|longlong)|float|double)[1-4](?=::)"
        r"|(?<=constructor for initialization of ')(u?(char|short|int|long)+|float|double)[1-4]"
    ),
}


def name_what_is_missing(error: CompileError, file_name: str) -> CompileError:
    """The same error, with a headline that names the feature if one is to blame."""
    complaints = re.findall(r"(?:[Ee]rror:|undefined reference|undefined symbol:) (.*)", error.log)
    for complaint in complaints:
        complaint = complaint.partition("did you mean")[0]
        for feature, pattern in _MISSING.items():
            if found := re.search(rf"(?<!\w)(?:{pattern})(?!\w)", complaint):
                name = "" if "assembly" in feature or pattern == LAUNCH_MARK else f" ({found[0]})"
                headline = f"{file_name} uses {feature}{name}, which the CPU device lacks"
                return CompileError(headline, error.log)
    return error
