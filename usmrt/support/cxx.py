"""Finds the C++ compiler and runs it. No shell is involved."""

from __future__ import annotations

import contextlib
import os
import resource
import shlex
import shutil
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ..errors import CompileError
from .deadline import compile_seconds, timed_out

_STACK_BYTES = 120 << 20  # Linux leaves a running program 128 MiB to grow into
_ADVICE = (
    "Install g++ or clang++ (on Debian or Ubuntu: apt install g++), "
    'or get one from PyPI with: pip install "usmrt[compiler]"'
)


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    is_zig: bool = False  # Clang inside the `ziglang` package

    @property
    def identity(self) -> str:
        """Tells one build from another without starting it."""
        path = os.path.realpath(self.command[0])
        status = os.stat(path)
        return f"{self.command} {path} {status.st_size} {status.st_mtime_ns}"

    @property
    def is_clang(self) -> bool:
        return self.is_zig or _is_clang(self)

    def run(
        self, arguments: Sequence[str], folder: Path, failure: str, only_c: bool = False
    ) -> str:
        """Returns what the compiler printed. `only_c` links without the C++ library."""
        import subprocess  # slow to import, and not needed for a program in the cache

        command = list(self.command)
        if self.is_zig:
            # With no -O, a link makes zig build its debugging libraries, which is slow.
            command += ["cc" if only_c else "c++", "-O2"]
        elif only_c:
            arguments = ["-nodefaultlibs", *arguments, "-lgcc", "-lc"]
        seconds = compile_seconds()
        # dpctl turns vfork off. Forking a large program then costs as much as the compiler does.
        switches = vars(subprocess)
        uses_vfork, switches["_USE_VFORK"] = switches.get("_USE_VFORK"), True
        try:
            process = subprocess.Popen(
                [*command, *arguments],
                cwd=folder,
                env={**os.environ, "LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                process_group=0,  # so that what it starts can be ended with it
            )
        except (OSError, ValueError) as error:
            raise CompileError(f"cannot run the compiler {command[0]!r}: {error}") from None
        finally:
            switches["_USE_VFORK"] = uses_vfork
        with process:
            try:
                _deepen_stack(process.pid)
                log = process.communicate(timeout=seconds)[0].decode(errors="replace")
            except subprocess.TimeoutExpired:
                raise timed_out(command[0]) from None
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            raise CompileError(failure, log or f"{command[0]} exited with {process.returncode}")
        return log


def _deepen_stack(process: int) -> None:
    """A compiler recurses once for each term of a long expression."""
    with contextlib.suppress(OSError, ValueError):  # it has ended, or may have no more
        soft, hard = resource.prlimit(process, resource.RLIMIT_STACK)
        if 0 <= soft < _STACK_BYTES:
            resource.prlimit(process, resource.RLIMIT_STACK, (_STACK_BYTES, hard))


def zig_path() -> Path | None:
    """The program in the `ziglang` package, which holds Clang and a linker."""
    package = find_spec("ziglang")
    if package and package.origin and (zig := Path(package.origin).with_name("zig")).is_file():
        return zig
    return None


def find_compiler() -> Compiler:
    """CXX if it is set; else g++, clang++, c++ or the Clang in `ziglang`."""
    if chosen := os.environ.get("CXX", "").strip():
        return _chosen_compiler(chosen)
    for name in ("g++", "clang++", "c++"):
        if path := shutil.which(name):
            return Compiler((os.path.abspath(path),))
    if zig := zig_path():
        return Compiler((str(zig),), is_zig=True)
    raise CompileError(f"the CPU device needs a C++ compiler, and none was found. {_ADVICE}")


def _chosen_compiler(chosen: str) -> Compiler:
    """CXX is a path, which may have spaces, or a command with arguments."""
    try:
        program, *arguments = [chosen] if shutil.which(chosen) else shlex.split(chosen)
    except ValueError as error:
        raise CompileError(f"cannot read CXX={chosen!r}: {error}") from None
    path = shutil.which(program)
    if path is None:
        raise CompileError(f"CXX names {chosen!r}, which is not a program. {_ADVICE}")
    if Path(path).name == "zig":
        return Compiler((os.path.abspath(path),), is_zig=True)
    return Compiler((os.path.abspath(path), *arguments))


@cache
def _is_clang(compiler: Compiler) -> bool:
    failure = f"{compiler.command[0]} does not work as a C++ compiler. {_ADVICE}"
    return "__clang__" in compiler.run(["-dM", "-E", "-xc++", os.devnull], Path("/"), failure)
