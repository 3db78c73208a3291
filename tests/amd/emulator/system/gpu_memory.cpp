#include "gpu_memory.h"

#include <algorithm>

#include "cache.h"
#include "migration.h"

namespace {

auto& caches = immortal<std::array<Cache, MOST_AGENTS>>();

u64 left_in_page(u64 address) { return PAGE - address % PAGE; }

template <class Word> u64 update_word(Word* word, const std::function<u64(u64)>& change) {
    std::atomic_ref<Word> target(*word);
    Word old = target.load();
    while (!target.compare_exchange_weak(old, change(old))) {
    }
    return old;
}

}  // namespace

u64 update_atomically(u8* memory, u64 size, const std::function<u64(u64)>& change) {
    return size == 4 ? update_word((u32*)memory, change) : update_word((u64*)memory, change);
}

GpuMemory::Target GpuMemory::translate(u64 address) {
    if (u8* memory = known(address, 1)) return {memory};
    auto guard = address_space::lock();
    Range* range = address_space::find(address);
    if (!range && machine().has_xnack && address >= 16 * PAGE) return {(u8*)address};
    if (!range || !range->is_accessible) memory_fault("global", address);
    u8* memory = range->memory + (address - range->address);
    if (range->kind == Range::MANAGED && range->is_coarse_grained)
        return {memory, range->page_at(address).is_coarse_grained ? range->keeps : nullptr};
    recent[oldest++ % std::size(recent)] = {range->address, range->end(),
                                            address_space::generation(), range->memory};
    return {memory};
}

template <class Use> void GpuMemory::access(u64 address, Use use) {
    Target target = translate(address);
    if (target.cached_in)
        caches[gpu].with_copy(target.memory, std::move(target.cached_in), use);
    else
        use(target.memory);
}

void GpuMemory::transfer(u64 address, u8* bytes, u64 size, bool is_write) {
    for (u64 done = 0, part; done < size; done += part) {
        part = std::min(size - done, left_in_page(address + done));
        access(address + done, [&](u8* memory) {
            is_write ? move_whole(memory, bytes + done, part)
                     : move_whole(bytes + done, memory, part);
        });
    }
}

void GpuMemory::copy(u64 destination, u64 source, u64 size) {
    for (u64 done = 0, part; done < size; done += part) {
        u64 to = destination + done, from = source + done;
        part = std::min({size - done, left_in_page(to), left_in_page(from)});
        memmove(translate(to).memory, translate(from).memory, part);
    }
}

u64 GpuMemory::update(u64 address, u64 size, AtomicKind kind,
                      const std::function<u64(u64)>& change) {
    if (address % size) memory_fault("misaligned global", address);
    if (!is_always_carried_out(kind)) {
        if (placed_page != address / PAGE) {
            translate(address);
            auto guard = address_space::lock();
            placement = migration::place_for_access(gpu, address);
            placed_page = address / PAGE;
        }
        if (!is_carried_out(kind, gpu, placement)) {
            ++counters.lost_atomics;
            return 0;
        }
    }
    u64 old;
    access(address, [&](u8* memory) { old = update_atomically(memory, size, change); });
    return old;
}

void GpuMemory::begin_kernel() { caches[gpu].flush(); }

void GpuMemory::end_kernel() {
    caches[gpu].flush();
    if (machine().evicts) {
        auto guard = address_space::lock();
        migration::evict_all(gpu);
    }
}
