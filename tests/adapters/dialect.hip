// Ordinary HIP source that every GPU toolchain must take. Each kernel is launched as one block of
// 64 threads on zeroed memory, and stores in `failed` the line of a check that did not hold.
#include <hip/hip_runtime.h>
#include <hip/hip_bf16.h>
#include <hip/hip_bfloat16.h>
#include <hip/hip_complex.h>
#include <hip/hip_cooperative_groups.h>
#include <hip/hip_fp16.h>

#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#define CHECK(...) if (!(__VA_ARGS__)) *failed = __LINE__

struct Padded {
    char tag;
    double value;
};

__global__ void standard_library(int* failed, uint64_t* scratch) {
    static_assert(sizeof(std::int64_t) == 8 && sizeof(uintptr_t) == 8 && sizeof(std::size_t) == 8);
    static_assert(offsetof(Padded, value) == 8);
    static_assert(std::is_same_v<std::make_unsigned_t<int>, std::uint32_t>);
    static_assert(std::is_same<std::decay_t<const float&>, float>::value);
    static_assert(std::is_integral<short>::value && std::is_floating_point_v<const double>);
    static_assert(std::is_pointer_v<int*> && !std::is_signed_v<size_t>);
    static_assert(std::numeric_limits<int>::min() == INT_MIN);
    static_assert(std::numeric_limits<uint8_t>::max() == 255);
    static_assert(std::numeric_limits<uint64_t>::max() == UINT64_MAX);

    float two = 2.0f + scratch[0];
    static_assert(std::is_same_v<decltype(std::sqrt(two)), float>);
    CHECK(std::abs(std::sqrt(two) - (float)M_SQRT2) < 4 * FLT_EPSILON);
    CHECK(std::numeric_limits<float>::infinity() > FLT_MAX);
    CHECK(std::isinf(two * INFINITY) && std::isnan(two * NAN) && std::isfinite(two));
    CHECK(std::max(two, 3.0f) == 3 && std::clamp(two, 0.0f, 1.0f) == 1 && min(1, 2) == 1);
    std::array<int, 2> pair = {1, 2};
    std::swap(pair[0], pair[1]);
    int copied = 0;
    std::memcpy(&copied, pair.data(), sizeof copied);
    CHECK(std::move(copied) == 2);
    assert(two == 2);
    if (two != 2) printf("%f\n", two);
}

__global__ void indices_and_shared(int* failed, uint64_t*) {
    HIP_DYNAMIC_SHARED(unsigned, cells)
    cells[hipThreadIdx_x] = hipBlockIdx_x * hipBlockDim_x + hipThreadIdx_x;
    __syncthreads();
    CHECK(cells[63 - threadIdx.x] == 63 - threadIdx.x && hipGridDim_x == 1);
}

__global__ void warps(int* failed, uint64_t*) {
    int lane = __lane_id();
    CHECK(lane == threadIdx.x % warpSize);
    CHECK(__shfl(lane, 3) == 3 && __shfl(lane * 1.5, 2, 8) == (lane / 8 * 8 + 2) * 1.5);
    CHECK(__shfl_xor(lane, 1) == (lane ^ 1));
    CHECK(__shfl_up(lane, 1) == max(lane - 1, 0));
    CHECK(__shfl_down((uint64_t)lane, 1) == min(lane + 1, warpSize - 1));
    CHECK(__ballot(lane < 3) == 7);
    CHECK(__any(lane == 5));
    CHECK(!__all(lane == 5));
    if (lane % 2) CHECK(__popcll(__ballot(1)) == warpSize / 2);
    __syncthreads();
}

__global__ void groups(int* failed, uint64_t*) {
    namespace cg = cooperative_groups;
    cg::thread_block block = cg::this_thread_block();
    cg::thread_block_tile<8> tile = cg::tiled_partition<8>(block);
    unsigned sum = block.thread_rank();
    for (unsigned distance = tile.size() / 2; distance; distance /= 2) {
        sum += tile.shfl_xor(sum, distance);
    }
    tile.sync();
    block.sync();
    CHECK(block.size() == 64 && tile.thread_rank() == threadIdx.x % 8);
    CHECK(sum == tile.meta_group_rank() * 64 + 28);
}

__global__ void vectors(int* failed, uint64_t* scratch) {
    float4 a = make_float4(1, 2, 3, 4 + scratch[0]);
    float4 b = (a + a) * 2.0f - a / 1.0f;
    b += 1.0f;
    CHECK(b == make_float4(4, 7, 10, 13) && -b != b);
    int3 c = make_int3(1, 2, 3);
    c *= 2;
    CHECK((c % 4 | make_int3(1, 1, 1)) == make_int3(3, 1, 3));
    hipFloatComplex i = make_hipFloatComplex(0, 1);
    CHECK(hipCrealf(hipCmulf(i, i)) == -1 && hipCrealf(hipCdivf(i, i)) == 1);
}

__global__ void short_floats(int* failed, uint64_t* scratch) {
    float value = 1.5f + scratch[0];
    __half h = __float2half(value);
    CHECK(__half2float(h * h) == 2.25f);
    __hip_bfloat16 b = __float2bfloat16(value);
    CHECK(__bfloat162float(b) == 1.5f);
    CHECK((float)hip_bfloat16(value + 0x1p-8f) == 1.5f);  // a tie goes to the even neighbour
    CHECK((float)hip_bfloat16(value + 0x3p-8f) == 1.5f + 0x1p-6f);
}

__global__ void atomics(int* failed, uint64_t* scratch) {
    auto* sizes = (size_t*)scratch;
    auto* floats = (float*)(scratch + 4);
    auto* doubles = (double*)(scratch + 6);
    auto* ints = (int*)(scratch + 8);
    atomicAdd(&sizes[0], (size_t)1);
    atomicMax(&sizes[1], (size_t)threadIdx.x);
    atomicSub(&scratch[2], (uint64_t)1);
    atomicAdd_system(&scratch[3], (uint64_t)2);
    atomicMin(&floats[0], -(float)threadIdx.x);
    unsafeAtomicAdd(&floats[1], 1.0f);
    atomicMax(&doubles[0], (double)threadIdx.x);
    atomicCAS(&doubles[1], 0.0, 7.0);
    __hip_atomic_fetch_add(&ints[0], 1, __ATOMIC_ACQ_REL, __HIP_MEMORY_SCOPE_AGENT);
    int expected = 0;
    if (__hip_atomic_compare_exchange_strong(&ints[1], &expected, 1, __ATOMIC_RELAXED,
                                             __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP)) {
        atomicAdd(&ints[2], 1);
    }
    __threadfence();
    __syncthreads();
    CHECK(sizes[0] == 64 && sizes[1] == 63 && scratch[2] == (uint64_t)-64 && scratch[3] == 128);
    CHECK(floats[0] == -63 && floats[1] == 64 && doubles[0] == 63 && doubles[1] == 7);
    CHECK(__hip_atomic_load(&ints[0], __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT) == 64);
    CHECK(ints[2] == 1);
}
