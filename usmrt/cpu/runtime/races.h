// Check mode: finds races on one block's __shared__ memory, and reads of what nothing wrote.
//
// Two accesses race if they touch the same byte from different threads, one writes, not both are
// atomic, and no barrier lies between them. Within a warp, any warp operation is such a barrier.
// Fences and atomics order accesses too (handovers.h).
#pragma once

#include <cstring>
#include <vector>

#include "handovers.h"
#include "warp_access.h"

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

    static uint32_t origin_of(Described what) { return what.site() * 4 + unsigned(what.access()); }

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
    USMRT_FLAT bool visit_warp(const WarpAccess& access);

    // Records a plain write that is a run. False, with no change, unless it is plain that no other
    // thread has used those words since the barrier.
    USMRT_FLAT bool record_first_write(const WarpAccess& run);

    // Memory is settled if all of it was written in this block, and none since the latest barrier.
    USMRT_FLAT bool is_settled(uintptr_t address, size_t nbytes) const;
    // What is settled stays so for a period, which a barrier or a write ends.
    uint64_t period() const { return period_; }
    void begin_period() { ++period_; }
    // A read of settled words can race only with a later write, so it is just noted. Most notes are
    // dropped unread at the next barrier. False if there is no room.
    USMRT_FLAT bool defer_read(const WarpAccess& access);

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

    struct DeferredRead {
        WarpAccess access;
        int32_t time;
    };

    static constexpr size_t most_deferred = 4096;
    static constexpr size_t most_searched = 16;  // of those; it is cheaper to record any more

    template <bool IsJudged>
    USMRT_FLAT bool record(const WarpAccess& access, int32_t time);
    template <bool IsJudged, class Stamps>
    USMRT_FLAT bool record_words(size_t word, const Stamps& threads, const Stamps& are_on,
                                 const WarpAccess& access, int32_t time);
    USMRT_FLAT void record_deferred();
    void catch_up();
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
    uint64_t period_ = 1;
    size_t deferred_count_ = 0;
    DeferredRead deferred_[most_deferred];
};

// Consecutive words, each used by one of `threads` if that is on.
template <bool IsJudged, class Stamps>
inline bool RaceDetector::record_words(size_t word, const Stamps& threads, const Stamps& are_on,
                                       const WarpAccess& access, int32_t time) {
    typedef Stamps Unaligned __attribute__((aligned(4), may_alias));
    constexpr int32_t thread_bits = max_block_threads - 1;
    const int32_t warp_time = warp_times_[access.first >> warp_shift_], barrier = barrier_;
    const int32_t warp_bits = thread_bits & -(1 << warp_shift_);
    const bool is_write = IsJudged && access.what.access() == Access::write;
    Stamps stamps[slot_count], concurrent[slot_count];
#pragma GCC unroll 3
    for (int slot = 0; slot < slot_count; ++slot) {
        stamps[slot] = *reinterpret_cast<Unaligned*>(&words_.stamps[slot][word]);
        Stamps others = stamps[slot] ^ threads;
        concurrent[slot] = (stamps[slot] >= barrier) & ((others & thread_bits) != 0) &
                           ~(((others & warp_bits) == 0) & (stamps[slot] < warp_time));
    }
    if constexpr (IsJudged) {
        Stamps doubtful = concurrent[write] | (stamps[write] == split);
        doubtful |=
            is_write ? concurrent[read] | concurrent[second_read] : stamps[write] < block_start_;
        if (is_any(doubtful & are_on)) {
            return false;
        }
    }
    auto put = [&](Slot slot, const Stamps& takes) __attribute__((always_inline)) {
        auto& origins = *reinterpret_cast<Unaligned*>(&words_.origins[slot][word]);
        auto& known = *reinterpret_cast<Unaligned*>(&words_.stamps[slot][word]);
        known = takes ? threads + time : stamps[slot];
        origins = takes ? Stamps{} + int32_t(origin_of(access.what)) : origins;
    };
    if (is_write) {
        put(write, are_on);
    } else {
        put(read, are_on & ~concurrent[read]);
        put(second_read, are_on & concurrent[read]);
    }
    return true;
}

