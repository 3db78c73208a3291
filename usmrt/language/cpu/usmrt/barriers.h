// Block barriers and memory fences.
#pragma once

#include "indices.h"

#ifdef USMRT_CHECK
#include "access.h"
#define USMRT_CHECK_FENCE() usmrt::check_fence(__ATOMIC_SEQ_CST)
#else
#define USMRT_CHECK_FENCE()
#endif

// Default arguments that take the value of the caller's place in the source.
#define USMRT_CALL_LINE int line = __builtin_LINE()
#define USMRT_CALL_SITE const char *file = __builtin_FILE(), USMRT_CALL_LINE

namespace usmrt {

// Other threads run during `wait`, and each leaves its own threadIdx behind.
template <class Wait>
USMRT_INLINE auto suspend(Wait wait) {
    const Index thread{writable::threadIdx.x, writable::threadIdx.y, writable::threadIdx.z};
    __asm__ volatile("" ::: "memory");
    auto result = wait();
    __asm__ volatile("" ::: "memory");
    set_thread(thread);
    return result;
}

USMRT_UNCHECKED inline Tally barrier(bool predicate, const char* file, int line) {
    return suspend([=]() USMRT_UNCHECKED { return fibres->barrier(predicate, file, line); });
}

}  // namespace usmrt

USMRT_INLINE void __syncthreads(USMRT_CALL_SITE) {
    usmrt::barrier(false, file, line);
}

USMRT_INLINE int __syncthreads_count(int predicate, USMRT_CALL_SITE) {
    return usmrt::barrier(predicate, file, line).agreed;
}

USMRT_INLINE int __syncthreads_or(int predicate, USMRT_CALL_SITE) {
    return usmrt::barrier(predicate, file, line).agreed != 0;
}

USMRT_INLINE int __syncthreads_and(int predicate, USMRT_CALL_SITE) {
    usmrt::Tally tally = usmrt::barrier(predicate, file, line);
    return tally.agreed == tally.arrived;
}

// A block's threads share one core, so only the compiler could reorder what they see.
USMRT_INLINE void __threadfence_block() {
    USMRT_CHECK_FENCE();
    __asm__ volatile("" ::: "memory");
}

USMRT_UNCHECKED inline void __threadfence() {
    USMRT_CHECK_FENCE();
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

USMRT_INLINE void __threadfence_system() {
    __threadfence();
}
