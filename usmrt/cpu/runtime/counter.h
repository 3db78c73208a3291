// A number that only grows, and that threads can wait on. Every wait in the library is one.
#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

namespace usmrt {

using Clock = std::chrono::steady_clock;

class alignas(64) Counter {
public:
    uint64_t value() const { return value_.load(); }

    // Makes a system call only if a thread is asleep waiting for this value.
    uint64_t increment() {
        uint64_t reached = ++value_;
        if (reached >= wake_at_.load()) {
            {
                std::lock_guard lock(mutex_);
                wake_at_ = nobody;
            }
            changed_.notify_all();
        }
        return reached;
    }

    bool wait_until(uint64_t target, Clock::time_point deadline) {
        if (spin(target, deadline)) {
            return true;
        }
        std::unique_lock lock(mutex_);
        while (true) {
            wake_at_ = std::min(wake_at_.load(), target);
            if (value() >= target) {
                return true;
            }
            if (changed_.wait_until(lock, deadline) == std::cv_status::timeout) {
                return value() >= target;
            }
        }
    }

    void wait(uint64_t target) {
        while (value() < target) {
            wait_until(target, Clock::now() + std::chrono::hours(24));
        }
    }

private:
    static constexpr uint64_t nobody = UINT64_MAX;
    static constexpr int pauses = 64;
    // Long enough to bridge the gap between two launches from Python.
    static constexpr std::chrono::microseconds spin_time{50};

    static void pause() {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        asm volatile("yield");
#endif
    }

    bool spin(uint64_t target, Clock::time_point deadline) const {
        for (int i = 0; i < pauses; ++i) {
            if (value() >= target) {
                return true;
            }
            pause();
        }
        // Yielding lets the awaited thread run when it shares this core.
        auto give_up = std::min(deadline, Clock::now() + spin_time);
        while (value() < target && Clock::now() < give_up) {
            sched_yield();
        }
        return value() >= target;
    }

    std::atomic<uint64_t> value_{0};
    std::atomic<uint64_t> wake_at_{nobody};
    std::mutex mutex_;
    std::condition_variable changed_;
};

}  // namespace usmrt
