// Check mode: finds races on one block's __shared__ memory, and reads of what nothing wrote.
//
// Two accesses race if they touch the same byte from different threads, one writes, not both are
// atomic, and no barrier lies between them. Within a warp, any warp operation is such a barrier.
// Fences and atomics order accesses too (handovers.h).
#pragma once

#include <cstring>
#include <vector>

#include "handovers.h"
#include "hooks.h"

namespace usmrt {

class RaceDetector {
public:
    struct Visit {
        int32_t stamp = 0;  // its time since `epoch_`, plus its thread; 0 if there was none
        uint32_t origin = 0;

        unsigned thread() const { return stamp % max_block_threads; }
        Access access() const { return Access(origin % 4); }
        uint32_t site() const { return origin / 4; }
    };

    struct Verdict {
        Visit race;  // an earlier access that races with this one
        bool was_written = false;
    };

    explicit RaceDetector(Watch& watch) : watch_(watch) {}

    // All __shared__ variables lie in [begin, end).
    void begin_launch(uintptr_t begin, uintptr_t end, unsigned warp_size);
    void begin_block();
    void pass_barrier();
    void pass_warp_barrier(unsigned thread);
    void pass_fence();
    // For an atomic access to any memory, before it is visited.
    void synchronise(uintptr_t address, Access access);
    void take_all_as_written() { block_start_ = 0; }

    // Records an access by the running thread.
    Verdict visit(uintptr_t address, size_t nbytes, Described what);

    // Records a warp's plain accesses to whole words. False if one needs `visit` to judge it.
    __attribute__((always_inline)) inline bool visit_warp(uintptr_t address, ptrdiff_t stride,
                                                          Described what, uint64_t lanes,
                                                          unsigned first);

private:
    // The latest accesses to each word, or byte. Two readers are enough: a writer that is ordered
    // after one may not be after the other.
    enum Slot { write, read, second_read, slot_count };

    struct Histories {
        std::vector<int32_t> stamps[slot_count];
        std::vector<uint32_t> origins[slot_count];

        void resize(size_t size);
        Visit at(int slot, size_t index) const { return {stamps[slot][index], origins[slot][index]}; }
    };

    // As a word's write stamp: it is used in parts, and its write origin is its first byte's index.
    static constexpr int32_t split = INT32_MAX;

    template <class Stamps>
    __attribute__((always_inline)) inline bool visit_words(size_t word, const Stamps& threads,
                                                           Described what, unsigned first);
    int32_t tick();
    void forget();
    bool is_concurrent(const Visit& earlier, const Visit& now) const;
    void visit_history(Histories& histories, size_t index, Visit now, Verdict& verdict);

    Watch& watch_;
    uintptr_t begin_ = 0;
    Histories words_, bytes_;
    unsigned warp_shift_ = 5;
    uint64_t epoch_ = 0;
    int32_t time_ = 0, barrier_ = 0, block_start_ = 0;  // these and the next count from `epoch_`
    int32_t warp_times_[max_block_threads / 32] = {};
    Handovers handovers_{watch_};
};

typedef int32_t OneStamp __attribute__((vector_size(4)));
typedef int32_t EightStamps __attribute__((vector_size(32)));

// Consecutive words, each used by one of `threads`. The warp is that of the thread `first`.
template <class Stamps>
inline bool RaceDetector::visit_words(size_t word, const Stamps& threads, Described what,
                                      unsigned first) {
    constexpr int32_t thread_bits = max_block_threads - 1;
    const int32_t warp_bits = thread_bits & -(1 << warp_shift_);
    const int32_t warp_time = warp_times_[first >> warp_shift_];
    Stamps stamps[slot_count], concurrent[slot_count], origins;
#pragma GCC unroll 3
    for (int slot = 0; slot < slot_count; ++slot) {
        memcpy(&stamps[slot], &words_.stamps[slot][word], sizeof(Stamps));
        Stamps others = stamps[slot] ^ threads;
        concurrent[slot] = (stamps[slot] >= barrier_) & ((others & thread_bits) != 0) &
                           ~(((others & warp_bits) == 0) & (stamps[slot] < warp_time));
    }
    const bool is_write = what.access() == Access::write;
    Stamps doubtful = concurrent[write] | (stamps[write] == split);
    doubtful |= is_write ? concurrent[read] | concurrent[second_read] : stamps[write] < block_start_;
    uint64_t halves[(sizeof(Stamps) + 7) / 8] = {}, any = 0;
    memcpy(halves, &doubtful, sizeof doubtful);
#pragma GCC unroll 4
    for (uint64_t half : halves) {
        any |= half;
    }
    if (any) {
        return false;
    }
    const Stamps now = threads + time_;
    const Stamps origin = Stamps{} + int32_t(what.site() * 4 + unsigned(what.access()));
    if (is_write) {
        memcpy(&words_.stamps[write][word], &now, sizeof now);
        memcpy(&words_.origins[write][word], &origin, sizeof origin);
        return true;
    }
#pragma GCC unroll 2
    for (int slot = read; slot <= second_read; ++slot) {
        Stamps takes = slot == read ? ~concurrent[read] : concurrent[read];
        memcpy(&origins, &words_.origins[slot][word], sizeof origins);
        stamps[slot] = takes ? now : stamps[slot];
        origins = takes ? origin : origins;
        memcpy(&words_.stamps[slot][word], &stamps[slot], sizeof now);
        memcpy(&words_.origins[slot][word], &origins, sizeof origins);
    }
    return true;
}

inline bool RaceDetector::visit_warp(uintptr_t address, ptrdiff_t stride, Described what,
                                     uint64_t lanes, unsigned first) {
    const size_t nbytes = what.lane_bytes();
    if ((address | stride | nbytes) % word_bytes) {
        return false;
    }
    const ptrdiff_t start = ptrdiff_t(address - begin_) / ptrdiff_t(word_bytes);
    if (stride == 0 && what.access() == Access::read) {
        lanes = (lanes & -lanes) | uint64_t(1) << (63 - __builtin_clzll(lanes));  // two will do
    }
    while (lanes) {
        const int lane = __builtin_ctzll(lanes);
        const int32_t thread = first + lane;
        if (stride == word_bytes && nbytes == word_bytes && uint8_t(lanes >> lane) == 0xff) {
            EightStamps threads = EightStamps{0, 1, 2, 3, 4, 5, 6, 7} + thread;
            if (!visit_words(start + lane, threads, what, first)) {
                return false;
            }
            lanes &= ~(uint64_t(0xff) << lane);
            continue;
        }
        size_t word = start + lane * (stride / ptrdiff_t(word_bytes));
        for (size_t end = word + nbytes / word_bytes; word < end; ++word) {
            if (!visit_words(word, OneStamp{thread}, what, first)) {
                return false;
            }
        }
        lanes &= lanes - 1;
    }
    return true;
}

}  // namespace usmrt
