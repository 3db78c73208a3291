// Check mode: judges each memory access and barrier of the blocks that one worker runs.
#pragma once

#include "faults.h"
#include "launch.h"
#include "races.h"

namespace usmrt {

// What the workers of one checked launch share.
struct LaunchCheck {
    static inline std::atomic<uint64_t> created{0};

    LaunchCheck(const Launch& launch, const Reach& reach, int device)
        : launch(launch), module(*launch.function->module), memory(reach, device) {}

    const uint64_t serial = ++created;
    const Launch& launch;
    const Module& module;
    MemoryGuard memory;
};

// A mistake ends the block, through abandon_work.
class Checker {
public:
    explicit Checker(Watch& watch) : watch_(watch) {}

    // The calling worker's checker, which judges accesses until `detach`.
    static Checker& attach(LaunchCheck& check);
    static void detach();

    static void check(uintptr_t address, size_t nbytes, Access access, uintptr_t code,
                      bool is_known);
    static void forget_permissions();
    static void pass_split_barrier();
    static void pass_fence();
    static ptrdiff_t watch_offset();

    void enter_block(Index block);
    void leave_block() { settle(); }
    void enter_thread(unsigned thread);
    void reach_barrier(const char* file, int line, bool is_first);
    void pass_barrier() { races_.pass_barrier(); }
    void pass_warp_barrier(unsigned warp) { races_.pass_warp_barrier(warp); }

    // Adds the line and the thread to a fault that a signal caused.
    void complete(const Recovery& state);

private:
    // A racing write. It is harmless if it stores what is there already, as when every thread
    // sets one flag, but that is known only once it has happened.
    struct Suspect {
        const char* address = nullptr;
        size_t nbytes;
        char before[16];
        uintptr_t code;
        unsigned thread;
        const Symbol* shared;
        RaceDetector::Visit earlier;
    };

    void begin_launch(LaunchCheck& check);
    bool admit(Site& site, uintptr_t address, size_t nbytes, Access access, uintptr_t code);
    Permission judge(uintptr_t address, size_t nbytes, Access access, const Symbol*& shared);
    std::optional<Permission> judge_symbols(uintptr_t address, size_t nbytes, Access access,
                                            const Symbol*& shared) const;
    void check_shared(const Symbol& shared, uintptr_t address, size_t nbytes, Access access,
                      uintptr_t code);
    void judge_suspect();
    void settle() {
        if (suspect_.address) {
            judge_suspect();
        }
    }
    void blame_race(const Symbol& shared, uintptr_t address, size_t nbytes, Access access,
                    uintptr_t code, const RaceDetector::Visit& earlier);
    void blame(std::string what, std::string where);
    std::string thread_name(unsigned thread) const;

    Watch& watch_;
    Site sites_[site_count];
    LaunchCheck* check_ = nullptr;
    uint64_t serial_ = 0;
    uintptr_t anchor_ = 0;
    Index block_{};
    Suspect suspect_;
    RaceDetector races_{watch_};
    const char* barrier_file_ = nullptr;
    int barrier_line_ = 0;
    unsigned barrier_thread_ = 0;
};

}  // namespace usmrt
