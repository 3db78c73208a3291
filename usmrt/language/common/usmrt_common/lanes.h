// What the collective operations build on: lane masks, and a shuffle of any type.
#pragma once
#include "qualifiers.h"

namespace usmrt_lanes {

// `warpSize` is not a constant expression on every platform.
#if defined(__AMDGCN_WAVEFRONT_SIZE) && __AMDGCN_WAVEFRONT_SIZE == 64 && !defined(USMRT_WARPS_OF_32)
constexpr int width = 64;
using Mask = unsigned long long;
#else
constexpr int width = 32;
using Mask = unsigned;
#endif

// `count` is at least 1.
USMRT_FUNCTION Mask run_of(int count, int first = 0) {
    return Mask(~0ull >> (64 - count) << first);
}

USMRT_FUNCTION unsigned rank_in_block() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

// The value that the lane `source` has. Every lane in `lanes` must call.
template <class T> USMRT_FUNCTION T from_lane(Mask lanes, T value, int source) {
    constexpr int count = (sizeof(T) + 3) / 4;
    unsigned words[count] = {};
    memcpy(words, &value, sizeof(T));
#pragma unroll
    for (int word = 0; word < count; ++word) words[word] = __shfl_sync(lanes, words[word], source);
    memcpy((void*)&value, words, sizeof(T));
    return value;
}

// Neighbouring lanes that work together, as one of them sees it. Operands keep their order.
struct Run {
    int first, count, rank;
    int bound;  // at least `count`, and known when compiling, so that the loops unroll

    template <class T> USMRT_FUNCTION T from_rank(T value, int source) const {
        return from_lane(run_of(count, first), value, first + source);
    }

    // Rank 0 gets the result over the first `valid` ranks.
    template <class T, class Combine>
    USMRT_FUNCTION T reduce(T value, Combine& combine, int valid) const {
#pragma unroll
        for (int distance = 1; distance < bound; distance *= 2) {
            bool has_partner = rank + distance < (valid < count ? valid : count);
            T after = from_rank(value, has_partner ? rank + distance : rank);
            if (has_partner) value = combine(value, after);
        }
        return value;
    }

    template <class T, class Combine>
    USMRT_FUNCTION T inclusive_scan(T value, Combine& combine) const {
#pragma unroll
        for (int distance = 1; distance < bound; distance *= 2) {
            T before = from_rank(value, rank >= distance ? rank - distance : rank);
            if (rank >= distance) value = combine(before, value);
        }
        return value;
    }

    // Rank 0 keeps its own.
    template <class T> USMRT_FUNCTION T from_previous(T value) const {
        return from_rank(value, rank ? rank - 1 : 0);
    }
};

}  // namespace usmrt_lanes
