"""`Queue.load`: a program from a code object, or from SPIR-V."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ...compiler import Build, Source, spirv
from ...device import Device, info_of
from ...errors import ArgumentError, UnknownNameError
from ...memory.space import Owner
from ...support.dtypes import brief
from .. import binaries
from ..program import Builds
from . import saved


class LoadedBuilds(Builds):
    """One code object, of which each device takes the part that it can run."""

    def __init__(self, owner: Owner, code: Any, declarations: Source) -> None:
        super().__init__(owner, declarations)
        self._data = code if isinstance(code, spirv.Selection) else _bytes_of(code)
        if isinstance(self._data, bytes) and spirv.is_spirv(self._data):
            self._data = spirv.whole_module(self._data)

    def toolchain(self, device: Device) -> Any:
        from .matching import NoCompiler  # late: it loads libclang

        return NoCompiler(super().toolchain(device))

    def built_for(self, device: Device) -> dict[str | None, Build]:
        return self._saved(device) or super().built_for(device)

    def _saved(self, device: Device) -> dict[str | None, Build]:
        if isinstance(self._data, bytes) and saved.is_saved(self._data):
            return saved.restore(self._data, self.target(device))
        return {}

    def build(self, device: Device, instance: str | None) -> Build:
        if instance in (builds := self._saved(device)):
            return builds[instance]
        if instance is not None:
            known = ", ".join(self.get(device)[0].kernels) or "none"
            raise UnknownNameError(f"no kernel {brief(instance)}; the code object has: {known}")
        if isinstance(self._data, spirv.Selection):
            return spirv.build(self._data, super().toolchain(device), device.warp_size)

        from .matching import Matching

        contents = binaries.read(self._data, info_of(device).architecture)
        return Matching(self.source, self.toolchain(device)).build(contents)


def _bytes_of(code: Any) -> bytes:
    if isinstance(code, os.PathLike):
        try:
            return Path(os.fsdecode(code)).read_bytes()
        except (OSError, ValueError) as error:
            raise ArgumentError(f"cannot read the code object {brief(code)}: {error}") from None
    if not isinstance(code, (bytes, bytearray, memoryview)):
        raise ArgumentError(f"a code object is bytes or a pathlib.Path, not {brief(code)}")
    return bytes(code)
