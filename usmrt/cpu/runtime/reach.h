// Check mode: which global memory a launch may use.
#pragma once

#include <optional>
#include <vector>

#include "../../language/cpu/usmrt/abi.h"
#include "memory.h"

namespace usmrt {

// New memory is filled with this word, a NaN that no computation gives.
constexpr uint32_t unwritten_word = 0xffa5c3e1;

// Orders launches against frees: memory freed after a launch was queued is still live for it.
uint64_t check_clock();

struct ArgumentRange {
    uintptr_t address;
    size_t nbytes;
    size_t is_writable;
};

struct Reach {
    uint64_t queued_at = check_clock();
    std::vector<ArgumentRange> ranges;
    bool is_indirect = true;  // it may also use any live allocation
};

// What usmrtDescribeArguments last said on this thread, once. Null if it said nothing.
std::unique_ptr<Reach> take_described_reach();

// The verdict on an access: addresses at which the same access is allowed, or why it is not.
struct Permission {
    uintptr_t begin = 0;
    uintptr_t end = 0;
    std::string refusal;
    uintptr_t uses = 0;         // a table from WordUses, if the launch may write any of it
    bool is_allocated = false;  // so that it may never have been written
};

inline bool is_write(Access access) {
    return access == Access::write || access == Access::atomic_write;
}

// "write of 4 bytes"
std::string describe_access(Access access, size_t nbytes);

// "at offset 8 of the allocation of 400 bytes at 0x7f0000000000"
std::string describe_allocated(uintptr_t address);

// One launch's use of allocations. Any of its workers may call.
class MemoryGuard {
public:
    MemoryGuard(const Reach& reach, int device) : reach_(reach), device_(device) {}
    ~MemoryGuard();

    // Nothing if the address is near no allocation and no argument.
    std::optional<Permission> judge(uintptr_t address, size_t nbytes, Access access);

private:
    struct Written {
        std::shared_ptr<Allocation> allocation;
        size_t nbytes;
    };

    Permission judge_region(Allocation& allocation, uintptr_t address, size_t nbytes,
                            Access access) const;
    Permission judge_arguments(const Permission& region, uintptr_t address, size_t nbytes,
                               Access access) const;
    bool may_write(const Allocation& allocation, const Permission& range) const;
    void announce_write(const std::shared_ptr<Allocation>& allocation, const Permission& range);

    const Reach& reach_;
    const int device_;
    std::mutex mutex_;
    std::multimap<uintptr_t, Written> written_;
};

}  // namespace usmrt
