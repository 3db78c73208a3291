#include "races.h"

#include "reach.h"

namespace usmrt {

constexpr size_t word_bytes = 4;

static bool is_atomic(Access access) {
    return access == Access::atomic_read || access == Access::atomic_write;
}

void RaceDetector::begin_launch(size_t span, unsigned warp_size) {
    if (!bytes_.empty()) {
        bytes_.clear();
        words_.clear();
    }
    words_.resize(std::max(words_.size(), span / word_bytes + 1));
    warp_shift_ = __builtin_ctz(warp_size);
}

inline bool RaceDetector::is_concurrent(const Visit& earlier, const Visit& now) const {
    if (earlier.time < barrier_time_ || earlier.thread() == now.thread()) {
        return false;
    }
    unsigned warp = now.thread() >> warp_shift_;
    return unsigned(earlier.thread() >> warp_shift_) != warp || earlier.time >= warp_times_[warp];
}

__attribute__((always_inline)) inline void RaceDetector::visit_history(History& history,
                                                                       Visit now) {
    auto compare = [&](const Visit& earlier) {
        bool are_atomic = is_atomic(earlier.access()) && is_atomic(now.access());
        if (is_concurrent(earlier, now) && !are_atomic) {
            race_ = earlier;
        }
    };
    compare(history.write);
    if (is_write(now.access())) {
        compare(history.reads[0]);
        compare(history.reads[1]);
        history.write = now;
    } else {
        Visit& slot = history.reads[is_concurrent(history.reads[0], now)];
        slot.time = now.time;
        slot.packed = now.packed;
    }
}

inline const RaceDetector::Visit* RaceDetector::visit(size_t offset, size_t nbytes, Access access,
                                                      unsigned thread, uint32_t code) {
    const Visit now{time_, uint64_t(code) << 32 | unsigned(access) << 16 | thread};
    race_.time = 0;
    Word& first = words_[offset / word_bytes];
    if (nbytes == word_bytes && offset % word_bytes == 0 && !first.split) {
        visit_history(first.history, now);
    } else {
        visit_range(offset, nbytes, now);
    }
    return race_.time ? &race_ : nullptr;
}

__attribute__((noinline)) void RaceDetector::visit_range(size_t offset, size_t nbytes, Visit now) {
    for (size_t end = offset + nbytes; offset < end;) {
        Word& word = words_[offset / word_bytes];
        if (!word.split && offset % word_bytes == 0 && end - offset >= word_bytes) {
            visit_history(word.history, now);
            offset += word_bytes;
            continue;
        }
        if (!word.split) {
            word.split = bytes_.size() + 1;
            bytes_.insert(bytes_.end(), word_bytes, word.history);
        }
        visit_history(bytes_[word.split - 1 + offset % word_bytes], now);
        ++offset;
    }
}

}  // namespace usmrt
