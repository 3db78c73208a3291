#include "races.h"

#include "reach.h"

namespace usmrt {

// Stamps have 31 bits. Between blocks they start afresh early, so that few blocks have to midway.
constexpr int32_t latest_block_start = 1 << 28;
constexpr int32_t latest_time = INT32_MAX - 4 * max_block_threads;

void RaceDetector::Histories::resize(size_t size) {
    for (int slot = 0; slot < slot_count; ++slot) {
        stamps[slot].resize(size);
        origins[slot].resize(size);
    }
}

void RaceDetector::begin_launch(uintptr_t begin, uintptr_t end, unsigned warp_size) {
    if (!bytes_.stamps[write].empty()) {
        forget();
    }
    begin_ = begin / word_bytes * word_bytes;
    size_t count = (end - begin_ + sizeof(EightWords)) / word_bytes;  // a vector may start at the last
    words_.resize(std::max(words_.stamps[write].size(), count));
    warp_shift_ = __builtin_ctz(warp_size);
}

void RaceDetector::forget() {
    size_t size = words_.stamps[write].size();
    words_.resize(0);
    words_.resize(size);
    bytes_.resize(0);
    deferred_count_ = 0;
    begin_period();
    std::fill(std::begin(warp_times_), std::end(warp_times_), 0);
    epoch_ = watch_.time - max_block_threads;
    time_ = barrier_ = max_block_threads;
    take_all_as_written();
}

inline int32_t RaceDetector::tick() {
    if (time_ > latest_time) {
        forget();
    }
    watch_.now += max_block_threads;
    watch_.time += max_block_threads;
    return time_ += max_block_threads;
}

void RaceDetector::begin_block() {
    if (time_ > latest_block_start) {
        forget();
    }
    pass_barrier();
    block_start_ = time_;
}

void RaceDetector::pass_barrier() {
    deferred_count_ = 0;
    begin_period();
    barrier_ = tick();
    watch_.barrier = watch_.time;
}

void RaceDetector::pass_warp_barrier(unsigned thread) {
    unsigned warp = thread >> warp_shift_;
    warp_times_[warp] = tick();
    if (watch_.has_fenced()) {
        handovers_.share_in_warp(warp << warp_shift_, 1u << warp_shift_);
    }
}

__attribute__((noinline)) void RaceDetector::catch_up() {
    record_deferred();
}

void RaceDetector::pass_fence() {
    tick();
    watch_.fence = watch_.time;
    int32_t warp_time = warp_times_[watch_.thread() >> warp_shift_];
    handovers_.pass_fence(1u << warp_shift_, epoch_ + warp_time);
}

inline void RaceDetector::synchronise(uintptr_t address, Access access) {
    if (watch_.has_fenced()) {
        handovers_.use_atomically(address, is_write(access));
    }
}

inline bool RaceDetector::is_concurrent(const Visit& earlier, const Visit& now) const {
    if (earlier.stamp < barrier_ || earlier.thread() == now.thread()) {
        return false;
    }
    unsigned warp = now.thread() >> warp_shift_;
    if (earlier.thread() >> warp_shift_ == warp && earlier.stamp < warp_times_[warp]) {
        return false;
    }
    if (!watch_.has_fenced()) {
        return true;
    }
    // The atomic that hands over comes after its fence, yet the taker may reset its word.
    uint64_t made = is_atomic(earlier.access()) ? watch_.barrier : epoch_ + earlier.stamp;
    return made >= handovers_.ordered_until(earlier.thread(), now.thread());
}

inline void RaceDetector::visit_history(Histories& histories, size_t index, Visit now,
                                        Verdict& verdict) {
    auto compare = [&](Slot slot) {
        Visit earlier = histories.at(slot, index);
        bool are_atomic = is_atomic(earlier.access()) && is_atomic(now.access());
        if (!are_atomic && is_concurrent(earlier, now)) {
            verdict.race = earlier;
        }
    };
    verdict.was_written |= histories.stamps[write][index] >= block_start_;
    compare(write);
    Slot slot = write;
    if (is_write(now.access())) {
        compare(read);
        compare(second_read);
    } else {
        slot = is_concurrent(histories.at(read, index), now) ? second_read : read;
    }
    histories.stamps[slot][index] = now.stamp;
    histories.origins[slot][index] = now.origin;
}

inline RaceDetector::Verdict RaceDetector::visit(uintptr_t address, size_t nbytes, Described what) {
    const Visit now{int32_t(time_ + watch_.thread()), origin_of(what)};
    if (deferred_count_) {
        catch_up();
    }
    period_ += is_write(what.access());
    Verdict verdict;
    for (size_t offset = address - begin_, end = offset + nbytes; offset < end;) {
        size_t word = offset / word_bytes;
        bool is_split = words_.stamps[write][word] == split;
        if (!is_split && offset % word_bytes == 0 && end - offset >= word_bytes) {
            visit_history(words_, word, now, verdict);
            offset += word_bytes;
            continue;
        }
        if (!is_split) {
            for (int slot = 0; slot < slot_count; ++slot) {
                auto [stamp, origin] = words_.at(slot, word);
                bytes_.stamps[slot].insert(bytes_.stamps[slot].end(), word_bytes, stamp);
                bytes_.origins[slot].insert(bytes_.origins[slot].end(), word_bytes, origin);
            }
            words_.stamps[write][word] = split;
            words_.origins[write][word] = bytes_.stamps[write].size() - word_bytes;
        }
        visit_history(bytes_, words_.origins[write][word] + offset % word_bytes, now, verdict);
        ++offset;
    }
    return verdict;
}

}  // namespace usmrt
