// The allocations that the library has made, found by address.
#pragma once

#include <atomic>
#include <map>

#include "block_races.h"
#include "residency.h"
#include "support.h"

namespace usmrt {

enum class MemoryKind { device, pinned, managed, variable };

// A user's allocation inside one of ours, as usmrtDescribeAllocation reports it.
struct Region {
    static constexpr uint64_t never = UINT64_MAX;

    uintptr_t base;
    size_t nbytes;
    uint64_t freed_at = never;  // on the check clock
};

struct Allocation {
    Allocation(uintptr_t base, size_t nbytes, MemoryKind kind, int device)
        : base(base), nbytes(nbytes), kind(kind), device(device) {}
    ~Allocation();

    bool holds(uintptr_t address, size_t length) const {
        return address - base < nbytes && length <= nbytes - (address - base);
    }

    const uintptr_t base;
    const size_t nbytes;
    const MemoryKind kind;
    const int device;

    // These stay empty unless a checked context describes the allocation.
    std::atomic<Residency*> residency{nullptr};
    std::map<uintptr_t, Region> regions;
    std::mutex regions_mutex;
    WordUses uses;
};

// Null if the address lies in none.
std::shared_ptr<Allocation> find_allocation(uintptr_t address);

// As above, but a range that starts in an allocation and runs past it is refused.
std::shared_ptr<Allocation> find_range(const void* address, size_t nbytes);

// Lets copies and fills reach a module's global.
void register_variable(uintptr_t address, size_t nbytes, int device);
void forget_variable(uintptr_t address);

}  // namespace usmrt
