// The memory behind malloc and free in kernels.
#pragma once

#include <map>
#include <mutex>
#include <utility>

namespace usmrt {

class Heap {
public:
    static Heap& of(int device);

    void set_limit(size_t nbytes);
    // Null when the limit would be passed.
    void* allocate(size_t nbytes);
    // False if no live block starts there.
    bool release(void* address);
    // The start and size of the last live block at or below the address; zeros if none.
    std::pair<uintptr_t, size_t> block_before(uintptr_t address);

private:
    std::mutex mutex_;
    size_t limit_ = size_t(8) << 20;  // as on a GPU
    size_t used_ = 0;
    std::map<uintptr_t, size_t> blocks_;
};

}  // namespace usmrt
