// The devices, which all share the machine's cores and memory.
#pragma once

#include <atomic>

#include "support.h"

namespace usmrt {

constexpr int max_devices = 64;
constexpr int max_threads_per_unit = 2048;
constexpr unsigned max_grid_extent = 0x7fffffff;

struct Settings {
    Settings();

    std::atomic<int> devices{1};
    std::atomic<int> threads;  // that run one launch, the stream's own included
    std::atomic<int> warp_size{32};
};

int current_device();
void require_device(int device);
size_t total_memory();

}  // namespace usmrt
