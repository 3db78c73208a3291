#include "reach.h"

namespace usmrt {

static std::atomic<uint64_t> frees_described{0};
__attribute__((tls_model("initial-exec"))) static thread_local Reach* described_reach;

uint64_t check_clock() {
    return frees_described.load(std::memory_order_relaxed);
}

std::unique_ptr<Reach> take_described_reach() {
    return std::unique_ptr<Reach>(std::exchange(described_reach, nullptr));
}

std::string describe_access(Access access, size_t nbytes) {
    constexpr const char* names[] = {"read", "write", "atomic read", "atomic update"};
    return format("%s of %zu byte%s", names[unsigned(access)], nbytes, nbytes == 1 ? "" : "s");
}

static bool lies_within(uintptr_t address, size_t nbytes, uintptr_t begin, size_t length) {
    return address - begin < length && nbytes <= length - (address - begin);
}

static size_t distance_to(uintptr_t address, uintptr_t begin, size_t length) {
    return address < begin ? begin - address : address - std::min(address, begin + length - 1);
}

static Permission refuse(const char* kind, Access access, size_t nbytes, uintptr_t address,
                         const char* target, uintptr_t begin, size_t length) {
    return {0, 0,
            format("%s: %s at offset %td of %s of %zu bytes at %#zx", kind,
                   describe_access(access, nbytes).c_str(), ptrdiff_t(address - begin), target,
                   length, begin)};
}

std::string describe_allocated(uintptr_t address) {
    if (auto allocation = find_allocation(address)) {
        std::lock_guard lock(allocation->regions_mutex);
        if (auto after = allocation->regions.upper_bound(address);
            after != allocation->regions.begin()) {
            const Region& region = std::prev(after)->second;
            return format("at offset %zu of the allocation of %zu bytes at %#zx",
                          address - region.base, region.nbytes, region.base);
        }
    }
    return format("at %#zx", address);
}

MemoryGuard::~MemoryGuard() {
    for (auto& [address, written] : written_) {
        written.allocation->residency.load()->end_device_write(address, written.nbytes);
    }
}

Permission MemoryGuard::judge_region(Allocation& allocation, uintptr_t address, size_t nbytes,
                                     Access access) const {
    Region region{allocation.base, allocation.nbytes};
    {
        std::lock_guard lock(allocation.regions_mutex);
        auto& regions = allocation.regions;
        auto after = regions.upper_bound(address);
        if (after != regions.begin()) {
            region = std::prev(after)->second;
        }
        size_t distance = distance_to(address, region.base, region.nbytes);
        if (after != regions.end() &&
            (after == regions.begin() || after->first - address < distance)) {
            region = after->second;
        }
    }
    bool is_inside = lies_within(address, nbytes, region.base, region.nbytes);
    bool is_freed = region.freed_at <= reach_.queued_at;
    if (is_inside && !is_freed) {
        return {region.base, region.base + region.nbytes, ""};
    }
    return refuse(is_inside ? "use after free" : "out of bounds", access, nbytes, address,
                  is_freed ? "the freed allocation" : "the allocation", region.base, region.nbytes);
}

Permission MemoryGuard::judge_arguments(const Permission& region, uintptr_t address, size_t nbytes,
                                        Access access) const {
    const ArgumentRange* nearest = nullptr;
    auto distance = [&](const ArgumentRange& range) {
        return distance_to(address, range.address, std::max<size_t>(range.nbytes, 1));
    };
    for (const ArgumentRange& range : reach_.ranges) {
        bool is_inside = lies_within(address, nbytes, range.address, range.nbytes);
        if (is_inside && (range.is_writable || !is_write(access))) {
            return {std::max(region.begin, range.address),
                    std::min(region.end, range.address + range.nbytes), ""};
        }
        if (!nearest || distance(range) < distance(*nearest)) {
            nearest = &range;
        }
    }
    if (nearest && lies_within(address, nbytes, nearest->address, nearest->nbytes)) {
        return refuse("write through a pointer declared const", access, nbytes, address,
                      "the argument", nearest->address, nearest->nbytes);
    }
    if (nearest && nearest->address >= region.begin && nearest->address <= region.end) {
        return refuse("outside the slice that was passed", access, nbytes, address, "the slice",
                      nearest->address, nearest->nbytes);
    }
    Permission refused = refuse("out of bounds", access, nbytes, address, "the allocation",
                                region.begin, region.end - region.begin);
    refused.refusal += ", which was not passed to the kernel";
    return refused;
}

bool MemoryGuard::may_write(const Allocation& allocation, const Permission& range) const {
    auto is_written = [&](const ArgumentRange& argument) {
        return argument.is_writable && argument.address < range.end &&
               range.begin < argument.address + argument.nbytes;
    };
    return reach_.is_indirect || allocation.kind == MemoryKind::variable ||
           std::any_of(reach_.ranges.begin(), reach_.ranges.end(), is_written);
}

void MemoryGuard::announce_write(const std::shared_ptr<Allocation>& allocation,
                                 const Permission& range) {
    size_t nbytes = range.end - range.begin;
    std::lock_guard lock(mutex_);
    auto [first, last] = written_.equal_range(range.begin);
    if (std::none_of(first, last, [&](auto& known) { return known.second.nbytes >= nbytes; })) {
        written_.emplace(range.begin, Written{allocation, nbytes});
        allocation->residency.load()->begin_device_write(range.begin, nbytes);
    }
}

std::optional<Permission> MemoryGuard::judge(uintptr_t address, size_t nbytes, Access access) {
    auto allocation = find_allocation(address);
    if (!allocation) {
        // Memory imported from another library is known only as an argument.
        for (const ArgumentRange& range : reach_.ranges) {
            if (distance_to(address, range.address, range.nbytes) <= nbytes &&
                !find_allocation(range.address)) {
                return judge_arguments({0, UINTPTR_MAX, ""}, address, nbytes, access);
            }
        }
    }
    // An address just outside an allocation is reported against it; between two, the nearer.
    uintptr_t step = address % page_size() < page_size() / 2 ? -page_size() : page_size();
    for (uintptr_t nearby : {address + step, address - step}) {
        allocation = allocation ? allocation : find_allocation(nearby);
    }
    if (!allocation) {
        return std::nullopt;
    }
    Permission permission = judge_region(*allocation, address, nbytes, access);
    if (permission.refusal.empty() && !reach_.is_indirect &&
        allocation->kind != MemoryKind::variable) {
        permission = judge_arguments(permission, address, nbytes, access);
    }
    if (permission.refusal.empty() && may_write(*allocation, permission)) {
        permission.uses = allocation->uses.table(allocation->base, allocation->nbytes);
    }
    permission.is_allocated = true;
    Residency* residency = allocation->residency;
    if (!permission.refusal.empty() || !residency || !is_write(access)) {
        return permission;
    }
    announce_write(allocation, permission);
    if (access != Access::atomic_write) {
        return permission;
    }
    auto [begin, end] = residency->resident_run(address, permission.begin, permission.end, device_);
    if (begin != end) {
        return Permission{begin, end, "", permission.uses, true};
    }
    return refuse(
        "an atomic on shared memory that was not prefetched to this device since the host last "
        "wrote it, which an AMD GPU can lose",
        access, nbytes, address, "the array", permission.begin, permission.end - permission.begin);
}

// As a device's write, since it must not move a page that the memory shares with other arrays.
static void mark_as_unwritten(Allocation& allocation, uintptr_t address, size_t nbytes) {
    constexpr size_t most_marked = size_t(64) << 20;  // the rest may never need real pages
    nbytes = std::min(nbytes, most_marked);
    Residency* residency = allocation.residency;
    if (residency) {
        residency->begin_device_write(address, nbytes);
    }
    std::fill_n(reinterpret_cast<uint32_t*>(address), nbytes / word_bytes, unwritten_word);
    if (residency) {
        residency->end_device_write(address, nbytes);
    }
}

// A user's allocation begins or ends inside one of the library's.
USMRT_EXPORT hipError_t usmrtDescribeAllocation(const void* start, size_t nbytes, int is_live) {
    return api_call([&] {
        if (nbytes == 0) {
            return;
        }
        auto allocation = find_range(start, nbytes);
        if (!allocation) {
            require(!is_live, "the memory was not allocated by this runtime");
            return;
        }
        auto address = uintptr_t(start);
        std::lock_guard lock(allocation->regions_mutex);
        if (allocation->kind == MemoryKind::managed && !allocation->residency) {
            allocation->residency = new Residency(allocation->base, allocation->nbytes);
        }
        auto& regions = allocation->regions;
        auto first = regions.lower_bound(address);
        if (first != regions.begin()) {
            const Region& before = std::prev(first)->second;
            first = before.base + before.nbytes > address ? std::prev(first) : first;
        }
        regions.erase(first, regions.lower_bound(address + nbytes));
        regions[address] = {address, nbytes, is_live ? Region::never : ++frees_described};
        if (is_live && allocation->kind != MemoryKind::variable && address % word_bytes == 0) {
            mark_as_unwritten(*allocation, address, nbytes);
        }
    });
}

// What this thread's next launch may reach. A range at 0 stands for any live allocation.
USMRT_EXPORT hipError_t usmrtDescribeArguments(const ArgumentRange* ranges, size_t count) {
    return api_call([&] {
        take_described_reach();
        auto reach = std::make_unique<Reach>();
        std::copy_if(ranges, ranges + count, std::back_inserter(reach->ranges),
                     [](const ArgumentRange& range) { return range.address != 0; });
        reach->is_indirect = reach->ranges.size() < count;
        described_reach = reach.release();
    });
}

}  // namespace usmrt
