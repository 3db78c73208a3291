"""HIP's functions, on CUDA's driver. Most are the driver's own; the methods here are the rest."""

from __future__ import annotations

import threading
from types import SimpleNamespace
from typing import Any

from ... import api
from ...library import Library
from . import cuda
from .copies import Box, Copies, Side, copy_parameters


class Translation:
    """Each method whose name starts with "hip" is that entry of the table."""

    def __init__(self, library: Library) -> None:
        self.ffi = ffi = cuda.types()
        self.driver = SimpleNamespace()
        for name, field in ffi.typeof("Table").fields or ():
            address = library.address(name)
            if address is None and name not in cuda.OPTIONAL:
                raise api.MissingSymbolsError(f"it lacks {name}")
            setattr(self.driver, name, address and ffi.cast(field.type, address))

        functions = {name: getattr(self, name) for name in api.FUNCTIONS if hasattr(self, name)}
        for name, symbol in cuda.SAME_AS_HIP.items():
            address = library.address(symbol)
            if address is not None:
                functions[name] = api.types().cast(api.function_types()[name], address)
        self.api = api.Api(functions)
        self._copies = Copies(self.driver, self.api)

        # Primary contexts, which CuPy and PyTorch use too. They are held until the process ends.
        self.contexts: dict[int, int] = {}
        self._contexts_lock = threading.Lock()

    def hipGetErrorName(self, status: int) -> Any:
        name = self.ffi.new("const char**")
        self.driver.cuGetErrorName(status, name)
        return name[0]

    def hipSetDevice(self, device: int) -> Any:
        return self._retain(device) or self.driver.cuCtxSetCurrent(self.contexts[device])

    def hipDeviceGetAttribute(self, value: Any, attribute: int, device: int) -> Any:
        name = api.Attribute(attribute).name.removeprefix("hipDeviceAttribute")
        return self.driver.cuDeviceGetAttribute(value, cuda.ATTRIBUTES[name][1], device)

    def hipDeviceEnablePeerAccess(self, peer: int, flags: int) -> Any:
        return self._retain(peer) or self.driver.cuCtxEnablePeerAccess(self.contexts[peer], flags)

    def hipHostMalloc(self, address: Any, nbytes: int, flags: int) -> Any:
        flags &= ~api.Constant.hipHostMallocCoherent  # it always is
        return self.driver.cuMemHostAlloc(address, nbytes, flags)

    def hipStreamDestroy(self, stream: int) -> Any:
        self._copies.forget(stream)
        return self.driver.cuStreamDestroy_v2(stream)

    def hipMemcpyAsync(
        self, destination: int, source: int, nbytes: int, kind: int, stream: int
    ) -> int:
        return self._copies.submit(Box(nbytes), Side(destination), Side(source), stream)

    def hipMemcpy3DAsync(self, copy: Any, stream: int) -> int:
        return self._copies.submit(*_pitched(copy), stream)

    def hipGraphAddKernelNode(self, *arguments: Any) -> Any:
        *place, kernel = arguments
        return self.driver.cuGraphAddKernelNode(*place, self._kernel(kernel))

    def hipGraphExecKernelNodeSetParams(self, executable: int, node: int, kernel: Any) -> Any:
        return self.driver.cuGraphExecKernelNodeSetParams(executable, node, self._kernel(kernel))

    def hipGraphAddMemcpyNode(self, *arguments: Any) -> Any:
        *place, copy = arguments
        return self.driver.cuGraphAddMemcpyNode(*place, pitched_parameters(copy), self._context())

    def hipGraphAddMemcpyNode1D(self, *arguments: Any) -> Any:
        *place, destination, source, nbytes, _ = arguments
        parameters = copy_parameters(Box(nbytes), Side(destination), Side(source))
        return self.driver.cuGraphAddMemcpyNode(*place, parameters, self._context())

    def hipGraphAddMemsetNode(self, *arguments: Any) -> Any:
        *place, fill = arguments
        fields = (fill.dst, fill.pitch, fill.value, fill.elementSize, fill.width, fill.height)
        parameters = self.ffi.new("CUDA_MEMSET_NODE_PARAMS*", fields)
        return self.driver.cuGraphAddMemsetNode(*place, parameters, self._context())

    def _retain(self, device: int) -> int:
        with self._contexts_lock:
            if device not in self.contexts:
                context = self.ffi.new("uintptr_t*")
                status: int = self.driver.cuDevicePrimaryCtxRetain(context, device)
                if status:
                    return status
                self.contexts[device] = context[0]
        return 0

    def _context(self) -> Any:
        context = self.ffi.new("uintptr_t*")
        self.driver.cuCtxGetCurrent(context)
        return context[0]

    def _kernel(self, kernel: Any) -> Any:
        grid, block = kernel.gridDim, kernel.blockDim
        shape = (grid.x, grid.y, grid.z, block.x, block.y, block.z)
        fields = (kernel.func, *shape, kernel.sharedMemBytes, kernel.kernelParams, kernel.extra)
        return self.ffi.new("CUDA_KERNEL_NODE_PARAMS_v1*", fields)


def pitched_parameters(copy: Any) -> Any:
    """A hipMemcpy3DParms as CUDA spells it."""
    return copy_parameters(*_pitched(copy))


def _pitched(copy: Any) -> tuple[Box, Side, Side]:
    """A hipMemcpy3DParms as its extent, destination and source."""
    destination, source = (
        Side(end.ptr, end.pitch, end.ysize) for end in (copy.dstPtr, copy.srcPtr)
    )
    return Box(copy.extent.width, copy.extent.height, copy.extent.depth), destination, source
