// Running a kernel.
#pragma once

#include <hsa/hsa.h>

#include "../system/machine.h"

// The upper halves of the flat addresses that stand for the LDS and for scratch.
constexpr u32 SHARED_APERTURE = 0x10000, PRIVATE_APERTURE = 0x20000;

// As in LLVM's "User Guide for AMDGPU Backend".
struct KernelDescriptor {
    u32 sizes[4];
    i64 entry_offset;
    u8 reserved[20];
    u32 resources3, resources1, resources2;
    u16 properties;

    bool has_dynamic_stack() const { return properties >> 11 & 1; }
};

// False if the kernel trapped, or could not start.
bool run_kernel(Agent gpu, const hsa_kernel_dispatch_packet_t& packet, u64 queue, u64 packet_index);
