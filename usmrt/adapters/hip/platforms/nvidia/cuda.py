"""The part of CUDA's driver API that fills the HIP table. Tests check it against cuda.h.

Symbols are named with their version, since libcuda keeps every old one with its old signature.
"""

from __future__ import annotations

from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cffi import FFI

# HIP's function -> the driver's symbol with the same binary signature and the same constants.
# A CUdevice is the device's ordinal.
SAME_AS_HIP = {
    "hipInit": "cuInit",
    "hipGetDeviceCount": "cuDeviceGetCount",
    "hipDeviceGetName": "cuDeviceGetName",
    "hipDeviceTotalMem": "cuDeviceTotalMem_v2",
    "hipMemGetInfo": "cuMemGetInfo_v2",
    "hipRuntimeGetVersion": "cuDriverGetVersion",
    "hipDeviceSetLimit": "cuCtxSetLimit",
    "hipDeviceCanAccessPeer": "cuDeviceCanAccessPeer",
    "hipMalloc": "cuMemAlloc_v2",
    "hipFree": "cuMemFree_v2",
    "hipHostFree": "cuMemFreeHost",
    "hipMemsetD8Async": "cuMemsetD8Async",
    "hipMemsetD16Async": "cuMemsetD16Async",
    "hipMemsetD32Async": "cuMemsetD32Async",
    "hipMallocManaged": "cuMemAllocManaged",
    "hipMemPrefetchAsync": "cuMemPrefetchAsync",
    "hipMemAdvise": "cuMemAdvise",
    "hipMemGetAllocationGranularity": "cuMemGetAllocationGranularity",
    "hipMemAddressReserve": "cuMemAddressReserve",
    "hipMemAddressFree": "cuMemAddressFree",
    "hipMemCreate": "cuMemCreate",
    "hipMemRelease": "cuMemRelease",
    "hipMemMap": "cuMemMap",
    "hipMemUnmap": "cuMemUnmap",
    "hipMemSetAccess": "cuMemSetAccess",
    "hipHostRegister": "cuMemHostRegister_v2",
    "hipHostUnregister": "cuMemHostUnregister",
    "hipStreamCreateWithFlags": "cuStreamCreate",
    "hipStreamIsCapturing": "cuStreamIsCapturing",
    "hipStreamWaitEvent": "cuStreamWaitEvent",
    "hipEventCreateWithFlags": "cuEventCreate",
    "hipEventDestroy": "cuEventDestroy_v2",
    "hipEventRecord": "cuEventRecord",
    "hipEventQuery": "cuEventQuery",
    "hipEventElapsedTime": "cuEventElapsedTime",
    "hipModuleLoadData": "cuModuleLoadData",
    "hipModuleUnload": "cuModuleUnload",
    "hipModuleGetFunction": "cuModuleGetFunction",
    "hipModuleGetGlobal": "cuModuleGetGlobal_v2",
    "hipFuncGetAttribute": "cuFuncGetAttribute",
    "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor": (
        "cuOccupancyMaxActiveBlocksPerMultiprocessor"
    ),
    "hipModuleLaunchKernel": "cuLaunchKernel",
    "hipGraphCreate": "cuGraphCreate",
    "hipGraphDestroy": "cuGraphDestroy",
    "hipGraphAddEmptyNode": "cuGraphAddEmptyNode",
    "hipGraphInstantiateWithFlags": "cuGraphInstantiateWithFlags",
    "hipGraphLaunch": "cuGraphLaunch",
    "hipGraphExecDestroy": "cuGraphExecDestroy",
}

_NEW_NODE = "uintptr_t*, uintptr_t, const uintptr_t*, size_t"

# The rest, which are called through Python. Handles and addresses are uintptr_t.
FUNCTIONS = {
    "cuGetErrorName": "int, const char**",
    "cuDeviceGetAttribute": "int*, int, int",
    "cuDevicePrimaryCtxRetain": "uintptr_t*, int",
    "cuCtxSetCurrent": "uintptr_t",
    "cuCtxGetCurrent": "uintptr_t*",
    "cuCtxEnablePeerAccess": "uintptr_t, unsigned",
    "cuStreamDestroy_v2": "uintptr_t",
    "cuMemHostAlloc": "uintptr_t*, size_t, unsigned",
    "cuPointerGetAttribute": "void*, int, uintptr_t",
    "cuMemcpyAsync": "uintptr_t, uintptr_t, size_t, uintptr_t",
    "cuMemcpy3DAsync_v2": "const CUDA_MEMCPY3D*, uintptr_t",
    "cuFuncSetAttribute": "uintptr_t, int, int",
    "cuStreamQuery": "uintptr_t",
    "cuFuncLoad": "uintptr_t",
    "cuTexObjectCreate": (
        "uintptr_t*, const CUDA_RESOURCE_DESC*, const CUDA_TEXTURE_DESC*, const void*"
    ),
    "cuTexObjectDestroy": "uintptr_t",
    "cuGraphAddKernelNode": f"{_NEW_NODE}, const CUDA_KERNEL_NODE_PARAMS_v1*",
    "cuGraphAddMemcpyNode": f"{_NEW_NODE}, const CUDA_MEMCPY3D*, uintptr_t",
    "cuGraphAddMemsetNode": f"{_NEW_NODE}, const CUDA_MEMSET_NODE_PARAMS*, uintptr_t",
    "cuGraphExecKernelNodeSetParams": "uintptr_t, uintptr_t, const CUDA_KERNEL_NODE_PARAMS_v1*",
}
OPTIONAL = frozenset({"cuFuncLoad", "cuStreamQuery"})  # the first is from CUDA 12.4
OPTIONAL |= {"cuTexObjectCreate", "cuTexObjectDestroy"}  # software samples instead

