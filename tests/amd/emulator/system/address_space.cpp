#include "address_space.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <list>
#include <map>

namespace address_space {
namespace {

auto& mutex = immortal<std::recursive_mutex>();
auto& by_address = immortal<std::map<u64, Range>>();
auto& locked = immortal<std::list<Range>>();  // the user's own memory, which may overlap
std::atomic<u64> current_generation{1};

}  // namespace

std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(mutex); }

Range& add(Range range) {
    if (range.kind == Range::LOCKED) return locked.emplace_front(std::move(range));
    return by_address.insert_or_assign(range.address, std::move(range)).first->second;
}

Range* find(u64 address) {
    auto after = by_address.upper_bound(address);
    if (after != by_address.begin() && address < std::prev(after)->second.end())
        return &std::prev(after)->second;
    for (Range& range : locked)
        if (address >= round_down(range.address, PAGE) && address < round_up(range.end(), PAGE))
            return &range;
    return nullptr;
}

Range* find_exactly(Range::Kind kind, u64 address) {
    if (kind == Range::LOCKED) {
        for (Range& range : locked)
            if (range.address == address) return &range;
        return nullptr;
    }
    auto found = by_address.find(address);
    return found != by_address.end() && found->second.kind == kind ? &found->second : nullptr;
}

void remove(Range& range) {
    invalidate();
    if (range.kind == Range::LOCKED)
        locked.remove_if([gone = &range](const Range& each) { return &each == gone; });
    else
        by_address.erase(u64{range.address});
}

std::vector<Range*> managed_ranges() {
    std::vector<Range*> found;
    for (auto& [address, range] : by_address)
        if (range.kind == Range::MANAGED) found.push_back(&range);
    return found;
}

u64 generation() { return current_generation.load(std::memory_order_relaxed); }
void invalidate() { ++current_generation; }

u8* map_anonymous(u64 size, int protection) {
    u64 alignment = size >= 2 * MIB ? 2 * MIB : PAGE;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    auto* start = (u8*)mmap(nullptr, size + alignment, protection, flags, -1, 0);
    if (start == MAP_FAILED) return nullptr;
    auto* aligned = (u8*)round_up((u64)start, alignment);
    if (aligned > start) unmap(start, aligned - start);
    unmap(aligned + size, start + alignment - aligned);
    return aligned;
}

// Not munmap, which the emulator replaces.
void unmap(void* address, u64 size) { syscall(SYS_munmap, address, size); }

std::shared_ptr<void> unmap_later(void* address, u64 size) {
    return {address, [size](void* start) { unmap(start, size); }};
}

}  // namespace address_space
