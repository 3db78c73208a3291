"""The cpu platform: usmrt's own HIP runtime (runtime/), and kernels built by a C++ compiler."""

from __future__ import annotations

from ..base import Platform
from .platform import CpuPlatform

__all__ = ["load"]


def load() -> Platform:
    return CpuPlatform()
