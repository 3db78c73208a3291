// The types and constants of HIP's C interface that this library uses, as ROCm 6 lays them out.
#pragma once

#include <cstddef>
#include <cstdint>

#define USMRT_EXPORT extern "C" __attribute__((visibility("default")))

enum hipError_t : int {
    hipSuccess = 0,
    hipErrorInvalidValue = 1,
    hipErrorOutOfMemory = 2,
    hipErrorInvalidConfiguration = 9,
    hipErrorInvalidPitchValue = 12,
    hipErrorInvalidDevice = 101,
    hipErrorInvalidImage = 200,
    hipErrorUnsupportedLimit = 215,
    hipErrorInvalidHandle = 400,
    hipErrorNotFound = 500,
    hipErrorNotReady = 600,
    hipErrorPeerAccessAlreadyEnabled = 704,
    hipErrorLaunchFailure = 719,
    hipErrorNotSupported = 801,
};

enum hipDeviceAttribute_t : int {
    hipDeviceAttributeConcurrentManagedAccess = 9,
    hipDeviceAttributeHostNativeAtomicSupported = 15,
    hipDeviceAttributeManagedMemory = 24,
    hipDeviceAttributeMaxBlockDimX = 26,
    hipDeviceAttributeMaxBlockDimY = 27,
    hipDeviceAttributeMaxBlockDimZ = 28,
    hipDeviceAttributeMaxGridDimX = 29,
    hipDeviceAttributeMaxGridDimY = 30,
    hipDeviceAttributeMaxGridDimZ = 31,
    hipDeviceAttributeMaxThreadsPerBlock = 56,
    hipDeviceAttributeMaxThreadsPerMultiProcessor = 57,
    hipDeviceAttributeMaxPitch = 58,
    hipDeviceAttributeMultiprocessorCount = 63,
    hipDeviceAttributeMaxSharedMemoryPerBlock = 74,
    hipDeviceAttributeWarpSize = 87,
    hipDeviceAttributeVirtualMemoryManagementSupported = 89,
};

enum hipFunction_attribute : int {
    HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
    HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
};

constexpr int hipCpuDeviceId = -1;
constexpr int hipLimitMallocHeapSize = 2;
constexpr int hipMemAdviseSetReadMostly = 1;
constexpr int hipMemAdviseUnsetReadMostly = 2;
constexpr int hipMemAdviseUnsetAccessedBy = 6;
constexpr unsigned hipEventDisableTiming = 2;
constexpr unsigned hipMemAttachGlobal = 1;
constexpr unsigned hipMemAttachHost = 2;
constexpr unsigned hipStreamNonBlocking = 1;

using hipEvent_t = void*;
using hipFunction_t = void*;
using hipGraph_t = void*;
using hipGraphExec_t = void*;
using hipGraphNode_t = void*;
using hipModule_t = void*;
using hipStream_t = void*;
using hipMemcpyKind = int;

struct dim3 {
    uint32_t x, y, z;
};

struct hipPos {
    size_t x, y, z;
};

struct hipExtent {
    size_t width, height, depth;
};

struct hipPitchedPtr {
    void* ptr;
    size_t pitch, xsize, ysize;
};

struct hipMemcpy3DParms {
    void* srcArray;
    hipPos srcPos;
    hipPitchedPtr srcPtr;
    void* dstArray;
    hipPos dstPos;
    hipPitchedPtr dstPtr;
    hipExtent extent;
    hipMemcpyKind kind;
};

struct hipMemsetParams {
    void* dst;
    unsigned elementSize;
    size_t height, pitch;
    unsigned value;
    size_t width;
};

struct hipKernelNodeParams {
    dim3 blockDim;
    void** extra;
    void* func;
    dim3 gridDim;
    void** kernelParams;
    unsigned sharedMemBytes;
};
