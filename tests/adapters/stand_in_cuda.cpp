// A stand-in for libcuda with two devices, compiled against NVIDIA's cuda.h. It runs no kernel and
// finishes everything at once: it shows what the adapter asks for, not how work is ordered.
// Memory mapped with cuMemMap is kept apart from the host's pages at the same address.
#define __CUDA_API_VERSION_INTERNAL  // declares the first version of each symbol under its name
#include <cuda.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace {

struct Region {
    size_t size;
    CUmemorytype type;
    char* bytes;
    bool is_accessible;
};

using Work = std::vector<std::function<CUresult()>>;

constexpr size_t granularity = 2 << 20;
constexpr size_t device_memory = 64 << 20;
constexpr int max_pitch = 1 << 20;

std::map<CUdeviceptr, Region> regions;
std::string calls;
int contexts[2];
thread_local CUcontext current;

int setting(const char* name, int otherwise) {
    const char* text = getenv(name);
    return text ? atoi(text) : otherwise;
}

template <class... Values> CUresult note(const char* name, Values... values) {
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;
    calls += name;
    ((calls += " " + std::to_string((long long)values)), ...);
    calls += " on " + std::to_string((int*)current - contexts) + "\n";
    return CUDA_SUCCESS;
}
#define NOTE(...) if (CUresult status = note(__func__, __VA_ARGS__)) return status

const Region* find(CUdeviceptr address, size_t size, char** bytes = nullptr) {
    auto next = regions.upper_bound(address);
    if (next == regions.begin()) return nullptr;
    auto& [base, region] = *--next;
    if (address + size > base + region.size || !region.is_accessible) return nullptr;
    if (bytes) *bytes = region.bytes + (address - base);
    return &region;
}

CUresult allocate(CUdeviceptr* address, size_t size, CUmemorytype type) {
    if (size > device_memory) return CUDA_ERROR_OUT_OF_MEMORY;
    char* bytes = (char*)aligned_alloc(256, (size + 255) / 256 * 256);
    regions[*address = (CUdeviceptr)bytes] = {size, type, bytes, true};
    return CUDA_SUCCESS;
}

CUresult release(CUdeviceptr address, CUmemorytype type) {
    if (!regions.count(address) || regions[address].type != type) return CUDA_ERROR_INVALID_VALUE;
    free(regions[address].bytes);
    regions.erase(address);
    return CUDA_SUCCESS;
}

CUresult copy(CUdeviceptr destination, CUdeviceptr source, size_t size) {
    char *to, *from;
    const Region *target = find(destination, size, &to), *origin = find(source, size, &from);
    if (!target || !origin) return CUDA_ERROR_INVALID_VALUE;
    // The real driver makes the caller wait for such a copy.
    if (target->type == CU_MEMORYTYPE_HOST && origin->type == target->type) note("host to host");
    memcpy(to, from, size);
    return CUDA_SUCCESS;
}

CUresult copy(const CUDA_MEMCPY3D& box) {
    if (box.srcMemoryType != CU_MEMORYTYPE_UNIFIED || box.dstMemoryType != CU_MEMORYTYPE_UNIFIED ||
        box.srcPitch > max_pitch || box.dstPitch > max_pitch || box.WidthInBytes > max_pitch) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    for (size_t z = 0; z < box.Depth; ++z) {
        for (size_t y = 0; y < box.Height; ++y) {
            CUdeviceptr to = box.dstDevice + (z * box.dstHeight + y) * box.dstPitch;
            CUdeviceptr from = box.srcDevice + (z * box.srcHeight + y) * box.srcPitch;
            if (CUresult status = copy(to, from, box.WidthInBytes)) return status;
        }
    }
    return CUDA_SUCCESS;
}

CUresult fill(CUdeviceptr address, unsigned value, size_t size, size_t count) {
    char* bytes;
    if (!find(address, size * count, &bytes)) return CUDA_ERROR_INVALID_VALUE;
    for (size_t index = 0; index < count; ++index) memcpy(bytes + index * size, &value, size);
    return CUDA_SUCCESS;
}

