// Where the running thread is in its launch.
//
// Nothing outside this file learns these variables' addresses. So the compiler knows that no
// pointer can change them, and turns threadIdx into the counter of the loop over a block.
#pragma once

#include "vectors.h"

static __thread uint3 threadIdx;
static __thread uint3 blockIdx;
static __thread dim3 blockDim;
static __thread dim3 gridDim;

#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z

namespace usmrt {

USMRT_INLINE void set_launch(const Blocks& blocks) {
    gridDim = {blocks.grid.x, blocks.grid.y, blocks.grid.z};
    blockDim = {blocks.block.x, blocks.block.y, blocks.block.z};
}

USMRT_INLINE void set_block(Index block) {
    blockIdx = {block.x, block.y, block.z};
}

USMRT_INLINE void set_thread(Index thread) {
    threadIdx = {thread.x, thread.y, thread.z};
}

USMRT_INLINE unsigned thread_rank() {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

[[noreturn]] USMRT_INLINE void fail(const char* what, const char* file, int line) {
    services->fail(what, file, line, {blockIdx.x, blockIdx.y, blockIdx.z},
                   {threadIdx.x, threadIdx.y, threadIdx.z});
    __builtin_unreachable();
}

}  // namespace usmrt
