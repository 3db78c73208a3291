"""NVIDIA GPUs, through libcuda and NVRTC."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .....adapter import Unavailable
from ...library import open_first

if TYPE_CHECKING:
    from ..base import Platform

_DRIVERS = (
    "libcuda.so.1",
    "/usr/local/nvidia/lib64/libcuda.so.1",  # where container runtimes mount it
    "/usr/lib/wsl/lib/libcuda.so.1",
)


def load() -> Platform:
    searched: list[str] = []
    library = open_first(_DRIVERS, searched)
    if library is None:
        raise Unavailable("NVIDIA's driver (libcuda.so.1) was not found", searched)

    from .platform import NvidiaPlatform

    return NvidiaPlatform(library, searched)
