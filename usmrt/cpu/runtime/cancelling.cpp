#include "cancelling.h"

#include <thread>

#include "faults.h"

namespace usmrt {

constexpr std::chrono::microseconds between_signals{100};
constexpr std::chrono::milliseconds longest_attempt{200};  // a kernel may be blocked in printf

struct Workers {
    std::mutex mutex;
    std::vector<const Interruptible::Worker*> all;
};

// Held while streams are marked as cancelled.
struct Marking {
    std::mutex mutex;
};

__attribute__((tls_model("initial-exec"))) static thread_local Interruptible::Worker* this_worker;
static char interruption;  // its address tells our signals from any other

Interruptible::Worker::Worker() {
    std::lock_guard lock(the<Workers>().mutex);
    the<Workers>().all.push_back(this_worker = this);
}

Interruptible::Worker::~Worker() {
    auto& [mutex, all] = the<Workers>();
    std::lock_guard lock(mutex);
    all.erase(std::find(all.begin(), all.end(), this));
}

inline Interruptible::Interruptible(const Progress& progress, const std::atomic<bool>& has_failed,
                                    uintptr_t code, size_t code_bytes) {
    this_worker->has_failed = &has_failed;
    this_worker->code = code;
    this_worker->code_bytes = code_bytes;
    this_worker->progress.store(&progress, std::memory_order_release);
}

inline Interruptible::~Interruptible() {
    this_worker->progress.store(nullptr, std::memory_order_release);
}

bool Interruptible::was_sent(const siginfo_t& info) {
    return info.si_code == SI_QUEUE && info.si_value.sival_ptr == &interruption;
}

bool Interruptible::may_stop_at(uintptr_t instruction) {
    const Progress* progress = this_worker->progress;
    return progress && (progress->is_cancelled() || *this_worker->has_failed) &&
           instruction - this_worker->code < this_worker->code_bytes;
}

void await_marking() {
    std::lock_guard lock(the<Marking>().mutex);
}

void interrupt_workers_of(const Progress& progress) {
    std::lock_guard lock(the<Workers>().mutex);
    for (const Interruptible::Worker* worker : the<Workers>().all) {
        if (worker->progress == &progress) {
            sigval value{};
            value.sival_ptr = &interruption;
            pthread_sigqueue(worker->thread, SIGTRAP, value);
        }
    }
}

// Ends the kernels that these streams are running, and drops the commands that they have queued.
// Their events then count as finished, and the streams can be used again.
USMRT_EXPORT hipError_t usmrtCancel(const hipStream_t* streams, size_t count) {
    return api_call([&] {
        std::vector<Point> ends;
        for (size_t i = 0; i < count; ++i) {
            ends.push_back(Stream::from(streams[i]).end());
        }
        {
            std::lock_guard lock(the<Marking>().mutex);
            for (const Point& end : ends) {
                end.progress->cancel(end.commands);
            }
        }
        const auto deadline = Clock::now() + longest_attempt;
        while (!std::all_of(ends.begin(), ends.end(), std::mem_fn(&Point::is_reached))) {
            require(Clock::now() < deadline, "a kernel did not stop", hipErrorNotReady);
            reclaim_fault_signals();
            for (const Point& end : ends) {
                interrupt_workers_of(*end.progress);
            }
            std::this_thread::sleep_for(between_signals);
        }
    });
}

}  // namespace usmrt
