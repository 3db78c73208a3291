#pragma once
#include <hip/hip_bf16.h>

#if !defined(__CUDACC_RTC__) || defined(USMRT_FRONT_END)
typedef __hip_bfloat16 __nv_bfloat16, nv_bfloat16;
typedef __hip_bfloat162 __nv_bfloat162, nv_bfloat162;
typedef __hip_bfloat16_raw __nv_bfloat16_raw;
#endif
