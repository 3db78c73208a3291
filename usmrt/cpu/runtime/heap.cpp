#include "heap.h"

#include <array>
#include <cstdlib>

#include "devices.h"

namespace usmrt {

constexpr size_t heap_granule = 16;

Heap& Heap::of(int device) {
    return the<std::array<Heap, max_devices>>()[device];
}

void Heap::set_limit(size_t nbytes) {
    std::lock_guard lock(mutex_);
    limit_ = nbytes;
}

void* Heap::allocate(size_t nbytes) {
    std::lock_guard lock(mutex_);
    if (nbytes == 0 || nbytes > limit_ || used_ + round_up(nbytes, heap_granule) > limit_) {
        return nullptr;
    }
    void* address = malloc(nbytes);
    if (address) {
        blocks_[uintptr_t(address)] = nbytes;
        used_ += round_up(nbytes, heap_granule);
    }
    return address;
}

bool Heap::release(void* address) {
    std::lock_guard lock(mutex_);
    auto found = blocks_.find(uintptr_t(address));
    if (found == blocks_.end()) {
        return false;
    }
    used_ -= round_up(found->second, heap_granule);
    blocks_.erase(found);
    free(address);
    return true;
}

std::pair<uintptr_t, size_t> Heap::block_before(uintptr_t address) {
    std::lock_guard lock(mutex_);
    auto after = blocks_.upper_bound(address);
    if (after == blocks_.begin()) {
        return {0, 0};
    }
    return *std::prev(after);
}

USMRT_EXPORT hipError_t hipDeviceSetLimit(int limit, size_t value) {
    return api_call([&] {
        require(limit == hipLimitMallocHeapSize, "the limit is unknown", hipErrorUnsupportedLimit);
        require(value <= total_memory(), "the heap exceeds the machine", hipErrorOutOfMemory);
        Heap::of(current_device()).set_limit(value);
    });
}

}  // namespace usmrt
