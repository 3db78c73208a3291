"""Which NVRTC to use for a card and a driver, and what to ask it for."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .....errors import CompileError

# Where NVIDIA's wheels put the library, and where toolkits do.
_IN_WHEELS = ("nvidia/cu*/lib",)
_IN_TOOLKITS = ("lib64", "lib", "lib/*-linux-gnu")
_SYSTEM = "/usr"

_OLDEST_CARD = {12: 50, 13: 75}  # by NVRTC's major version
_KNOWN_TO_ALL = 90  # from its oldest card up to this one, every version has them all


class Compiler(NamedTuple):
    path: str
    major: int

    @property
    def version(self) -> str:
        """As exactly as the names of its files tell."""
        companions = Path(self.path).parent.glob(f"libnvrtc-builtins.so.{self.major}.*")
        names = sorted(path.name.removeprefix("libnvrtc-builtins.so.") for path in companions)
        return names[0] if names else str(self.major)

    @property
    def oldest_card(self) -> int:
        return _OLDEST_CARD[min(self.major, max(_OLDEST_CARD))]


def choose(card: int, cuda_major: int | None = None) -> Compiler:
    """The best NVRTC that knows this compute capability, and whose code that driver runs."""
    if card < min(_OLDEST_CARD.values()):
        raise CompileError(f"sm_{card} is too old for CUDA 12, which starts at sm_50")
    passed_over = []
    for compiler in _installed():
        if compiler.major < min(_OLDEST_CARD):
            passed_over.append(f"{compiler.path} is too old")
        elif cuda_major is not None and compiler.major > cuda_major:
            passed_over.append(f"{compiler.path} is too new for a driver of CUDA {cuda_major}")
        elif card < compiler.oldest_card:
            passed_over.append(f"{compiler.path} has nothing below sm_{compiler.oldest_card}")
        else:
            return compiler
    problem = "; ".join(dict.fromkeys(passed_over)) or "none is installed"
    suffix = "-cu12" if cuda_major == 12 or card < _OLDEST_CARD[13] else ""
    raise CompileError(
        f"sm_{card} needs NVRTC, NVIDIA's run-time compiler, and {problem}. Run: "
        f"pip install nvidia-cuda-nvrtc{suffix} nvidia-cuda-runtime{suffix} "
        "(or install usmrt's extra, 'usmrt[nvidia]')"
    )


@cache
def target(compiler: Compiler, card: int) -> str:
    """Machine code, as in "sm_90", or for a card that is newer than the compiler "compute_90".

    That is PTX, which the driver finishes compiling.
    """
    if card <= _KNOWN_TO_ALL:
        return f"sm_{card}"
    known = _known_cards(compiler.path)
    return f"sm_{card}" if card in known else f"compute_{max(c for c in known if c < card)}"


def _known_cards(path: str) -> list[int]:
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        raise CompileError(f"cannot load nvrtc: {error}") from None
    count = ctypes.c_int()
    library.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    cards = (ctypes.c_int * count.value)()
    library.nvrtcGetSupportedArchs(cards)
    return list(cards)


def _installed() -> Iterator[Compiler]:
    """Wheels before toolkits, and newer before older.

    cuda-pathfinder comes last. It loads what it finds, which a program in the disk cache should
    not wait for, and gives only one version, which may not suit.
    """
    yield from _newest_first(sys.path, _IN_WHEELS)
    named = [os.environ.get(name, "") for name in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")]
    yield from _newest_first([*named, sys.prefix], _IN_TOOLKITS)
    toolkits = map(str, sorted(Path(_SYSTEM, "local").glob("cuda*")))
    yield from _newest_first([*toolkits, _SYSTEM], _IN_TOOLKITS)

    from cuda.pathfinder import load_nvidia_dynamic_lib

    try:
        path = str(load_nvidia_dynamic_lib("nvrtc").abs_path)
    except (RuntimeError, OSError):
        return
    major, minor = ctypes.c_int(), ctypes.c_int()
    ctypes.CDLL(path).nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    yield Compiler(path, major.value)


def _newest_first(roots: list[str], folders: tuple[str, ...]) -> list[Compiler]:
    found = [
        Compiler(str(path), int(path.suffix[1:]))
        for root in filter(None, roots)
        for folder in folders
        for path in Path(root).glob(f"{folder}/libnvrtc.so.[0-9][0-9]")
    ]
    return sorted(found, key=lambda compiler: -compiler.major)
