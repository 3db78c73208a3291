"""The `usmrt` command."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence

from . import __version__
from .adapter import KERNELS, Unavailable
from .context import default_migration
from .device import Device, adapter_of, index_of, info_of, load_platform, platform_names
from .errors import Error
from .support import section

# Each module has `main(argv) -> int`, and is imported only when it is run.
_COMMANDS = {
    "compile": ("compile a file for devices that need not be here", "usmrt.compile_command"),
    "trace": ("summarise a trace file", "usmrt.trace.summary"),
    "conformance": ("run the conformance suite", "usmrt_conformance.cli"),
    "run": ("run a SYCL program on usmrt", "usmrt.interop.unified_runtime.running"),
    "ur-path": ("print the Unified Runtime adapter's path", "usmrt.interop.unified_runtime.cli"),
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="usmrt", description="Unified shared memory over HIP.")
    parser.add_argument("--version", action="version", version=f"usmrt {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands.add_parser("devices", help="list devices, and why a platform has none")
    for name, (summary, _) in _COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    argv = sys.argv[1:] if argv is None else argv
    options, rest = parser.parse_args(argv[:1]), argv[1:]  # the rest is the command's own
    try:
        if options.command == "devices":
            parser.parse_args(argv)
            return _list_devices()
        status: int = importlib.import_module(_COMMANDS[options.command][1]).main(rest)
    except Error as error:
        print(f"usmrt: {error}", file=sys.stderr)
        return 1
    return status


def _list_devices() -> int:
    platforms = {name: load_platform(name) for name in platform_names()}
    for loaded in platforms.values():
        for device in () if isinstance(loaded, Unavailable) else loaded:
            print(_describe(device))
    for name, loaded in platforms.items():
        if isinstance(loaded, Unavailable):
            print(f"{name}: not available: {loaded.reason}")
            for place in loaded.searched:
                print(f"  tried {place}")
    if section.__file__.endswith(".py"):
        print("The engine is not compiled, so commands are slow. Reinstall with a C compiler.")
    return 0


def _describe(device: Device) -> str:
    info = info_of(device)
    lines = [
        f"{device.selector}: {info.name}"
        + (f" ({info.architecture})" if info.architecture else ""),
        f"{info.compute_units} compute units, warps of {info.warp_size}, "
        f"{info.total_memory / 2**30:.1f} GiB",
        f"blocks of up to {info.max_block_size} threads and {info.max_shared_memory} shared bytes",
        f"capabilities: {', '.join(sorted(info.capabilities))}",
        f"migration: {default_migration([device])}",
        *_compiler(device),
        *info.remarks,
    ]
    return "\n  ".join(lines)


def _compiler(device: Device) -> list[str]:
    """A line that names the device's compiler, or says what to install."""
    if KERNELS not in device.capabilities:
        return []
    try:
        toolchain = adapter_of(device).toolchain(index_of(device), False)
        description = getattr(toolchain, "description", None)
    except Error as error:
        description = f"none. {error}"
    return [f"compiler: {description}"] if description else []
