"""HIP's functions, on CUDA's driver. Most are the driver's own; the methods here are the rest."""

from __future__ import annotations

import threading
from types import SimpleNamespace
from typing import Any

from ... import api
from ...library import Library
from . import cuda

_UNIFIED = int(cuda.Constant.CU_MEMORYTYPE_UNIFIED)
_HOST = int(cuda.Constant.CU_MEMORYTYPE_HOST)
_MEMORY_TYPE = int(cuda.Constant.CU_POINTER_ATTRIBUTE_MEMORY_TYPE)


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

    def hipMemcpyAsync(
        self, destination: int, source: int, nbytes: int, kind: int, stream: int
    ) -> Any:
        if self._both_pinned(destination, source):
            return self._copy_by_graph(self._linear_copy(destination, source, nbytes), stream)
        return self.driver.cuMemcpyAsync(destination, source, nbytes, stream)

    def hipMemcpy3DAsync(self, copy: Any, stream: int) -> Any:
        if self._both_pinned(copy.dstPtr.ptr, copy.srcPtr.ptr):
            return self._copy_by_graph(self._pitched_copy(copy), stream)
        return self.driver.cuMemcpy3DAsync_v2(self._pitched_copy(copy), stream)

    def hipGraphAddKernelNode(self, *arguments: Any) -> Any:
        *place, kernel = arguments
        return self.driver.cuGraphAddKernelNode(*place, self._kernel(kernel))

    def hipGraphExecKernelNodeSetParams(self, executable: int, node: int, kernel: Any) -> Any:
        return self.driver.cuGraphExecKernelNodeSetParams(executable, node, self._kernel(kernel))

    def hipGraphAddMemcpyNode(self, *arguments: Any) -> Any:
        *place, copy = arguments
        return self.driver.cuGraphAddMemcpyNode(*place, self._pitched_copy(copy), self._context())

    def hipGraphAddMemcpyNode1D(self, *arguments: Any) -> Any:
        *place, destination, source, nbytes, _ = arguments
        copy = self._linear_copy(destination, source, nbytes)
        return self.driver.cuGraphAddMemcpyNode(*place, copy, self._context())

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

    def _both_pinned(self, destination: int, source: int) -> bool:
        memory_type = self.ffi.new("unsigned*")
        for address in (destination, source):
            status = self.driver.cuPointerGetAttribute(memory_type, _MEMORY_TYPE, address)
            if status or memory_type[0] != _HOST:
                return False
        return True

    def _copy_by_graph(self, copy: Any, stream: int) -> Any:
        """A copy within host memory, which the driver's own call would make the caller wait for."""
        graph, node, executable = (self.ffi.new("uintptr_t*") for _ in range(3))
        no_edges = (self.ffi.NULL, 0)
        status = (
            self.api.hipGraphCreate(graph, 0)
            or self.driver.cuGraphAddMemcpyNode(node, graph[0], *no_edges, copy, self._context())
            or self.api.hipGraphInstantiateWithFlags(executable, graph[0], 0)
            or self.api.hipGraphLaunch(executable[0], stream)
        )
        if executable[0]:
            self.api.hipGraphExecDestroy(executable[0])  # it is freed once it has run
        if graph[0]:
            self.api.hipGraphDestroy(graph[0])
        return status

    def _linear_copy(self, destination: int, source: int, nbytes: int) -> Any:
        copy: Any = self.ffi.new("CUDA_MEMCPY3D*")
        copy.dstMemoryType = copy.srcMemoryType = _UNIFIED
        copy.dstDevice, copy.srcDevice = destination, source
        copy.WidthInBytes, copy.Height, copy.Depth = nbytes, 1, 1
        return copy

    def _pitched_copy(self, parameters: Any) -> Any:
        destination, source, extent = parameters.dstPtr, parameters.srcPtr, parameters.extent
        copy = self._linear_copy(destination.ptr, source.ptr, extent.width)
        copy.Height, copy.Depth = extent.height, extent.depth
        copy.dstPitch, copy.dstHeight = destination.pitch, destination.ysize
        copy.srcPitch, copy.srcHeight = source.pitch, source.ysize
        return copy

    def _kernel(self, kernel: Any) -> Any:
        grid, block = kernel.gridDim, kernel.blockDim
        shape = (grid.x, grid.y, grid.z, block.x, block.y, block.z)
        fields = (kernel.func, *shape, kernel.sharedMemBytes, kernel.kernelParams, kernel.extra)
        return self.ffi.new("CUDA_KERNEL_NODE_PARAMS_v1*", fields)
