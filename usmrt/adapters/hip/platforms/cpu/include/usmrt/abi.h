// What a compiled module and the runtime library know about each other.
// A change here needs a new number in IMAGE_MAGIC (image.py and runtime/module.cpp).
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace usmrt {

constexpr unsigned max_block_threads = 1024;
constexpr unsigned max_shared_bytes = 65536;

struct Index {
    unsigned x, y, z;
};

// Blocks [first, last) of one launch, counted with x varying fastest.
struct Blocks {
    const void* arguments;  // laid out as a C struct of the parameters
    Index grid;
    Index block;
    uint64_t first;
    uint64_t last;
};

inline Index unflatten(uint64_t flat, Index extent) {
    if (flat < extent.x) {
        return {unsigned(flat), 0, 0};
    }
    uint64_t row = flat / extent.x;
    return {unsigned(flat % extent.x), unsigned(row % extent.y), unsigned(row / extent.y)};
}

inline void advance(Index& index, Index extent) {
    if (++index.x < extent.x) {
        return;
    }
    index.x = 0;
    if (++index.y < extent.y) {
        return;
    }
    index.y = 0;
    ++index.z;
}

struct Parameter {
    unsigned size;
    unsigned alignment;
};

// A module exports one of these for each kernel.
struct KernelEntry {
    // Runs whole blocks. Not called if it can reach a barrier, nor in check mode.
    void (*run_blocks)(const Blocks&);
    // Runs one thread of the block that ModuleEntry::enter_block named.
    void (*run_thread)(const void* arguments, Index thread);
    const Parameter* parameters;
    unsigned parameter_count;
};

// And one of these for each global.
struct VariableEntry {
    const volatile void* address;
    size_t nbytes;
};

// The lanes that met in a warp operation, and the value that each brought.
// The values stay valid until the caller's next barrier or warp operation.
struct Meeting {
    uint64_t lanes;
    const uint64_t* values;
};

struct Tally {
    unsigned arrived;
    unsigned agreed;  // those whose predicate was true
};

// Calls that suspend a thread. A kernel that can reach one runs on fibres.
struct FibreServices {
    Tally (*barrier)(bool predicate, const char* file, int line);
    // Waits for the live lanes in `mask`. With a mask of 0, meets the lanes at the same line.
    Meeting (*meet)(uint64_t mask, uint64_t value, int line);
    void (*yield)();
};

enum class Access : unsigned { read, write, atomic_read, atomic_write };

struct Services {
    // Ends the launch. `file` may be null.
    void (*fail)(const char* what, const char* file, int line, Index block, Index thread);
    void* (*allocate)(size_t nbytes);
    bool (*release)(void* address);
    // Check mode: `code` is the return address into the code that makes the access.
    void (*check)(uintptr_t address, size_t nbytes, Access access, uintptr_t code);
};

// Exported as `usmrt_module`.
struct ModuleEntry {
    void (*bind)(const Services*, const FibreServices*);
    void (*enter_block)(const Blocks&, Index block);
    // The calling thread's `usmrt_anchor`. The manifest places thread-local data relative to it.
    char* (*anchor)();
};

}  // namespace usmrt
