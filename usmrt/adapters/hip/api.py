"""The table of HIP C functions that the adapter calls, under HIP's own names.

Tests compile every declaration, constant and struct here against AMD's headers. What is
declared is the same in ROCm 5, 6 and 7, but for entries that name the version that added them.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from .library import Library

if TYPE_CHECKING:
    from cffi import FFI

OLDEST_MAJOR = 5
NEWEST_MAJOR = 7


class Status(IntEnum):
    """The values of hipError_t that get special treatment. CUDA's driver shares them."""

    hipSuccess = 0
    hipErrorInvalidValue = 1
    hipErrorOutOfMemory = 2
    hipErrorDeinitialized = 4
    hipErrorInvalidConfiguration = 9
    hipErrorNoDevice = 100
    hipErrorInvalidDevice = 101
    hipErrorIllegalState = 401
    hipErrorNotFound = 500
    hipErrorNotReady = 600
    hipErrorIllegalAddress = 700
    hipErrorLaunchOutOfResources = 701
    hipErrorLaunchTimeOut = 702
    hipErrorPeerAccessAlreadyEnabled = 704
    hipErrorAssert = 710
    hipErrorLaunchFailure = 719
    hipErrorNotSupported = 801


# A kernel failed. CUDA adds 714 to 718: a bad stack, instruction, alignment, address space or jump.
FAULTS = frozenset(
    {
        Status.hipErrorIllegalAddress,
        Status.hipErrorLaunchTimeOut,
        Status.hipErrorAssert,
        Status.hipErrorLaunchFailure,
        *range(714, 719),
    }
)


class Attribute(IntEnum):
    hipDeviceAttributeConcurrentManagedAccess = 9
    hipDeviceAttributeDirectManagedMemAccessFromHost = 13
    hipDeviceAttributeHostNativeAtomicSupported = 15
    hipDeviceAttributeIntegrated = 16
    hipDeviceAttributeManagedMemory = 24
    hipDeviceAttributeMaxBlockDimX = 26
    hipDeviceAttributeMaxBlockDimY = 27
    hipDeviceAttributeMaxBlockDimZ = 28
    hipDeviceAttributeMaxGridDimX = 29
    hipDeviceAttributeMaxGridDimY = 30
    hipDeviceAttributeMaxGridDimZ = 31
    hipDeviceAttributeMaxThreadsPerBlock = 56
    hipDeviceAttributeMaxThreadsPerMultiProcessor = 57
    hipDeviceAttributeMaxPitch = 58
    hipDeviceAttributeMultiprocessorCount = 63
    hipDeviceAttributeMaxSharedMemoryPerBlock = 74
    hipDeviceAttributeWarpSize = 87
    hipDeviceAttributeVirtualMemoryManagementSupported = 89  # asked only if hipMemMap is bound


class MemoryAdvice(IntEnum):
    hipMemAdviseSetReadMostly = 1
    hipMemAdviseUnsetReadMostly = 2
    hipMemAdviseSetPreferredLocation = 3
    hipMemAdviseUnsetPreferredLocation = 4
    hipMemAdviseSetAccessedBy = 5
    hipMemAdviseUnsetAccessedBy = 6
    hipMemAdviseSetCoarseGrain = 100
    hipMemAdviseUnsetCoarseGrain = 101


class Constant(IntEnum):
    hipCpuDeviceId = -1
    hipEventDefault = 0
    hipEventDisableTiming = 2
    hipHostMallocPortable = 1
    hipHostMallocMapped = 2
    hipHostMallocCoherent = 0x40000000
    hipHostRegisterPortable = 1
    hipHostRegisterMapped = 2
    hipLimitMallocHeapSize = 2
    hipLimitStackSize = 0
    hipMemAccessFlagsProtReadWrite = 3
    hipMemAllocationGranularityMinimum = 0
    hipMemAllocationTypePinned = 1
    hipMemAttachGlobal = 1
    hipMemLocationTypeDevice = 1
    hipMemRangeAttributeCoherencyMode = 100
    hipMemRangeCoherencyModeCoarseGrain = 1
    hipMemcpyDefault = 4
    hipMemcpyDeviceToDevice = 3
    hipStreamNonBlocking = 1
    HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0
    HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1
    HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES = 3
    HIP_FUNC_ATTRIBUTE_NUM_REGS = 4
    HIP_POINTER_ATTRIBUTE_MEMORY_TYPE = 2
    HIP_POINTER_ATTRIBUTE_IS_MANAGED = 8