// What a driver is free to do to the host's side of a range that it reserved.
void wipe_host_side(CUdeviceptr address, size_t size) {
    mmap((void*)address, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

CUresult add_node(CUgraphNode* node, CUgraph graph, std::function<CUresult()> action) {
    Work& work = *(Work*)graph;
    work.push_back(action);
    *node = (CUgraphNode)work.size();
    return CUDA_SUCCESS;
}

std::function<CUresult()> kernel_action(const CUDA_KERNEL_NODE_PARAMS_v1& kernel) {
    int first = *(int*)kernel.kernelParams[0];
    return [=] {
        return note("kernel", kernel.func, kernel.gridDimX, kernel.gridDimY, kernel.gridDimZ,
                    kernel.blockDimX, kernel.blockDimY, kernel.blockDimZ, kernel.sharedMemBytes,
                    first);
    };
}

template <class T, class Value> CUresult give(T* result, Value value) {
    *result = (T)value;
    return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

// The calls made since it was last asked, one a line.
const char* take_calls() {
    static std::string taken;
    taken = std::move(calls);
    calls.clear();
    return taken.c_str();
}

CUresult cuInit(unsigned) { return (CUresult)setting("STAND_IN_INIT", CUDA_SUCCESS); }
CUresult cuDriverGetVersion(int* version) { return give(version, setting("STAND_IN_CUDA", 13000)); }
CUresult cuDeviceGetCount(int* count) { return give(count, 2); }
CUresult cuDeviceTotalMem_v2(size_t* size, CUdevice) { return give(size, device_memory); }
CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
    return give(free, (*total = device_memory) / 4);
}
CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice) { return give(can, !device); }
CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, current); }
CUresult cuCtxSetCurrent(CUcontext context) { return give(&current, context); }

CUresult cuGetErrorName(CUresult status, const char** name) {
    return give(name, status == CUDA_ERROR_NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : nullptr);
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
    snprintf(name, length, "Stand-in %d", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS: return give(value, device == 0);
        case CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED: return give(value, device == 1);
        case CU_DEVICE_ATTRIBUTE_INTEGRATED: return give(value, setting("STAND_IN_INTEGRATED", 0));
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, 9);
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, 0);
        case CU_DEVICE_ATTRIBUTE_MAX_PITCH: return give(value, max_pitch);
        case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return give(value, 200000);
        case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return give(value, 32);
        default: return give(value, 1024);
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    calls += "cuDevicePrimaryCtxRetain " + std::to_string(device) + "\n";
    return give(context, &contexts[device]);
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned) {
    return note(__func__, (int*)peer - contexts);
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) { return note(__func__, limit, value); }

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t size) {
    NOTE(size);
    return allocate(address, size, CU_MEMORYTYPE_DEVICE);
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned flags) {
    NOTE(size, flags);
    return allocate(address, size, CU_MEMORYTYPE_DEVICE);
}

CUresult cuMemHostAlloc(void** address, size_t size, unsigned flags) {
    NOTE(size, flags);
    return allocate((CUdeviceptr*)address, size, CU_MEMORYTYPE_HOST);
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    if (CUresult status = note(__func__)) return status;
    return release(address, CU_MEMORYTYPE_DEVICE);
}

CUresult cuMemFreeHost(void* address) { return release((CUdeviceptr)address, CU_MEMORYTYPE_HOST); }

CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t size, CUdevice device, CUstream stream) {
    NOTE(address, size, device, stream);
    return size && find(address, size) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAdvise(CUdeviceptr address, size_t size, CUmem_advise advice, CUdevice device) {
    return note(__func__, address, size, advice, device);
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
    const Region* region = find(address, 1);
    if (!region || attribute != CU_POINTER_ATTRIBUTE_MEMORY_TYPE) return CUDA_ERROR_INVALID_VALUE;
    return give((unsigned*)value, region->type);
}

CUresult cuMemcpyAsync(CUdeviceptr destination, CUdeviceptr source, size_t size, CUstream) {
    NOTE(size);
    return copy(destination, source, size);
}

CUresult cuMemcpy3DAsync_v2(const CUDA_MEMCPY3D* box, CUstream) {
    NOTE(box->WidthInBytes, box->Height, box->Depth);
    return copy(*box);
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count, CUstream) {
    return fill(address, value, 1, count);
}

CUresult cuMemsetD16Async(CUdeviceptr address, unsigned short value, size_t count, CUstream) {
    return fill(address, value, 2, count);
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream) {
    return fill(address, value, 4, count);
}

CUresult cuMemGetAllocationGranularity(size_t* size, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
    return give(size, granularity);
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t, CUdeviceptr,
                             unsigned long long) {
    NOTE(size);
    return give(address, mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

// The range is kept, as the real driver may keep it, so that a test can see how it was left.
CUresult cuMemAddressFree(CUdeviceptr, size_t size) { return note(__func__, size); }

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size,
                     const CUmemAllocationProp* kind, unsigned long long) {
    NOTE(size, kind->type, kind->location.type, kind->location.id);
    return size > device_memory ? CUDA_ERROR_OUT_OF_MEMORY : give(handle, 1);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle) { return note(__func__); }

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t, CUmemGenericAllocationHandle,
                  unsigned long long) {
    NOTE(size);
    regions[address] = {size, CU_MEMORYTYPE_DEVICE, (char*)memset(malloc(size), 0xcd, size), false};
    wipe_host_side(address, size);
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t, const CUmemAccessDesc* access, size_t) {
    NOTE(access->location.type, access->location.id, access->flags);
    regions.at(address).is_accessible = true;
    return (CUresult)setting("STAND_IN_SET_ACCESS", CUDA_SUCCESS);
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
    NOTE(size);
    wipe_host_side(address, size);
    return release(address, CU_MEMORYTYPE_DEVICE);
}

CUresult cuMemHostRegister_v2(void* address, size_t size, unsigned flags) {
    NOTE(size, flags);
    if (int status = setting("STAND_IN_REGISTER", CUDA_SUCCESS)) return (CUresult)status;
    regions[(CUdeviceptr)address] = {size, CU_MEMORYTYPE_HOST, (char*)address, true};
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void* address) {
    return regions.erase((CUdeviceptr)address) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
    NOTE(flags);
    return give(stream, 77L);
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
    NOTE(flags);
    return give(event, 88L);
}

CUresult cuStreamDestroy_v2(CUstream) { return note(__func__); }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return note(__func__); }
CUresult cuEventDestroy_v2(CUevent) { return (CUresult)setting("STAND_IN_EVENT", CUDA_SUCCESS); }
CUresult cuEventRecord(CUevent, CUstream) { return note(__func__); }
CUresult cuEventQuery(CUevent) { return (CUresult)setting("STAND_IN_EVENT", CUDA_SUCCESS); }
CUresult cuEventElapsedTime(float* elapsed, CUevent, CUevent) { return give(elapsed, 0.5); }

CUresult cuModuleLoadData(CUmodule* module, const void* code) { return give(module, code); }
CUresult cuModuleUnload(CUmodule) { return note(__func__); }
CUresult cuModuleGetFunction(CUfunction* kernel, CUmodule, const char*) {
    return give(kernel, 99L);
}
CUresult cuModuleGetGlobal_v2(CUdeviceptr*, size_t*, CUmodule, const char*) {
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncLoad(CUfunction) { return note(__func__); }
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction) {
    return give(value, attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? 1000 : 1024);
}

CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute attribute, int value) {
    return note(__func__, attribute, value);
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction, int block, size_t) {
    return give(blocks, 1024 / block);
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream, void** parameters, void** extra) {
    return kernel_action(
        {kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, parameters, extra})();
}

CUresult cuGraphCreate(CUgraph* graph, unsigned) { return give(graph, new Work); }

CUresult cuGraphDestroy(CUgraph graph) {
    delete (Work*)graph;
    return note(__func__);
}

CUresult cuGraphAddEmptyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode*, size_t) {
    return add_node(node, graph, [] { return CUDA_SUCCESS; });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode*, size_t,
                              const CUDA_KERNEL_NODE_PARAMS_v1* kernel) {
    return add_node(node, graph, kernel_action(*kernel));
}

CUresult cuGraphAddMemcpyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode*, size_t,
                              const CUDA_MEMCPY3D* box, CUcontext context) {
    if (context != current) return CUDA_ERROR_INVALID_CONTEXT;
    return add_node(node, graph, [box = *box] { return copy(box); });
}

CUresult cuGraphAddMemsetNode(CUgraphNode* node, CUgraph graph, const CUgraphNode*, size_t,
                              const CUDA_MEMSET_NODE_PARAMS* set, CUcontext context) {
    if (context != current) return CUDA_ERROR_INVALID_CONTEXT;
    return add_node(node, graph, [set = *set] {
        return fill(set.dst, set.value, set.elementSize, set.width * set.height);
    });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
    return give(executable, new Work(*(Work*)graph));
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS_v1* kernel) {
    ((Work*)executable)->at((size_t)node - 1) = kernel_action(*kernel);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream) {
    if (CUresult status = note(__func__)) return status;
    for (auto& action : *(Work*)executable) {
        if (CUresult status = action()) return status;
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    delete (Work*)executable;
    return note(__func__);
}

}  // extern "C"
