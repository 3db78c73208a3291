// Warp operations with a mask. A wavefront's lanes run in step, so a mask only says whose values
// count. The names are macros, because some versions of hiprtc declare them too.
//
// With USMRT_WARPS_OF_32, each half of a wavefront of 64 is a warp, as CUDA source expects.
#pragma once
#include <usmrt_common/qualifiers.h>

namespace usmrt_wave {

using Wide = unsigned long long;

#if __AMDGCN_WAVEFRONT_SIZE == 64 && !defined(USMRT_WARPS_OF_32)
constexpr int width = 64;
using Mask = Wide;
#else
constexpr int width = 32;
using Mask = unsigned;
#endif

// A mask as a program gives it. On this assertion, usmrt compiles again with warps of 32.
struct Lanes {
    template <class T> USMRT_FUNCTION Lanes(T mask) : bits(Mask(mask)) {
        static_assert(sizeof(T) * 8 >= width, "usmrt: this mask is for warps of 32");
    }
    Mask bits;
};

USMRT_FUNCTION unsigned lane() { return __lane_id() % width; }
USMRT_FUNCTION unsigned first_lane() { return __lane_id() & -width; }
USMRT_FUNCTION Mask ballot(int vote) { return Mask(__ballot(vote) >> first_lane()); }

template <class T> USMRT_FUNCTION T from_wave_lane(T value, unsigned source) {
    int words[(sizeof(T) + 3) / 4] = {};
    __builtin_memcpy(words, &value, sizeof value);
    for (int& word : words) word = __builtin_amdgcn_ds_bpermute(source * 4, word);
    __builtin_memcpy((void*)&value, words, sizeof value);
    return value;
}

template <class T> USMRT_FUNCTION Wide bits_of(T value) {
    static_assert(sizeof(T) <= sizeof(Wide));
    Wide bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    return bits;
}

// The loops below are the same for all lanes, whatever their masks, so that none leaves early.
template <class T> USMRT_FUNCTION Mask match(T value) {
    Wide own = bits_of(value), matches = 0;
    for (Wide left = __ballot(1); left;) {
        bool is_same = own == from_wave_lane(own, __builtin_ctzll(left));
        Wide same = __ballot(is_same);
        matches = is_same ? same : matches;
        left &= ~same;
    }
    return Mask(matches >> first_lane());
}

template <class T, class Combine> USMRT_FUNCTION T reduce(Mask lanes, T value, Combine combine) {
    if (!__ballot(lanes != Mask(~0ull))) {
        for (int bit = 1; bit < width; bit *= 2) {
            value = combine(value, from_wave_lane(value, __lane_id() ^ bit));
        }
        return value;
    }
    Wide others = Wide(lanes) << first_lane() & ~(1ull << __lane_id());
    T result = value;
    for (Wide left = __ballot(1); left; left &= left - 1) {
        T other = from_wave_lane(value, __builtin_ctzll(left));
        if (others & left & -left) result = combine(result, other);
    }
    return result;
}

#define USMRT_SHUFFLE(name, Operand, source)                                                       \
    template <class T> USMRT_FUNCTION T name(T value, Operand operand, int span = width) {         \
        unsigned own = lane(), rank = own & (span - 1);                                            \
        return from_wave_lane(value, first_lane() + (source) % width);                             \
    }                                                                                              \
    template <class T>                                                                             \
    USMRT_FUNCTION T name##_sync(Lanes, T value, Operand operand, int span = width) {              \
        return name(value, operand, span);                                                         \
    }
USMRT_SHUFFLE(shfl, int, own - rank + (operand & (span - 1)))
USMRT_SHUFFLE(shfl_up, unsigned, operand <= rank ? own - operand : own)
USMRT_SHUFFLE(shfl_down, unsigned, operand < span - rank ? own + operand : own)
USMRT_SHUFFLE(shfl_xor, int, (own ^ operand) < own - rank + span ? own ^ operand : own)
#undef USMRT_SHUFFLE

#define USMRT_REDUCTION(name, result)                                                              \
    template <class T> USMRT_FUNCTION T reduce_##name##_sync(Lanes lanes, T value) {               \
        return reduce(lanes.bits, value, [](T a, T b) -> T { return result; });                    \
    }
USMRT_REDUCTION(add, a + b)
USMRT_REDUCTION(min, b < a ? b : a)
USMRT_REDUCTION(max, a < b ? b : a)
USMRT_REDUCTION(and, a & b)
USMRT_REDUCTION(or, a | b)
USMRT_REDUCTION(xor, a ^ b)
#undef USMRT_REDUCTION

USMRT_FUNCTION Mask activemask() { return ballot(1); }
USMRT_FUNCTION int any(int vote) { return ballot(vote) != 0; }
USMRT_FUNCTION int all(int vote) { return !any(!vote); }
USMRT_FUNCTION Mask ballot_sync(Lanes lanes, int vote) { return ballot(vote) & lanes.bits; }
USMRT_FUNCTION int any_sync(Lanes lanes, int vote) { return ballot_sync(lanes, vote) != 0; }
USMRT_FUNCTION int all_sync(Lanes lanes, int vote) { return !any_sync(lanes, !vote); }
USMRT_FUNCTION int uni_sync(Lanes lanes, int vote) {
    return all_sync(lanes, vote) | !any_sync(lanes, vote);
}

