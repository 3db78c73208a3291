// The entry points that the generated code exports for each kernel. abi.h says who calls them.
#pragma once

#include "indices.h"

#define USMRT_EXPORTED extern "C" __attribute__((visibility("default")))

// What `extern __shared__` arrays name. Defined only in a program that has one.
extern "C" __thread char usmrt_dynamic_shared[];

namespace usmrt {

struct DynamicShared {
    template <class Array>
    USMRT_INLINE operator Array&() const {
        return *reinterpret_cast<Array*>(usmrt_dynamic_shared);
    }
};

// The first argument of __launch_bounds__.
template <class... Rest>
constexpr unsigned max_threads(unsigned threads, Rest...) {
    return threads;
}

// The kernel, among functions of its name.
template <class... Parameters>
constexpr auto as_kernel(void (*kernel)(Parameters...)) {
    return kernel;
}

// Calls `body` with references to the arguments of a launch.
template <size_t Offset, class Body, class... Read>
USMRT_INLINE void unpack(const char*, Identity<void()>, Body body, const Read&... read) {
    body(read...);
}

template <size_t Offset, class Next, class... Rest, class Body, class... Read>
USMRT_INLINE void unpack(const char* bytes, Identity<void(Next, Rest...)>, Body body,
                         const Read&... read) {
    constexpr size_t start = (Offset + alignof(Next) - 1) / alignof(Next) * alignof(Next);
    unpack<start + sizeof(Next)>(bytes, Identity<void(Rest...)>{}, body, read...,
                                 *reinterpret_cast<const Next*>(bytes + start));
}

// Calls `run_block(arguments...)` once for each block, with blockIdx, blockDim and gridDim set.
// The arguments are local copies, which no store by the kernel can be thought to change.
template <class... Parameters, class RunBlock>
USMRT_INLINE void for_each_block(void (*)(Parameters...), const Blocks& launch,
                                 RunBlock run_block) {
    const Blocks blocks = launch;
    auto loop = [&](Parameters... arguments) __attribute__((always_inline)) {
        set_launch(blocks);
        Index block = unflatten(blocks.first, blocks.grid);
        for (uint64_t left = blocks.last - blocks.first; left > 0; --left) {
            set_block(block);
            run_block(arguments...);
            advance(block, blocks.grid);
        }
    };
    unpack<0>(static_cast<const char*>(blocks.arguments), Identity<void(Parameters...)>{}, loop);
}

template <auto Kernel, class Type = decltype(Kernel)>
struct Entry;

template <auto Kernel, class... Parameters>
struct Entry<Kernel, void (*)(Parameters...)> {
    static constexpr unsigned parameter_count = sizeof...(Parameters);
    static constexpr Parameter parameters[] = {{sizeof(Parameters), alignof(Parameters)}..., {}};

    __attribute__((flatten)) static void run_blocks(const Blocks& blocks) {
        const Index size = blocks.block;
        for_each_block(Kernel, blocks, [size](Parameters&... arguments) {
            for (unsigned z = 0; z < size.z; ++z) {
                for (unsigned y = 0; y < size.y; ++y) {
                    for (unsigned x = 0; x < size.x; ++x) {
                        set_thread({x, y, z});
                        Kernel(arguments...);
                    }
                }
            }
        });
    }

    // What the pass over LLVM IR turns into a loop over warps.
    USMRT_INLINE static void run_body(const void* arguments) {
        __builtin_assume(threadIdx.x < max_block_threads && blockDim.x - 1 < max_block_threads);
        __builtin_assume(threadIdx.y < max_block_threads && blockDim.y - 1 < max_block_threads);
        __builtin_assume(threadIdx.z < max_block_threads && blockDim.z - 1 < max_block_threads);
        unpack<0>(static_cast<const char*>(arguments), Identity<void(Parameters...)>{}, Kernel);
    }

    USMRT_UNCHECKED static void run_thread(const void* arguments, unsigned x, unsigned y,
                                           unsigned z) {
        set_thread({x, y, z});
        __asm__ volatile("" ::: "memory");  // check mode reads it under another name
        unpack<0>(static_cast<const char*>(arguments), Identity<void(Parameters...)>{}, Kernel);
    }
};

static __thread char anchor __asm__("usmrt_anchor");

USMRT_UNCHECKED static void bind(const Services* given, const FibreServices* given_fibres) {
    services = given;
    fibres = given_fibres;
}

USMRT_UNCHECKED static void enter_block(const Blocks& blocks, Index block) {
    set_launch(blocks);
    set_block(block);
}

USMRT_UNCHECKED static char* find_anchor() {
    return &anchor;
}

}  // namespace usmrt

#ifdef USMRT_WARPS
USMRT_EXPORTED USMRT_UNCHECKED void usmrt_enter_thread(usmrt::Index thread) {
    usmrt::set_thread(thread);
}
#endif

USMRT_EXPORTED const usmrt::ModuleEntry usmrt_module{usmrt::bind, usmrt::enter_block,
                                                     usmrt::find_anchor};
