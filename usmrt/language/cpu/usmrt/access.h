// Check mode: the common cases of judging an access. The rest are left to runtime/checker.cpp.
#pragma once

#include "core.h"

// For functions that run at each access: the program around them is only lightly optimised.
#if defined(__clang__)
#define USMRT_HOT USMRT_UNCHECKED
#else
#define USMRT_HOT USMRT_UNCHECKED __attribute__((optimize("O2", "optimize-sibling-calls")))
#endif

namespace usmrt {

// A copy of Services::watch_offset. 0 while a global's constructor runs.
static ptrdiff_t watch_offset;

USMRT_UNCHECKED USMRT_INLINE Watch& own_watch() {
    return *reinterpret_cast<Watch*>(thread_pointer() + watch_offset);
}

// Records an access to one word of __shared__ memory. False if it might race.
USMRT_UNCHECKED USMRT_INLINE bool visit_word(const Watch& watch, History& history, Access access,
                                             uint32_t origin) {
    const uint64_t now = watch.now, barrier = watch.barrier;
    const uint64_t write = history.stamps[History::write], read = history.stamps[History::read];
    if (write >= barrier && write != now) {
        return false;
    }
    const bool is_read_by_other = read >= barrier && read != now;
    unsigned slot = History::read;
    if (access == Access::write) {
        const uint64_t second = history.stamps[History::second_read];
        if (is_read_by_other || (second >= barrier && second != now)) {
            return false;
        }
        slot = History::write;
    } else if (is_read_by_other) {
        if (read < watch.time) {
            return false;  // a warp operation or a lock may have ordered the two
        }
        slot = History::second_read;
    }
    history.stamps[slot] = now;
    history.origins[slot] = origin;
    return true;
}

USMRT_UNCHECKED USMRT_INLINE bool visit_words(const Watch& watch, uintptr_t address, size_t nbytes,
                                              Access access, uintptr_t code) {
    if (is_atomic(access) || nbytes % word_bytes || address % word_bytes) {
        return false;
    }
    auto words = reinterpret_cast<History*>(watch.shadow + address * shadow_scale);
    for (size_t word = 0; word < nbytes / word_bytes; ++word) {
        if (!visit_word(watch, words[word], access, origin_of(code, access))) {
            return false;
        }
    }
    return true;
}

// `nbytes` is the same on each call from one place.
USMRT_UNCHECKED USMRT_INLINE void check_access(uintptr_t address, size_t nbytes, Access access,
                                               uintptr_t code) {
    if (__builtin_expect(!watch_offset, false)) {
        return;
    }
    const Watch& watch = own_watch();
    const Site& site = watch.sites[site_index(code)];
    if (__builtin_expect(site.code != code || address - site.begin > site.extent, false)) {
        services->check(address, nbytes, access, code, false);
    } else if (site.shared &&
               __builtin_expect(!visit_words(watch, address, nbytes, access, code), false)) {
        services->check(address, nbytes, access, code, true);
    } else if (is_atomic(access) && watch.has_fenced()) {
        services->check(address, nbytes, access, code, true);  // a lock may lie in any memory
    }
}

// An order that releases nothing hands nothing to another thread.
USMRT_UNCHECKED inline void check_fence(int order) {
    if (services && order >= __ATOMIC_RELEASE) {
        services->pass_fence();
    }
}

// For an access whose size can vary.
USMRT_UNCHECKED inline void check_range(const void* address, size_t nbytes, Access access,
                                        void* code) {
    if (services && nbytes) {
        services->check(uintptr_t(address), nbytes, access, uintptr_t(code), false);
    }
}

}  // namespace usmrt