# Pointers in C. They are declared to cffi as integers, which pass with no conversion.
# `address` stands for `void*` and `const_address` for `const void*`.
HANDLES = (
    "address",
    "const_address",
    "hipArray_t",
    "hipEvent_t",
    "hipFunction_t",
    "hipGraph_t",
    "hipGraphExec_t",
    "hipGraphNode_t",
    "hipMemGenericAllocationHandle_t",
    "hipModule_t",
    "hipStream_t",
)

ENUMS = (
    "hipDeviceAttribute_t",
    "hipError_t",
    "hipFunction_attribute",
    "hipLimit_t",
    "hipMemAllocationGranularity_flags",
    "hipMemcpyKind",
    "hipMemoryAdvise",
    "hipMemRangeAttribute",
    "hipPointer_attribute",
    "hipStreamCaptureStatus",
)


class Struct(NamedTuple):
    """Fields whose names start with an underscore cover members that are never read."""

    fields: str
    since: int = OLDEST_MAJOR


STRUCTS = {
    "dim3": Struct("uint32_t x, y, z;"),
    "hipPos": Struct("size_t x, y, z;"),
    "hipExtent": Struct("size_t width, height, depth;"),
    "hipPitchedPtr": Struct("address ptr; size_t pitch, xsize, ysize;"),
    "hipMemcpy3DParms": Struct(
        "hipArray_t srcArray; hipPos srcPos; hipPitchedPtr srcPtr;"
        "hipArray_t dstArray; hipPos dstPos; hipPitchedPtr dstPtr;"
        "hipExtent extent; hipMemcpyKind kind;"
    ),
    "hipMemsetParams": Struct(
        "address dst; unsigned elementSize; size_t height, pitch; unsigned value; size_t width;"
    ),
    "hipKernelNodeParams": Struct(
        "dim3 blockDim; void** extra; address func; dim3 gridDim;"
        "void** kernelParams; unsigned sharedMemBytes;"
    ),
    "hipMemLocation": Struct("int type, id;"),
    "hipMemAccessDesc": Struct("hipMemLocation location; int flags;"),
    "hipMemAllocationProp": Struct(
        "int type, requestedHandleType; hipMemLocation location; uint64_t _rest[2];", since=6
    ),
    "hipDeviceProp_tR0000": Struct("char _head[396], gcnArchName[256], _tail[140];"),
    "hipDeviceProp_tR0600": Struct("char _head[1160], gcnArchName[256], _tail[56];", since=6),
}


class Entry(NamedTuple):
    """A C function. One that is `needed_for` a feature may be missing; the rest may not."""

    parameters: str
    needed_for: str | None = None
    since: int = OLDEST_MAJOR
    returns: str = "hipError_t"


_NEW_NODE = "hipGraphNode_t*, hipGraph_t, const hipGraphNode_t*, size_t"
_SIX_EXTENTS = ", ".join(["unsigned"] * 6)

