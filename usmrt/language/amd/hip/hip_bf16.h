// ROCm 6's own header does not compile under hiprtc, which has parts of it built in.
#pragma once
#pragma clang system_header

#ifndef _HIP_INCLUDE_HIP_AMD_DETAIL_HIP_BF16_H_
#include <usmrt/bfloat16.h>

// Renamed, so as not to clash with a hiprtc that has the rest built in too.
#define __hip_bfloat16 usmrt_bfloat16
#define __hip_bfloat162 usmrt_bfloat162
#define __float2bfloat16 usmrt_float_to_bfloat16

USMRT_BFLOAT16(__hip_bfloat16)

struct alignas(4) __hip_bfloat162 {
    __hip_bfloat16 x, y;
};

__device__ inline __hip_bfloat16 __float2bfloat16(float value) { return value; }
__device__ inline float __bfloat162float(__hip_bfloat16 value) { return value; }
#endif
