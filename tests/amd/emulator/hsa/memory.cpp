// Memory from pools, locked host memory, and reserved addresses with memory mapped behind them.
#include <sys/mman.h>

#include "../system/address_space.h"
#include "hsa.h"

namespace {

constexpr u64 LARGEST_HOST_ALLOCATION = 16384 * MIB;
std::atomic<u64> used_bytes[MOST_AGENTS];

// An agent's memory, which is counted against it for as long as this lives.
struct Physical {
    Pool pool;
    u64 size;
    u8* bytes;

    ~Physical() {
        address_space::unmap(bytes, size);
        used_bytes[pool.owner] -= size;
    }
};
using PhysicalHandle = std::shared_ptr<Physical>;

PhysicalHandle take(Pool pool, u64 size) {
    if (size > (pool.owner == CPU ? LARGEST_HOST_ALLOCATION : free_bytes(pool.owner))) return {};
    size = round_up(size, PAGE);
    u8* bytes = address_space::map_anonymous(size, PROT_READ | PROT_WRITE);
    if (!bytes) return {};
    used_bytes[pool.owner] += size;
    return PhysicalHandle(new Physical{pool, size, bytes});
}

Range range_over(const PhysicalHandle& physical, Range::Kind kind, void* address, u64 size) {
    return {
        .kind = kind,
        .address = (u64)address,
        .size = size,
        .memory = physical->bytes,
        .owner = physical->pool.owner,
        .is_coarse_grained = physical->pool.kind == Pool::COARSE,
        .keeps = physical,
    };
}

hsa_status_t remove(Range::Kind kind, void* address) {
    auto guard = address_space::lock();
    Range* range = address_space::find_exactly(kind, (u64)address);
    if (!range) return BAD_ALLOCATION;
    if (kind == Range::POOL && range->memory != address) address_space::unmap(address, range->size);
    address_space::remove(*range);
    return OK;
}

}  // namespace

u64 free_bytes(Agent gpu) { return GPU_BYTES - used_bytes[gpu]; }

void* allocate_shared_with_gpus(u64 size) {
    void* memory;
    if (hsa_amd_memory_pool_allocate(Pool{CPU, Pool::FINE}.handle(), size, 0, &memory))
        not_modelled("a host with no memory left");
    return memory;
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t handle, size_t size, u32,
                                          void** address) {
    if (!size) return BAD_ARGUMENT;
    Pool pool = Pool::of(handle);
    PhysicalHandle physical = take(pool, size);
    if (!physical) return NO_ROOM;
    bool cpu_can_reach = pool.owner == CPU || machine().has_large_bar;
    *address =
        cpu_can_reach ? physical->bytes : address_space::map_anonymous(physical->size, PROT_NONE);
    auto guard = address_space::lock();
    address_space::add(range_over(physical, Range::POOL, *address, physical->size));
    return OK;
}

hsa_status_t hsa_amd_memory_pool_free(void* address) {
    return address ? remove(Range::POOL, address) : OK;
}

hsa_status_t hsa_amd_memory_lock_to_pool(void* address, size_t size, hsa_agent_t*, int,
                                         hsa_amd_memory_pool_t pool, u32, void** on_gpu) {
    if (!address || !size) return BAD_ARGUMENT;
    auto guard = address_space::lock();
    address_space::add({
        .kind = Range::LOCKED,
        .address = (u64)address,
        .size = size,
        .memory = (u8*)address,
        .is_coarse_grained = Pool::of(pool).kind == Pool::COARSE,
    });
    *on_gpu = address;
    return OK;
}

hsa_status_t hsa_amd_memory_unlock(void* address) { return remove(Range::LOCKED, address); }

hsa_status_t hsa_amd_pointer_info(const void* address, hsa_amd_pointer_info_t* info,
                                  void* (*)(size_t), u32*, hsa_agent_t**) {
    auto guard = address_space::lock();
    Range* range = address_space::find((u64)address);
    info->type = HSA_EXT_POINTER_TYPE_UNKNOWN;
    if (!range || range->kind == Range::MANAGED || range->kind == Range::MAPPED) return OK;
    bool is_locked = range->kind == Range::LOCKED;
    info->type = is_locked ? HSA_EXT_POINTER_TYPE_LOCKED : HSA_EXT_POINTER_TYPE_HSA;
    info->agentBaseAddress = info->hostBaseAddress = (void*)range->address;
    info->sizeInBytes = range->size;
    info->userData = nullptr;
    info->agentOwner = {range->owner};
    info->global_flags = range->is_coarse_grained ? HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED
                                                  : HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
    return OK;
}

hsa_status_t hsa_amd_vmem_address_reserve(void** address, size_t size, u64, u64) {
    *address = address_space::map_anonymous(round_up(size, PAGE), PROT_NONE);
    return *address ? OK : NO_ROOM;
}

hsa_status_t hsa_amd_vmem_address_free(void* address, size_t size) {
    address_space::unmap(address, size);
    return OK;
}

hsa_status_t hsa_amd_vmem_handle_create(hsa_amd_memory_pool_t pool, size_t size,
                                        hsa_amd_memory_type_t, u64,
                                        hsa_amd_vmem_alloc_handle_t* handle) {
    PhysicalHandle physical = take(Pool::of(pool), size);
    if (!physical) return NO_ROOM;
    handle->handle = (u64) new PhysicalHandle(physical);
    return OK;
}

hsa_status_t hsa_amd_vmem_handle_release(hsa_amd_vmem_alloc_handle_t handle) {
    delete (PhysicalHandle*)handle.handle;
    return OK;
}

hsa_status_t hsa_amd_vmem_map(void* address, size_t size, size_t,
                              hsa_amd_vmem_alloc_handle_t handle, u64) {
    auto guard = address_space::lock();
    auto& physical = *(PhysicalHandle*)handle.handle;
    address_space::add(range_over(physical, Range::MAPPED, address, size)).is_accessible = false;
    return OK;
}

hsa_status_t hsa_amd_vmem_unmap(void* address, size_t) { return remove(Range::MAPPED, address); }

hsa_status_t hsa_amd_vmem_set_access(void* address, size_t size,
                                     const hsa_amd_memory_access_desc_t* access, size_t) {
    auto guard = address_space::lock();
    address_space::invalidate();
    for (u64 at = (u64)address; at < (u64)address + size;) {
        Range* range = address_space::find(at);
        if (!range) return BAD_ALLOCATION;
        range->is_accessible = access->permissions != HSA_ACCESS_PERMISSION_NONE;
        at = range->end();
    }
    return OK;
}
