// For <atomic>.
#pragma once
#include <usmrt_common/atomic.h>

namespace usmrt_std {
template <class T> using atomic = cuda::atomic<T>;
using cuda::atomic_thread_fence, cuda::memory_order;
using cuda::memory_order_relaxed, cuda::memory_order_consume, cuda::memory_order_acquire;
using cuda::memory_order_release, cuda::memory_order_acq_rel, cuda::memory_order_seq_cst;
}  // namespace usmrt_std
