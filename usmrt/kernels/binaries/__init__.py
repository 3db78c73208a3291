"""Reads what hipcc and nvcc build. A driver is given no size, so all are checked here first."""

from __future__ import annotations

import struct

from ...errors import ArgumentError
from ...support.elf import MAGIC, Elf
from . import amd, nvidia
from .contents import Contents

__all__ = ["Contents", "read"]


def read(data: bytes, architecture: str) -> Contents:
    """The code for one architecture, such as "sm_90" or "gfx90a:xnack-", and what it holds."""
    try:
        return _read(data, architecture)
    except ArgumentError:
        raise
    except (struct.error, LookupError, TypeError, ValueError, RecursionError) as error:
        raise ArgumentError(f"the code object is damaged: {error!r}") from None


def _read(data: bytes, architecture: str) -> Contents:
    if data.startswith(nvidia.FATBIN_MAGIC):
        data = nvidia.choose_from_fatbin(data, architecture)
    elif data.startswith(amd.BUNDLE_MAGIC):
        data = amd.choose_from_bundle(data, architecture)
    elif data.startswith(amd.COMPRESSED_BUNDLE_MAGIC):
        raise ArgumentError("the bundle is compressed: build it without --offload-compress")

    if data.startswith(MAGIC):
        elf = Elf(data)
        if elf.machine == nvidia.MACHINE:
            return nvidia.read_cubin(elf, architecture)
        if elf.machine == amd.MACHINE:
            return amd.read_code_object(elf, architecture)
    elif nvidia.is_ptx(data):
        return nvidia.read_ptx(data, architecture)
    raise ArgumentError(
        f"the {len(data):,} bytes that start with {data[:8]!r} are no code object, or one cut "
        "short: build one with hipcc --genco, or with nvcc -cubin, -fatbin or -ptx"
    )
