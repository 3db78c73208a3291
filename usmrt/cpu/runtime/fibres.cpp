// A thread runs until it ends or has to wait, and then switches straight to the next. One warp
// runs until all of its lanes are at the block's barrier, which keeps its stacks in the cache.
#include "fibres.h"

#include "checker.h"
#include "counter.h"
#include "fibre_stacks.h"
#include "launch.h"
#include "stack_switch.h"

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

// For functions that a finished fibre is still inside: sanitizers expect every call to return.
#define USMRT_NEVER_RETURNS __attribute__((no_sanitize("thread", "address")))

namespace usmrt {

class Fibres {
public:
    void run_block(const Launch& launch, Checker* checker);
    void abandon();
    Tally barrier(bool predicate, const char* file, int line);
    Meeting meet(uint64_t mask, uint64_t value, int place);
    void yield();
    void keep_in_step(int place);
    void poll();
    bool is_running() const { return current_ != worker; }

    FibreStacks stacks;

private:
    // Sets of lanes. A live lane is in one of the others, unless it is the one running.
    struct Warp {
        uint64_t live, runnable, meeting, at_barrier, yielded;
        Clock::time_point waits_since;  // at a patient place
    };

    // A place is a source line, or a number and these flags from compiler/meetings.py.
    static constexpr int may_hold_lock = 1 << 28, between_turns = 1 << 29, patient = 1 << 30;

    struct Attendance {
        uint64_t mask;  // the lanes that it waits for; afterwards, those that came
        uint64_t value;
        int place;
        unsigned rounds;  // how long it has waited for lanes that keep yielding

        uint64_t rank() const { return uint64_t(mask != 0) << 32 | (place & (may_hold_lock - 1)); }
    };

    // A lane that polls this often gives way, and is waited for this many times.
    static constexpr unsigned polls_per_turn = 64, patience = 16;
    static constexpr std::chrono::seconds longest_patience{10};

    static constexpr unsigned worker = max_block_threads;  // stands for the worker's own stack

    static void thread_main();
    unsigned next_thread();
    bool wake_lanes();
    void wait_as_thread();
    uint64_t next_meeting();
    uint64_t overdue_lanes();
    uint64_t earliest_meeting(uint64_t candidates) const;
    void end_meeting(uint64_t lanes);
    uint64_t ready_meeting() const;
    void switch_to(unsigned thread, bool is_final);
    void announce_switch(unsigned thread, void** saved_frames);
    void announce_arrival(void* saved_frames);

    Warp& warp() { return warps_[warp_index_]; }
    unsigned first_of_warp() const { return warp_index_ * warp_size_; }
    uint64_t own_lane() const { return uint64_t(1) << (current_ - first_of_warp()); }

