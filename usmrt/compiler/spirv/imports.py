"""Functions that a module may call without defining, and the instructions that stand for them."""

from __future__ import annotations

import re

from .grammar import OPENCL_STD

_C_NAMES = {name: name for number, name in OPENCL_STD.items() if number <= 66}
_C_NAMES |= {"scalbn": "ldexp", "nearbyint": "rint"}
_INTRINSICS = {
    **_C_NAMES,
    "abs": "s_abs",
    "ctlz": "clz",
    "cttz": "ctz",
    "ctpop": "popcount",
    "fmuladd": "mad",
    "maxnum": "fmax",
    "minnum": "fmin",
    "powi": "pown",
    "roundeven": "rint",
    **{f"{sign}{name}": f"{sign}_{name}" for sign in "su" for name in ("max", "min")},
    **{f"{sign}{name}.sat": f"{sign}_{name}_sat" for sign in "su" for name in ("add", "sub")},
    **{name: name for name in ("bswap", "fshl", "fshr", "maximum", "minimum")},
}
_INTRINSIC = re.compile(r"llvm\.(.*?)(?:\.(?:v\d+)?[ifp]\d+\w*)*")


def replacement(name: str) -> str | None:
    """For the functions that usmrt serves itself, even where a module defines them."""
    if name in ("__assert_fail", "__devicelib_assert_fail"):
        return "Assert"
    if name.startswith("spirv.llvm_umul_with_overflow_"):
        return "UMulOverflow"  # icpx 2025.3's body for it tests a * b / a against a, not b
    if name.startswith(("spirv.llvm_fshl_", "spirv.llvm_fshr_")):
        return f"cl.{name.split('_')[1]}"  # for a distance of 0, their bodies shift by the width
    return "Nothing" if name.startswith("__itt_") else None  # hooks for Intel's profilers


def stand_in(name: str) -> str | None:
    """For the functions of SYCL's device library and of LLVM that no module has defined."""
    if intrinsic := _INTRINSIC.fullmatch(name):
        if intrinsic[1] == "bitreverse":
            return "BitReverse"
        found = _INTRINSICS.get(intrinsic[1])
    else:
        plain = name.removeprefix("__devicelib_")
        found = _C_NAMES.get(plain) or _C_NAMES.get(plain.removesuffix("f"))
    return found and f"cl.{found}"
