// Global memory as one kernel, or one copy, sees it.
#pragma once

#include <functional>

#include "address_space.h"
#include "atomics.h"

class GpuMemory {
   public:
    explicit GpuMemory(Agent gpu) : gpu(gpu) {}

    void read(u64 address, void* to, u64 size) {
        if (u8* memory = known(address, size))
            move_whole(to, memory, size);
        else
            transfer(address, (u8*)to, size, false);
    }

    void write(u64 address, const void* from, u64 size) {
        if (u8* memory = known(address, size))
            move_whole(memory, from, size);
        else
            transfer(address, (u8*)from, size, true);
    }

    // As a copy engine does it, past the cache.
    void copy(u64 destination, u64 source, u64 size);

    // Changes 4 or 8 bytes unless the machine loses such an atomic, and gives what they held.
    u64 update(u64 address, u64 size, AtomicKind kind, const std::function<u64(u64)>& change);

    // Pages may have moved since the last `update`.
    void forget_placement() { placed_page = 0; }

    void begin_kernel();
    void end_kernel();

   private:
    struct Translation {
        u64 start = 0, end = 0, generation = 0;
        u8* memory = nullptr;
    };
    struct Target {
        u8* memory;
        std::shared_ptr<void> cached_in{};  // set if it goes through the cache: its owner
    };

    u8* known(u64 address, u64 size) const {
        u64 generation = address_space::generation();
        for (const Translation& each : recent)
            if (address >= each.start && address + size <= each.end)
                if (each.generation == generation) return each.memory + (address - each.start);
        return nullptr;
    }

    // A word moves in one piece, since the CPU may be watching it.
    static void move_whole(void* to, const void* from, u64 size) {
        if (size == 4)
            memcpy(to, from, 4);
        else if (size == 8)
            memcpy(to, from, 8);
        else
            memcpy(to, from, size);
    }

    Target translate(u64 address);
    void transfer(u64 address, u8* bytes, u64 size, bool is_write);
    template <class Use> void access(u64 address, Use use);

    Agent gpu;
    Translation recent[8];
    unsigned oldest = 0;
    u64 placed_page = 0;
    Placement placement{};
};

// The atomic step itself, on memory that other threads may be changing.
u64 update_atomically(u8* memory, u64 size, const std::function<u64(u64)>& change);
