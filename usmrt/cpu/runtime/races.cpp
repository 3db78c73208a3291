#include "races.h"

#include "reach.h"

namespace usmrt {

void RaceDetector::begin_launch(uintptr_t begin, uintptr_t end, unsigned warp_size) {
    if (!bytes_.empty()) {
        bytes_.clear();
        words_.clear();
    }
    begin_ = begin / word_bytes * word_bytes;
    words_.resize(std::max(words_.size(), (end - begin_) / word_bytes + 1));
    watch_.shadow = uintptr_t(words_.data()) - begin_ * shadow_scale;
    warp_shift_ = __builtin_ctz(warp_size);
}

void RaceDetector::pass_warp_barrier(unsigned warp) {
    warp_times_[warp] = tick();
    if (watch_.has_fenced()) {
        handovers_.share_in_warp(warp << warp_shift_, 1u << warp_shift_);
    }
}

void RaceDetector::pass_fence() {
    watch_.fence = tick();
    handovers_.pass_fence(1u << warp_shift_, warp_times_[watch_.thread() >> warp_shift_]);
}

inline void RaceDetector::synchronise(uintptr_t address, Access access) {
    if (watch_.has_fenced()) {
        handovers_.use_atomically(address, is_write(access));
    }
}

inline bool RaceDetector::is_concurrent(const Visit& earlier, const Visit& now) const {
    if (earlier.stamp < watch_.barrier || earlier.thread() == now.thread()) {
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
    uint64_t made = is_atomic(earlier.access()) ? watch_.barrier : earlier.stamp;
    return made >= handovers_.ordered_until(earlier.thread(), now.thread());
}

inline void RaceDetector::visit_history(History& history, Visit now) {
    auto at = [&](unsigned slot) { return Visit{history.stamps[slot], history.origins[slot]}; };
    auto compare = [&](const Visit& earlier) {
        bool are_atomic = is_atomic(earlier.access()) && is_atomic(now.access());
        if (is_concurrent(earlier, now) && !are_atomic) {
            race_ = earlier;
        }
    };
    compare(at(History::write));
    unsigned slot = History::write;
    if (is_write(now.access())) {
        compare(at(History::read));
        compare(at(History::second_read));
    } else {
        slot = is_concurrent(at(History::read), now) ? History::second_read : History::read;
    }
    history.stamps[slot] = now.stamp;
    history.origins[slot] = now.origin;
}

inline const RaceDetector::Visit* RaceDetector::visit(uintptr_t address, size_t nbytes,
                                                      Access access, uintptr_t code) {
    const Visit now{watch_.now, origin_of(code, access)};
    race_.stamp = 0;
    for (size_t offset = address - begin_, end = offset + nbytes; offset < end;) {
        History& word = words_[offset / word_bytes];
        if (!word.split && offset % word_bytes == 0 && end - offset >= word_bytes) {
            visit_history(word, now);
            offset += word_bytes;
            continue;
        }
        if (!word.split) {
            bytes_.insert(bytes_.end(), word_bytes, word);
            word.split = bytes_.size() - word_bytes + 1;
            word.stamps[History::write] = UINT64_MAX;  // so the module leaves the word to us
        }
        visit_history(bytes_[word.split - 1 + offset % word_bytes], now);
        ++offset;
    }
    return race_.stamp ? &race_ : nullptr;
}

}  // namespace usmrt
