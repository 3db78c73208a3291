// In-order streams. Each has a thread of its own, so one that is blocked stops no other.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "counter.h"
#include "support.h"

namespace usmrt {

// How far a stream has got, and what went wrong on the way. Outlives the stream.
class Progress {
public:
    Counter completed;  // commands

    // Charges a fault to the command that is running.
    void add_fault(std::string message);
    // Describes, and forgets, the faults of the first `commands` commands.
    std::optional<std::string> take_faults(uint64_t commands);

    // Drops the first `commands` commands, as far as they have not run.
    void cancel(uint64_t commands) { cancelled_ = commands; }
    bool was_ever_cancelled() const { return cancelled_ != 0; }
    // Whether that includes the one that is running.
    bool is_cancelled() const {
        uint64_t commands = cancelled_.load(std::memory_order_relaxed);
        return commands && completed.value() < commands;
    }

    // There is news when the stream takes up commands that were submitted since it last looked.
    void note_news() { has_news_.store(true, std::memory_order_relaxed); }
    bool take_news() {
        bool has_news = has_news_.load(std::memory_order_relaxed);
        has_news_.store(false, std::memory_order_relaxed);
        return has_news;
    }

private:
    struct Fault {
        uint64_t command;
        std::string message;
    };

    std::atomic<uint64_t> cancelled_{0};
    std::atomic<bool> has_news_{false};
    std::atomic<bool> has_faults_{false};
    std::mutex mutex_;
    std::vector<Fault> faults_;
};

// The moment at which a stream has finished its first `commands` commands.
struct Point {
    std::shared_ptr<Progress> progress;  // null for a moment that has passed
    uint64_t commands = 0;

    bool is_reached() const { return !progress || progress->completed.value() >= commands; }

    void wait() const {
        if (progress) {
            progress->completed.wait(commands);
        }
    }
};

// What a command knows about the stream that runs it.
struct Executor {
    int device;
    Progress& progress;
};

class Command {
public:
    virtual ~Command() = default;
    virtual void run(const Executor& executor) = 0;

private:
    friend class Stream;
    uint32_t queued_size_ = 0;
};

// Commands are built in place, in a chain of segments that the submitting side reuses once the
// worker has left them. A full chain makes the submitter wait, which bounds the memory.
class Stream {
public:
    static constexpr size_t command_alignment = 64;

    static std::shared_ptr<Stream> create(int device);
    // A null handle is the current device's default stream.
    static Stream& from(hipStream_t handle);

    explicit Stream(int device);

    // Queues the command that `build` constructs in `nbytes` of storage. Any thread may call.
    template <class Build>
    uint64_t submit_built(size_t nbytes, Build build) {
        nbytes = round_up(nbytes, command_alignment);
        std::lock_guard lock(submit_mutex_);
        Command* command = build(reserve(nbytes));
        command->queued_size_ = nbytes;
        write_offset_ += nbytes;
        return submitted_.increment();
    }

    template <class T, class... Arguments>
    uint64_t submit(Arguments&&... arguments) {
        return submit_built(sizeof(T), [&](char* storage) {
            return new (storage) T(std::forward<Arguments>(arguments)...);
        });
    }

    Point after(uint64_t commands) const { return {progress_, commands}; }
    Point end() const { return after(submitted_.value()); }

    // The worker leaves once it has run what is queued.
    void close();

    const int device;

private:
    struct Segment {
        static constexpr size_t capacity = 64 << 10;

        alignas(command_alignment) char bytes[capacity];
        std::atomic<uint64_t> last_command{UINT64_MAX};  // set when the segment is full
        Segment* next = nullptr;
    };

    char* reserve(size_t nbytes);
    void work(Segment* segment);

    const std::shared_ptr<Progress> progress_ = std::make_shared<Progress>();
    std::atomic<uint64_t> closing_command_{UINT64_MAX};
    Counter submitted_;
    std::mutex submit_mutex_;
    std::deque<std::unique_ptr<Segment>> segments_;  // oldest first
    size_t write_offset_ = 0;
};

// The end of each of the device's streams that is busy, destroyed ones included.
std::vector<Point> queued_work(int device);

}  // namespace usmrt
