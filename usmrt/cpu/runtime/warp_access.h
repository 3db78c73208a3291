// Check mode: one access by all of a warp's lanes, and the vectors with which it is judged.
#pragma once

#include <cstdlib>
#include <cstring>

#include "hooks.h"

// Inlined, so that it is compiled for the processor that its caller is for.
#define USMRT_FLAT __attribute__((always_inline)) inline

// For code that races on purpose. Once inlined, ThreadSanitizer would watch it as its caller's.
#ifdef __SANITIZE_THREAD__
#define USMRT_RACY __attribute__((noinline, no_sanitize("thread")))
#else
#define USMRT_RACY USMRT_FLAT
#endif

namespace usmrt {

// Lane i, if it is among `lanes`, is the thread first + i and uses address + i * stride.
struct WarpAccess {
    uintptr_t address;
    ptrdiff_t stride;
    Described what;
    uint64_t lanes;
    int32_t first;

    USMRT_FLAT int lowest() const { return __builtin_ctzll(lanes); }
    USMRT_FLAT int highest() const { return 63 - __builtin_clzll(lanes); }

    USMRT_FLAT uintptr_t begin() const {
        return address + stride * (stride < 0 ? highest() : lowest());
    }

    USMRT_FLAT size_t span() const {
        return std::abs(stride) * (highest() - lowest()) + what.lane_bytes();
    }

    bool is_dense() const { return size_t(std::abs(stride)) <= what.lane_bytes(); }
    bool has_gaps() const { return lanes & (lanes + (lanes & -lanes)); }
    bool has_whole_words() const { return (address | stride | what.lane_bytes()) % word_bytes == 0; }

    // Whether consecutive threads use consecutive words, one each. Most accesses do.
    USMRT_FLAT bool is_run() const {
        return stride == word_bytes && what.lane_bytes() == word_bytes &&
               address % word_bytes == 0 && !has_gaps();
    }
};

typedef int32_t OneWord __attribute__((vector_size(4)));
typedef int32_t EightWords __attribute__((vector_size(32)));

template <class Vector>
USMRT_FLAT bool is_any(const Vector& flags) {
    if constexpr (sizeof(Vector) == 32) {
        typedef uint64_t Half __attribute__((vector_size(16)));
        typedef uint64_t Whole __attribute__((vector_size(32)));
        Half folded = Half{Whole(flags)[0], Whole(flags)[1]} | Half{Whole(flags)[2], Whole(flags)[3]};
        return folded[0] | folded[1];
    } else {
        return flags[0];
    }
}

// Whether any word is one of the `length` numbers from `lowest` on, which may wrap.
USMRT_RACY bool has_within(const int32_t* words, size_t count, uint32_t lowest, uint32_t length) {
    if (count < 8) {
        bool is_found = false;
        for (size_t i = 0; i < count; ++i) {
            is_found |= words[i] - lowest < length;
        }
        return is_found;
    }
    typedef uint32_t Unaligned __attribute__((vector_size(32), aligned(4), may_alias));
    Unaligned least = *reinterpret_cast<const Unaligned*>(words + count - 8) - lowest;
    for (size_t i = 0; i + 8 < count; i += 8) {
        const Unaligned distance = *reinterpret_cast<const Unaligned*>(words + i) - lowest;
        least = distance < least ? distance : least;
    }
    return is_any(least < length);
}

}  // namespace usmrt
