// Where the running thread is in its launch.
//
// Nothing outside this file learns these variables' addresses. So the compiler knows that no
// pointer can change them, and turns threadIdx into the counter of the loop over a block.
#pragma once

#include "vectors.h"

#if defined(USMRT_WARPS)
// The optimiser takes these for constants, which they are for the life of a thread. Afterwards
// the toolchain makes each the same variable as its writable twin.
#define USMRT_INDEX(Type, name)                                                          \
    extern const __thread Type name __asm__("usmrt_" #name);                             \
    namespace usmrt::writable {                                                          \
    __thread Type name __asm__("usmrt_own_" #name);                                      \
    }
#elif defined(USMRT_CHECK)
// Reads of constants are not checked. So a program sees constants, which is true for the life of
// a thread, and the code here writes the same storage under another name.
#define USMRT_INDEX(Type, name)                                                          \
    extern const __thread uint3 name __asm__("usmrt_" #name)                             \
        __attribute__((visibility("hidden")));                                           \
    namespace usmrt::writable {                                                          \
    __attribute__((used)) __thread uint3 name __asm__("usmrt_" #name);                   \
    }
#else
#define USMRT_INDEX(Type, name) \
    static __thread Type name;  \
    namespace usmrt::writable { \
    using ::name;               \
    }
#endif

USMRT_INDEX(uint3, threadIdx)
USMRT_INDEX(uint3, blockIdx)
USMRT_INDEX(dim3, blockDim)
USMRT_INDEX(dim3, gridDim)
#undef USMRT_INDEX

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
    writable::gridDim = {blocks.grid.x, blocks.grid.y, blocks.grid.z};
    writable::blockDim = {blocks.block.x, blocks.block.y, blocks.block.z};
}

USMRT_INLINE void set_block(Index block) {
    writable::blockIdx = {block.x, block.y, block.z};
}

USMRT_INLINE void set_thread(Index thread) {
    writable::threadIdx = {thread.x, thread.y, thread.z};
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
