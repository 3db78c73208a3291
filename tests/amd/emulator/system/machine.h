// The machines that can be emulated. Each GPU is an MI210 on PCIe, cut down to four compute units.
#pragma once

#include <atomic>

#include "../support.h"

// The CPU or a GPU, as HSA numbers it.
using Agent = u8;
constexpr Agent NO_AGENT = 0, CPU = 1, FIRST_GPU = 2;
constexpr int MOST_AGENTS = 4;

constexpr u64 GPU_BYTES = 8192 * MIB;
constexpr u32 COMPUTE_UNITS = 4, WAVES_PER_UNIT = 32, LDS_BYTES = 65536;

struct Machine {
    const char* name;
    int gpus = 1;
    bool is_linked = false;        // the GPUs form an XGMI hive
    bool has_xnack = false;        // a GPU's access can fault, and bring the page to it
    bool has_hmm = true;           // the kernel driver migrates managed memory
    bool has_large_bar = true;     // the CPU and PCIe peers can address all of a GPU's memory
    bool has_pcie_atomics = true;  // add, exchange and compare-and-swap cross the bus
    bool evicts = false;           // another process takes the GPU's memory after each kernel
    u64 largest_migration = GPU_BYTES;

    bool in_one_hive(Agent a, Agent b) const {
        return a != CPU && b != CPU && (a == b || is_linked);
    }
};

// The one that EMULATED_AMD_MACHINE names.
const Machine& machine();

// What tests can ask about, through emulated_amd_count.
struct Counters {
    std::atomic<i64> lost_atomics, prefetches, managed_bytes, hardware_queues;
};
extern Counters counters;
