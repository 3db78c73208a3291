// HIP's warp functions take no mask: they involve the lanes that reach them together.
#pragma once

namespace usmrt_warp {

#define USMRT_SHUFFLE(name, Lane)                                                                  \
    template <class T> __device__ __forceinline__ auto name(T value, Lane lane, int width = 32) {  \
        return __##name##_sync(__activemask(), value, lane, width);                                \
    }
USMRT_SHUFFLE(shfl, int)
USMRT_SHUFFLE(shfl_up, unsigned)
USMRT_SHUFFLE(shfl_down, unsigned)
USMRT_SHUFFLE(shfl_xor, int)
#undef USMRT_SHUFFLE

__device__ __forceinline__ unsigned long long ballot(int vote) {
    return __ballot_sync(__activemask(), vote);
}
__device__ __forceinline__ int any(int vote) { return __any_sync(__activemask(), vote); }
__device__ __forceinline__ int all(int vote) { return __all_sync(__activemask(), vote); }

}  // namespace usmrt_warp

// Macros, because CUDA still declares these names, for GPUs on which they no longer work.
#define __shfl(...) usmrt_warp::shfl(__VA_ARGS__)
#define __shfl_up(...) usmrt_warp::shfl_up(__VA_ARGS__)
#define __shfl_down(...) usmrt_warp::shfl_down(__VA_ARGS__)
#define __shfl_xor(...) usmrt_warp::shfl_xor(__VA_ARGS__)
#define __ballot(...) usmrt_warp::ballot(__VA_ARGS__)
#define __any(...) usmrt_warp::any(__VA_ARGS__)
#define __all(...) usmrt_warp::all(__VA_ARGS__)

__device__ __forceinline__ unsigned __lane_id() {
    unsigned lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
}
