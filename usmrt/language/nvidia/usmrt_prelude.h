// Read before every unit: HIP's kernel language, where it goes beyond CUDA's. The toolchain adds
// those headers of the folder usmrt that the source may need.
#pragma once

#include <usmrt/c_library.h>
#include <usmrt_common/hip_macros.h>

#ifdef USMRT_PROMOTIONS
#include <usmrt/promotions.h>
#endif

#ifndef offsetof
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))
#endif

#define __builtin_trap() __trap()

__device__ inline void abort() { __trap(); }

__device__ inline long long wall_clock64() {
    long long nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
}
