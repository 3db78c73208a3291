"""CUDA's own headers, and which of usmrt's a source needs on NVIDIA."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from ..... import language

# The prelude's other parts, and what names their contents. Each adds milliseconds to a compile.
_PARTS = {
    "usmrt/atomics.h": re.compile(r"[aA]tomic|ATOMIC|MEMORY_SCOPE"),
    "usmrt/extremes.h": re.compile(r"\b(min|max)\b"),
    "usmrt/vectors.h": re.compile(r"(char|short|int|long|float|double)[1-4]\b|\b(auto|dim3)\b"),
    "usmrt/warp.h": re.compile(r"__(shfl|ballot|any|all|lane|match)"),
}
_RUNTIME_NAME = re.compile(r"tex|surf|cuda(?!_runtime)|CUDA(?!_ARCH|CC)|<<<")
_INCLUDE = re.compile(r"[#-]\s*include\s*(?:[<\"]([^>\"\n]*))?")
_RUNTIME_HEADERS = ("hip/hip_runtime.h", "cuda_runtime.h")
_CUDA_12_WHEELS = ("cuda_runtime", "cuda_cccl", "cuda_nvcc", "curand")


def prelude_parts(text: str) -> list[str]:
    return [part for part, name in _PARTS.items() if hides_names(text) or name.search(text)]


def needs_runtime_types(text: str) -> bool:
    """Whether it could use any of what NVRTC's --minimal leaves out."""
    return hides_names(text) or _RUNTIME_NAME.search(text) is not None


def hides_names(text: str) -> bool:
    """Whether it can use a name that is not in it: through a header, or by pasting tokens."""
    return "##" in text or any(
        name not in language.STANDARD_HEADERS and name not in _RUNTIME_HEADERS
        for name in _INCLUDE.findall(text)
    )


@cache
def toolkit_folders(library: str) -> tuple[Path, ...]:
    """Those of the toolkit or the wheels that NVRTC at that path belongs to, or else of any."""
    root = Path(library).parent.parent
    folders = [root / "include", *(root.parent / wheel / "include" for wheel in _CUDA_12_WHEELS)]
    folders += root.glob("targets/*/include")  # conda's layout
    if find(folders, "cuda_fp16.h") is None:
        from cuda import pathfinder

        with suppress(AttributeError, RuntimeError, OSError):  # an old pathfinder finds no headers
            if found := pathfinder.find_nvidia_header_directory("cudart"):
                folders.append(Path(found))
    candidates = (path for folder in folders for path in (folder, folder / "cccl"))
    signs = ("cuda_fp16.h", "cub", "crt", "curand_kernel.h")
    return tuple(path for path in candidates if any((path / sign).exists() for sign in signs))


def find(folders: list[Path] | tuple[Path, ...], name: str) -> Path | None:
    return next((folder / name for folder in folders if (folder / name).is_file()), None)
