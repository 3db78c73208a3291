// A wavefront of 64 lanes. The instruction set is that of AMD's "CDNA2 Instruction Set
// Architecture" reference guide, spelt as LLVM's disassembler prints it.
#pragma once

#include <bit>
#include <span>
#include <utility>
#include <vector>

#include "../system/gpu_memory.h"

constexpr int LANES = 64;

// Registers that are kept among the scalar ones.
constexpr int FLAT_SCRATCH = 102, VCC = 106, M0 = 124, EXEC = 126, SCC = 128;
constexpr int SHARED_BASE = 130, PRIVATE_BASE = 132;

// After the vector registers come the accumulators, and then a pair for the emulator's own use.
constexpr int FIRST_ACCUMULATOR = 256, SPARE_REGISTER = 512;

// What all the waves of a launch share.
struct Grid {
    GpuMemory memory;
    u32 barrier_arrivals = 0;  // at the barrier of a cooperative launch
    u32 barriers_passed = 0;
    bool is_polling = false;  // a wave may be waiting for another thread
};

struct Wave {
    enum State { RUNNING, PAUSED, AT_BARRIER, AT_GRID_BARRIER, FINISHED, TRAPPED } state;
    u64 pc;
    u32 scalars[136];
    u32 vectors[SPARE_REGISTER + 2][LANES];
    u32 mode;          // the MODE register, of which the rounding bits have effect
    u32 indexed;       // a bit for each operand to whose register M0 is added
    u32 grid_barrier;  // the one that it waits at
    Grid* grid;
    std::span<u8> lds;
    u32 scratch_per_lane;
    std::vector<u8> scratch;

    u64 pair(int first) const { return scalars[first] | u64{scalars[first + 1]} << 32; }
    void set_pair(int first, u64 value) {
        scalars[first] = value;
        scalars[first + 1] = value >> 32;
    }
    u64 exec() const { return pair(EXEC); }
    u32& scc() { return scalars[SCC]; }
};

// For `for (int lane : ActiveLanes(wave))`.
struct ActiveLanes {
    u64 mask;

    explicit ActiveLanes(const Wave& wave) : mask(wave.exec()) {}
    ActiveLanes begin() const { return *this; }
    std::nullptr_t end() const { return nullptr; }
    bool operator!=(std::nullptr_t) const { return mask != 0; }
    void operator++() { mask &= mask - 1; }
    int operator*() const { return std::countr_zero(mask); }
};
