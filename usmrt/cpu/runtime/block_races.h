// Check mode: finds races on global memory between the blocks of one launch.
//
// A word that one block writes plainly may be used by no other. Reads, atomics and volatile
// accesses never conflict with each other, since correct kernels mix them: a compare-and-swap loop
// starts with a plain read.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <mutex>

#include "warp_access.h"

namespace usmrt {

// The use of one word that matters most: its write, or else any.
struct WordUse {
    uint64_t block : 33;  // a number that no other launch gives a block
    uint64_t site : 25;
    uint64_t bytes : 4;  // a bit for each
    uint64_t is_write : 1;
    uint64_t has_many_users : 1;
};

// One for each word of some memory. Only the pages that are touched take room.
class WordUses {
public:
    WordUses() = default;
    WordUses(const WordUses&) = delete;

    ~WordUses() {
        if (uses_) {
            munmap(uses_, mapped_bytes_);
        }
    }

    // The use of the word at `address` is found at this plus address / word_bytes.
    uintptr_t table(uintptr_t base, size_t nbytes) {
        std::lock_guard lock(mutex_);
        if (!uses_) {
            mapped_bytes_ = (nbytes / word_bytes + 2) * sizeof(WordUse);
            int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
            void* mapping = mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE, flags, -1, 0);
            if (mapping == MAP_FAILED) {
                return 0;  // races there go unseen
            }
            uses_ = mapping;
        }
        return uintptr_t(uses_) - base / word_bytes * sizeof(WordUse);
    }

private:
    std::mutex mutex_;
    void* uses_ = nullptr;
    size_t mapped_bytes_ = 0;
};

// One worker's view. Workers share the tables with no lock: at worst a race goes unseen.
class BlockRaces {
public:
    static uint64_t number_blocks(uint64_t count) {
        static std::atomic<uint64_t> numbered{1};
        return numbered.fetch_add(count);
    }

    void enter_block(uint64_t first, uint64_t count, uint64_t flat) {
        first_ = first;
        count_ = count;
        block_ = (first + flat) & number_mask;
    }

    uint64_t flat_block(WordUse use) const { return (use.block - first_) & number_mask; }

    // Records an access. False, with `earlier` set, if another block's conflicts with it.
    USMRT_RACY bool visit(uintptr_t table, uintptr_t address, size_t nbytes, Described what,
                          WordUse& earlier) const {
        const bool is_write = what.access() == Access::write && !what.is_volatile();
        auto use = reinterpret_cast<WordUse*>(table + address / word_bytes * sizeof(WordUse));
        WordUse now{block_, what.site(), 0xf, is_write, false};
        const bool is_whole = (address | nbytes) % word_bytes == 0;
        for (; is_whole && nbytes >= 4 * word_bytes && visit_four(use, now); use += 4) {
            nbytes -= 4 * word_bytes;
        }
        for (ptrdiff_t skipped = address % word_bytes, left = nbytes + skipped; left > 0;
             ++use, left -= word_bytes, skipped = 0) {
            if (!is_whole) {
                now.bytes = 0xf << skipped & 0xf >> (word_bytes - std::min<size_t>(left, word_bytes));
            }
            WordUse old = *use;
            if (flat_block(old) >= count_ || !(old.bytes & now.bytes)) {
                *use = now;
            } else if (old.block == block_ && !old.has_many_users) {
                *use = is_write ? now : old;
            } else if (is_write || old.is_write) {
                earlier = old;
                return false;
            } else if (!old.has_many_users && old.bytes == now.bytes) {
                use->has_many_users = true;
            }
        }
        return true;
    }

private:
    static constexpr uint64_t number_mask = (uint64_t(1) << 33) - 1;

    static uint64_t bits_of(WordUse use) {
        uint64_t bits;  // with `block` in the lowest
        memcpy(&bits, &use, sizeof bits);
        return bits;
    }

    // For whole words. False, with no change, if another block of the launch has used any.
    USMRT_RACY bool visit_four(WordUse* uses, WordUse now) const {
        typedef int64_t Four __attribute__((vector_size(32), aligned(8), may_alias));
        const int64_t owner_bits = bits_of({number_mask, 0, 0, false, true});
        const Four old = *reinterpret_cast<Four*>(uses);
        const Four is_new = ((old - int64_t(first_)) & int64_t(number_mask)) >= int64_t(count_);
        if (is_any(~is_new & ((old & owner_bits) != int64_t(block_)))) {
            return false;
        }
        const Four wanted = Four{} + int64_t(bits_of(now));
        *reinterpret_cast<Four*>(uses) = now.is_write ? wanted : is_new ? wanted : old;
        return true;
    }

    uint64_t first_ = 0, count_ = 0, block_ = 0;
};

}  // namespace usmrt
