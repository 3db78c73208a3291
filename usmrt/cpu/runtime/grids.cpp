#include "grids.h"

#include "faults.h"

namespace usmrt {

constexpr std::chrono::milliseconds between_looks{2};  // at whether the launch has failed

static thread_local Grid* this_workers_grid;

void Grid::run(uint64_t blocks, Steps steps) {
    auto grid = std::make_shared<Grid>(blocks, std::move(steps));  // a thread may outlive the call
    uint64_t started = 0;
    try {
        for (; started < blocks; ++started) {
            start_worker("usmrt-block", [grid, block = started] {
                this_workers_grid = grid.get();
                grid->steps_.run_block(block);
                std::lock_guard lock(grid->mutex_);
                ++grid->ended_;
                grid->changed_.notify_all();
                grid->ended_one_.notify_one();
            });
        }
    } catch (const std::exception&) {
        grid->steps_.fail("the system would not start a thread for each block");
    }
    std::unique_lock lock(grid->mutex_);
    while (!grid->ended_one_.wait_for(lock, between_looks, [&] { return grid->ended_ == started; })) {
        if (grid->steps_.has_failed()) {
            grid->changed_.notify_all();
            grid->steps_.interrupt();
        }
    }
}

const char* Grid::meet() {
    return this_workers_grid ? this_workers_grid->wait_for_others()
                             : "it synchronises its grid, so it needs cooperative=True";
}

const char* Grid::wait_for_others() {
    std::unique_lock lock(mutex_);
    const uint64_t pass = passes_;
    if (++arrived_ == blocks_) {
        arrived_ = 0;
        ++passes_;
        changed_.notify_all();
    }
    changed_.wait(lock, [&] { return passes_ != pass || ended_ || steps_.has_failed(); });
    return passes_ != pass ? nullptr : "it waits for its grid, but another block has returned";
}

}  // namespace usmrt
