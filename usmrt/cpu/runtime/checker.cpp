#include "checker.h"

#include <cstring>

#include "fibres.h"
#include "heap.h"

namespace usmrt {

// How far outside a variable or heap block an access is still reported against it.
constexpr size_t nearby_bytes = 1024;

static thread_local std::unique_ptr<Checker> owned_checker;
__attribute__((tls_model("initial-exec"))) static thread_local Checker* attached_checker;
static const Site no_sites[site_count] = {};
__attribute__((tls_model("initial-exec"))) static thread_local Watch workers_watch{no_sites};

Checker& Checker::attach(LaunchCheck& check) {
    if (!owned_checker) {
        owned_checker = std::make_unique<Checker>(workers_watch);
    }
    attached_checker = owned_checker.get();
    workers_watch.sites = owned_checker->sites_;
    if (attached_checker->serial_ != check.serial) {
        attached_checker->begin_launch(check);
    }
    return *attached_checker;
}

void Checker::detach() {
    attached_checker = nullptr;
    workers_watch.sites = no_sites;
}

void Checker::forget_permissions() {
    if (attached_checker) {
        std::fill_n(attached_checker->sites_, site_count, Site{});
    }
}

void Checker::begin_launch(LaunchCheck& check) {
    check_ = &check;
    serial_ = check.serial;
    suspect_.address = nullptr;
    forget_permissions();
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

void Checker::enter_block(Index block) {
    block_ = block;
    enter_thread(0);
    races_.pass_barrier();
}

inline void Checker::enter_thread(unsigned thread) {
    settle();
    watch_.now = watch_.time + thread;
}

void Checker::pass_split_barrier() {
    attached_checker->settle();
    attached_checker->pass_barrier();
}

void Checker::pass_fence() {
    if (attached_checker) {
        attached_checker->races_.pass_fence();
    }
}

ptrdiff_t Checker::watch_offset() {
    return reinterpret_cast<char*>(&workers_watch) - thread_pointer();
}

void Checker::check(uintptr_t address, size_t nbytes, Access access, uintptr_t code,
                    bool is_known) {
    Checker* self = attached_checker;
    if (!self) {
        return;  // a global's destructor
    }
    Site& site = self->sites_[site_index(code)];
    if (!is_known && !self->admit(site, address, nbytes, access, code)) {
        abandon_work();
    }
    if (is_atomic(access)) {
        self->races_.synchronise(address, access);
    }
    if (site.shared) {
        self->check_shared(*static_cast<const Symbol*>(site.shared), address, nbytes, access, code);
    }
}

__attribute__((noinline)) bool Checker::admit(Site& site, uintptr_t address, size_t nbytes,
                                              Access access, uintptr_t code) {
    const Symbol* shared = nullptr;
    Permission permission = judge(address, nbytes, access, shared);
    if (!permission.refusal.empty()) {
        blame(permission.refusal, check_->module.source_of(code - 1));
        return false;
    }
    site = {code, permission.begin, permission.end - nbytes - permission.begin, shared};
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
        return {block, block + block_bytes, ""};
    }
    auto by_allocation = check_->memory.judge(address, nbytes, access);
    if (by_allocation && (by_allocation->refusal.empty() || !by_symbol)) {
        return *by_allocation;
    }
    if (by_symbol) {
        return *by_symbol;
    }
    std::string what = "out of bounds: " + describe_access(access, nbytes);
    if (address - block < block_bytes + 8) {
        return {0, 0,
                what + format(" at offset %zu of a malloc of %zu bytes", address - block,
                              block_bytes)};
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
            return Permission{begin, begin + size, ""};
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

inline void Checker::check_shared(const Symbol& shared, uintptr_t address, size_t nbytes,
                                  Access access, uintptr_t code) {
    settle();
    auto earlier = races_.visit(address, nbytes, access, code);
    if (!earlier) {
        return;
    }
    if (access == Access::write && earlier->access() == Access::write &&
        nbytes <= sizeof suspect_.before) {
        auto bytes = reinterpret_cast<const char*>(address);
        suspect_ = {bytes, nbytes, {}, code, watch_.thread(), &shared, *earlier};
        memcpy(suspect_.before, suspect_.address, nbytes);
        return;
    }
    blame_race(shared, address, nbytes, access, code, *earlier);
    abandon_work();
}

__attribute__((noinline)) void Checker::judge_suspect() {
    const char* address = std::exchange(suspect_.address, nullptr);
    if (memcmp(address, suspect_.before, suspect_.nbytes) != 0) {
        enter_thread(suspect_.thread);
        blame_race(*suspect_.shared, uintptr_t(address), suspect_.nbytes, Access::write,
                   suspect_.code, suspect_.earlier);
        abandon_work();
    }
}

void Checker::reach_barrier(const char* file, int line, bool is_first) {
    if (is_first) {
        barrier_file_ = file;
        barrier_line_ = line;
        barrier_thread_ = watch_.thread();
    } else if (line != barrier_line_ || (file != barrier_file_ && strcmp(file, barrier_file_))) {
        blame(format("threads wait at different barriers: %s waits at %s:%d",
                     thread_name(barrier_thread_).c_str(), barrier_file_, barrier_line_),
              format("%s:%d", file, line));
        abandon_work();
    }
}

void Checker::blame_race(const Symbol& shared, uintptr_t address, size_t nbytes, Access access,
                         uintptr_t code, const RaceDetector::Visit& earlier) {
    const Module& module = check_->module;
    blame(format("race on __shared__ memory: %s at offset %zu of %s, which %s %s at %s with no "
                 "barrier in between",
                 describe_access(access, nbytes).c_str(), address - (anchor_ + shared.offset),
                 shared.name.c_str(), thread_name(earlier.thread()).c_str(),
                 is_write(earlier.access()) ? "wrote" : "read",
                 module.source_of(earlier.code(module.base) - 1).c_str()),
          module.source_of(code - 1));
}

void Checker::blame(std::string what, std::string where) {
    Index thread = unflatten(watch_.thread(), check_->launch.block);
    recovery().fault = {std::move(what), std::move(where), true, block_, thread};
}

void Checker::complete(const Recovery& state) {
    if (state.signal) {
        blame(state.fault.what, check_->module.source_of(state.code));
    }
}

std::string Checker::thread_name(unsigned thread) const {
    Index index = unflatten(thread, check_->launch.block);
    return format("thread (%u, %u, %u)", index.x, index.y, index.z);
}

}  // namespace usmrt
