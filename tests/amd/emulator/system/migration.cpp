#include "migration.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <span>

namespace migration {
namespace {

// A fault moves the aligned 2 MiB around it, within one allocation: svm_migrate_to_ram and
// svm_range_restore_pages, with the default granularity.
constexpr u64 GRANULE = 2 * MIB;

struct Span {
    u64 start, end;
};

Span granule_at(const Range& range, u64 address) {
    u64 start = round_down(address, GRANULE);
    return {std::max(start, range.address), std::min(start + GRANULE, range.end())};
}

std::span<ManagedPage> pages_of(Range& range, Span span) {
    return {&range.page_at(span.start), (span.end - span.start) / PAGE};
}

void move(Range& range, Span span, Agent destination) {
    for (ManagedPage& page : pages_of(range, span)) page.location = destination;
    if (destination != CPU) madvise((void*)span.start, span.end - span.start, MADV_DONTNEED);
}

void notice_cpu_faults(Range& range, u64 address) {
    static const int page_map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    Span granule = granule_at(range, address);
    auto pages = pages_of(range, granule);
    if (std::ranges::all_of(pages, [](auto& page) { return page.location == CPU; })) return;
    u64 entries[GRANULE / PAGE];
    ssize_t size = pages.size() * sizeof(u64);
    if (pread(page_map, entries, size, granule.start / PAGE * sizeof(u64)) != size)
        not_modelled("a kernel without", "/proc/self/pagemap");
    for (size_t index = 0; index < pages.size(); ++index) {
        bool is_mapped = entries[index] >> 63;
        if (is_mapped && pages[index].location != CPU) return move(range, granule, CPU);
    }
}

// svm_range_best_prefetch_location: a page that a GPU outside the destination's hive must be
// able to use where it lies stays with the CPU. Without XNACK, that is every GPU with access.
Agent best_prefetch_location(const ManagedPage& page, Agent destination) {
    u8 users = machine().has_xnack ? page.in_place : page.accessible;
    for (Agent gpu = FIRST_GPU; gpu < MOST_AGENTS; ++gpu)
        if (users >> gpu & 1 && !machine().in_one_hive(gpu, destination)) return CPU;
    return destination;
}

// svm_range_best_restore_location: where a GPU's fault sends a page, with XNACK.
Agent best_restore_location(const ManagedPage& page, Agent gpu) {
    if (page.preferred == CPU) return CPU;
    if (page.preferred && machine().in_one_hive(gpu, page.preferred)) return page.preferred;
    if (!(page.in_place >> gpu & 1)) return gpu;
    return machine().in_one_hive(gpu, page.location) ? page.location : CPU;
}

}  // namespace

Range* make_managed(u64 address, u64 size) {
    int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
    if (mmap((void*)address, size, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED)
        return nullptr;
    auto* second_view = (u8*)mremap((void*)address, 0, size, MREMAP_MAYMOVE);
    if (second_view == MAP_FAILED) return nullptr;
    counters.managed_bytes += size;
    return &address_space::add({
        .kind = Range::MANAGED,
        .address = address,
        .size = size,
        .memory = second_view,
        .pages = std::vector<ManagedPage>(size / PAGE),
        .keeps = address_space::unmap_later(second_view, size),
    });
}

void forget(Range& range) {
    counters.managed_bytes -= range.size;
    address_space::remove(range);
}

void prefetch(Range& range, u64 start, u64 end, Agent destination) {
    ++counters.prefetches;
    Span span{round_down(start, PAGE), std::min(round_up(end, PAGE), range.end())};
    notice_cpu_faults(range, span.start);
    notice_cpu_faults(range, span.end - 1);
    if (destination != CPU && span.end - span.start > machine().largest_migration) return;
    while (span.start < span.end) {
        auto best = [&](u64 at) { return best_prefetch_location(range.page_at(at), destination); };
        u64 run_end = span.start + PAGE;
        while (run_end < span.end && best(run_end) == best(span.start)) run_end += PAGE;
        move(range, {span.start, run_end}, best(span.start));
        span.start = run_end;
    }
}

Agent location(Range& range, u64 address) {
    notice_cpu_faults(range, address);
    return range.page_at(address).location;
}

Placement place_for_access(Agent gpu, u64 address) {
    Range* range = address_space::find(address);
    if (!range) return {gpu, false};  // with XNACK, any memory of the process migrates
    if (range->kind != Range::MANAGED) return {range->owner, range->is_coarse_grained};
    ManagedPage& page = range->page_at(address);
    if (!machine().in_one_hive(gpu, location(*range, address)) && machine().has_xnack)
        move(*range, granule_at(*range, address), best_restore_location(page, gpu));
    return {page.location, page.is_coarse_grained};
}

// svm_range_evict_svm_bo_worker: the pages go to the host, and are mapped again there.
void evict_all(Agent gpu) {
    for (Range* range : address_space::managed_ranges())
        for (ManagedPage& page : range->pages)
            if (page.location == gpu) page.location = CPU;
}

}  // namespace migration

// For tests: the index of the GPU that holds a managed byte, or -1 for the host.
extern "C" int emulated_amd_location(u64 address) {
    auto guard = address_space::lock();
    Range* range = address_space::find(address);
    if (!range) memory_fault("global", address);
    bool is_managed = range->kind == Range::MANAGED;
    return (is_managed ? migration::location(*range, address) : range->owner) - FIRST_GPU;
}
