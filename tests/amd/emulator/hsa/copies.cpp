// The copy engines.
#include "../system/gpu_memory.h"
#include "hsa.h"

namespace {

// Where the emulator keeps a byte that the CPU may not be able to reach by itself.
u8* reach(const void* address) {
    auto guard = address_space::lock();
    Range* range = address_space::find((u64)address);
    if (!range || range->kind == Range::MANAGED) return (u8*)address;
    return range->memory + ((u64)address - range->address);
}

u64 row_at(const hsa_pitched_ptr_t& side, const hsa_dim3_t& offset, u64 y, u64 z) {
    return (u64)side.base + offset.x + (offset.y + y) * side.pitch + (offset.z + z) * side.slice;
}

}  // namespace

hsa_status_t hsa_memory_copy(void* destination, const void* source, size_t size) {
    memmove(reach(destination), reach(source), size);
    return OK;
}

hsa_status_t hsa_amd_memory_copy_engine_status(hsa_agent_t, hsa_agent_t, u32* free_engines) {
    *free_engines = HSA_AMD_SDMA_ENGINE_0 | HSA_AMD_SDMA_ENGINE_1;
    return OK;
}

hsa_status_t hsa_amd_memory_async_copy(void* destination, hsa_agent_t to, const void* source,
                                       hsa_agent_t from, size_t size, u32 count,
                                       const hsa_signal_t* dependencies, hsa_signal_t completion) {
    signals::run_after({dependencies, count}, completion, [=] {
        Agent gpu = std::max(to.handle, from.handle);
        if (gpu == CPU)
            memmove(destination, source, size);
        else
            GpuMemory(gpu).copy((u64)destination, (u64)source, size);
    });
    return OK;
}

hsa_status_t hsa_amd_memory_async_copy_on_engine(void* destination, hsa_agent_t to,
                                                 const void* source, hsa_agent_t from, size_t size,
                                                 u32 count, const hsa_signal_t* dependencies,
                                                 hsa_signal_t completion, hsa_amd_sdma_engine_id_t,
                                                 bool) {
    return hsa_amd_memory_async_copy(destination, to, source, from, size, count, dependencies,
                                     completion);
}

hsa_status_t hsa_amd_memory_async_copy_rect(
    const hsa_pitched_ptr_t* destination, const hsa_dim3_t* destination_offset,
    const hsa_pitched_ptr_t* source, const hsa_dim3_t* source_offset, const hsa_dim3_t* extent,
    hsa_agent_t gpu, hsa_amd_copy_direction_t direction, u32 count,
    const hsa_signal_t* dependencies, hsa_signal_t completion) {
    hsa_pitched_ptr_t to = *destination, from = *source;
    hsa_dim3_t to_offset = *destination_offset, from_offset = *source_offset, box = *extent;
    u64 all_bits = (u64)to.base | (u64)from.base | to.pitch | from.pitch | to.slice | from.slice;
    if (direction == hsaHostToHost || all_bits % 4) return BAD_ARGUMENT;
    signals::run_after({dependencies, count}, completion, [=] {
        GpuMemory memory(gpu.handle);
        for (u64 z = 0; z < box.z; ++z)
            for (u64 y = 0; y < box.y; ++y)
                memory.copy(row_at(to, to_offset, y, z), row_at(from, from_offset, y, z), box.x);
    });
    return OK;
}
