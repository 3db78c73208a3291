// A kernel launch, checked when it is made.
#pragma once

#include "module.h"
#include "reach.h"

namespace usmrt {

struct Launch {
    // Refuses what the device cannot run. The arguments are packed separately.
    Launch(hipFunction_t handle, dim3 grid, dim3 block, unsigned shared, void** parameters,
           void** extra);

    // `storage` has room for the function's argument_bytes, and outlives the launch.
    void pack_arguments(void** parameters, char* storage);

    uint64_t block_count() const { return uint64_t(grid.x) * grid.y * grid.z; }
    unsigned block_size() const { return block.x * block.y * block.z; }

    const Function* function;
    Index grid;
    Index block;
    unsigned dynamic_shared;
    const void* arguments = nullptr;
};

}  // namespace usmrt