FUNCTIONS = {
    # Devices
    "hipInit": Entry("unsigned"),
    "hipGetErrorName": Entry("hipError_t", returns="const char*"),
    "hipGetDeviceCount": Entry("int*"),
    "hipSetDevice": Entry("int"),
    "hipDeviceGetName": Entry("char*, int, int"),
    "hipDeviceTotalMem": Entry("size_t*, int"),
    "hipMemGetInfo": Entry("size_t*, size_t*", "free memory"),
    "hipDeviceGetAttribute": Entry("int*, hipDeviceAttribute_t, int"),
    "hipGetLastError": Entry("void", "last error"),
    "hipRuntimeGetVersion": Entry("int*", "version"),
    "hipGetDeviceProperties": Entry("hipDeviceProp_tR0000*, int", "old properties"),
    "hipGetDevicePropertiesR0600": Entry("hipDeviceProp_tR0600*, int", "properties", since=6),
    "hipDeviceSetLimit": Entry("hipLimit_t, size_t", "heap"),
    "hipDeviceGetLimit": Entry("size_t*, hipLimit_t", "limits"),
    "hipExtGetLinkTypeAndHopCount": Entry("int, int, uint32_t*, uint32_t*", "links"),
    "hipDeviceCanAccessPeer": Entry("int*, int, int", "peers"),
    "hipDeviceEnablePeerAccess": Entry("int, unsigned", "peers"),
    # Memory
    "hipMalloc": Entry("address*, size_t"),
    "hipFree": Entry("address"),
    "hipHostMalloc": Entry("address*, size_t, unsigned"),
    "hipHostFree": Entry("address"),
    "hipMemcpyAsync": Entry("address, const_address, size_t, hipMemcpyKind, hipStream_t"),
    "hipMemcpy3DAsync": Entry("const hipMemcpy3DParms*, hipStream_t"),
    "hipMemsetD8Async": Entry("address, unsigned char, size_t, hipStream_t"),
    "hipMemsetD16Async": Entry("address, unsigned short, size_t, hipStream_t"),
    "hipMemsetD32Async": Entry("address, int, size_t, hipStream_t"),
    "hipMallocManaged": Entry("address*, size_t, unsigned", "managed"),
    "hipMemPrefetchAsync": Entry("const_address, size_t, int, hipStream_t", "managed"),
    "hipMemAdvise": Entry("const_address, size_t, hipMemoryAdvise, int", "managed"),
    "hipPointerGetAttribute": Entry("void*, hipPointer_attribute, address", "pointers"),
    "hipMemRangeGetAttribute": Entry(
        "void*, size_t, hipMemRangeAttribute, const_address, size_t", "pointers"
    ),
    # Virtual memory. ROCm 5 lays hipMemAllocationProp out differently, so it goes without.
    "hipMemGetAllocationGranularity": Entry(
        "size_t*, const hipMemAllocationProp*, hipMemAllocationGranularity_flags", "mirrors", 6
    ),
    "hipMemAddressReserve": Entry(
        "address*, size_t, size_t, address, unsigned long long", "mirrors", 6
    ),
    "hipMemAddressFree": Entry("address, size_t", "mirrors", 6),
    "hipMemCreate": Entry(
        "hipMemGenericAllocationHandle_t*, size_t, const hipMemAllocationProp*, unsigned long long",
        "mirrors",
        6,
    ),
    "hipMemRelease": Entry("hipMemGenericAllocationHandle_t", "mirrors", 6),
    "hipMemMap": Entry(
        "address, size_t, size_t, hipMemGenericAllocationHandle_t, unsigned long long", "mirrors", 6
    ),
    "hipMemUnmap": Entry("address, size_t", "mirrors", 6),
    "hipMemSetAccess": Entry("address, size_t, const hipMemAccessDesc*, size_t", "mirrors", 6),
    "hipHostRegister": Entry("address, size_t, unsigned", "mirrors"),
    "hipHostUnregister": Entry("address", "mirrors"),
    # Streams and events
    "hipStreamCreateWithFlags": Entry("hipStream_t*, unsigned"),
    "hipStreamCreateWithPriority": Entry("hipStream_t*, unsigned, int", "priorities"),
    "hipStreamIsCapturing": Entry("hipStream_t, hipStreamCaptureStatus*", "capture"),
    "hipStreamDestroy": Entry("hipStream_t"),
    "hipStreamWaitEvent": Entry("hipStream_t, hipEvent_t, unsigned"),
    "hipEventCreateWithFlags": Entry("hipEvent_t*, unsigned"),
    "hipEventDestroy": Entry("hipEvent_t"),
    "hipEventRecord": Entry("hipEvent_t, hipStream_t"),
    "hipEventQuery": Entry("hipEvent_t"),
    "hipEventElapsedTime": Entry("float*, hipEvent_t, hipEvent_t"),
    # Modules
    "hipModuleLoadData": Entry("hipModule_t*, const void*"),
    "hipModuleUnload": Entry("hipModule_t"),
    "hipModuleGetFunction": Entry("hipFunction_t*, hipModule_t, const char*"),
    "hipModuleGetGlobal": Entry("address*, size_t*, hipModule_t, const char*"),
    "hipFuncGetAttribute": Entry("int*, hipFunction_attribute, hipFunction_t"),
    "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor": Entry("int*, hipFunction_t, int, size_t"),
    "hipModuleLaunchKernel": Entry(
        f"hipFunction_t, {_SIX_EXTENTS}, unsigned, hipStream_t, void**, void**"
    ),
    # Graphs. A kernel node's `func` is a hipFunction_t.
    "hipGraphCreate": Entry("hipGraph_t*, unsigned", "graphs"),
    "hipGraphDestroy": Entry("hipGraph_t", "graphs"),
    "hipGraphAddEmptyNode": Entry(_NEW_NODE, "graphs"),
    "hipGraphAddKernelNode": Entry(f"{_NEW_NODE}, const hipKernelNodeParams*", "graphs"),
    "hipGraphAddMemcpyNode": Entry(f"{_NEW_NODE}, const hipMemcpy3DParms*", "graphs"),
    "hipGraphAddMemcpyNode1D": Entry(
        f"{_NEW_NODE}, address, const_address, size_t, hipMemcpyKind", "graphs"
    ),
    "hipGraphAddMemsetNode": Entry(f"{_NEW_NODE}, const hipMemsetParams*", "graphs"),
    "hipGraphInstantiateWithFlags": Entry(
        "hipGraphExec_t*, hipGraph_t, unsigned long long", "graphs"
    ),
    "hipGraphExecKernelNodeSetParams": Entry(
        "hipGraphExec_t, hipGraphNode_t, const hipKernelNodeParams*", "graphs"
    ),
    "hipGraphLaunch": Entry("hipGraphExec_t, hipStream_t", "graphs"),
    "hipGraphExecDestroy": Entry("hipGraphExec_t", "graphs"),
}


