"""Compiled code, loaded on one device."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from ..adapter import Function
from ..arrays.elements import element_of
from ..arrays.region import Region, new_region
from ..device import Device, index_of
from ..errors import DeviceError, PointerError
from ..memory.chunk import Allocation, lone_chunk
from ..memory.space import Cleanup, Owner

if TYPE_CHECKING:
    from ..signature import Image, VariableInfo


class _Global(Allocation):
    __slots__ = ()

    def free(self) -> None:
        raise PointerError("a module's variable cannot be freed: it lives as long as its program")


class Module:
    def __init__(
        self, owner: Owner, device: Device, image: Image, variables: Mapping[str, VariableInfo]
    ) -> None:
        space = owner.space
        space.timeline.check_open()
        space.give_back()
        self.owner = owner
        self.device = device
        self.image = image
        self.variable_info = variables
        self._adapter, self._index = space.timeline.adapter, index_of(device)
        self._handle = self._adapter.load_module(self._index, image.code)
        self._loaded = Cleanup(space.dropped_modules, "unload_module", self._index, self._handle)
        # A compiler may fold a const variable into the code and export nothing.
        exported = (info for name, info in variables.items() if name in image.symbols)
        self.variables = {info.name: self._track(info) for info in exported}

    def function(self, name: str) -> Function:
        return self._adapter.function(self._index, self._handle, self.image.symbols[name])

    def add_name(self, name: str, kernel: str) -> None:
        """Another spelling of one of its kernels."""
        image = self.image
        notes = {**image.notes, name: image.notes.get(kernel, "")}
        symbols = {**image.symbols, name: image.symbols[kernel]}
        self.image = replace(image, symbols=symbols, notes=notes)

    def _track(self, info: VariableInfo) -> Region:
        symbol = self.image.symbols[info.name]
        address, nbytes = self._adapter.variable(self._index, self._handle, symbol)
        expected = math.prod(info.shape) * info.dtype.itemsize
        if nbytes < expected:
            raise DeviceError(f"{info.name} has {nbytes} bytes on the device, not {expected}")
        chunk = lone_chunk(address, expected, "device", self.device)
        allocation = _Global(chunk, self.owner)
        with self.owner.space.section:
            self.owner.space.heap.adopt(chunk, self._loaded)
        return new_region(allocation, address, info.shape, element_of(info.dtype), expected)
