// Check mode: the order that fences and atomics make among a block's threads, as in a lock.
//
// A thread that passes a fence and then updates a word atomically hands what it did before the
// fence, and what had been handed to it, to each thread that later uses that word atomically.
// A worker's time only grows, so what earlier blocks left here is too old to order anything.
#pragma once

#include <algorithm>
#include <vector>

#include "../../language/cpu/usmrt/abi.h"

namespace usmrt {

class Handovers {
public:
    explicit Handovers(const Watch& watch) : watch_(watch) {}

    // The running thread's warp, of `warp_size` lanes, last met at `warp_time`.
    void pass_fence(unsigned warp_size, uint64_t warp_time) {
        unsigned thread = watch_.thread();
        Clock& fenced = fenced_[thread];
        join(fenced, received_[thread]);
        for (unsigned lane = 0; lane < warp_size && warp_time > watch_.barrier; ++lane) {
            fenced.raise(thread / warp_size * warp_size + lane, warp_time);
        }
        fenced.raise(thread, watch_.fence);
    }

    void use_atomically(uintptr_t address, bool is_update) {
        unsigned thread = watch_.thread();
        Clock& offered = offered_[address / word_bytes % word_count];
        join(received_[thread], offered);
        if (is_update) {
            join(offered, fenced_[thread]);
        }
    }

    void share_in_warp(unsigned first, unsigned warp_size) {
        for (unsigned lane = 1; lane < warp_size; ++lane) {
            join(received_[first], received_[first + lane]);
        }
        for (unsigned lane = 1; lane < warp_size; ++lane) {
            join(received_[first + lane], received_[first]);
        }
    }

    // What `giver` did before this time comes before what `taker` does now.
    uint64_t ordered_until(unsigned giver, unsigned taker) const {
        const std::vector<uint64_t>& times = received_[taker].times;
        return giver < times.size() ? times[giver] : 0;
    }

private:
    // For each thread of the block, a time.
    struct Clock {
        std::vector<uint64_t> times;
        uint64_t latest = 0;

        void raise(unsigned thread, uint64_t time) {
            times.resize(std::max<size_t>(times.size(), thread + 1));
            times[thread] = std::max(times[thread], time);
            latest = std::max(latest, time);
        }
    };

    void join(Clock& into, const Clock& from) const {
        if (from.latest <= watch_.barrier) {
            return;
        }
        into.times.resize(std::max(into.times.size(), from.times.size()));
        for (size_t thread = 0; thread < from.times.size(); ++thread) {
            into.times[thread] = std::max(into.times[thread], from.times[thread]);
        }
        into.latest = std::max(into.latest, from.latest);
    }

    // This bounds the memory. Words that share an entry can hide a race, but never invent one.
    static constexpr size_t word_count = 1024;

    const Watch& watch_;
    Clock received_[max_block_threads];
    Clock fenced_[max_block_threads];
    Clock offered_[word_count];
};

}  // namespace usmrt
