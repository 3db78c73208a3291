// A GPU's L2 cache, as far as it shows on coarse-grained managed memory: a kernel does not see
// what the CPU or another GPU writes while it runs, nor do they see its writes before it ends.
// Real caches are small and so leak some of both. This one is as unkind as is allowed.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>

#include "machine.h"

class Cache {
   public:
    // Calls `use` with the cache's copy of the byte at `memory`, which is good to its page's end.
    template <class Use> void with_copy(u8* memory, std::shared_ptr<void> keeps, Use use) {
        std::lock_guard guard(mutex);
        auto* page = (u8*)round_down((u64)memory, PAGE);
        auto [entry, is_new] = lines.try_emplace(page);
        Line& line = entry->second;
        if (is_new) {
            memcpy(line.as_read.data(), page, PAGE);
            line.bytes = line.as_read;
            line.keeps = std::move(keeps);
        }
        use(&line.bytes[memory - page]);
    }

    // Between kernels, changed bytes are written back and everything is forgotten.
    void flush() {
        std::lock_guard guard(mutex);
        for (auto& [page, line] : lines)
            for (u64 at = 0; at < PAGE; ++at)
                if (line.bytes[at] != line.as_read[at]) page[at] = line.bytes[at];
        lines.clear();
    }

   private:
    struct Line {
        alignas(16) std::array<u8, PAGE> bytes, as_read;
        std::shared_ptr<void> keeps;
    };
    std::mutex mutex;
    std::map<u8*, Line> lines;
};
