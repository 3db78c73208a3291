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

__attribute__((always_inline)) inline char* thread_pointer() {
#if defined(__x86_64__)
    char* pointer;
    __asm__("movq %%fs:0, %0" : "=r"(pointer));
    return pointer;
#else
    return static_cast<char*>(__builtin_thread_pointer());
#endif
}

struct Parameter {
    unsigned size;
    unsigned alignment;
};

// A module exports one of these for each kernel.
struct KernelEntry {
    // Runs whole blocks. Not called for a kernel that needs fibres. One of the two may be null.
    void (*run_blocks)(const Blocks&);
    // Runs one thread of the block that ModuleEntry::enter_block named.
    void (*run_thread)(const void* arguments, unsigned x, unsigned y, unsigned z);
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

enum class Access : uint16_t { read, write, atomic_read, atomic_write };

__attribute__((always_inline)) constexpr bool is_atomic(Access access) {
    return access == Access::atomic_read || access == Access::atomic_write;
}

// Checked modules of image 4 look for permission here first, and must find none.
struct Site {
    uintptr_t unused[4];
};

constexpr size_t site_count = 512;
constexpr size_t word_bytes = 4;

// A worker's clock in check mode. Modules of image 4 set `now`.
struct Watch {
    const Site* sites;
    uint64_t time;     // grows by max_block_threads at each barrier, warp operation and fence
    uint64_t now;      // `time` plus the running thread's index in its block
    uint64_t barrier;  // the time of the block's latest barrier
    uint64_t fence;    // the time of the worker's latest fence

    unsigned thread() const { return now % max_block_threads; }
    __attribute__((always_inline)) bool has_fenced() const { return fence > barrier; }
};

struct Services {
    // Ends the launch. `file` may be null.
    void (*fail)(const char* what, const char* file, int line, Index block, Index thread);
    void* (*allocate)(size_t nbytes);
    bool (*release)(void* address);
    // Check mode: `code` is the return address into the code that makes the access.
    void (*check)(uintptr_t address, size_t nbytes, Access access, uintptr_t code, bool unused);
    // Check mode, for modules of image 4: the block has come to a barrier.
    void (*pass_barrier)();
    // Check mode: the running thread has come to a fence.
    void (*pass_fence)();
    // From a worker's thread pointer to its Watch: the same for every thread.
    ptrdiff_t watch_offset;
    // Waits for the grid's other blocks. Null, or why this one cannot go on.
    const char* (*meet_blocks)();
};

// Exported as `usmrt_module`.
struct ModuleEntry {
    void (*bind)(const Services*, const FibreServices*);
    void (*enter_block)(const Blocks&, Index block);
    // The calling thread's `usmrt_anchor`. The manifest places thread-local data relative to it.
    char* (*anchor)();
};

}  // namespace usmrt
