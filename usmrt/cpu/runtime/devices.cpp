#include "devices.h"

#include <sys/sysinfo.h>

#include <climits>
#include <cstdio>

#include "../../language/cpu/usmrt/abi.h"

namespace usmrt {

static thread_local int this_threads_device = 0;
static std::atomic<uint64_t> enabled_peers[max_devices];

Settings::Settings() : threads(get_nprocs()) {}

int current_device() {
    return this_threads_device;
}

void require_device(int device) {
    if (device < 0 || device >= the<Settings>().devices) {
        throw Failure{hipErrorInvalidDevice, format("there is no device %d", device)};
    }
}

size_t total_memory() {
    struct sysinfo machine {};
    sysinfo(&machine);
    return (size_t(machine.totalram) + machine.totalswap) * machine.mem_unit;
}

// With the caches that Linux would give up, which sysinfo leaves out.
static size_t available_memory() {
    struct sysinfo machine {};
    sysinfo(&machine);
    size_t kibibytes = size_t(machine.freeram) * machine.mem_unit / 1024;
    if (FILE* file = fopen("/proc/meminfo", "re")) {
        char line[128];
        while (fgets(line, sizeof line, file)) {
            sscanf(line, "MemAvailable: %zu", &kibibytes);
        }
        fclose(file);
    }
    return kibibytes * 1024 + size_t(machine.freeswap) * machine.mem_unit;
}

static int attribute_value(hipDeviceAttribute_t attribute) {
    switch (attribute) {
        case hipDeviceAttributeConcurrentManagedAccess:
        case hipDeviceAttributeHostNativeAtomicSupported:
        case hipDeviceAttributeManagedMemory:
            return 1;
        case hipDeviceAttributeVirtualMemoryManagementSupported:
            return 0;
        case hipDeviceAttributeMaxBlockDimX:
        case hipDeviceAttributeMaxBlockDimY:
        case hipDeviceAttributeMaxBlockDimZ:
        case hipDeviceAttributeMaxThreadsPerBlock:
            return max_block_threads;
        case hipDeviceAttributeMaxGridDimX:
            return max_grid_extent;
        case hipDeviceAttributeMaxGridDimY:
        case hipDeviceAttributeMaxGridDimZ:
            return 65535;
        case hipDeviceAttributeMaxThreadsPerMultiProcessor:
            return max_threads_per_unit;
        case hipDeviceAttributeMaxPitch:
            return INT_MAX;
        case hipDeviceAttributeMultiprocessorCount:
            return the<Settings>().threads;
        case hipDeviceAttributeMaxSharedMemoryPerBlock:
            return max_shared_bytes;
        case hipDeviceAttributeWarpSize:
            return the<Settings>().warp_size;
    }
    throw Failure{hipErrorInvalidValue, format("attribute %d is unknown", int(attribute))};
}

USMRT_EXPORT hipError_t usmrtConfigure(int devices, int threads, int warp_size) {
    return api_call([&] {
        require(devices >= 1 && devices <= max_devices, "the number of devices is out of range");
        require(threads >= 1, "the number of threads is below 1");
        require(warp_size == 32 || warp_size == 64, "the warp size is neither 32 nor 64");
        the<Settings>().devices = devices;
        the<Settings>().threads = threads;
        the<Settings>().warp_size = warp_size;
    });
}

USMRT_EXPORT hipError_t hipInit(unsigned flags) {
    return api_call([&] { require(flags == 0, "the flags are not 0"); });
}

USMRT_EXPORT hipError_t hipRuntimeGetVersion(int* version) {
    *version = 60000000;
    return hipSuccess;
}

USMRT_EXPORT hipError_t hipGetDeviceCount(int* count) {
    *count = the<Settings>().devices;
    return hipSuccess;
}

USMRT_EXPORT hipError_t hipSetDevice(int device) {
    return api_call([&] {
        require_device(device);
        this_threads_device = device;
    });
}

USMRT_EXPORT hipError_t hipDeviceGetName(char* name, int length, int device) {
    return api_call([&] {
        require_device(device);
        require(name && length > 0, "there is no room for the name");
        snprintf(name, length, "CPU");
    });
}

USMRT_EXPORT hipError_t hipDeviceTotalMem(size_t* nbytes, int device) {
    return api_call([&] {
        require_device(device);
        *nbytes = total_memory();
    });
}

USMRT_EXPORT hipError_t hipMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
    return api_call([&] {
        *total_bytes = total_memory();
        *free_bytes = available_memory();
    });
}

USMRT_EXPORT hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t name, int device) {
    return api_call([&] {
        require_device(device);
        *value = attribute_value(name);
    });
}

USMRT_EXPORT hipError_t hipDeviceCanAccessPeer(int* can, int device, int peer) {
    return api_call([&] {
        require_device(device);
        require_device(peer);
        *can = device != peer;
    });
}

USMRT_EXPORT hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags) {
    return api_call([&] {
        require_device(peer);
        require(flags == 0, "the flags are not 0");
        require(peer != current_device(), "a device is not its own peer", hipErrorInvalidDevice);
        uint64_t bit = uint64_t(1) << peer;
        bool was_enabled = enabled_peers[current_device()].fetch_or(bit) & bit;
        require(!was_enabled, "peer access is enabled already", hipErrorPeerAccessAlreadyEnabled);
    });
}

}  // namespace usmrt
