// What a device would answer, compiled against one ROCm version's headers. The test appends the
// table's other symbols, which are never called.
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <stdlib.h>
#include <string.h>

hipError_t hipInit(unsigned) { return hipSuccess; }
hipError_t hipGetLastError() { return hipSuccess; }

hipError_t hipRuntimeGetVersion(int* version) {
    const char* pretended = getenv("STAND_IN_HIP");
    *version = pretended ? atoi(pretended) : HIP_VERSION;
    return hipSuccess;
}

hipError_t hipGetDeviceCount(int* count) {
    *count = 2;
    return hipSuccess;
}

hipError_t hipDeviceGetName(char* name, int length, hipDevice_t) {
    strncpy(name, "Stand-in", length);
    return hipSuccess;
}

hipError_t hipDeviceTotalMem(size_t* size, hipDevice_t) {
    *size = 1ull << 36;
    return hipSuccess;
}

hipError_t hipSetDevice(int) { return hipSuccess; }
hipError_t hipDeviceGetLimit(size_t*, hipLimit_t) { return hipErrorUnsupportedLimit; }

hipError_t hipExtGetLinkTypeAndHopCount(int, int, uint32_t* type, uint32_t* hops) {
    *type = 2;  // PCIe
    *hops = 1;
    return hipSuccess;
}

// ROCm 5.6 to 6.0 move the wrong bytes when left to infer the direction. Later ones would record
// a device-to-device node as a kernel, though it may be of host memory.
static hipError_t count_if_safe(const hipMemcpy3DParms* copy) {
    int version;
    hipRuntimeGetVersion(&version);
    hipMemcpyKind safe = version < 60100000 ? hipMemcpyDeviceToDevice : hipMemcpyDefault;
    if (copy->kind != safe) return hipErrorInvalidValue;
    ++*static_cast<int*>(copy->dstPtr.ptr);
    return hipSuccess;
}

hipError_t hipMemcpy3DAsync(const hipMemcpy3DParms* copy, hipStream_t) {
    return count_if_safe(copy);
}

hipError_t hipGraphAddMemcpyNode(hipGraphNode_t*, hipGraph_t, const hipGraphNode_t*, size_t,
                                 const hipMemcpy3DParms* copy) {
    return count_if_safe(copy);
}

hipError_t hipGraphCreate(hipGraph_t*, unsigned) { return hipSuccess; }
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t*, hipGraph_t, unsigned long long) {
    return hipSuccess;
}
const char* hipGetErrorName(hipError_t) { return "refused"; }

// Device 0 is a card with HMM. Device 1 shares the CPU's memory, and has none.
hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
    switch (attribute) {
        case hipDeviceAttributeConcurrentManagedAccess: *value = device == 0; break;
        case hipDeviceAttributeDirectManagedMemAccessFromHost:
        case hipDeviceAttributeIntegrated: *value = device == 1; break;
        case hipDeviceAttributeWarpSize: *value = 64; break;
        default: *value = 1024;
    }
    return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
    memset(properties, 'x', sizeof *properties);
    strcpy(properties->gcnArchName, device ? "gfx942:sramecc+:xnack+" : "gfx90a:sramecc+:xnack-");
    return hipSuccess;
}
