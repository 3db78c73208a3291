// The functions that code from the pass over LLVM IR calls. compiler/hooks.py lists the same.
#pragma once

#include "../../language/cpu/usmrt/abi.h"

namespace usmrt {

// An access as the compiler describes it.
struct Described {
    uint64_t bits;

    // Stands for the offset, in the module, of the instruction after the access.
    uint32_t site() const { return uint32_t(bits); }
    Access access() const { return Access(bits >> 32 & 3); }
    bool is_volatile() const { return bits >> 34 & 1; }
    // Whether it makes use of what it reads. A copy only moves it, and an exchange replaces it.
    bool needs_value() const { return access() != Access::write && !(bits >> 35 & 1); }
    size_t lane_bytes() const { return bits >> 40; }  // given to check_warp only

    uint64_t instruction() const { return bits & ((uint64_t(1) << 40) - 1); }  // all but that

    static Described of(uint32_t site, Access access) {
        return {site | uint64_t(access) << 32 | uint64_t(1) << 35};
    }
};

// A thread is a rank in its block, or -1 for the one that is running.
struct Hooks {
    void (*check_thread)(uintptr_t address, size_t nbytes, Described, int thread);
    // Lane i uses address + i * stride. False unless all of `lanes` plainly may.
    bool (*check_warp)(uintptr_t address, ptrdiff_t stride, Described, uint64_t lanes, int first);
    void (*reach_barrier)(const char* file, int line, int thread);
    void (*pass_barrier)();
    void (*pass_warp_barrier)(int thread);
    void (*pass_fence)(int thread, int reaches_other_blocks);
    void (*enter_thread)(int thread);
    void (*fail_division)(uint32_t site, int thread);
    // These two are called outside check mode too, and do nothing unless on a fibre.
    void (*keep_in_step)(int place);
    void (*poll)();
    // Makes an atomic add, to an integer, by the time that the launch ends.
    void (*add_later)(uintptr_t address, uint64_t value, size_t nbytes);
};

Hooks kernel_hooks();

}  // namespace usmrt
