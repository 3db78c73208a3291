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

}  // namespace usmrt

// The low half counts the threads that came, and the high half those whose predicate was not 0.
USMRT_PRIMITIVE uint64_t usmrt_barrier(unsigned predicate, const char* file, int line) {
    usmrt::Tally tally = usmrt::suspend(
        [=]() USMRT_UNCHECKED { return usmrt::fibres->barrier(predicate, file, line); });
    return uint64_t(tally.agreed) << 32 | tally.arrived;
}

USMRT_INLINE void __syncthreads(USMRT_CALL_SITE) {
    usmrt_barrier(0, file, line);
}

USMRT_INLINE int __syncthreads_count(int predicate, USMRT_CALL_SITE) {
    return usmrt_barrier(predicate, file, line) >> 32;
}

USMRT_INLINE int __syncthreads_or(int predicate, USMRT_CALL_SITE) {
    return __syncthreads_count(predicate, file, line) != 0;
}

USMRT_INLINE int __syncthreads_and(int predicate, USMRT_CALL_SITE) {
    return __syncthreads_count(!predicate, file, line) == 0;
}

// One thread of each block calls it, between two of the block's own barriers.
USMRT_INLINE void usmrt_meet_blocks() {
    if (const char* why_not = usmrt::services->meet_blocks()) usmrt::fail(why_not, nullptr, 0);
}

// A block's threads share one core, so only the compiler could reorder what they see.
USMRT_INLINE void __threadfence_block() {
    USMRT_CHECK_FENCE();
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

USMRT_UNCHECKED inline void __threadfence() {
    USMRT_CHECK_FENCE();
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

USMRT_INLINE void __threadfence_system() {
    __threadfence();
}
