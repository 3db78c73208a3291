// What the machine says about itself.
#include <hsa/hsa_ven_amd_loader.h>

#include <array>
#include <string>

#include "hsa.h"

namespace {

std::atomic<bool> is_started;

hsa_status_t answer_text(void* result, const std::string& text) {
    memcpy(result, text.c_str(), text.size() + 1);
    return OK;
}

}  // namespace

hsa_status_t hsa_init() {
    machine();
    is_started = true;
    return OK;
}

hsa_status_t hsa_shut_down() { return OK; }

hsa_status_t hsa_status_string(hsa_status_t, const char** text) {
    *text = "the emulated GPU failed";
    return OK;
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void* result) {
    if (!is_started) return HSA_STATUS_ERROR_NOT_INITIALIZED;
    switch (attribute) {
        case HSA_SYSTEM_INFO_VERSION_MAJOR: return answer<u16>(result, 1);
        case HSA_SYSTEM_INFO_TIMESTAMP: return answer<u64>(result, now_ns());
        case HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY: return answer<u64>(result, 1'000'000'000);
        case HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED: return answer<bool>(result, machine().has_hmm);
        case HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT:
            return answer<bool>(result, machine().has_xnack);
        case HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED: return answer<bool>(result, true);
        default: return BAD_ARGUMENT;
    }
}

hsa_status_t hsa_system_get_major_extension_table(u16 extension, u16, size_t size, void* table) {
    if (extension != HSA_EXTENSION_AMD_LOADER) return BAD_ARGUMENT;
    memset(table, 0, size);
    ((hsa_ven_amd_loader_1_00_pfn_t*)table)->hsa_ven_amd_loader_query_host_address =
        [](const void* on_device, const void** on_host) {
            *on_host = on_device;
            return OK;
        };
    return OK;
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void*), void* data) {
    for (Agent agent = CPU; agent < FIRST_GPU + machine().gpus; ++agent)
        if (hsa_status_t status = visit({agent}, data)) return status;
    return OK;
}

hsa_status_t hsa_agent_iterate_isas(hsa_agent_t, hsa_status_t (*visit)(hsa_isa_t, void*),
                                    void* data) {
    return visit({1}, data);
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t, hsa_isa_info_t attribute, void* result) {
    std::string name = "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack";
    name += machine().has_xnack ? '+' : '-';
    if (attribute == HSA_ISA_INFO_NAME_LENGTH) return answer<u32>(result, name.size());
    if (attribute != HSA_ISA_INFO_NAME) return BAD_ARGUMENT;
    memcpy(result, name.data(), name.size());
    return OK;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t handle, hsa_agent_info_t attribute, void* result) {
    Agent agent = handle.handle;
    auto number = [result](u32 value) { return answer<u32>(result, value); };
    switch ((int)attribute) {
        case HSA_AGENT_INFO_NAME: return answer_text(result, agent == CPU ? "cpu" : "gfx90a");
        case HSA_AMD_AGENT_INFO_PRODUCT_NAME: return answer_text(result, "Emulated gfx90a");
        case HSA_AMD_AGENT_INFO_UUID:
            return answer_text(result, "GPU-000000000000000" + std::to_string(agent));
        case HSA_AGENT_INFO_DEVICE:
            return number(agent == CPU ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU);
        case HSA_AGENT_INFO_PROFILE: return number(HSA_PROFILE_BASE);
        case HSA_AGENT_INFO_VERSION_MAJOR:
        case HSA_AGENT_INFO_VERSION_MINOR: return answer<u16>(result, 1);
        case HSA_AGENT_INFO_QUEUE_MAX_SIZE: return number(131072);
        case HSA_AGENT_INFO_WAVEFRONT_SIZE: return number(64);
        case HSA_AGENT_INFO_WORKGROUP_MAX_SIZE: return number(1024);
        case HSA_AGENT_INFO_WORKGROUP_MAX_DIM:
            return answer<std::array<u16, 3>>(result, {1024, 1024, 1024});
        case HSA_AGENT_INFO_CACHE_SIZE: return answer<std::array<u32, 4>>(result, {16384, 8 * MIB});
        case HSA_AGENT_INFO_EXTENSIONS: return answer<std::array<u8, 128>>(result, {});
        case HSA_AMD_AGENT_INFO_ASIC_REVISION: return number(1);
        case HSA_AMD_AGENT_INFO_BDFID: return number(agent << 8);
        case HSA_AMD_AGENT_INFO_CACHELINE_SIZE: return number(128);
        case HSA_AMD_AGENT_INFO_CHIP_ID: return number(0x740f);
        case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT:
        case HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT: return number(COMPUTE_UNITS);
        case HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES: return answer<bool>(result, true);
        case HSA_AMD_AGENT_INFO_DOMAIN: return number(0);
        case HSA_AMD_AGENT_INFO_DRIVER_NODE_ID: return number(agent - CPU);
        case HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY: return number(1700);
        case HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU: return number(WAVES_PER_UNIT);
        case HSA_AMD_AGENT_INFO_MEMORY_AVAIL: return answer<u64>(result, free_bytes(agent));
        case HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY: return number(1600);
        case HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES: return answer<u64>(result, 0);
        case HSA_AMD_AGENT_INFO_MEMORY_WIDTH: return number(4096);
        case HSA_AMD_AGENT_INFO_NUM_SDMA_ENG: return number(2);
        case HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU: return number(4);
        case HSA_AMD_AGENT_INFO_NUM_XCC: return number(1);
        case HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS: return answer<bool>(result, false);
        case HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY: return answer<u64>(result, 25'000'000);
        case HSA_AMD_AGENT_INFO_HDP_FLUSH: {
            static u32 registers[2];
            return answer<hsa_amd_hdp_flush_t>(result, {&registers[0], &registers[1]});
        }
        default: return BAD_ARGUMENT;
    }
}

