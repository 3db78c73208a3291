#pragma once
#pragma clang system_header

#if __has_include_next(<hip/hip_bf16.h>)
#include_next <hip/hip_bf16.h>
#elif !defined(_HIP_INCLUDE_HIP_AMD_DETAIL_HIP_BF16_H_)
// ROCm's headers are not installed, and this hiprtc does not have the type built in.
#include <usmrt/bfloat16.h>
USMRT_BFLOAT16(__hip_bfloat16)

struct alignas(4) __hip_bfloat162 {
    __hip_bfloat16 x, y;
};

__device__ inline __hip_bfloat16 __float2bfloat16(float value) { return value; }
__device__ inline float __bfloat162float(__hip_bfloat16 value) { return value; }
#endif