template <class T> USMRT_FUNCTION Mask match_any(T value) { return match(value); }
template <class T> USMRT_FUNCTION Mask match_any_sync(Lanes lanes, T value) {
    return match(value) & lanes.bits;
}
template <class T> USMRT_FUNCTION Mask match_all_sync(Lanes lanes, T value, int* are_equal) {
    Mask present = ballot_sync(lanes, 1);
    *are_equal = match_any_sync(lanes, value) == present;
    return *are_equal ? present : 0;
}
template <class T> USMRT_FUNCTION Mask match_all(T value, int* are_equal) {
    return match_all_sync(~0ull, value, are_equal);
}

USMRT_FUNCTION unsigned lane_id() { return lane(); }
USMRT_FUNCTION Mask lanemask_eq() { return Mask(1) << lane(); }
USMRT_FUNCTION Mask lanemask_lt() { return lanemask_eq() - 1; }
USMRT_FUNCTION Mask lanemask_gt() { return ~(lanemask_eq() | lanemask_lt()); }

USMRT_FUNCTION void syncwarp(Lanes = ~0ull) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

}  // namespace usmrt_wave

// Forwarding templates, so that a program's own overloads and definitions are preferred.
#define USMRT_FORWARD(name)                                                                        \
    template <class... Ts> USMRT_FUNCTION auto usmrt_##name(Ts... operands) {                      \
        return usmrt_wave::name(operands...);                                                      \
    }
USMRT_FORWARD(shfl_sync) USMRT_FORWARD(shfl_up_sync) USMRT_FORWARD(shfl_down_sync)
USMRT_FORWARD(shfl_xor_sync) USMRT_FORWARD(ballot_sync) USMRT_FORWARD(any_sync)
USMRT_FORWARD(all_sync) USMRT_FORWARD(uni_sync) USMRT_FORWARD(match_any_sync)
USMRT_FORWARD(match_all_sync) USMRT_FORWARD(match_all) USMRT_FORWARD(activemask)
USMRT_FORWARD(syncwarp) USMRT_FORWARD(reduce_add_sync) USMRT_FORWARD(reduce_min_sync)
USMRT_FORWARD(reduce_max_sync) USMRT_FORWARD(reduce_and_sync) USMRT_FORWARD(reduce_or_sync)
USMRT_FORWARD(reduce_xor_sync) USMRT_FORWARD(match_any) USMRT_FORWARD(shfl) USMRT_FORWARD(shfl_up)
USMRT_FORWARD(shfl_down) USMRT_FORWARD(shfl_xor) USMRT_FORWARD(lanemask_eq)
USMRT_FORWARD(lanemask_lt) USMRT_FORWARD(lanemask_gt)
#define __shfl_sync usmrt_shfl_sync
#define __shfl_up_sync usmrt_shfl_up_sync
#define __shfl_down_sync usmrt_shfl_down_sync
#define __shfl_xor_sync usmrt_shfl_xor_sync
#define __ballot_sync usmrt_ballot_sync
#define __any_sync usmrt_any_sync
#define __all_sync usmrt_all_sync
#define __uni_sync usmrt_uni_sync
#define __match_any_sync usmrt_match_any_sync
#define __match_all_sync usmrt_match_all_sync
#define __match_all usmrt_match_all
#define __activemask usmrt_activemask
#define __syncwarp usmrt_syncwarp
#define __reduce_add_sync usmrt_reduce_add_sync
#define __reduce_min_sync usmrt_reduce_min_sync
#define __reduce_max_sync usmrt_reduce_max_sync
#define __reduce_and_sync usmrt_reduce_and_sync
#define __reduce_or_sync usmrt_reduce_or_sync
#define __reduce_xor_sync usmrt_reduce_xor_sync
#define __match_any usmrt_match_any
#define __shfl usmrt_shfl
#define __shfl_up usmrt_shfl_up
#define __shfl_down usmrt_shfl_down
#define __shfl_xor usmrt_shfl_xor
#define __lanemask_eq usmrt_lanemask_eq
#define __lanemask_lt usmrt_lanemask_lt
#define __lanemask_gt usmrt_lanemask_gt

#ifdef USMRT_WARPS_OF_32
USMRT_FORWARD(ballot) USMRT_FORWARD(any) USMRT_FORWARD(all) USMRT_FORWARD(lane_id)
#define __ballot usmrt_ballot
#define __any usmrt_any
#define __all usmrt_all
#define __lane_id usmrt_lane_id
constexpr int usmrt_warp_size = 32;
#define warpSize usmrt_warp_size
#endif
#undef USMRT_FORWARD
