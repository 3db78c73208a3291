#include "memory.h"

#include <sys/mman.h>

#include "devices.h"
#include "stream.h"

namespace usmrt {

// Smaller allocations are the core's slabs, of which little may ever be touched.
constexpr size_t huge_page_threshold = size_t(4) << 20;

struct AllocationMap {
    std::mutex mutex;
    std::map<uintptr_t, std::shared_ptr<Allocation>> by_base;
};

// The page after an allocation stays unmapped, so that a kernel running off its end faults.
static size_t mapped_size(size_t nbytes) {
    return round_up(nbytes, page_size()) + page_size();
}

Allocation::~Allocation() {
    delete residency.load();
    if (kind != MemoryKind::variable) {
        munmap(reinterpret_cast<void*>(base), mapped_size(nbytes));
    }
}

static void add_allocation(uintptr_t base, size_t nbytes, MemoryKind kind, int device) {
    auto allocation = std::make_shared<Allocation>(base, nbytes, kind, device);
    auto& map = the<AllocationMap>();
    std::lock_guard lock(map.mutex);
    map.by_base.emplace(base, std::move(allocation));
}

static bool remove_allocation(uintptr_t base) {
    auto& map = the<AllocationMap>();
    std::lock_guard lock(map.mutex);
    return map.by_base.erase(base);
}

std::shared_ptr<Allocation> find_allocation(uintptr_t address) {
    auto& map = the<AllocationMap>();
    std::lock_guard lock(map.mutex);
    auto after = map.by_base.upper_bound(address);
    if (after == map.by_base.begin()) {
        return nullptr;
    }
    auto& candidate = std::prev(after)->second;
    return candidate->holds(address, 0) ? candidate : nullptr;
}

std::shared_ptr<Allocation> find_range(const void* address, size_t nbytes) {
    require(address, "the pointer is null");
    auto allocation = find_allocation(uintptr_t(address));
    if (allocation && !allocation->holds(uintptr_t(address), nbytes)) {
        throw Failure{hipErrorInvalidValue,
                      format("%zu bytes at %p run past their allocation", nbytes, address)};
    }
    return allocation;
}

void register_variable(uintptr_t address, size_t nbytes, int device) {
    add_allocation(address, nbytes, MemoryKind::variable, device);
}

void forget_variable(uintptr_t address) {
    remove_allocation(address);
}

static void* map_memory(size_t nbytes, MemoryKind kind) {
    if (nbytes == 0) {
        require(kind != MemoryKind::managed, "the size is 0");
        return nullptr;
    }
    // The kernel may promise more than the machine has, and kill the process when it is used.
    void* base = MAP_FAILED;
    if (nbytes <= total_memory()) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS;
        base = mmap(nullptr, mapped_size(nbytes), PROT_READ | PROT_WRITE, flags, -1, 0);
    }
    if (base == MAP_FAILED) {
        throw Failure{hipErrorOutOfMemory, format("the machine has %zu bytes", total_memory())};
    }
    size_t usable = round_up(nbytes, page_size());
    mprotect(static_cast<char*>(base) + usable, page_size(), PROT_NONE);
    if (nbytes >= huge_page_threshold) {
        madvise(base, usable, MADV_HUGEPAGE);
    }
    add_allocation(uintptr_t(base), nbytes, kind, current_device());
    return base;
}

static void unmap_memory(void* address) {
    if (!address) {
        return;
    }
    auto allocation = find_allocation(uintptr_t(address));
    bool is_ours = allocation && allocation->kind != MemoryKind::variable;
    require(is_ours && allocation->base == uintptr_t(address), "no allocation starts there");
    // AMD's runtime waits here, so code that must not wait has to be seen to fail here too.
    for (const Point& point : queued_work(allocation->device)) {
        point.wait();
    }
    require(remove_allocation(allocation->base), "the allocation was freed twice");
}

USMRT_EXPORT hipError_t hipMalloc(void** address, size_t nbytes) {
    return api_call([&] { *address = map_memory(nbytes, MemoryKind::device); });
}

USMRT_EXPORT hipError_t hipHostMalloc(void** address, size_t nbytes, unsigned) {
    return api_call([&] { *address = map_memory(nbytes, MemoryKind::pinned); });
}

USMRT_EXPORT hipError_t hipMallocManaged(void** address, size_t nbytes, unsigned flags) {
    return api_call([&] {
        require(flags == hipMemAttachGlobal || flags == hipMemAttachHost, "the flags are unknown");
        *address = map_memory(nbytes, MemoryKind::managed);
    });
}

USMRT_EXPORT hipError_t hipFree(void* address) {
    return api_call([&] { unmap_memory(address); });
}

USMRT_EXPORT hipError_t hipHostFree(void* address) {
    return api_call([&] { unmap_memory(address); });
}

}  // namespace usmrt
