"""Compiled code, loaded on one device."""

from __future__ import annotations

import functools
import math
from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ..adapter import Function
from ..arrays.region import Region
from ..device import Device
from ..errors import DeviceError, PointerError
from ..memory.block import Allocation
from ..runtime import Runtime

if TYPE_CHECKING:
    from ..signature import Image, VariableInfo


class Cleanup:
    """Hands a driver call to the runtime when dropped, since a finaliser may not make it."""

    def __init__(self, pending: deque[Callable[[], None]], call: Callable[[], None]) -> None:
        self._pending, self._call = pending, call

    def __del__(self) -> None:
        self._pending.append(self._call)


class _Global(Allocation):
    __slots__ = ()

    def free(self) -> None:
        raise PointerError("a module's variable cannot be freed: it lives as long as its program")


class Module:
    def __init__(
        self, context: Any, device: Device, image: Image, variables: Mapping[str, VariableInfo]
    ) -> None:
        runtime: Runtime = context._runtime
        runtime.timeline.check_open()
        runtime.sweep()
        self.device = device
        self.image = image
        self.variable_info = variables
        self._adapter = adapter = runtime.adapter
        self._handle = adapter.load_module(device._index, image.code)
        unload = functools.partial(adapter.unload_module, device._index, self._handle)
        self._loaded = Cleanup(runtime.dropped_modules, unload)
        # A compiler may fold a const variable into the code and export nothing.
        exported = (info for name, info in variables.items() if name in image.symbols)
        self.variables = {info.name: self._track(context, info) for info in exported}

    def function(self, name: str) -> Function:
        return self._adapter.function(self.device._index, self._handle, self.image.symbols[name])

    def _track(self, context: Any, info: VariableInfo) -> Region:
        symbol = self.image.symbols[info.name]
        address, nbytes = self._adapter.variable(self.device._index, self._handle, symbol)
        expected = math.prod(info.shape) * info.dtype.itemsize
        if nbytes < expected:
            raise DeviceError(f"{info.name} has {nbytes} bytes on the device, not {expected}")
        with context._runtime.lock:
            heap = context._runtime.heap
            block = heap.adopt(address, expected, "device", self.device, keeper=self._loaded)
        return Region(_Global(block, context), address, info.shape, None, info.dtype, expected)
