"""The HIP adapter, which serves the amd, nvidia and cpu platforms."""

from __future__ import annotations

from importlib import import_module

from ...adapter import Adapter, Unavailable
from .platforms import hardware

__all__ = ["PLATFORMS", "load"]

PLATFORMS = ("amd", "nvidia", "cpu")


def load(name: str) -> Adapter:
    """Starts a platform's driver. Raises Unavailable if it has no device on this machine."""
    if name not in PLATFORMS:
        raise Unavailable(f"unknown platform {name!r}; the platforms are {', '.join(PLATFORMS)}")
    try:
        return _start(name)
    except Unavailable as error:
        if name != "cpu":
            _look_for_hardware(name, error)
        raise


def _start(name: str) -> Adapter:
    platform = import_module(f"{__name__}.platforms.{name}").load()

    from .adapter import HipAdapter

    try:
        return HipAdapter(platform)
    except Unavailable as error:
        error.searched += [*platform.searched, f"{platform.location}: {error.reason}"]
        raise


def _look_for_hardware(name: str, error: Unavailable) -> None:
    if hardware.is_hidden(name):
        error.has_hardware = False
    elif hardware.has_gpu(name):
        error.has_hardware = True
        if obstacle := hardware.obstacle(name):
            error.reason += f"; {obstacle}"
