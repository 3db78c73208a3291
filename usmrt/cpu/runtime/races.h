// Check mode: finds races on one block's __shared__ memory.
//
// Two accesses race if they touch the same byte from different threads, one writes, not both are
// atomic, and no barrier lies between them. Within a warp, any warp operation is such a barrier.
// Fences and atomics order accesses too (handovers.h).
// A module records the accesses that plainly do not race by itself (access.h).
#pragma once

#include <vector>

#include "../../language/cpu/usmrt/abi.h"
#include "handovers.h"

namespace usmrt {

class RaceDetector {
public:
    struct Visit {
        uint64_t stamp = 0;  // 0 if there was none
        uint32_t origin = 0;

        unsigned thread() const { return stamp % max_block_threads; }
        Access access() const { return Access(origin % 4); }
        uintptr_t code(uintptr_t module_base) const {
            return module_base + (origin - origin_of(module_base, access())) / 4;
        }
    };

    explicit RaceDetector(Watch& watch) : watch_(watch) {}

    // All __shared__ variables lie in [begin, end).
    void begin_launch(uintptr_t begin, uintptr_t end, unsigned warp_size);
    void pass_barrier() { watch_.barrier = tick(); }
    void pass_warp_barrier(unsigned warp);
    void pass_fence();
    // For an atomic access to any memory, before it is visited.
    void synchronise(uintptr_t address, Access access);

    // Records an access. Returns an earlier one that races with it, valid until the next call.
    const Visit* visit(uintptr_t address, size_t nbytes, Access access, uintptr_t code);

private:
    uint64_t tick() {
        watch_.now += max_block_threads;
        return watch_.time += max_block_threads;
    }
    bool is_concurrent(const Visit& earlier, const Visit& now) const;
    void visit_history(History& history, Visit now);

    Watch& watch_;
    uintptr_t begin_ = 0;
    std::vector<History> words_;
    std::vector<History> bytes_;
    unsigned warp_shift_ = 5;
    uint64_t warp_times_[max_block_threads / 32] = {};
    Handovers handovers_{watch_};
    Visit race_;
};

}  // namespace usmrt
