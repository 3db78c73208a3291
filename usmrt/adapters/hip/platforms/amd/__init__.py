"""AMD GPUs, through libamdhip64 and hiprtc."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .....adapter import Unavailable
from ...library import open_first
from . import locations

if TYPE_CHECKING:
    from ..base import Platform


def load() -> Platform:
    searched: list[str] = []
    library = open_first(locations.candidates(searched), searched)
    if library is None:
        reason = f"AMD's HIP runtime ({locations.RUNTIME}) was not found or did not load"
        raise Unavailable(f"{reason}; USMRT_HIP_LIBRARY can give its path", searched)

    from .platform import AmdPlatform

    return AmdPlatform(library, searched)
