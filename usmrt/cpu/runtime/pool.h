// Threads that help a stream with a large launch, or with the branches of a graph.
//
// The stream's own thread can always finish a job alone, so nothing waits for a free helper.
#pragma once

#include <vector>

#include "counter.h"

namespace usmrt {

class Job {
public:
    virtual bool has_work() const = 0;
    // Does work until there is none to take. Many threads call at once.
    virtual void work() noexcept = 0;

protected:
    ~Job() = default;

private:
    friend class Pool;
    uint64_t helpers_joined_ = 0;
    Counter helpers_left_;
};

class Pool {
public:
    void offer(Job& job);
    // Says that a job on offer has work again.
    void wake() { offers_.increment(); }
    // Ends the offer, and waits for the helpers that took it.
    void withdraw(Job& job);

private:
    void start_helpers();
    void help();

    Counter offers_;
    std::mutex mutex_;
    std::vector<Job*> jobs_;
    int helpers_ = 0;
};

}  // namespace usmrt
