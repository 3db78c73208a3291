// Check mode: finds races on one block's __shared__ memory.
//
// Two accesses race if they touch the same byte from different threads, one writes, not both are
// atomic, and no barrier lies between them. Within a warp, any warp operation is such a barrier.
#pragma once

#include <vector>

#include "../include/usmrt/abi.h"

namespace usmrt {

class RaceDetector {
public:
    struct Visit {
        uint64_t time = 0;  // 0 if there was none
        uint64_t packed = 0;  // one word, which is written and copied faster than its parts

        uint32_t code() const { return packed >> 32; }  // an offset in the module
        uint16_t thread() const { return packed; }
        Access access() const { return Access(uint16_t(packed >> 16)); }
    };

    // `span` is the size of the memory that offsets below refer to.
    void begin_launch(size_t span, unsigned warp_size);
    void pass_barrier() { barrier_time_ = ++time_; }
    void pass_warp_barrier(unsigned warp) { warp_times_[warp] = ++time_; }

    // Records an access. Returns an earlier one that races with it, valid until the next call.
    const Visit* visit(size_t offset, size_t nbytes, Access access, unsigned thread, uint32_t code);

private:
    // Two readers are enough: a writer that is ordered after one may not be after the other.
    struct History {
        Visit write, reads[2];
    };

    // Most kernels use whole words. One that is used in parts gets a history for each byte.
    struct Word {
        History history;
        uint32_t split = 0;  // 1 + the index of its first byte's history; 0 if it is whole
    };

    bool is_concurrent(const Visit& earlier, const Visit& now) const;
    void visit_range(size_t offset, size_t nbytes, Visit now);
    void visit_history(History& history, Visit now);

    std::vector<Word> words_;
    std::vector<History> bytes_;
    unsigned warp_shift_ = 5;
    uint64_t time_ = 1, barrier_time_ = 1;
    uint64_t warp_times_[max_block_threads / 32] = {};
    Visit race_;
};

}  // namespace usmrt
