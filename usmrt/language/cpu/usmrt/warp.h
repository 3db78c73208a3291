// Shuffles, votes and their kin.
//
// A form with a mask waits for the lanes in it. One without involves the lanes that are at the
// same source line once no lane of the warp can go further.
#pragma once

#include "barriers.h"

namespace usmrt {

#if __AMDGCN_WAVEFRONT_SIZE == 32
using LaneMask = unsigned;
#else
using LaneMask = unsigned long long;
#endif

// A mask as a program gives it.
struct Lanes {
    template <class T>
    USMRT_INLINE constexpr Lanes(T mask) : bits(LaneMask(mask)) {
        static_assert(sizeof(T) * 8 >= warpSize, "with a warp of 64, a mask must have 64 bits");
    }

    uint64_t bits;
};

constexpr Lanes converged = 0ull;

USMRT_UNCHECKED inline Meeting meet(uint64_t mask, uint64_t value, int line) {
    return suspend([=]() USMRT_UNCHECKED { return fibres->meet(mask, value, line); });
}

// Which of the lanes that came brought `wanted`.
USMRT_UNCHECKED inline uint64_t lanes_with(Meeting meeting, uint64_t wanted) {
    uint64_t equal = 0;
    for (int i = 0; i < warpSize; ++i) {
        equal |= uint64_t(meeting.values[i] == wanted) << i;
    }
    return equal & meeting.lanes;
}

}  // namespace usmrt

// In each of these a mask of 0 stands for the lanes that are there.

USMRT_PRIMITIVE unsigned usmrt_lane() {
    return usmrt::thread_rank() % warpSize;
}

// What the lane `source` brought; 0 if it did not come.
USMRT_PRIMITIVE unsigned usmrt_shuffle(uint64_t mask, unsigned value, unsigned source, int line) {
    usmrt::Meeting meeting = usmrt::meet(mask, value, line);
    return meeting.lanes >> source & 1 ? meeting.values[source] : 0;
}

// The lanes whose predicate is not 0.
USMRT_PRIMITIVE uint64_t usmrt_ballot(uint64_t mask, unsigned predicate, int line) {
    return usmrt::lanes_with(usmrt::meet(mask, predicate != 0, line), true);
}

// The lanes that brought the same value as the caller.
USMRT_PRIMITIVE uint64_t usmrt_match(uint64_t mask, uint64_t value, int line) {
    return usmrt::lanes_with(usmrt::meet(mask, value, line), value);
}

// Lets the block's other threads run.
USMRT_PRIMITIVE void usmrt_yield() {
    usmrt::suspend([]() USMRT_UNCHECKED {
        usmrt::fibres->yield();
        return 0;
    });
}

namespace usmrt {

USMRT_INLINE unsigned lane() {
    return usmrt_lane();
}

template <class T>
USMRT_INLINE uint64_t to_word(T value) {
    static_assert(sizeof(T) <= sizeof(uint64_t));
    uint64_t word = 0;
    __builtin_memcpy(&word, &value, sizeof value);
    return word;
}

template <class T>
USMRT_INLINE T shuffle(Lanes lanes, T value, unsigned source, int line) {
    unsigned words[(sizeof(T) + 3) / 4] = {};
    __builtin_memcpy(words, &value, sizeof value);
    for (unsigned& word : words) {
        word = usmrt_shuffle(lanes.bits, word, source, line);
    }
    __builtin_memcpy(&value, words, sizeof value);
    return value;
}

template <class T, class Combine>
USMRT_INLINE T reduce(Lanes lanes, T value, Combine combine, int line) {
    const uint64_t present = usmrt_ballot(lanes.bits, 1, line);
    if (is_integer<T> && LaneMask(~present) == 0) {
        for (unsigned distance = warpSize / 2; distance > 0; distance /= 2) {
            value = combine(value, shuffle(lanes, value, lane() ^ distance, line));
        }
        return value;
    }
    T total = shuffle(lanes, value, __builtin_ctzll(present), line);
    for (uint64_t rest = present; rest &= rest - 1;) {
        total = combine(total, shuffle(lanes, value, __builtin_ctzll(rest), line));
    }
    return total;
}

// Each gives the lane to read from, within the caller's run of `width` lanes.

USMRT_INLINE unsigned lane_at(unsigned own, int index, int width) {
    return (own & -width) + (index & (width - 1));
}

USMRT_INLINE unsigned lane_below(unsigned own, unsigned distance, int width) {
    return distance <= (own & (width - 1)) ? own - distance : own;
}

USMRT_INLINE unsigned lane_above(unsigned own, unsigned distance, int width) {
    return distance < width - (own & (width - 1)) ? own + distance : own;
}

USMRT_INLINE unsigned lane_opposite(unsigned own, int bits, int width) {
    unsigned other = own ^ bits;
    return other < (own & -width) + width ? other : own;
}

}  // namespace usmrt

USMRT_INLINE unsigned __lane_id() {
    return usmrt::lane();
}

// Templates, since many programs define these for themselves.
#define USMRT_LANE_MASK(relation, ...)                          \
    template <class = void>                                     \
    USMRT_INLINE usmrt::LaneMask __lanemask_##relation() {      \
        usmrt::LaneMask own = usmrt::LaneMask(1) << __lane_id(); \
        return __VA_ARGS__;                                     \
    }
