// One worker's stacks for the threads of a block.
#pragma once

#include <sys/mman.h>

#include <atomic>
#include <new>

#include "../../language/cpu/usmrt/abi.h"
#include "write_watch.h"

namespace usmrt {

class FibreStacks {
public:
    FibreStacks() {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
        void* mapping = mmap(nullptr, total_bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
        if (mapping == MAP_FAILED) {
            throw std::bad_alloc();
        }
        base_ = static_cast<char*>(mapping);
        madvise(base_, total_bytes, MADV_NOHUGEPAGE);
    }

    FibreStacks(const FibreStacks&) = delete;

    ~FibreStacks() {
        munmap(base_, total_bytes);
        protected_guards -= own_protected_guards_;
    }

    void guard(unsigned threads) {
        for (; guarded_ < threads; ++guarded_) {
            char* page = bottom(guarded_);
            if (madvise(page, page_size(), install_guard) != 0 &&
                protected_guards < max_protected_guards) {
                mprotect(page, page_size(), PROT_NONE);
                ++protected_guards;
                ++own_protected_guards_;
            }
        }
    }

    char* bottom(unsigned thread) const { return base_ + thread * stride; }

    // The tops are staggered, or they would all compete for the same few cache sets.
    static size_t size(unsigned thread) { return stride - thread % 16 * 4096 - thread % 13 * 320; }

private:
    static constexpr size_t stride = size_t(640) << 10;  // a GPU thread may have 512 KiB
    static constexpr size_t total_bytes = stride * max_block_threads;
    static constexpr int install_guard = 102;  // MADV_GUARD_INSTALL, from Linux 6.13
    // Each mprotect costs two of the 65,530 mappings that a process may have.
    static constexpr int max_protected_guards = 8192;
    static inline std::atomic<int> protected_guards{0};

    char* base_;
    unsigned guarded_ = 0;
    int own_protected_guards_ = 0;
};

}  // namespace usmrt