hsa_status_t hsa_amd_agent_iterate_memory_pools(hsa_agent_t handle,
                                                hsa_status_t (*visit)(hsa_amd_memory_pool_t, void*),
                                                void* data) {
    Agent agent = handle.handle;
    auto kinds = agent == CPU ? std::array{Pool::FINE, Pool::KERNEL_ARGUMENTS, Pool::COARSE}
                              : std::array{Pool::COARSE, Pool::FINE, Pool::GROUP};
    for (Pool::Kind kind : kinds)
        if (hsa_status_t status = visit(Pool{agent, kind}.handle(), data)) return status;
    return OK;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t handle,
                                          hsa_amd_memory_pool_info_t attribute, void* result) {
    Pool::Kind kind = Pool::of(handle).kind;
    switch (attribute) {
        case HSA_AMD_MEMORY_POOL_INFO_SEGMENT:
            return answer<u32>(
                result, kind == Pool::GROUP ? HSA_AMD_SEGMENT_GROUP : HSA_AMD_SEGMENT_GLOBAL);
        case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS: {
            u32 flags = kind == Pool::COARSE ? HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED
                                             : HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
            if (kind == Pool::KERNEL_ARGUMENTS)
                flags |= HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT;
            return answer<u32>(result, flags);
        }
        case HSA_AMD_MEMORY_POOL_INFO_SIZE:
            return answer<u64>(result, kind == Pool::GROUP ? LDS_BYTES : GPU_BYTES);
        case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE: return answer<u64>(result, PAGE);
        case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE:
            return answer<u64>(result, 2 * MIB);
        default: return BAD_ARGUMENT;
    }
}

hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t handle, hsa_amd_memory_pool_t pool,
                                                hsa_amd_agent_memory_pool_info_t attribute,
                                                void* result) {
    Agent agent = handle.handle, owner = Pool::of(pool).owner;
    bool is_linked = machine().in_one_hive(agent, owner);
    switch (attribute) {
        case HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS: {
            if (agent == owner)
                return answer<u32>(result, HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT);
            bool can_reach = owner == CPU || is_linked || machine().has_large_bar;
            return answer<u32>(result, can_reach ? HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT
                                                 : HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED);
        }
        case HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS:
            return answer<u32>(result, agent != owner);
        case HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO: {
            hsa_amd_memory_pool_link_info_t link{};
            link.link_type = is_linked ? HSA_AMD_LINK_INFO_TYPE_XGMI : HSA_AMD_LINK_INFO_TYPE_PCIE;
            link.numa_distance = is_linked ? 15 : 20;
            link.atomic_support_32bit = is_linked || machine().has_pcie_atomics;
            link.atomic_support_64bit = link.atomic_support_32bit;
            return answer<decltype(link)>(result, link);
        }
        default: return BAD_ARGUMENT;
    }
}
