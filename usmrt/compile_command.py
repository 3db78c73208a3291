"""`usmrt compile`: whether a file builds for devices that this machine need not have."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from . import compiler
from .adapter import Toolchain
from .compiler import spirv
from .device import toolchain_for
from .errors import Error

_Source = compiler.Source | spirv.Selection


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="usmrt compile",
        description="Compiles a file of HIP or SPIR-V for each target, and exits with 0 if all do. "
        "Other options, such as -DN=4 and -Iinclude, go to the compiler.",
        allow_abbrev=False,
    )
    parser.add_argument("file", type=Path)
    parser.add_argument(
        "--target",
        nargs="+",
        action="extend",
        metavar="TARGET",
        help="cpu (the default), or a GPU's architecture, such as gfx90a or sm_90",
    )
    parser.add_argument(
        "--instance",
        nargs="+",
        action="extend",
        default=[],
        metavar="KERNEL",
        help="instances of template kernels to compile too, such as 'scale<float>'",
    )
    # Named here so that a value in the next argument is not taken for the file or a target.
    for flag in ("-D", "-U", "-I", "-include"):
        parser.add_argument(
            flag, dest="options", action="append", type=flag.__add__, help=argparse.SUPPRESS
        )
    given, others = parser.parse_known_args(argv)
    options = [*(given.options or ()), *others]
    source = _spirv_in(given.file) or compiler.Source.load(given.file, options)
    if isinstance(source, spirv.Selection) and (extra := [*options, *given.instance]):
        parser.error(f"SPIR-V takes no options and has no templates: {' '.join(extra)}")
    results = [_report(source, target, given.instance) for target in given.target or ["cpu"]]
    return 0 if all(results) else 1


def _spirv_in(file: Path) -> spirv.Selection | None:
    data = file.read_bytes() if file.is_file() and os.access(file, os.R_OK) else b""
    return spirv.whole_module(data) if spirv.is_spirv(data) else None


def _build(source: _Source, toolchain: Toolchain, instances: Sequence[str]) -> list[compiler.Build]:
    if isinstance(source, spirv.Selection):
        warp_size = int(toolchain.macros.get("__AMDGCN_WAVEFRONT_SIZE", 32))
        return [spirv.build(source, toolchain, warp_size)]
    program = compiler.build(source, toolchain)
    return [program, *(compiler.instantiate(source, toolchain, name) for name in instances)]


def _report(source: _Source, target: str, instances: Sequence[str]) -> bool:
    try:
        builds = _build(source, toolchain_for(target), instances)
    except Error as error:
        print(f"{target}: {error}".rstrip(), file=sys.stderr)
        return False
    program = builds[0]
    if program.image.log.strip():
        print(program.image.log.rstrip(), file=sys.stderr)
    for name, reason in program.refused.items():
        print(f"{target}: {name} cannot be launched: {reason}", file=sys.stderr)
    compiled = [name for build in builds for name in build.kernels]
    summary = f"{target}: compiled {', '.join(compiled) or 'no kernel'}"
    named = {name.partition("<")[0].strip() for name in instances}
    if left := [name for name in program.templates if name not in named]:
        summary += f"; templates need --instance: {', '.join(left)}"
    print(summary, flush=True)
    return not program.refused
