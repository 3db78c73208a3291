// Ends kernels that are running, with no cost to those that are left alone.
//
// A signal goes to each worker that runs one. Its handler jumps out of the kernel as it does after
// a fault, but only from the module's own code, which holds no lock. Else another signal follows.
#pragma once

#include <pthread.h>
#include <signal.h>

#include "stream.h"

namespace usmrt {

// While one lives, the calling worker is running a module's code for a stream.
class Interruptible {
public:
    // Lives as long as a worker's thread does.
    struct Worker {
        Worker();
        ~Worker();

        const pthread_t thread = pthread_self();
        std::atomic<const Progress*> progress{nullptr};
        const std::atomic<bool>* has_failed = nullptr;
        uintptr_t code = 0;
        size_t code_bytes = 0;
    };

    Interruptible(const Progress& progress, const std::atomic<bool>& has_failed, uintptr_t code,
                  size_t code_bytes);
    ~Interruptible();

    // Both are for the signal's handler.
    static bool was_sent(const siginfo_t& info);
    static bool may_stop_at(uintptr_t instruction);
};

// Those whose launch is cancelled, or has failed, will stop.
void interrupt_workers_of(const Progress& progress);

// For a stream that has waited for a cancelled one, and may be about to be cancelled with it.
void await_marking();

}  // namespace usmrt
