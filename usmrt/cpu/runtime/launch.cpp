#include "launch.h"

#include <cstring>

#include "devices.h"
#include "execution.h"
#include "stream.h"

namespace usmrt {

constexpr unsigned max_argument_bytes = 32764;

// The occupancy model. Blocks of 256 threads are long enough for vector loops and short enough
// to spread over the cores, so only that size can fill a unit.
constexpr int preferred_block_size = 256;
constexpr int max_blocks_per_unit = max_threads_per_unit / preferred_block_size;

static void refuse_launch(const Function& function, const std::string& reason) {
    throw Failure{hipErrorInvalidConfiguration, function.name + ": " + reason};
}

Launch::Launch(hipFunction_t handle, dim3 grid_extent, dim3 block_extent, unsigned shared,
               void** parameters, void** extra)
    : function(&the<Handles<Function>>().get(handle)),
      grid{grid_extent.x, grid_extent.y, grid_extent.z},
      block{block_extent.x, block_extent.y, block_extent.z},
      dynamic_shared(shared) {
    if (!grid.x || !grid.y || !grid.z || !block.x || !block.y || !block.z) {
        refuse_launch(*function, "the grid or the block has an extent of 0");
    }
    if (grid.x > max_grid_extent || std::max(grid.y, grid.z) > 65535) {
        refuse_launch(*function, "the grid is too large");
    }
    unsigned limit = function->max_block;
    if (std::max({block.x, block.y, block.z}) > limit || block_size() > limit) {
        refuse_launch(*function, format("a block may have at most %u threads", limit));
    }
    if (uint64_t(shared) + function->static_shared > max_shared_bytes) {
        refuse_launch(*function, format("a block has %u bytes of shared memory", max_shared_bytes));
    }
    if (function->argument_bytes > max_argument_bytes) {
        refuse_launch(*function, format("arguments may take at most %u bytes", max_argument_bytes));
    }
    require(!extra, "arguments must be given in kernelParams", hipErrorNotSupported);
    require(parameters || function->offsets.empty(), "the arguments are missing");
}

void Launch::pack_arguments(void** parameters, char* storage) {
    for (size_t i = 0; i < function->offsets.size(); ++i) {
        char* slot = storage + function->offsets[i];
        unsigned size = function->entry->parameters[i].size;
        if (size == 8) {  // constant sizes are copied inline
            memcpy(slot, parameters[i], 8);
        } else if (size == 4) {
            memcpy(slot, parameters[i], 4);
        } else {
            memcpy(slot, parameters[i], size);
        }
    }
    arguments = storage;
}

// The arguments follow it in the stream's storage.
struct LaunchCommand : Command {
    LaunchCommand(const Launch& launch, std::unique_ptr<Reach> reach)
        : launch(launch), reach(std::move(reach)) {}

    void run(const Executor& executor) override { execute(launch, reach.get(), executor); }

    Launch launch;
    std::unique_ptr<Reach> reach;
};

USMRT_EXPORT hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x,
                                              unsigned grid_y, unsigned grid_z, unsigned block_x,
                                              unsigned block_y, unsigned block_z, unsigned shared,
                                              hipStream_t handle, void** parameters, void** extra) {
    return api_call([&] {
        std::unique_ptr<Reach> reach = take_described_reach();
        Launch launch(function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared,
                      parameters, extra);
        const Module& module = *launch.function->module;
        Stream& stream = Stream::from(handle);
        require(module.device == stream.device, "the kernel was loaded on another device",
                hipErrorInvalidHandle);
        if (module.is_checked && !reach) {
            reach = std::make_unique<Reach>();
        }
        constexpr size_t header = round_up(sizeof(LaunchCommand), Stream::command_alignment);
        stream.submit_built(header + launch.function->argument_bytes, [&](char* storage) {
            launch.pack_arguments(parameters, storage + header);
            return new (storage) LaunchCommand(launch, std::move(reach));
        });
    });
}

USMRT_EXPORT hipError_t hipFuncGetAttribute(int* value, hipFunction_attribute attribute,
                                            hipFunction_t handle) {
    return api_call([&] {
        const Function& function = the<Handles<Function>>().get(handle);
        if (attribute == HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) {
            *value = function.max_block;
        } else {
            require(attribute == HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, "the attribute is unknown");
            *value = function.static_shared;
        }
    });
}

USMRT_EXPORT hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks,
                                                                           hipFunction_t handle,
                                                                           int block_size,
                                                                           size_t dynamic_shared) {
    return api_call([&] {
        const Function& function = the<Handles<Function>>().get(handle);
        require(block_size > 0, "the block size is below 1");
        if (unsigned(block_size) > function.max_block || dynamic_shared > max_shared_bytes) {
            *blocks = 0;
            return;
        }
        size_t by_threads = max_blocks_per_unit;
        if (block_size > preferred_block_size) {
            by_threads = max_block_threads / block_size;
        }
        size_t shared = std::max<size_t>(1, dynamic_shared + function.static_shared);
        *blocks = std::min(by_threads, max_shared_bytes / shared);
    });
}

}  // namespace usmrt
