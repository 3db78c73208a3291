"""A module's machine code as text."""

from __future__ import annotations

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from ...errors import DeviceError
from ...signature import Image
from . import generation, image

_SECONDS = 120
_NUMBERED = re.compile(r"<(usmrt_(?:blocks|thread|body))_(\d+)\b")


def disassemble(module: Image) -> str:
    """The functions that run a kernel are labelled with its name."""
    tool = shutil.which("objdump") or shutil.which("llvm-objdump")
    if tool is None:
        raise DeviceError("assembly() needs objdump (on Debian or Ubuntu: apt install binutils)")
    with tempfile.TemporaryDirectory(prefix="usmrt-") as folder:
        Path(folder, "module").write_bytes(image.library_in(module.code))
        command = [tool, "--disassemble", "--demangle", "--no-show-raw-insn", "module"]
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_SECONDS)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise DeviceError(f"cannot run {tool}: {error}") from None
    if done.returncode:
        raise DeviceError(f"{tool} failed: {done.stderr.decode(errors='replace')}")
    names = {symbol: name for name, symbol in module.symbols.items()}

    def labelled(found: re.Match[str]) -> str:
        return f"<{found[1]} of {names.get(generation.kernel_symbol(int(found[2])), found[2])}"

    return _NUMBERED.sub(labelled, done.stdout.decode(errors="replace"))