template <bool IsJudged>
inline bool RaceDetector::record(const WarpAccess& given, int32_t time) {
    const WarpAccess access = given;  // which no store below can change
    const ptrdiff_t start = ptrdiff_t(access.address - begin_) / ptrdiff_t(word_bytes);
    const ptrdiff_t step = access.stride / ptrdiff_t(word_bytes);
    const size_t count = access.what.lane_bytes() / word_bytes;
    uint64_t lanes = access.lanes;
    if (step == 0 && access.what.access() == Access::read) {
        lanes = (lanes & -lanes) | uint64_t(1) << access.highest();  // two will do
    }
    while (lanes) {
        const int lane = __builtin_ctzll(lanes);
        const int32_t thread = access.first + lane;
        if (step == 1 && count == 1) {
            constexpr EightWords each{0, 1, 2, 3, 4, 5, 6, 7};
            EightWords are_on = ((1 << each) & int32_t(lanes >> lane & 0xff)) != 0;
            if (!record_words<IsJudged>(start + lane, each + thread, are_on, access, time)) {
                return false;
            }
            lanes &= ~(uint64_t(0xff) << lane);
            continue;
        }
        for (size_t word = start + lane * step, end = word + count; word < end; ++word) {
            if (!record_words<IsJudged>(word, OneWord{thread}, OneWord{-1}, access, time)) {
                return false;
            }
        }
        lanes &= lanes - 1;
    }
    return true;
}

inline void RaceDetector::record_deferred() {
    for (size_t i = 0; i < deferred_count_; ++i) {
        record<false>(deferred_[i].access, deferred_[i].time);
    }
    deferred_count_ = 0;
}

inline bool RaceDetector::is_settled(uintptr_t address, size_t nbytes) const {
    const int32_t* stamps = &words_.stamps[write][(address - begin_) / word_bytes];
    const size_t count = (address % word_bytes + nbytes + word_bytes - 1) / word_bytes;
    const uint32_t other_times = block_start_ - barrier_;
    return other_times && !has_within(stamps, count, barrier_, other_times);
}

inline bool RaceDetector::defer_read(const WarpAccess& access) {
    if (deferred_count_ == most_deferred) {
        return false;
    }
    DeferredRead& note = deferred_[deferred_count_++];
    note.access = access;
    note.time = time_;
    return true;
}

inline bool RaceDetector::record_first_write(const WarpAccess& run) {
    const uintptr_t begin = run.address + word_bytes * run.lowest();
    const size_t count = run.highest() - run.lowest() + 1;
    if (deferred_count_ > most_searched) {
        return false;
    }
    for (size_t i = 0; i < deferred_count_; ++i) {
        const WarpAccess& noted = deferred_[i].access;
        const bool is_own = noted.address == run.address && noted.first == run.first &&
                            noted.stride == word_bytes && noted.what.lane_bytes() == word_bytes;
        if (!is_own && noted.begin() < begin + count * word_bytes &&
            begin < noted.begin() + noted.span()) {
            return false;
        }
    }
    const size_t word = (begin - begin_) / word_bytes;
    const uint32_t recent_times = uint32_t(split) - barrier_ + 1;
    // A word gets a second reader only beside a first who came since the barrier.
    if (has_within(&words_.stamps[write][word], count, barrier_, recent_times) ||
        has_within(&words_.stamps[read][word], count, barrier_, recent_times)) {
        return false;
    }
    int32_t* stamps = &words_.stamps[write][word];
    uint32_t* origins = &words_.origins[write][word];
    const int32_t stamp = time_ + run.first + run.lowest(), origin = origin_of(run.what);
    typedef EightWords Unaligned __attribute__((aligned(4), may_alias));
    constexpr EightWords each{0, 1, 2, 3, 4, 5, 6, 7};
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        *reinterpret_cast<Unaligned*>(stamps + i) = each + int32_t(stamp + i);
        *reinterpret_cast<Unaligned*>(origins + i) = EightWords{} + origin;
    }
    for (; i < count; ++i) {
        stamps[i] = stamp + i;
        origins[i] = origin;
    }
    begin_period();
    return true;
}

inline bool RaceDetector::visit_warp(const WarpAccess& access) {
    record_deferred();
    period_ += access.what.access() != Access::read;
    return record<true>(access, time_);
}

}  // namespace usmrt
