// The other functions that libamdhip64 links against. HSA's headers are left out, so that these
// need not repeat their parameters.
#include "../support.h"

#define CHANGES_NOTHING_HERE(name) \
    extern "C" int name() { return 0; }

CHANGES_NOTHING_HERE(hsa_amd_agents_allow_access)
CHANGES_NOTHING_HERE(hsa_amd_coherency_set_type)
CHANGES_NOTHING_HERE(hsa_amd_enable_logging)
CHANGES_NOTHING_HERE(hsa_amd_profiling_async_copy_enable)
CHANGES_NOTHING_HERE(hsa_amd_profiling_set_profiler_enabled)
CHANGES_NOTHING_HERE(hsa_amd_queue_cu_set_mask)
CHANGES_NOTHING_HERE(hsa_amd_queue_set_priority)
CHANGES_NOTHING_HERE(hsa_executable_freeze)
CHANGES_NOTHING_HERE(hsa_memory_deregister)
CHANGES_NOTHING_HERE(hsa_memory_register)

#define NOT_MODELLED(name) \
    extern "C" int name() { not_modelled(#name); }

NOT_MODELLED(hsa_agent_extension_supported)
NOT_MODELLED(hsa_amd_image_create)
NOT_MODELLED(hsa_amd_interop_map_buffer)
NOT_MODELLED(hsa_amd_interop_unmap_buffer)
NOT_MODELLED(hsa_amd_ipc_memory_attach)
NOT_MODELLED(hsa_amd_ipc_memory_create)
NOT_MODELLED(hsa_amd_ipc_memory_detach)
NOT_MODELLED(hsa_amd_vmem_export_shareable_handle)
NOT_MODELLED(hsa_amd_vmem_get_access)
NOT_MODELLED(hsa_amd_vmem_import_shareable_handle)
NOT_MODELLED(hsa_ext_image_create)
NOT_MODELLED(hsa_ext_image_create_with_layout)
NOT_MODELLED(hsa_ext_image_data_get_info)
NOT_MODELLED(hsa_ext_image_destroy)
NOT_MODELLED(hsa_ext_image_export)
NOT_MODELLED(hsa_ext_image_import)
NOT_MODELLED(hsa_ext_sampler_create)
NOT_MODELLED(hsa_ext_sampler_destroy)
NOT_MODELLED(hsa_system_extension_supported)
