// Managed memory, which HSA calls SVM. HIP maps it itself, and then gives the GPUs access.
#include <sys/syscall.h>
#include <unistd.h>

#include "../system/migration.h"
#include "hsa.h"

namespace {

// The process that has managed memory. In a forked child, the lock may be held for ever.
std::atomic<pid_t> owner;

Range* managed_range(void* address, u64 size) {
    Range* range = address_space::find((u64)address);
    bool holds_it = range && range->kind == Range::MANAGED && (u64)address + size <= range->end();
    return holds_it ? range : nullptr;
}

void set(ManagedPage& page, hsa_amd_svm_attribute_pair_t pair) {
    switch (pair.attribute) {
        case HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG:
            page.is_coarse_grained = pair.value == HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED;
            break;
        case HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION: page.preferred = pair.value; break;
        case HSA_AMD_SVM_ATTRIB_READ_MOSTLY: page.is_read_mostly = pair.value; break;
        case HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE:
            page.accessible |= 1 << pair.value;
            page.in_place &= ~(1 << pair.value);
            break;
        case HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE:
            page.accessible |= 1 << pair.value;
            page.in_place |= 1 << pair.value;
            break;
        default: not_modelled("an attribute of managed memory");
    }
}

void get(const ManagedPage& page, hsa_amd_svm_attribute_pair_t& pair) {
    switch (pair.attribute) {
        case HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG:
            pair.value = page.is_coarse_grained ? HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED
                                                : HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED;
            break;
        case HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION: pair.value = page.preferred; break;
        case HSA_AMD_SVM_ATTRIB_READ_MOSTLY: pair.value = page.is_read_mostly; break;
        case HSA_AMD_SVM_ATTRIB_ACCESS_QUERY:
            pair.attribute = HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS;
            if (page.accessible >> pair.value & 1)
                pair.attribute = HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE;
            if (page.in_place >> pair.value & 1)
                pair.attribute = HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE;
            break;
        default: not_modelled("a query of managed memory");
    }
}

}  // namespace

hsa_status_t hsa_amd_svm_attributes_set(void* address, size_t size,
                                        hsa_amd_svm_attribute_pair_t* pairs, size_t count) {
    auto guard = address_space::lock();
    u64 start = round_down((u64)address, PAGE), end = round_up((u64)address + size, PAGE);
    bool is_new = count && pairs[0].attribute == HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE &&
                  start == (u64)address && !address_space::find(start);
    if (is_new && !migration::make_managed(start, end - start)) return NO_ROOM;
    owner = getpid();
    Range* range = managed_range(address, size);
    if (!range) return BAD_ARGUMENT;
    for (u64 at = start; at < end; at += PAGE) {
        for (auto pair : std::span(pairs, count)) set(range->page_at(at), pair);
        range->is_coarse_grained |= range->page_at(at).is_coarse_grained;
    }
    address_space::invalidate();
    return OK;
}

hsa_status_t hsa_amd_svm_attributes_get(void* address, size_t size,
                                        hsa_amd_svm_attribute_pair_t* pairs, size_t count) {
    auto guard = address_space::lock();
    Range* range = managed_range(address, size);
    if (!range) return BAD_ARGUMENT;
    for (auto& pair : std::span(pairs, count)) get(range->page_at((u64)address), pair);
    return OK;
}

hsa_status_t hsa_amd_svm_prefetch_async(void* address, size_t size, hsa_agent_t destination,
                                        u32 count, const hsa_signal_t* dependencies,
                                        hsa_signal_t completion) {
    signals::run_after({dependencies, count}, completion, [=] {
        auto guard = address_space::lock();
        if (Range* range = managed_range(address, 1))
            migration::prefetch(*range, (u64)address, (u64)address + size, destination.handle);
    });
    return OK;
}

// HIP frees managed memory without telling HSA, as the kernel driver hears of it from the kernel.
extern "C" int munmap(void* address, size_t size) {
    if (getpid() == owner) {
        auto guard = address_space::lock();
        if (Range* range = address_space::find_exactly(Range::MANAGED, (u64)address))
            migration::forget(*range);
    }
    return syscall(SYS_munmap, address, size);
}