STRUCTS = {
    "CUDA_RESOURCE_DESC": (
        "int resType; union { struct { uintptr_t devPtr; int format; unsigned numChannels;"
        "size_t width, height, pitchInBytes; } pitch2D; struct { int reserved[32]; } reserved; }"
        "res; unsigned flags;"
    ),
    "CUDA_TEXTURE_DESC": (
        "int addressMode[3], filterMode; unsigned flags, maxAnisotropy; int mipmapFilterMode;"
        "float mipmapLevelBias, minMipmapLevelClamp, maxMipmapLevelClamp, borderColor[4];"
        "int reserved[12];"
    ),
    "CUDA_MEMCPY3D": (
        "size_t srcXInBytes, srcY, srcZ, srcLOD; int srcMemoryType;"
        "uintptr_t srcHost, srcDevice, srcArray, reserved0; size_t srcPitch, srcHeight;"
        "size_t dstXInBytes, dstY, dstZ, dstLOD; int dstMemoryType;"
        "uintptr_t dstHost, dstDevice, dstArray, reserved1; size_t dstPitch, dstHeight;"
        "size_t WidthInBytes, Height, Depth;"
    ),
    "CUDA_MEMSET_NODE_PARAMS": (
        "uintptr_t dst; size_t pitch; unsigned value, elementSize; size_t width, height;"
    ),
    "CUDA_KERNEL_NODE_PARAMS_v1": (
        "uintptr_t func; unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ;"
        "unsigned sharedMemBytes; void** kernelParams; void** extra;"
    ),
}


class Constant(IntEnum):
    CU_AD_FORMAT_UNSIGNED_INT8 = 0x01
    CU_AD_FORMAT_UNSIGNED_INT16 = 0x02
    CU_AD_FORMAT_UNSIGNED_INT32 = 0x03
    CU_AD_FORMAT_SIGNED_INT8 = 0x08
    CU_AD_FORMAT_SIGNED_INT16 = 0x09
    CU_AD_FORMAT_SIGNED_INT32 = 0x0A
    CU_AD_FORMAT_HALF = 0x10
    CU_AD_FORMAT_FLOAT = 0x20
    CU_RESOURCE_TYPE_PITCH2D = 3
    CU_TRSF_READ_AS_INTEGER = 1
    CU_TRSF_NORMALIZED_COORDINATES = 2
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
    CU_MEMORYTYPE_HOST = 1
    CU_MEMORYTYPE_UNIFIED = 4
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2


# HIP's attribute, less "hipDeviceAttribute" -> CUDA's, less "CU_DEVICE_ATTRIBUTE_", and its value.
ATTRIBUTES = {
    "ConcurrentManagedAccess": ("CONCURRENT_MANAGED_ACCESS", 89),
    "DirectManagedMemAccessFromHost": ("DIRECT_MANAGED_MEM_ACCESS_FROM_HOST", 101),
    "HostNativeAtomicSupported": ("HOST_NATIVE_ATOMIC_SUPPORTED", 86),
    "Integrated": ("INTEGRATED", 18),
    "ManagedMemory": ("MANAGED_MEMORY", 83),
    "MaxBlockDimX": ("MAX_BLOCK_DIM_X", 2),
    "MaxBlockDimY": ("MAX_BLOCK_DIM_Y", 3),
    "MaxBlockDimZ": ("MAX_BLOCK_DIM_Z", 4),
    "MaxGridDimX": ("MAX_GRID_DIM_X", 5),
    "MaxGridDimY": ("MAX_GRID_DIM_Y", 6),
    "MaxGridDimZ": ("MAX_GRID_DIM_Z", 7),
    "MaxThreadsPerBlock": ("MAX_THREADS_PER_BLOCK", 1),
    "MaxThreadsPerMultiProcessor": ("MAX_THREADS_PER_MULTIPROCESSOR", 39),
    "MaxPitch": ("MAX_PITCH", 11),
    "MultiprocessorCount": ("MULTIPROCESSOR_COUNT", 16),
    "MaxSharedMemoryPerBlock": ("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN", 97),
    "WarpSize": ("WARP_SIZE", 10),
    "VirtualMemoryManagementSupported": ("VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED", 102),
}


@cache
def types() -> FFI:
    """CUDA's structs, and `Table`: a struct with a function pointer for each of FUNCTIONS."""
    from cffi import FFI

    lines = [f"typedef struct {{ {fields} }} {name};" for name, fields in STRUCTS.items()]
    lines.append("typedef struct {")
    lines += [f"int (*{name})({parameters});" for name, parameters in FUNCTIONS.items()]
    lines.append("} Table;")
    ffi = FFI()
    ffi.cdef("\n".join(lines))
    return ffi
