// Signals. They share one condition variable, and are polled too, since kernels store to them.
#include <chrono>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "hsa.h"

namespace {

constexpr auto POLL_INTERVAL = std::chrono::milliseconds(2);

struct Handler {
    hsa_signal_t signal;
    hsa_signal_condition_t condition;
    i64 value;
    hsa_amd_signal_handler call;  // says whether it is to be called again
    void* argument;
};

auto& mutex = immortal<std::mutex>();
auto& changed = immortal<std::condition_variable>();
auto& handlers = immortal<std::list<Handler>>();

auto& spare_mutex = immortal<std::mutex>();
auto& spare = immortal<std::deque<amd_signal_t*>>();

amd_signal_t& state(hsa_signal_t signal) { return *(amd_signal_t*)signal.handle; }
std::atomic_ref<i64> word(hsa_signal_t signal) {
    return std::atomic_ref<i64>((i64&)state(signal).value);
}
// A handler keeps its signal. The count lies in a field that AMD leaves unused.
std::atomic_ref<u32> users(hsa_signal_t signal) {
    return std::atomic_ref<u32>(state(signal).reserved1);
}

// One thread calls them all, as in AMD's runtime, so a handler that blocks holds up the rest.
void serve_handlers() {
    for (;;) {
        std::list<Handler> due;
        i64 seen;
        signals::wait_until([&] {
            for (auto each = handlers.begin(); each != handlers.end(); ++each) {
                seen = signals::value(each->signal);
                if (!signals::is_met(seen, each->condition, each->value)) continue;
                due.splice(due.end(), handlers, each);
                return true;
            }
            return false;
        });
        if (due.front().call(seen, due.front().argument)) {
            std::lock_guard guard(mutex);
            handlers.splice(handlers.end(), due);
        } else {
            hsa_signal_destroy(due.front().signal);
        }
    }
}

}  // namespace

namespace signals {

i64 value(hsa_signal_t signal) { return word(signal).load(); }

bool is_met(i64 value, hsa_signal_condition_t condition, i64 other) {
    switch (condition) {
        case HSA_SIGNAL_CONDITION_EQ: return value == other;
        case HSA_SIGNAL_CONDITION_NE: return value != other;
        case HSA_SIGNAL_CONDITION_LT: return value < other;
        default: return value >= other;
    }
}

void wait_until(const std::function<bool()>& is_over) {
    std::unique_lock guard(mutex);
    while (!is_over()) changed.wait_for(guard, POLL_INTERVAL);
}

void announce_change() {
    {
        std::lock_guard between_a_look_and_a_wait(mutex);
    }
    changed.notify_all();
}

void complete(hsa_signal_t signal, u64 start_ns) {
    if (!signal.handle) return;
    state(signal).start_ts = start_ns;
    state(signal).end_ts = now_ns();
    hsa_signal_subtract_relaxed(signal, 1);
}

void run_after(std::span<const hsa_signal_t> dependencies, hsa_signal_t completion,
               std::function<void()> work) {
    std::vector<hsa_signal_t> kept(dependencies.begin(), dependencies.end());
    std::thread([=] {
        for (hsa_signal_t each : kept) wait_until([&] { return value(each) == 0; });
        u64 start_ns = now_ns();
        work();
        complete(completion, start_ns);
    }).detach();
}

}  // namespace signals

hsa_status_t hsa_signal_create(i64 value, u32, const hsa_agent_t*, hsa_signal_t* signal) {
    std::lock_guard guard(spare_mutex);
    if (spare.empty()) {
        constexpr int BATCH = 1024;
        auto* batch = (amd_signal_t*)allocate_shared_with_gpus(BATCH * sizeof(amd_signal_t));
        for (int index = 0; index < BATCH; ++index) spare.push_back(batch + index);
    }
    signal->handle = (u64)spare.front();
    spare.pop_front();
    memset((void*)signal->handle, 0, sizeof(amd_signal_t));
    state(*signal).kind = AMD_SIGNAL_KIND_USER;
    word(*signal) = value;
    users(*signal) = 1;
    return OK;
}

hsa_status_t hsa_amd_signal_create(i64 value, u32, const hsa_agent_t*, u64, hsa_signal_t* signal) {
    return hsa_signal_create(value, 0, nullptr, signal);
}

hsa_status_t hsa_signal_destroy(hsa_signal_t signal) {
    std::lock_guard guard(spare_mutex);
    if (signal.handle && --users(signal) == 0) spare.push_back(&state(signal));
    return OK;
}

i64 hsa_signal_load_relaxed(hsa_signal_t signal) { return signals::value(signal); }
i64 hsa_signal_load_scacquire(hsa_signal_t signal) { return signals::value(signal); }

void hsa_signal_silent_store_relaxed(hsa_signal_t signal, i64 value) { word(signal) = value; }

void hsa_signal_store_relaxed(hsa_signal_t signal, i64 value) {
    if (state(signal).kind == AMD_SIGNAL_KIND_DOORBELL) return ring_doorbell(state(signal), value);
    word(signal) = value;
    signals::announce_change();
}

void hsa_signal_store_screlease(hsa_signal_t signal, i64 value) {
    hsa_signal_store_relaxed(signal, value);
}

void hsa_signal_add_relaxed(hsa_signal_t signal, i64 amount) {
    word(signal) += amount;
    signals::announce_change();
}

void hsa_signal_subtract_relaxed(hsa_signal_t signal, i64 amount) {
    hsa_signal_add_relaxed(signal, -amount);
}

hsa_status_t hsa_amd_signal_value_pointer(hsa_signal_t signal, volatile i64** pointer) {
    *pointer = &state(signal).value;
    return OK;
}

i64 hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition, i64 other,
                              u64 timeout_ns, hsa_wait_state_t) {
    u64 start_ns = now_ns();
    i64 seen;
    signals::wait_until([&] {
        seen = signals::value(signal);
        return signals::is_met(seen, condition, other) || now_ns() - start_ns >= timeout_ns;
    });
    return seen;
}

hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal, hsa_signal_condition_t condition,
                                          i64 value, hsa_amd_signal_handler call, void* argument) {
    static std::once_flag started;
    std::call_once(started, [] { std::thread(serve_handlers).detach(); });
    ++users(signal);
    std::lock_guard guard(mutex);
    handlers.push_back({signal, condition, value, call, argument});
    changed.notify_all();
    return OK;
}

hsa_status_t hsa_amd_profiling_get_dispatch_time(hsa_agent_t, hsa_signal_t signal,
                                                 hsa_amd_profiling_dispatch_time_t* time) {
    *time = {state(signal).start_ts, state(signal).end_ts};
    return OK;
}

hsa_status_t hsa_amd_profiling_get_async_copy_time(hsa_signal_t signal,
                                                   hsa_amd_profiling_async_copy_time_t* time) {
    *time = {state(signal).start_ts, state(signal).end_ts};
    return OK;
}
