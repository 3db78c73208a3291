"""The HIP adapter, which serves the amd, nvidia and cpu platforms."""

from __future__ import annotations

from importlib import import_module

from ...adapter import Adapter, Unavailable

__all__ = ["PLATFORMS", "load"]

PLATFORMS = ("amd", "nvidia", "cpu")


def load(name: str) -> Adapter:
    """Starts a platform's driver. Raises Unavailable if it has no device on this machine."""
    if name not in PLATFORMS:
        raise Unavailable(f"unknown platform {name!r}; the platforms are {', '.join(PLATFORMS)}")
    platform = import_module(f"{__name__}.platforms.{name}").load()

    from .adapter import HipAdapter

    try:
        return HipAdapter(platform)
    except Unavailable as error:
        error.searched += [*platform.searched, f"{platform.location}: {error.reason}"]
        raise
