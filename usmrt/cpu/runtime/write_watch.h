// Tells whether pages were written, without making them unwritable: system calls such as
// read() must still be able to fill them.
#pragma once

#include <memory>
#include <vector>

namespace usmrt {

size_t page_size();

// Pages are counted from the start of the watched range. One thread may call at a time.
class WriteWatch {
public:
    static std::unique_ptr<WriteWatch> create(uintptr_t base, size_t pages);
    virtual ~WriteWatch() = default;

    virtual void arm(size_t first, size_t count) = 0;
    // Ends the watch, and says of each page whether it was written since it was armed.
    virtual std::vector<bool> disarm(size_t first, size_t count) = 0;
};

}  // namespace usmrt
