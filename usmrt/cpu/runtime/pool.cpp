#include "pool.h"

#include <system_error>

#include "devices.h"
#include "faults.h"

namespace usmrt {

void Pool::offer(Job& job) {
    {
        std::lock_guard lock(mutex_);
        start_helpers();
        jobs_.push_back(&job);
    }
    wake();
}

void Pool::withdraw(Job& job) {
    std::unique_lock lock(mutex_);
    jobs_.erase(std::find(jobs_.begin(), jobs_.end(), &job));
    if (job.helpers_left_.value() < job.helpers_joined_) {
        lock.unlock();
        job.helpers_left_.wait(job.helpers_joined_);
        lock.lock();  // the last helper holds it for as long as it touches the job
    }
}

void Pool::start_helpers() {
    try {
        for (; helpers_ < the<Settings>().threads - 1; ++helpers_) {
            start_worker("usmrt-helper", [this] { help(); });
        }
    } catch (const std::system_error&) {
        // Fewer helpers only make the job slower.
    }
}

void Pool::help() {
    while (true) {
        uint64_t seen = offers_.value();
        std::unique_lock lock(mutex_);
        auto found = std::find_if(jobs_.begin(), jobs_.end(), std::mem_fn(&Job::has_work));
        if (found == jobs_.end()) {
            lock.unlock();
            offers_.wait(seen + 1);
            continue;
        }
        Job& job = **found;
        ++job.helpers_joined_;
        lock.unlock();
        job.work();
        lock.lock();
        job.helpers_left_.increment();
    }
}

}  // namespace usmrt