@cache
def types() -> FFI:
    """HIP's types, and `Table`: a struct with a function pointer for each entry."""
    from cffi import FFI

    lines = [f"typedef uintptr_t {name};" for name in HANDLES]
    lines += [f"typedef int {name};" for name in ENUMS]
    lines += [f"typedef struct {{ {struct.fields} }} {name};" for name, struct in STRUCTS.items()]
    lines.append("typedef struct {")
    lines += [
        f"{entry.returns} (*{name})({entry.parameters});" for name, entry in FUNCTIONS.items()
    ]
    lines.append("} Table;")
    ffi = FFI()
    ffi.cdef("\n".join(lines))
    return ffi


@cache
def function_types() -> dict[str, Any]:
    return {name: field.type for name, field in types().typeof("Table").fields or ()}


class MissingSymbolsError(LookupError):
    """A library lacks required functions."""


class Api:
    """A filled table: each function is an attribute. C functions release the GIL."""

    def __init__(self, functions: dict[str, Callable[..., Any]]) -> None:
        absent = [name for name in FUNCTIONS if name not in functions]
        required = [name for name in absent if FUNCTIONS[name].needed_for is None]
        if required:
            raise MissingSymbolsError(f"it lacks {', '.join(required)}")
        self._lacking = {FUNCTIONS[name].needed_for for name in absent}
        self.ffi = types()
        vars(self).update(functions)

    @classmethod
    def from_library(cls, library: Library, major: int) -> Api:
        """Binds a library that exports HIP's symbols with the ABI of that ROCm version."""
        functions: dict[str, Any] = {}
        for name, entry in FUNCTIONS.items():
            address = library.address(name) if major >= entry.since else None
            if address is not None:
                functions[name] = types().cast(function_types()[name], address)
        return cls(functions)

    def has(self, feature: str) -> bool:
        """Whether every function that is `needed_for` the feature is there."""
        return feature not in self._lacking

    def address_of(self, function: Any) -> int:
        return int(self.ffi.cast("uintptr_t", function))

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Any]: ...
