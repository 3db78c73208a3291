// The GPUs' page table: all the memory that they may touch, and what stands behind it.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "machine.h"

struct Code;

struct ManagedPage {
    Agent location = CPU;
    Agent preferred = NO_AGENT;
    u8 accessible = 0;  // a bit for each agent
    u8 in_place = 0;    // those of them for which the page is not to move
    bool is_coarse_grained = false;
    bool is_read_mostly = false;
};

struct Range {
    enum Kind { POOL, LOCKED, MAPPED, MANAGED, CODE } kind;
    u64 address, size;
    u8* memory;  // where the emulator keeps the bytes; the CPU may not see them at `address`
    Agent owner = CPU;
    bool is_coarse_grained = false;  // for MANAGED: some page is, or has been
    bool is_accessible = true;
    std::vector<ManagedPage> pages{};  // only MANAGED has any
    std::shared_ptr<void> keeps{};     // what `memory` belongs to
    std::shared_ptr<Code> code{};

    u64 end() const { return address + size; }
    ManagedPage& page_at(u64 at) { return pages[(at - address) / PAGE]; }
};

// Every function but `generation` and the two that map memory needs the lock.
namespace address_space {

std::unique_lock<std::recursive_mutex> lock();

Range& add(Range range);
Range* find(u64 address);
Range* find_exactly(Range::Kind kind, u64 address);
void remove(Range& range);
std::vector<Range*> managed_ranges();

// Changes whenever a translation may have become stale.
u64 generation();
void invalidate();

// Zeroed memory, aligned to 2 MiB if it is that large. Null if there is no room.
u8* map_anonymous(u64 size, int protection);
void unmap(void* address, u64 size);
std::shared_ptr<void> unmap_later(void* address, u64 size);

}  // namespace address_space
