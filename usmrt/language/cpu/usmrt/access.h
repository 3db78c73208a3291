// Check mode, under the system's C++ compiler: tells the runtime's checker of an access.
#pragma once

#include "core.h"

// For functions that run at each access: the program around them is only lightly optimised.
#if defined(__clang__)
#define USMRT_HOT USMRT_UNCHECKED
#else
#define USMRT_HOT USMRT_UNCHECKED __attribute__((optimize("O2", "optimize-sibling-calls")))
#endif

namespace usmrt {

USMRT_UNCHECKED USMRT_INLINE void check_access(uintptr_t address, size_t nbytes, Access access,
                                               uintptr_t code) {
    if (services) {  // not while a global's constructor runs
        services->check(address, nbytes, access, code, false);
    }
}

// An order that releases nothing hands nothing to another thread.
USMRT_UNCHECKED inline void check_fence(int order) {
    if (services && order >= __ATOMIC_RELEASE) {
        services->pass_fence();
    }
}

// For an access whose size can vary.
USMRT_UNCHECKED inline void check_range(const void* address, size_t nbytes, Access access,
                                        void* code) {
    if (services && nbytes) {
        services->check(uintptr_t(address), nbytes, access, uintptr_t(code), false);
    }
}

}  // namespace usmrt
