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
    if (earlier.time < barrier_time_ || earlier.thread == now.thread) {
        return false;
    }
    unsigned warp = now.thread >> warp_shift_;
    return unsigned(earlier.thread >> warp_shift_) != warp || earlier.time >= warp_times_[warp];
}

inline void RaceDetector::visit_history(History& history, const Visit& now) {
    auto compare = [&](const Visit& earlier) {
        if (is_concurrent(earlier, now) && !(is_atomic(earlier.access) && is_atomic(now.access))) {
            race_ = earlier;
        }
    };
    compare(history.write);
    if (is_write(now.access)) {
        compare(history.reads[0]);
        compare(history.reads[1]);
        history.write = now;
    } else {
        history.reads[is_concurrent(history.reads[0], now)] = now;
    }
}

inline const RaceDetector::Visit* RaceDetector::visit(size_t offset, size_t nbytes, Access access,
                                                      unsigned thread, uint32_t code) {
    Visit now;
    now.time = time_;
    now.code = code;
    now.thread = thread;
    now.access = access;
    race_.time = 0;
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
    return race_.time ? &race_ : nullptr;
}

}  // namespace usmrt
