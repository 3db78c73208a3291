// Check mode: a worker's sums of the atomic adds that the compiler has found can wait.
//
// An ordinary module keeps such a table itself (compiler/warps/atomics.py). A checked one cannot,
// since it is called for one block at a time.
#pragma once

#include <algorithm>
#include <cstdint>

#include "../../language/cpu/usmrt/abi.h"

namespace usmrt {

class GatheredAdds {
public:
    // To an integer of 4 or 8 bytes, which the checker has allowed.
    void add(uintptr_t address, uint64_t value, size_t nbytes) {
        Sum& sum = sums_[address / word_bytes % capacity];
        if (sum.address != address || sum.nbytes != nbytes) {
            if (sum.value) {
                sum.send();
            }
            Sum{address, value, nbytes}.send();  // at once, so that a fault names this thread
            sum = {address, 0, nbytes};
            is_empty_ = false;
        } else {
            sum.value += value;
        }
    }

    void send() {
        for (size_t i = 0; !is_empty_ && i < capacity; ++i) {
            sums_[i].send();
        }
        drop();
    }

    void drop() {
        if (!is_empty_) {
            std::fill_n(sums_, capacity, Sum{});
            is_empty_ = true;
        }
    }

private:
    struct Sum {
        uintptr_t address = 0;
        uint64_t value = 0;
        size_t nbytes = 0;  // 0 if it is vacant

        void send() const {
            if (nbytes == 4) {
                __atomic_fetch_add(reinterpret_cast<uint32_t*>(address), value, __ATOMIC_RELAXED);
            } else if (nbytes == 8) {
                __atomic_fetch_add(reinterpret_cast<uint64_t*>(address), value, __ATOMIC_RELAXED);
            }
        }
    };

    static constexpr size_t capacity = 1024;

    Sum sums_[capacity];
    bool is_empty_ = true;
};

}  // namespace usmrt
