"""Toolchains for GPUs that this machine need not have."""

from __future__ import annotations

import re

from ....adapter import Toolchain
from ....errors import ArgumentError, CompileError
from .amd.locations import find_runtime
from .amd.toolchain import Hiprtc
from .nvidia.toolchain import Nvrtc


def gpu_toolchain(target: str) -> Toolchain:
    if found := re.fullmatch(r"sm_([0-9]{2,3})", target):
        return Nvrtc(int(found[1]), None)
    if not re.fullmatch(r"gfx[0-9][0-9a-f]{2,3}(:(xnack|sramecc)[+-])*", target):
        raise ArgumentError(f"a target is cpu, or a name such as gfx90a or sm_90, not {target!r}")
    if (runtime := find_runtime()) is None:
        raise CompileError(
            f"{target} needs hiprtc, AMD's run-time compiler, and none was found. Install ROCm, or "
            "conda-forge's hip-runtime-amd, rocm-comgr and rocm-device-libs, and set ROCM_PATH"
        )
    return Hiprtc(target, runtime)
