// What libclang is told about HIP and the standard library. Nothing here is ever compiled to code.
#pragma clang system_header

#define __global__ __attribute__((annotate("global")))
#define __device__ __attribute__((annotate("device")))
#define __managed__ __attribute__((annotate("device")))
#define __constant__ __attribute__((annotate("constant")))
#define __shared__ __attribute__((annotate("shared")))
#define __host__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];
#define HIP_KERNEL_NAME(...) __VA_ARGS__

#include "standard.h"
#include "vectors.h"
#include "intrinsics.h"
#include "numbers.h"
#include "groups.h"