    const Launch* launch_ = nullptr;
    Checker* checker_ = nullptr;
    unsigned warp_size_ = 0, warp_count_ = 0;
    unsigned warp_index_ = 0, current_ = worker;
    Tally arriving_{}, released_{};
    bool has_given_up_ = false;  // a patient place of this block has waited in vain
    Warp warps_[max_block_threads / 32];
    SavedStack saved_[max_block_threads + 1];
    Index indices_[max_block_threads];
    Attendance attendance_[max_block_threads];
    unsigned polls_[max_block_threads];
    uint64_t shown_values_[max_block_threads];
};

static thread_local std::unique_ptr<Fibres> owned_fibres;
__attribute__((tls_model("initial-exec"))) static thread_local Fibres* this_workers_fibres;

#if defined(__SANITIZE_ADDRESS__)

USMRT_NEVER_RETURNS void Fibres::announce_switch(unsigned thread, void** saved_frames) {
    if (thread == worker) {
        const Recovery& state = recovery();
        __sanitizer_start_switch_fiber(saved_frames, reinterpret_cast<void*>(state.stack_begin),
                                       state.stack_end + page_size() - state.stack_begin);
    } else {
        __sanitizer_start_switch_fiber(saved_frames, stacks.bottom(thread), stacks.size(thread));
    }
}

USMRT_NEVER_RETURNS void Fibres::announce_arrival(void* saved_frames) {
    __sanitizer_finish_switch_fiber(saved_frames, nullptr, nullptr);
}

#else

USMRT_NEVER_RETURNS inline void Fibres::announce_switch(unsigned, void**) {}
USMRT_NEVER_RETURNS inline void Fibres::announce_arrival(void*) {}

#endif

USMRT_NEVER_RETURNS inline void Fibres::switch_to(unsigned thread, bool is_final) {
    unsigned from = std::exchange(current_, thread);
    if (from == thread) {
        return;
    }
    if (checker_ && thread != worker) {
        checker_->enter_thread(thread);
    }
    void* saved_frames = nullptr;
    announce_switch(thread, is_final ? nullptr : &saved_frames);
    saved_[from].switch_to(saved_[thread]);
    announce_arrival(saved_frames);
}

USMRT_NEVER_RETURNS void Fibres::thread_main() {
    Fibres& self = *this_workers_fibres;
    self.announce_arrival(nullptr);
    const Launch& launch = *self.launch_;
    const Index& index = self.indices_[self.current_];
    launch.function->entry->run_thread(launch.arguments, index.x, index.y, index.z);
    self.warp().live &= ~self.own_lane();
    self.switch_to(self.next_thread(), true);
}

void Fibres::run_block(const Launch& launch, Checker* checker) {
    unsigned threads = launch.block_size();
    launch_ = &launch;
    checker_ = checker;
    warp_size_ = launch.function->module->warp_size;
    warp_count_ = (threads + warp_size_ - 1) / warp_size_;
    for (unsigned i = 0; i < warp_count_; ++i) {
        uint64_t lanes = ~uint64_t(0) >> (64 - std::min(warp_size_, threads - i * warp_size_));
        warps_[i] = {lanes, lanes, 0, 0, 0, {}};
    }
    stacks.guard(threads);
    unsigned thread = 0;
    for (unsigned z = 0; z < launch.block.z; ++z) {
        for (unsigned y = 0; y < launch.block.y; ++y) {
            for (unsigned x = 0; x < launch.block.x; ++x, ++thread) {
                saved_[thread].prepare(stacks.bottom(thread), stacks.size(thread), thread_main);
                indices_[thread] = {x, y, z};
                polls_[thread] = 0;
            }
        }
    }
    warp_index_ = 0;
    arriving_ = {};
    has_given_up_ = false;
    switch_to(next_thread(), false);
}

void Fibres::abandon() {
    if (std::exchange(current_, worker) == worker) {
        return;
    }
#if defined(__SANITIZE_ADDRESS__)
    announce_switch(worker, nullptr);
    announce_arrival(nullptr);
    constexpr size_t used_at_most = 16 << 10;  // by this library's own frames
    for (unsigned thread = 0; thread < launch_->block_size(); ++thread) {
        char* top = stacks.bottom(thread) + stacks.size(thread);
        __asan_unpoison_memory_region(top - used_at_most, used_at_most);
    }
#endif
}

inline unsigned Fibres::next_thread() {
    if (!warp().runnable && !wake_lanes()) {
        return worker;
    }
    unsigned lane = __builtin_ctzll(warp().runnable);
    warp().runnable &= warp().runnable - 1;
    return first_of_warp() + lane;
}

// Moves to a warp with lanes to run. False when every thread has ended.
bool Fibres::wake_lanes() {
    if (uint64_t lanes = warp().meeting ? next_meeting() : 0) {
        end_meeting(lanes);
        return true;
    }
    for (unsigned step = 0; step < warp_count_; ++step) {
        warp_index_ = warp_index_ + 1 == warp_count_ ? 0 : warp_index_ + 1;
        warp().runnable |= std::exchange(warp().yielded, 0);
        if (warp().runnable) {
            return true;
        }
    }
    // Threads that have ended are not waited for, as on a GPU.
    released_ = std::exchange(arriving_, {});
    if (released_.arrived == 0) {
        return false;
    }
    if (checker_) {
        checker_->pass_barrier();
    }
    for (unsigned i = warp_count_; i-- > 0;) {
        warps_[i].runnable = std::exchange(warps_[i].at_barrier, 0);
        if (warps_[i].runnable) {
            warp_index_ = i;
        }
    }
    return true;
}

// The lanes that may go on from a meeting; 0 if none may yet.
uint64_t Fibres::next_meeting() {
    if (uint64_t lanes = ready_meeting()) {
        return lanes;
    }
    if (!warp().yielded) {
        return earliest_meeting(warp().meeting);
    }
    return earliest_meeting(overdue_lanes());
}

// A lane that yielded may be on its way to a meeting, so it is waited for. But it may also be
// spinning on a lock that one of those there holds, so a meeting with no mask goes ahead in time.
uint64_t Fibres::overdue_lanes() {
    Attendance* attendance = attendance_ + first_of_warp();
    uint64_t overdue = 0, waiting_long = 0;
    for (uint64_t rest = warp().meeting; rest; rest &= rest - 1) {
        const unsigned index = __builtin_ctzll(rest);
        Attendance& lane = attendance[index];
        if (lane.mask == 0 && ++lane.rounds >= patience) {
            bool may_hold = lane.place & may_hold_lock && polls_[first_of_warp() + index] > 0;
            bool is_patient = lane.place & patient && !may_hold && !has_given_up_;
            (is_patient ? waiting_long : overdue) |= rest & -rest;
        }
    }
    if (waiting_long) {
        auto now = Clock::now();
        Clock::time_point& since = warp().waits_since;
        since = since == Clock::time_point{} ? now : since;
        has_given_up_ = now - since > longest_patience;
    } else {
        warp().waits_since = {};
    }
    return overdue;
}

// All lanes at the earliest place of `candidates`. They go first, as they may yet join the others.
uint64_t Fibres::earliest_meeting(uint64_t candidates) const {
    const Attendance* attendance = attendance_ + first_of_warp();
    uint64_t earliest = UINT64_MAX, lanes = 0;
    for (uint64_t rest = candidates; rest; rest &= rest - 1) {
        earliest = std::min(earliest, attendance[__builtin_ctzll(rest)].rank());
    }
    for (uint64_t rest = warps_[warp_index_].meeting; rest; rest &= rest - 1) {
        if (attendance[__builtin_ctzll(rest)].rank() == earliest) {
            lanes |= rest & -rest;
        }
    }
    return lanes;
}

// The lanes of a meeting with a mask at which all have arrived; 0 if there is none.
uint64_t Fibres::ready_meeting() const {
    const Warp& lanes = warps_[warp_index_];
    const Attendance* attendance = attendance_ + first_of_warp();
    for (uint64_t left = lanes.meeting; left;) {
        uint64_t mask = attendance[__builtin_ctzll(left)].mask;
        uint64_t arrived = 0;
        for (uint64_t rest = left; rest; rest &= rest - 1) {
            if (attendance[__builtin_ctzll(rest)].mask == mask) {
                arrived |= rest & -rest;
            }
        }
        if (arrived == (mask & lanes.live)) {
            return arrived;
        }
        left &= ~arrived;
    }
    return 0;
}

void Fibres::end_meeting(uint64_t lanes) {
    Attendance* attendance = attendance_ + first_of_warp();
    for (uint64_t rest = lanes; rest; rest &= rest - 1) {
        unsigned lane = __builtin_ctzll(rest);
        shown_values_[first_of_warp() + lane] = attendance[lane].value;
        attendance[lane].mask = lanes;
    }
    warp().meeting &= ~lanes;
    warp().runnable |= lanes;
    if (checker_ && !(attendance[__builtin_ctzll(lanes)].place & between_turns)) {
        checker_->pass_warp_barrier(first_of_warp());
    }
}

inline Tally Fibres::barrier(bool predicate, const char* file, int line) {
    if (checker_) {
        checker_->reach_barrier(file, line);
    }
    ++arriving_.arrived;
    arriving_.agreed += predicate;
    warp().at_barrier |= own_lane();
    switch_to(next_thread(), false);
    return released_;
}

inline Meeting Fibres::meet(uint64_t mask, uint64_t value, int place) {
    attendance_[current_] = {mask & own_lane() ? mask : 0, value, place, 0};
    warp().meeting |= own_lane();
    switch_to(next_thread(), false);
    return {attendance_[current_].mask, shown_values_ + first_of_warp()};
}

inline void Fibres::yield() {
    warp().yielded |= own_lane();
    switch_to(next_thread(), false);
}

inline void Fibres::keep_in_step(int place) {
    attendance_[current_] = {0, 0, place, 0};
    warp().meeting |= own_lane();
    wait_as_thread();
}

inline void Fibres::poll() {
    if (++polls_[current_] % polls_per_turn == 0) {
        warp().yielded |= own_lane();
        wait_as_thread();
    }
}

// The module's own calls put threadIdx back afterwards. Those through a hook cannot.
inline void Fibres::wait_as_thread() {
    switch_to(next_thread(), false);
    launch_->function->module->enter_thread(indices_[current_]);
}

void keep_fibres_in_step(int place) {
    if (this_workers_fibres && this_workers_fibres->is_running()) {
        this_workers_fibres->keep_in_step(place);
    }
}

void poll_on_fibre() {
    if (this_workers_fibres && this_workers_fibres->is_running()) {
        this_workers_fibres->poll();
    }
}

void run_block_on_fibres(const Launch& launch, Checker* checker) {
    if (!this_workers_fibres) {
        owned_fibres.reset(new Fibres);
        this_workers_fibres = owned_fibres.get();
    }
    this_workers_fibres->run_block(launch, checker);
}

void abandon_fibres() {
    if (this_workers_fibres) {
        this_workers_fibres->abandon();
    }
}

std::pair<uintptr_t, uintptr_t> fibre_stack_range() {
    if (!this_workers_fibres) {
        return {0, 0};
    }
    const FibreStacks& stacks = this_workers_fibres->stacks;
    return {uintptr_t(stacks.bottom(0)), uintptr_t(stacks.bottom(max_block_threads))};
}

const FibreServices fibre_services{
    [](bool predicate, const char* file, int line) {
        return this_workers_fibres->barrier(predicate, file, line);
    },
    [](uint64_t mask, uint64_t value, int line) {
        return this_workers_fibres->meet(mask, value, line);
    },
    [] { this_workers_fibres->yield(); },
};

}  // namespace usmrt
