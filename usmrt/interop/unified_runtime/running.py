"""`usmrt run`."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from mmap import ACCESS_READ, mmap
from pathlib import Path

from . import options
from .building import selector_path

_NOT_FOUND, _NOT_EXECUTABLE = 127, 126  # as shells have it
_SELECTOR = re.compile(rb"N4sycl3_V1\d+(cpu|gpu|default)_selector")


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="usmrt run",
        description="Run a SYCL program with usmrt as its back end, on the device that "
        "USMRT_DEVICE names or else on the best one.",
    )
    parser.add_argument(
        "--as-gpu",
        action="store_true",
        help="if there is no GPU, have the CPU device call itself one",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND...")
    chosen = parser.parse_args(argv)
    command = chosen.command[1:] if chosen.command[:1] == ["--"] else chosen.command
    if not command:
        parser.error("there is no command to run")
    variables = environment(command[0])
    if chosen.as_gpu:
        variables[options.DEVICE_TYPE] = "gpu"
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and that is inherited
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, variables)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        print(f"usmrt: cannot run {command[0]!r}: {reason}", file=sys.stderr)
        return _NOT_EXECUTABLE if isinstance(error, PermissionError) else _NOT_FOUND


def environment(program: str) -> dict[str, str]:
    variables = {
        **os.environ,
        "UR_ADAPTERS_FORCE_LOAD": selector_path(),
        options.BACKEND: "opencl",
        "SYCL_DEVICE_ALLOWLIST": "BackendName:opencl",  # some releases list only vendors' devices
    }
    variables.pop("ONEAPI_DEVICE_SELECTOR", None)  # USMRT_DEVICE chooses
    if not (path := shutil.which(program)):
        return variables
    if folder := _missing_runtime_folder(path):
        searched = (os.environ.get("LD_LIBRARY_PATH"), str(folder))
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, searched))
    if device_type := _only_type_selected(path):
        variables.setdefault(options.DEVICE_TYPE, device_type)
    return variables


def _only_type_selected(path: str) -> str | None:
    """The type of device, if the program imports SYCL's selector for it and no other."""
    try:
        with open(path, "rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
            # oneMKL chooses its code by the type, so it must be told the truth.
            if data[:4] != b"\x7fELF" or data.find(b"libmkl") >= 0:
                return None
            selected = {name.decode() for name in _SELECTOR.findall(data)}
    except (OSError, ValueError):
        return None
    return selected.pop() if selected in ({"cpu"}, {"gpu"}) else None


def _missing_runtime_folder(path: str) -> Path | None:
    """SYCL's compilers do not record where their runtime is, so a program may not find it."""
    if not (ldd := shutil.which("ldd")):
        return None
    listing = subprocess.run([ldd, os.path.abspath(path)], capture_output=True, check=False).stdout
    if not (missing := re.search(rb"(libsycl[\w.-]*) => not found", listing)):
        return None
    prefixes = [sys.prefix, os.environ.get("CONDA_PREFIX"), os.environ.get("CMPLR_ROOT")]
    prefixes += [os.path.dirname(folder) for folder in os.get_exec_path()]
    folders = (Path(prefix, "lib") for prefix in prefixes if prefix)
    return next((each for each in folders if (each / missing[1].decode()).is_file()), None)
