// Check mode: judges each memory access and barrier of the blocks that one worker runs.
#pragma once

#include <forward_list>

#include "block_races.h"
#include "faults.h"
#include "gathered_adds.h"
#include "launch.h"
#include "races.h"

namespace usmrt {

// The writes that a worker has recorded, and may not have made yet.
struct alignas(64) PendingWrites {
    struct Range {
        std::atomic<uintptr_t> begin{0}, end{0};

        void set(uintptr_t address, size_t nbytes) {
            begin.store(address, std::memory_order_release);
            end.store(address + nbytes, std::memory_order_release);
        }

        bool overlaps(uintptr_t address, size_t nbytes) const {
            return address < end && begin < address + nbytes;
        }
    };

    Range of_warp, of_thread;
    PendingWrites* next = nullptr;
};

// What the workers of one checked launch share.
struct LaunchCheck {
    LaunchCheck(const Launch& launch, const Reach& reach, int device)
        : launch(launch), module(*launch.function->module), memory(reach, device) {}

    const Launch& launch;
    Module& module;
    MemoryGuard memory;
    const uint64_t first_block = BlockRaces::number_blocks(launch.block_count());
    // Blocks that use a fence may be handing data to each other, which is not followed.
    std::atomic<bool> has_fenced{false};

    PendingWrites& add_worker();
    bool is_being_written(uintptr_t address, size_t nbytes, const PendingWrites& own) const;

private:
    std::mutex mutex_;
    std::forward_list<PendingWrites> pending_;
    std::atomic<PendingWrites*> latest_{nullptr};  // they are read with no lock
};

// A mistake ends the block, through abandon_work.
class Checker {
public:
    explicit Checker(Watch& watch) : watch_(watch) {}

    // The calling worker's checker, which judges accesses until `detach`.
    static Checker& attach(LaunchCheck& check);
    static void detach();
    static Checker* attached();
    static ptrdiff_t watch_offset();

    void enter_block(Index block, uint64_t flat);
    void leave_block();
    void enter_thread(int thread);
    void reach_barrier(const char* file, int line);
    void pass_barrier();
    void pass_warp_barrier(unsigned thread);
    void pass_fence(bool reaches_other_blocks);
    void forget_permissions();

    void check(uintptr_t address, size_t nbytes, Described what);
    // False unless all lanes plainly may. The first two are cheaper, and serve only loops over a
    // tile and the commonest runs.
    USMRT_FLAT bool passes_as_settled_read(const WarpAccess& access);
    USMRT_FLAT bool passes_as_run(const WarpAccess& access);
    USMRT_FLAT bool check_warp(const WarpAccess& access);
    uint32_t site_of(uintptr_t code) const { return code - check_->module.base; }
    void blame(std::string what, uint32_t site);

    // Adds the line and the thread to a fault that a signal caused.
    void complete(const Recovery& state);

    GatheredAdds adds;  // whoever attached the checker sends them, after its last block

private:
    // A __shared__ variable that is read often in one period is looked at as a whole, once.
    struct Reading {
        uint64_t period = 0;
        size_t reads_until_look;
        uint64_t settled_at = 0;  // the latest period in which it was found settled
    };

    // The memory that one instruction was last allowed to use, and most likely will again.
    struct alignas(64) Permit {
        uint64_t instruction = 0;
        uintptr_t begin = 0;
        size_t nbytes = 0;
        const Symbol* shared = nullptr;
        uintptr_t uses = 0;  // a table from WordUses, if a block of this launch may write here
        bool is_allocated = false;
        Reading* reading = nullptr;  // if the instruction reads a __shared__ variable plainly

        bool allows(uintptr_t address, size_t length) const {
            return address - begin < nbytes && length <= nbytes - (address - begin);
        }
    };

    // A racing write. It is harmless if it stores what is there already, as when every thread
    // sets one flag, but that is known only once it has happened.
    struct Suspect {
        uintptr_t address = 0;
        size_t nbytes;
        Described what;
        unsigned thread;
        const Symbol* shared;  // which says which of the next two is meant
        RaceDetector::Visit in_block;
        WordUse in_grid;
    };

    static constexpr size_t permit_count = 1024;

    Permit& permit_of(Described what) { return permits_[what.site() / 4 % permit_count]; }
    USMRT_FLAT bool check_shared(const Permit& permit, const WarpAccess& access);
    USMRT_FLAT bool is_variable_settled(const Permit& permit);
    USMRT_FLAT bool passes_in_global(const Permit& permit, uintptr_t address, size_t nbytes,
                                     Described what);
    void begin_launch(LaunchCheck& check);
    bool admit(Permit& permit, uintptr_t address, size_t nbytes, Described what);
    Permission judge(uintptr_t address, size_t nbytes, Access access, const Symbol*& shared);
    std::optional<Permission> judge_symbols(uintptr_t address, size_t nbytes, Access access,
                                            const Symbol*& shared) const;
    void suspect(const Suspect& race, bool may_be_harmless);
    void settle();
    void blame_race(const Suspect& race);
    void note_unwritten(uintptr_t address, size_t nbytes, Described what, const Symbol* shared);
    std::string describe_place(uintptr_t address) const;
    std::string thread_name(unsigned thread) const;

    Watch& watch_;
    Permit permits_[permit_count];
    std::vector<Reading> readings_;  // by symbol
    LaunchCheck* check_ = nullptr;
    uint64_t first_block_ = 0;  // tells one launch from another
    uintptr_t anchor_ = 0;
    Index block_{};
    Suspect suspect_;
    std::vector<char> before_suspect_;
    PendingWrites* pending_ = nullptr;
    // It is reported when the block ends, since a race would explain it better.
    std::optional<Fault> unwritten_;
    RaceDetector races_{watch_};
    BlockRaces block_races_;
    const char* barrier_file_ = nullptr;  // null until a thread has come to the next barrier
    int barrier_line_ = 0;
    unsigned barrier_thread_ = 0;
};

}  // namespace usmrt
