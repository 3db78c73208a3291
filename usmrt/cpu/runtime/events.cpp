// An event is a point on a stream. Only a timed one puts a command there.
#include "cancelling.h"
#include "devices.h"
#include "stream.h"

namespace usmrt {

struct EventRecord {
    Point point;
    std::shared_ptr<Clock::time_point> time;  // set once the point is reached
};

class Event {
public:
    Event(int device, bool is_timed) : device(device), is_timed(is_timed) {}

    EventRecord latest() {
        std::lock_guard lock(mutex_);
        return record_;
    }

    void replace(EventRecord record) {
        std::lock_guard lock(mutex_);
        record_ = std::move(record);
    }

    const int device;
    const bool is_timed;

private:
    std::mutex mutex_;
    EventRecord record_;
};

struct TimestampCommand : Command {
    explicit TimestampCommand(std::shared_ptr<Clock::time_point> time) : time(std::move(time)) {}
    void run(const Executor&) override { *time = Clock::now(); }

    std::shared_ptr<Clock::time_point> time;
};

struct WaitCommand : Command {
    explicit WaitCommand(Point point) : point(std::move(point)) {}

    void run(const Executor& executor) override {
        constexpr std::chrono::milliseconds between_looks{100};
        while (!point.is_reached() && !executor.progress.is_cancelled()) {
            point.progress->completed.wait_until(point.commands, Clock::now() + between_looks);
        }
        if (point.progress && point.progress->was_ever_cancelled()) {
            await_marking();
        }
    }

    Point point;
};

// hipEventQuery, after waiting up to `seconds` for the event to finish.
USMRT_EXPORT hipError_t usmrtEventWait(hipEvent_t handle, double seconds) {
    constexpr double longest_wait = 1e9;  // keeps an infinite timeout within the clock's range
    bool is_reached = true;
    hipError_t status = api_call([&] {
        Point point = the<Handles<Event>>().get(handle).latest().point;
        if (seconds > 0 && !point.is_reached()) {
            std::chrono::duration<double> timeout(std::min(seconds, longest_wait));
            auto deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(timeout);
            point.progress->completed.wait_until(point.commands, deadline);
        }
        is_reached = point.is_reached();
        if (is_reached && point.progress) {
            if (auto fault = point.progress->take_faults(point.commands)) {
                throw Failure{hipErrorLaunchFailure, *fault};
            }
        }
    });
    return is_reached ? status : hipErrorNotReady;
}

USMRT_EXPORT hipError_t hipEventQuery(hipEvent_t handle) {
    return usmrtEventWait(handle, 0);
}

USMRT_EXPORT hipError_t hipEventCreateWithFlags(hipEvent_t* handle, unsigned flags) {
    return api_call([&] {
        bool is_timed = !(flags & hipEventDisableTiming);
        *handle = the<Handles<Event>>().add(std::make_shared<Event>(current_device(), is_timed));
    });
}

USMRT_EXPORT hipError_t hipEventDestroy(hipEvent_t handle) {
    return api_call([&] { the<Handles<Event>>().remove(handle); });
}

USMRT_EXPORT hipError_t hipEventRecord(hipEvent_t handle, hipStream_t stream_handle) {
    return api_call([&] {
        Event& event = the<Handles<Event>>().get(handle);
        Stream& stream = Stream::from(stream_handle);
        require(event.device == stream.device, "the event belongs to another device",
                hipErrorInvalidHandle);
        if (event.is_timed) {
            auto time = std::make_shared<Clock::time_point>();
            event.replace({stream.after(stream.submit<TimestampCommand>(time)), time});
        } else {
            event.replace({stream.end(), nullptr});
        }
    });
}

USMRT_EXPORT hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
    return api_call([&] {
        require(flags == 0, "the flags are not 0");
        Stream& waiter = Stream::from(stream);
        Point point = the<Handles<Event>>().get(event).latest().point;
        if (!point.is_reached()) {
            waiter.submit<WaitCommand>(std::move(point));
        }
    });
}

USMRT_EXPORT hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t end) {
    return api_call([&] {
        Event& first = the<Handles<Event>>().get(start);
        Event& second = the<Handles<Event>>().get(end);
        require(first.device == second.device, "the events belong to two devices",
                hipErrorInvalidHandle);
        EventRecord from = first.latest(), to = second.latest();
        require(from.time && to.time, "an event is untimed or unrecorded", hipErrorInvalidHandle);
        require(from.point.is_reached() && to.point.is_reached(), "an event has not finished",
                hipErrorNotReady);
        *milliseconds = std::chrono::duration<double, std::milli>(*to.time - *from.time).count();
    });
}

}  // namespace usmrt