USMRT_LANE_MASK(eq, own)
USMRT_LANE_MASK(lt, own - 1)
USMRT_LANE_MASK(gt, ~(own | (own - 1)))
#undef USMRT_LANE_MASK

#define USMRT_SHUFFLE(name, Operand, source)                                                   \
    template <class T>                                                                         \
    USMRT_INLINE T name##_sync(usmrt::Lanes lanes, T value, Operand operand,                   \
                               int width = warpSize, USMRT_CALL_LINE) {                        \
        unsigned from = usmrt::source(usmrt::lane(), operand, width) % warpSize;               \
        return usmrt::shuffle(lanes, value, from, line);                                       \
    }                                                                                          \
    template <class T>                                                                         \
    USMRT_INLINE T name(T value, Operand operand, int width = warpSize, USMRT_CALL_LINE) {     \
        return name##_sync(usmrt::converged, value, operand, width, line);                     \
    }

USMRT_SHUFFLE(__shfl, int, lane_at)
USMRT_SHUFFLE(__shfl_up, unsigned, lane_below)
USMRT_SHUFFLE(__shfl_down, unsigned, lane_above)
USMRT_SHUFFLE(__shfl_xor, int, lane_opposite)
#undef USMRT_SHUFFLE

USMRT_INLINE usmrt::LaneMask __ballot_sync(usmrt::Lanes lanes, int predicate, USMRT_CALL_LINE) {
    return usmrt_ballot(lanes.bits, predicate, line);
}

USMRT_INLINE int __any_sync(usmrt::Lanes lanes, int predicate, USMRT_CALL_LINE) {
    return __ballot_sync(lanes, predicate, line) != 0;
}

USMRT_INLINE int __all_sync(usmrt::Lanes lanes, int predicate, USMRT_CALL_LINE) {
    return !__any_sync(lanes, !predicate, line);
}

template <class T>
USMRT_INLINE usmrt::LaneMask __match_any_sync(usmrt::Lanes lanes, T value, USMRT_CALL_LINE) {
    return usmrt_match(lanes.bits, usmrt::to_word(value), line);
}

template <class T>
USMRT_INLINE usmrt::LaneMask __match_all_sync(usmrt::Lanes lanes, T value, int* are_equal,
                                              USMRT_CALL_LINE) {
    usmrt::LaneMask present = __ballot_sync(lanes, 1, line);
    *are_equal = __match_any_sync(lanes, value, line) == present;
    return *are_equal ? present : 0;
}

USMRT_INLINE int __uni_sync(usmrt::Lanes lanes, int predicate, USMRT_CALL_LINE) {
    int are_equal;
    __match_all_sync(lanes, predicate != 0, &are_equal, line);
    return are_equal;
}

USMRT_INLINE unsigned long long __ballot(int predicate, USMRT_CALL_LINE) {
    return __ballot_sync(usmrt::converged, predicate, line);
}

USMRT_INLINE unsigned long long __ballot64(int predicate, USMRT_CALL_LINE) {
    return __ballot(predicate, line);
}

USMRT_INLINE int __any(int predicate, USMRT_CALL_LINE) {
    return __any_sync(usmrt::converged, predicate, line);
}

USMRT_INLINE int __all(int predicate, USMRT_CALL_LINE) {
    return __all_sync(usmrt::converged, predicate, line);
}

template <class T>
USMRT_INLINE unsigned long long __match_any(T value, USMRT_CALL_LINE) {
    return __match_any_sync(usmrt::converged, value, line);
}

template <class T>
USMRT_INLINE unsigned long long __match_all(T value, int* are_equal, USMRT_CALL_LINE) {
    return __match_all_sync(usmrt::converged, value, are_equal, line);
}

USMRT_INLINE usmrt::LaneMask __activemask(USMRT_CALL_LINE) {
    return __ballot(1, line);
}

USMRT_INLINE void __syncwarp(usmrt::Lanes lanes = ~0ull, USMRT_CALL_LINE) {
    usmrt_ballot(lanes.bits, 0, line);
}

#define USMRT_REDUCTION(name, result)                                                 \
    template <class T>                                                                \
    USMRT_INLINE T name(usmrt::Lanes lanes, T value, USMRT_CALL_LINE) {               \
        return usmrt::reduce(lanes, value, [](T a, T b) { return result; }, line);    \
    }

USMRT_REDUCTION(__reduce_add_sync, a + b)
USMRT_REDUCTION(__reduce_min_sync, b < a ? b : a)
USMRT_REDUCTION(__reduce_max_sync, b > a ? b : a)
USMRT_REDUCTION(__reduce_and_sync, a & b)
USMRT_REDUCTION(__reduce_or_sync, a | b)
USMRT_REDUCTION(__reduce_xor_sync, a ^ b)
#undef USMRT_REDUCTION

// Lets the block's other threads run, so a thread may spin on a flag that one of them will set.
USMRT_INLINE void __nanosleep(unsigned) {
    usmrt_yield();
}
