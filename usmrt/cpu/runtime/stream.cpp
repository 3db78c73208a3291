#include "stream.h"

#include <sys/prctl.h>

#include <unordered_set>

#include "devices.h"
#include "faults.h"

namespace usmrt {

constexpr size_t max_segments = 64;  // 4 MiB: about 32,000 small launches
constexpr size_t max_unreported_faults = 64;

struct RunningStreams {
    std::mutex mutex;
    std::unordered_set<const Stream*> streams;
};

struct DefaultStreams {
    std::mutex mutex;
    std::shared_ptr<Stream> by_device[max_devices];
};

// Linux 6.17 files a process's sleeping threads in a table that it sizes by the cores, and each
// wake walks one row. With thousands of streams, that makes the time quadratic.
static void make_room_for_sleepers(size_t threads) {
    constexpr int futex_hash = 78;  // PR_FUTEX_HASH, which older headers lack
    constexpr unsigned long set_slots = 1, get_slots = 2;
    if (threads >= 512 && (threads & (threads - 1)) == 0) {
        int slots = prctl(futex_hash, get_slots, 0ul, 0ul, 0ul);
        if (slots > 0 && size_t(slots) < threads) {
            prctl(futex_hash, set_slots, threads, 0ul, 0ul);
        }
    }
}

void Progress::add_fault(std::string message) {
    std::lock_guard lock(mutex_);
    if (faults_.size() == max_unreported_faults) {
        faults_.pop_back();
    }
    faults_.push_back({completed.value() + 1, std::move(message)});
    has_faults_ = true;
}

std::optional<std::string> Progress::take_faults(uint64_t commands) {
    if (!has_faults_) {
        return std::nullopt;
    }
    std::lock_guard lock(mutex_);
    auto is_later = [&](const Fault& fault) { return fault.command > commands; };
    auto end = std::find_if(faults_.begin(), faults_.end(), is_later);
    if (end == faults_.begin()) {
        return std::nullopt;
    }
    std::string message = std::move(faults_.front().message);
    if (end - faults_.begin() > 1) {
        message += " (later work on the same stream failed too)";
    }
    faults_.erase(faults_.begin(), end);
    has_faults_ = !faults_.empty();
    return message;
}

Stream::Stream(int device) : device(device) {
    segments_.emplace_back(new Segment);
}

std::shared_ptr<Stream> Stream::create(int device) {
    auto stream = std::make_shared<Stream>(device);
    auto& running = the<RunningStreams>();
    std::lock_guard lock(running.mutex);
    start_worker("usmrt-stream", [stream, first = stream->segments_.front().get(), &running] {
        stream->work(first);
        std::lock_guard lock(running.mutex);
        running.streams.erase(stream.get());
    });
    running.streams.insert(stream.get());
    make_room_for_sleepers(running.streams.size());
    return stream;
}

Stream& Stream::from(hipStream_t handle) {
    if (handle) {
        return the<Handles<Stream>>().get(handle);
    }
    auto& defaults = the<DefaultStreams>();
    std::lock_guard lock(defaults.mutex);
    auto& stream = defaults.by_device[current_device()];
    if (!stream) {
        stream = create(current_device());
    }
    return *stream;
}

char* Stream::reserve(size_t nbytes) {
    if (write_offset_ + nbytes <= Segment::capacity) {
        return segments_.back()->bytes + write_offset_;
    }
    Segment& full = *segments_.back();
    // The worker has left a segment once it has finished a command beyond it.
    uint64_t oldest_end = segments_.front()->last_command;
    if (segments_.size() == max_segments) {
        progress_->completed.wait(oldest_end + 1);
    }
    if (progress_->completed.value() > oldest_end) {
        segments_.push_back(std::move(segments_.front()));
        segments_.pop_front();
        segments_.back()->last_command = UINT64_MAX;
    } else {
        segments_.emplace_back(new Segment);
    }
    full.next = segments_.back().get();
    full.last_command = submitted_.value();
    write_offset_ = 0;
    return segments_.back()->bytes;
}

void Stream::work(Segment* segment) {
    const Executor executor{device, *progress_};
    size_t offset = 0;
    uint64_t available = 0;
    for (uint64_t done = 0; done != closing_command_; ++done) {
        if (done == available) {
            submitted_.wait(done + 1);
            available = submitted_.value();
            progress_->note_news();
        }
        if (done == segment->last_command) {
            segment = segment->next;
            offset = 0;
        }
        auto command = reinterpret_cast<Command*>(segment->bytes + offset);
        offset += command->queued_size_;
        try {
            if (!progress_->is_cancelled()) {
                command->run(executor);
            }
        } catch (const std::exception& error) {
            executor.progress.add_fault(format("a command could not run: %s", error.what()));
        }
        command->~Command();
        executor.progress.completed.increment();
    }
}

void Stream::close() {
    struct Nothing : Command {
        void run(const Executor&) override {}
    };
    closing_command_ = submitted_.value() + 1;
    submit<Nothing>();
}

std::vector<Point> queued_work(int device) {
    auto& running = the<RunningStreams>();
    std::lock_guard lock(running.mutex);
    std::vector<Point> points;
    for (const Stream* stream : running.streams) {
        if (stream->device == device && !stream->end().is_reached()) {
            points.push_back(stream->end());
        }
    }
    return points;
}

USMRT_EXPORT hipError_t hipStreamCreateWithFlags(hipStream_t* handle, unsigned flags) {
    return api_call([&] {
        require(flags <= hipStreamNonBlocking, "the flags are unknown");
        *handle = the<Handles<Stream>>().add(Stream::create(current_device()));
    });
}

USMRT_EXPORT hipError_t hipStreamDestroy(hipStream_t handle) {
    return api_call([&] { the<Handles<Stream>>().remove(handle)->close(); });
}

}  // namespace usmrt
