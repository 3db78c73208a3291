// A cooperative launch gives each block a thread of its own, so that any can wait for any other.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "support.h"

namespace usmrt {

class Grid {
public:
    struct Steps {
        std::function<void(uint64_t block)> run_block;
        std::function<bool()> has_failed;
        std::function<void(const char* what)> fail;
        std::function<void()> interrupt;  // ends the blocks that spin, once the launch has failed
    };

    // Returns when every block has ended.
    static void run(uint64_t blocks, Steps steps);

    // The grid's barrier, for one thread of each block. Null, or why the block cannot go on.
    static const char* meet();

    Grid(uint64_t blocks, Steps steps) : blocks_(blocks), steps_(std::move(steps)) {}

private:
    const char* wait_for_others();

    const uint64_t blocks_;
    const Steps steps_;
    std::mutex mutex_;
    std::condition_variable changed_, ended_one_;
    uint64_t arrived_ = 0, passes_ = 0, ended_ = 0;
};

}  // namespace usmrt
