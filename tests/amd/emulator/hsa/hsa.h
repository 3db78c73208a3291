// What the parts of the stand-in libhsa-runtime64 share.
#pragma once

#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <functional>
#include <span>

#include "../system/machine.h"

constexpr hsa_status_t OK = HSA_STATUS_SUCCESS;
constexpr hsa_status_t BAD_ARGUMENT = HSA_STATUS_ERROR_INVALID_ARGUMENT;
constexpr hsa_status_t BAD_ALLOCATION = HSA_STATUS_ERROR_INVALID_ALLOCATION;
constexpr hsa_status_t NO_ROOM = HSA_STATUS_ERROR_OUT_OF_RESOURCES;

// Answers a query. The caller names the type, since HSA's results have none.
template <class T> hsa_status_t answer(void* result, std::type_identity_t<T> value) {
    memcpy(result, &value, sizeof value);
    return OK;
}

struct Pool {
    Agent owner;
    enum Kind : u8 { FINE, KERNEL_ARGUMENTS, COARSE, GROUP } kind;

    static Pool of(hsa_amd_memory_pool_t pool) { return from_bits<Pool>(pool.handle); }
    hsa_amd_memory_pool_t handle() const { return {bits_of(*this)}; }
};

u64 free_bytes(Agent gpu);

// Zeroed host memory that the GPUs can reach, for hsa_amd_memory_pool_free to free.
void* allocate_shared_with_gpus(u64 size);

namespace signals {

i64 value(hsa_signal_t signal);
bool is_met(i64 value, hsa_signal_condition_t condition, i64 other);

// Returns once `is_over` says so. It is asked whenever a signal may have changed.
void wait_until(const std::function<bool()>& is_over);
void announce_change();

// Ends work that began at `start_ns`. The signal may be null.
void complete(hsa_signal_t signal, u64 start_ns);

// Does `work` on a thread of its own, once each of `dependencies` is 0.
void run_after(std::span<const hsa_signal_t> dependencies, hsa_signal_t completion,
               std::function<void()> work);

}  // namespace signals

void ring_doorbell(amd_signal_t& doorbell, i64 packet);
