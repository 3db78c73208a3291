#include "checker.h"

#include <cstring>

#include "execution.h"
#include "fibres.h"
#include "heap.h"

namespace usmrt {

// How far outside a variable or heap block an access is still reported against it.
constexpr size_t nearby_bytes = 1024;

static thread_local std::unique_ptr<Checker> owned_checker;
__attribute__((tls_model("initial-exec"))) static thread_local Checker* attached_checker;
static const Site no_sites[site_count] = {};
__attribute__((tls_model("initial-exec"))) static thread_local Watch workers_watch{no_sites};

PendingWrites& LaunchCheck::add_worker() {
    std::lock_guard lock(mutex_);
    PendingWrites& added = pending_.emplace_front();
    added.next = latest_;
    latest_ = &added;
    return added;
}

bool LaunchCheck::is_being_written(uintptr_t address, size_t nbytes,
                                   const PendingWrites& own) const {
    for (const PendingWrites* other = latest_; other; other = other->next) {
        if (other != &own && (other->of_warp.overlaps(address, nbytes) ||
                              other->of_thread.overlaps(address, nbytes))) {
            return true;
        }
    }
    return false;
}

Checker& Checker::attach(LaunchCheck& check) {
    if (!owned_checker) {
        owned_checker = std::make_unique<Checker>(workers_watch);
    }
    attached_checker = owned_checker.get();
    attached_checker->adds.drop();  // a launch that failed may have left some
    if (attached_checker->first_block_ != check.first_block) {
        attached_checker->begin_launch(check);
    }
    return *attached_checker;
}

void Checker::detach() {
    attached_checker = nullptr;
}

inline Checker* Checker::attached() {
    return attached_checker;
}

ptrdiff_t Checker::watch_offset() {
    return reinterpret_cast<char*>(&workers_watch) - thread_pointer();
}

void Checker::forget_permissions() {
    std::fill_n(permits_, permit_count, Permit{});
}

void Checker::begin_launch(LaunchCheck& check) {
    check_ = &check;
    first_block_ = check.first_block;
    suspect_.address = 0;
    pending_ = &check.add_worker();
    forget_permissions();
    readings_.resize(check.module.symbols.size());
    anchor_ = uintptr_t(check.module.entry->anchor());
    ptrdiff_t lowest = 0, highest = 0;
    for (const Symbol& symbol : check.module.symbols) {
        if (symbol.kind != Symbol::global) {
            lowest = std::min(lowest, symbol.offset);
            highest = std::max<ptrdiff_t>(highest, symbol.offset + symbol.nbytes);
        }
    }
    races_.begin_launch(anchor_ + lowest, anchor_ + highest, check.module.warp_size);
}

void Checker::enter_block(Index block, uint64_t flat) {
    block_ = block;
    barrier_file_ = nullptr;
    unwritten_.reset();
    enter_thread(0);
    races_.begin_block();
    block_races_.enter_block(first_block_, check_->launch.block_count(), flat);
}

void Checker::leave_block() {
    pending_->of_warp.set(0, 0);
    pending_->of_thread.set(0, 0);
    settle();
    if (unwritten_) {
        recovery().fault = *unwritten_;
        abandon_work();
    }
}

inline void Checker::enter_thread(int thread) {
    settle();
    if (thread >= 0) {
        watch_.now = watch_.time + thread;
    }
}

void Checker::pass_barrier() {
    settle();
    barrier_file_ = nullptr;
    races_.pass_barrier();
}

inline void Checker::pass_warp_barrier(unsigned thread) {
    races_.pass_warp_barrier(thread);
}

void Checker::pass_fence(bool reaches_other_blocks) {
    races_.pass_fence();
    if (reaches_other_blocks && !check_->has_fenced) {
        check_->has_fenced = true;
    }
}

// Whether the words around these bytes are all as the context left them.
static USMRT_RACY bool is_unwritten(uintptr_t address, size_t nbytes) {
    auto word = reinterpret_cast<const uint32_t*>(address / word_bytes * word_bytes);
    do {
        if (*word != unwritten_word) {
            return false;
        }
    } while (uintptr_t(++word) < address + nbytes);
    return true;
}

static USMRT_FLAT bool has_unwritten_word(uintptr_t address, size_t nbytes) {
    size_t count = (address % word_bytes + nbytes + word_bytes - 1) / word_bytes;
    auto words = reinterpret_cast<const int32_t*>(address / word_bytes * word_bytes);
    return has_within(words, count, unwritten_word, 1);
}

inline void Checker::check(uintptr_t address, size_t nbytes, Described what) {
    Permit& permit = permit_of(what);
    if (nbytes == 0) {
        return;
    }
    bool is_known = permit.instruction == what.instruction() && permit.allows(address, nbytes);
    if (!is_known && !admit(permit, address, nbytes, what)) {
        abandon_work();
    }
    if (is_atomic(what.access())) {
        races_.synchronise(address, what.access());
    }
    const bool is_plain_write = what.access() == Access::write;
    if (permit.shared) {
        auto [earlier, was_written] = races_.visit(address, nbytes, what);
        if (earlier.stamp) {
            suspect({address, nbytes, what, watch_.thread(), permit.shared, earlier, {}},
                    is_plain_write && earlier.access() == Access::write);
        } else if (!was_written && what.needs_value()) {
            note_unwritten(address, nbytes, what, permit.shared);
        }
        return;
    }
    if (is_plain_write) {
        pending_->of_thread.set(address, nbytes);
    }
    WordUse earlier;
    if (permit.uses && !block_races_.visit(permit.uses, address, nbytes, what, earlier) &&
        !check_->has_fenced) {
        suspect({address, nbytes, what, watch_.thread(), nullptr, {}, earlier}, is_plain_write);
    }
    if (permit.is_allocated && what.needs_value() && is_unwritten(address, nbytes)) {
        // A byte or two may have been written with what was there. Then the neighbours decide.
        auto is_untouched = [&](uintptr_t word) {
            return !permit.allows(word, word_bytes) || is_unwritten(word, word_bytes);
        };
        const uintptr_t word = address / word_bytes * word_bytes;
        if (nbytes >= word_bytes ||
            (is_untouched(word - word_bytes) && is_untouched(word + word_bytes))) {
            note_unwritten(address, nbytes, what, nullptr);
        }
    }
}

inline bool Checker::passes_as_settled_read(const WarpAccess& access) {
    const Permit& permit = permit_of(access.what);
    const size_t span = access.stride * access.highest() + access.what.lane_bytes();
    return permit.instruction == access.what.instruction() && permit.reading &&
           permit.reading->settled_at == races_.period() && access.stride >= 0 &&
           permit.allows(access.address, span) && access.has_whole_words() &&
           races_.defer_read(access);
}

// Counts a read of it.
inline bool Checker::is_variable_settled(const Permit& permit) {
    constexpr size_t bytes_for_a_read = 256;  // to look at so many costs about as much as one read
    Reading& reading = *permit.reading;
    if (reading.period != races_.period()) {
        reading = {races_.period(), 2 + permit.nbytes / bytes_for_a_read};
    }
    if (--reading.reads_until_look == 0 && races_.is_settled(permit.begin, permit.nbytes)) {
        reading.settled_at = reading.period;
    }
    return reading.settled_at == reading.period;
}

inline bool Checker::check_shared(const Permit& permit, const WarpAccess& access) {
    if (!access.has_whole_words()) {
        return false;
    }
    if (access.what.access() != Access::read) {
        return races_.visit_warp(access);
    }
    bool is_settled = is_variable_settled(permit) ||
                      (access.is_dense() && races_.is_settled(access.begin(), access.span()));
    return (is_settled && races_.defer_read(access)) || races_.visit_warp(access);
}

inline bool Checker::passes_in_global(const Permit& permit, uintptr_t address, size_t nbytes,
                                      Described what) {
    const bool needs_value = permit.is_allocated && what.needs_value() && !unwritten_;
    if (needs_value && has_unwritten_word(address, nbytes)) {
        return false;
    }
    WordUse earlier;
    return !permit.uses || check_->has_fenced.load(std::memory_order_relaxed) ||
           block_races_.visit(permit.uses, address, nbytes, what, earlier);
}

inline bool Checker::passes_as_run(const WarpAccess& access) {
    const Permit& permit = permit_of(access.what);
    if (!access.is_run() || permit.instruction != access.what.instruction() || suspect_.address) {
        return false;
    }
    const uintptr_t begin = access.address + word_bytes * access.lowest();
    const size_t nbytes = word_bytes * (access.highest() - access.lowest() + 1);
    if (!permit.allows(begin, nbytes)) {
        return false;
    }
    if (access.what.access() != Access::read) {
        return permit.shared && access.what.access() == Access::write &&
               races_.record_first_write(access);
    }
    if (permit.shared) {
        return (is_variable_settled(permit) || races_.is_settled(begin, nbytes)) &&
               races_.defer_read(access);
    }
    return !permit.uses && passes_in_global(permit, begin, nbytes, access.what);
}

inline bool Checker::check_warp(const WarpAccess& access) {
    const Permit& permit = permit_of(access.what);
    const Described what = access.what;
    if (permit.instruction != what.instruction() || suspect_.address ||
        !permit.allows(access.begin(), access.span())) {
        return false;
    }
    if (permit.shared) {
        return check_shared(permit, access);
    }
    if (what.access() == Access::write) {
        pending_->of_warp.set(access.begin(), access.span());
    }
    if (access.is_dense() && (access.stride == 0 || !access.has_gaps())) {
        return passes_in_global(permit, access.begin(), access.span(), what);
    }
    for (uint64_t lanes = access.lanes; lanes; lanes &= lanes - 1) {
        const uintptr_t address = access.address + access.stride * __builtin_ctzll(lanes);
        if (!passes_in_global(permit, address, what.lane_bytes(), what)) {
            return false;
        }
    }
    return true;
}

__attribute__((noinline)) bool Checker::admit(Permit& permit, uintptr_t address, size_t nbytes,
                                              Described what) {
    const Symbol* shared = nullptr;
    Permission permission = judge(address, nbytes, what.access(), shared);
    if (!permission.refusal.empty()) {
        blame(permission.refusal, what.site());
        return false;
    }
    permit = {what.instruction(), permission.begin, permission.end - permission.begin,
              shared,             permission.uses,  permission.is_allocated};
    if (shared && what.access() == Access::read) {
        permit.reading = &readings_[shared - check_->module.symbols.data()];
    }
    return true;
}

Permission Checker::judge(uintptr_t address, size_t nbytes, Access access, const Symbol*& shared) {
    constexpr uintptr_t null_region = 65536;  // Linux maps nothing there
    const Module& module = check_->module;
    const Recovery& worker = recovery();
    if (address >= worker.stack_begin && address < worker.stack_end) {
        return {worker.stack_begin, worker.stack_end, ""};
    }
    if (auto [begin, end] = fibre_stack_range(); address >= begin && address < end) {
        return {begin, end, ""};
    }
    auto arguments = uintptr_t(check_->launch.arguments);
    if (size_t size = check_->launch.function->argument_bytes; address - arguments < size) {
        return {arguments, arguments + size, ""};
    }
    if (auto services = uintptr_t(&kernel_services); address - services < sizeof(Services)) {
        return {services, services + sizeof(Services), ""};
    }
    if (address < null_region) {
        return {0, 0,
                format("null pointer: %s at address %#zx", describe_access(access, nbytes).c_str(),
                       address)};
    }
    // Different kinds of memory can be neighbours, so a refusal stands only if nothing admits.
    auto by_symbol = judge_symbols(address, nbytes, access, shared);
    if (by_symbol && by_symbol->refusal.empty()) {
        return *by_symbol;
    }
    if (!by_symbol && address - module.base < module.mapped_bytes) {
        return {address, address + nbytes, ""};  // literals, and tables that the compiler made
    }
    auto [block, block_bytes] = Heap::of(module.device).block_before(address);
    if (address - block < block_bytes && nbytes <= block + block_bytes - address) {
        return {block, block + block_bytes, "", 0, true};
    }
    auto by_allocation = check_->memory.judge(address, nbytes, access);
    if (by_allocation && (by_allocation->refusal.empty() || !by_symbol)) {
        return *by_allocation;
    }
    std::string what = "out of bounds: " + describe_access(access, nbytes);
    if (address - block < block_bytes + 8) {
        return {0, 0,
                what + format(" at offset %zu of a malloc of %zu bytes", address - block,
                              block_bytes)};
    }
    if (by_symbol) {  // only a guess from nearness, and the heap may be mapped beside a symbol
        return *by_symbol;
    }
    return {0, 0, what + format(" at %#zx, which is in no live allocation", address)};
}

std::optional<Permission> Checker::judge_symbols(uintptr_t address, size_t nbytes, Access access,
                                                 const Symbol*& shared) const {
    std::optional<Permission> verdict;
    size_t least_distance = SIZE_MAX;
    for (const Symbol& symbol : check_->module.symbols) {
        bool is_global = symbol.kind == Symbol::global;
        uintptr_t begin = (is_global ? check_->module.base : anchor_) + symbol.offset;
        size_t size = symbol.nbytes;
        if (symbol.kind == Symbol::dynamic_shared) {
            size = check_->launch.dynamic_shared;
        }
        if (address - begin < size && nbytes <= begin + size - address) {
            shared = is_global || symbol.kind == Symbol::builtin ? nullptr : &symbol;
            Module& module = check_->module;
            uintptr_t uses = is_global ? module.uses.table(module.base, module.mapped_bytes) : 0;
            return Permission{begin, begin + size, "", uses};
        }
        // The toolchain leaves a gap of the symbol's own size, or nearby_bytes, after each.
        size_t gap = std::max(symbol.nbytes, nearby_bytes);
        bool is_after = address - begin < symbol.nbytes + gap;
        bool is_before = !is_global && begin - address <= gap;
        bool is_candidate = symbol.kind != Symbol::builtin && (is_after || is_before);
        constexpr size_t underrun_weight = 8;  // overruns are the likelier
        size_t distance = is_after ? address - std::min(address, begin + size)
                                   : (begin - address) * underrun_weight;
        if (is_candidate && distance < least_distance) {
            least_distance = distance;
            verdict = Permission{
                0, 0,
                format("out of bounds in %s memory: %s at offset %td of %s, which has %zu bytes",
                       is_global ? "global" : "__shared__", describe_access(access, nbytes).c_str(),
                       ptrdiff_t(address - begin), symbol.name.c_str(), size)};
        }
    }
    return verdict;
}

__attribute__((noinline, no_sanitize("thread"))) void Checker::suspect(const Suspect& race,
                                                                       bool may_be_harmless) {
    if (!may_be_harmless) {
        blame_race(race);
        abandon_work();
    }
    if (!race.shared && check_->is_being_written(race.address, race.nbytes, *pending_)) {
        return;  // the value to compare with may not be there yet
    }
    suspect_ = race;
    before_suspect_.resize(race.nbytes);
    races_.begin_period();  // so that the next access comes to `settle`
    std::copy_n(reinterpret_cast<const volatile char*>(race.address), race.nbytes,
                before_suspect_.data());
}

inline void Checker::settle() {
    if (!suspect_.address) {
        return;
    }
    auto now = reinterpret_cast<const char*>(suspect_.address);
    bool is_harmless = std::equal(now, now + suspect_.nbytes, before_suspect_.data());
    if (!is_harmless) {
        blame_race(suspect_);
    }
    suspect_.address = 0;
    if (!is_harmless) {
        abandon_work();
    }
}

void Checker::reach_barrier(const char* file, int line) {
    if (!barrier_file_) {
        barrier_file_ = file;
        barrier_line_ = line;
        barrier_thread_ = watch_.thread();
    } else if (line != barrier_line_ || (file != barrier_file_ && strcmp(file, barrier_file_))) {
        blame(format("threads wait at different barriers: %s waits at %s:%d",
                     thread_name(barrier_thread_).c_str(), barrier_file_, barrier_line_),
              0);
        recovery().fault.where = format("%s:%d", file, line);
        abandon_work();
    }
}

__attribute__((noinline)) void Checker::blame_race(const Suspect& race) {
    const Module& module = check_->module;
    std::string access = describe_access(race.what.access(), race.nbytes), what;
    if (race.shared) {
        what = format("race on __shared__ memory: %s at offset %zu of %s, which %s %s at %s with no "
                      "barrier in between",
                      access.c_str(), race.address - (anchor_ + race.shared->offset),
                      race.shared->name.c_str(), thread_name(race.in_block.thread()).c_str(),
                      is_write(race.in_block.access()) ? "wrote" : "read",
                      module.source_of(race.in_block.site()).c_str());
    } else {
        Index block = unflatten(block_races_.flat_block(race.in_grid), check_->launch.grid);
        std::string other = format("block (%u, %u, %u)", block.x, block.y, block.z);
        what = format("race on global memory: %s %s, which %s %s at %s in the same launch",
                      access.c_str(), describe_place(race.address).c_str(),
                      race.in_grid.has_many_users ? "several blocks" : other.c_str(),
                      race.in_grid.is_write ? "wrote" : "used",
                      module.source_of(race.in_grid.site).c_str());
    }
    watch_.now = watch_.time + race.thread;
    blame(std::move(what), race.what.site());
}

__attribute__((noinline)) void Checker::note_unwritten(uintptr_t address, size_t nbytes,
                                                       Described what, const Symbol* shared) {
    if (unwritten_) {
        return;
    }
    std::string place = shared ? format("at offset %zu of %s", address - (anchor_ + shared->offset),
                                        shared->name.c_str())
                               : describe_place(address);
    blame(format("uninitialised %s memory: %s %s, which nothing has written",
                 shared ? "__shared__" : "global", describe_access(what.access(), nbytes).c_str(),
                 place.c_str()),
          what.site());
    unwritten_ = recovery().fault;
    races_.take_all_as_written();
}

void Checker::blame(std::string what, uint32_t site) {
    Index thread = unflatten(watch_.thread(), check_->launch.block);
    recovery().fault = {std::move(what), check_->module.source_of(site), true, block_, thread};
}

void Checker::complete(const Recovery& state) {
    if (state.signal) {
        bool is_inside = state.code - check_->module.base < check_->module.mapped_bytes;
        blame(state.fault.what, is_inside ? site_of(state.code) + 1 : 0);
    }
}

std::string Checker::describe_place(uintptr_t address) const {
    for (const Symbol& symbol : check_->module.symbols) {
        size_t offset = address - check_->module.base - symbol.offset;
        if (symbol.kind == Symbol::global && offset < symbol.nbytes) {
            return format("at offset %zu of %s", offset, symbol.name.c_str());
        }
    }
    return describe_allocated(address);
}

std::string Checker::thread_name(unsigned thread) const {
    Index index = unflatten(thread, check_->launch.block);
    return format("thread (%u, %u, %u)", index.x, index.y, index.z);
}

}  // namespace usmrt
