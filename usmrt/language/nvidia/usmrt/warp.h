// HIP's warp functions take no mask: they involve the lanes that reach them together.
#pragma once

#define USMRT_SHUFFLE(name, Lane)                                                                  \
    template <class T>                                                                             \
    __device__ __forceinline__ auto usmrt_##name(T value, Lane lane, int width = 32) {             \
        return __##name##_sync(__activemask(), value, lane, width);                                \
    }
USMRT_SHUFFLE(shfl, int)
USMRT_SHUFFLE(shfl_up, unsigned)
USMRT_SHUFFLE(shfl_down, unsigned)
USMRT_SHUFFLE(shfl_xor, int)
#undef USMRT_SHUFFLE

__device__ __forceinline__ unsigned long long usmrt_ballot(int vote) {
    return __ballot_sync(__activemask(), vote);
}
__device__ __forceinline__ int usmrt_any(int vote) { return __any_sync(__activemask(), vote); }
__device__ __forceinline__ int usmrt_all(int vote) { return __all_sync(__activemask(), vote); }

// Macros, because CUDA still declares these names, for GPUs on which they no longer work.
#define __shfl usmrt_shfl
#define __shfl_up usmrt_shfl_up
#define __shfl_down usmrt_shfl_down
#define __shfl_xor usmrt_shfl_xor
#define __ballot usmrt_ballot
#define __ballot64 usmrt_ballot
#define __any usmrt_any
#define __all usmrt_all

__device__ __forceinline__ unsigned __lane_id() {
    unsigned lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
}

template <class T> __device__ __forceinline__ unsigned long long __match_any(T value) {
    return __match_any_sync(__activemask(), value);
}
template <class T> __device__ __forceinline__ unsigned long long __match_all(T value, int* equal) {
    return __match_all_sync(__activemask(), value, equal);
}

// Templates, since many programs define these for themselves.
#define USMRT_LANE_MASK(relation)                                                                  \
    template <class = void> __device__ __forceinline__ unsigned __lanemask_##relation() {          \
        unsigned lanes;                                                                            \
        asm("mov.u32 %0, %%lanemask_" #relation ";" : "=r"(lanes));                                \
        return lanes;                                                                              \
    }
USMRT_LANE_MASK(eq)
USMRT_LANE_MASK(lt)
USMRT_LANE_MASK(gt)
#undef USMRT_LANE_MASK
