// What split kernels are made of. The generated code uses no macro, being preprocessed already.
#pragma once
#pragma GCC system_header

namespace usmrt::split {

constexpr unsigned max_row_threads = 16384;  // of merged blocks

template <class T> struct WithoutQualifiers : Identity<T> {};
template <class T> struct WithoutQualifiers<const T> : Identity<T> {};
template <class T> struct WithoutQualifiers<T&> : WithoutQualifiers<T> {};
template <class T> struct WithoutQualifiers<T* __restrict__> : Identity<T*> {};
template <class T>
using Plain = typename WithoutQualifiers<T>::Type;

// A variable's scope may end at another place than in the source, so nothing may happen there.
#if __has_builtin(__is_trivially_destructible)
template <class T>
constexpr bool ends_quietly = __is_trivially_destructible(T);
#else
template <class T>
constexpr bool ends_quietly = __has_trivial_destructor(T);
#endif

// One value for each thread of a block, uninitialised.
template <class T>
struct alignas(64) Lanes {
    static_assert(__is_trivially_copyable(T), "a variable has a destructor or a copy constructor");

    USMRT_INLINE Lanes() {}
    USMRT_INLINE T& operator[](long slot) { return values[slot]; }
    USMRT_INLINE void set(long slot, const T& value) {
        __builtin_memcpy((void*)&values[slot], (const void*)&value, sizeof(T));
    }

    // A little longer than needed: arrays that lie 4096 bytes apart compete for one cache set.
    union {
        T values[max_block_threads + 16];
    };
};

// The threads of a block that share threadIdx.y and threadIdx.z.
struct Row {
    unsigned y, z;
    long first_slot;

    USMRT_INLINE uint3 thread(int x) const { return {unsigned(x), y, z}; }
    USMRT_INLINE long slot(int x) const { return first_slot + x; }
    USMRT_INLINE void advance(const dim3& block, int pitch) {
        first_slot += pitch;
        if (++y == block.y) {
            y = 0;
            ++z;
        }
    }
};

// The threads of a row whose threadIdx.x is in [begin, end). It is never empty.
//
// The methods take the values that the first thread has, and Slope, which is added from each
// thread to the next. They shorten the span to the threads for which their promise holds.
struct Span {
    int begin, end;

    USMRT_INLINE int size() const {
        if (end - begin < 1 || end - begin > int(max_row_threads)) {
            __builtin_unreachable();
        }
        return end - begin;
    }

    // Promises that the value does not wrap.
    template <long Slope, class T>
    USMRT_INLINE T steady(T value) {
        constexpr bool is_signed = T(-1) < 0;
        constexpr T largest = T(~0ul >> (64 - 8 * sizeof(T) + is_signed));
        constexpr T smallest = ~largest;
        if constexpr (Slope > 0) {
            keep<true>((uint64_t(largest) - uint64_t(value)) / Slope);
        } else if constexpr (Slope < 0) {
            keep<true>((uint64_t(value) - uint64_t(smallest)) / -Slope);
        }
        return value;
    }

    // Promises the same answer for each thread.
    template <long SlopeA, long SlopeB, class A, class B>
    USMRT_INLINE bool is_less(A given_a, B given_b) {
        using Common = decltype(given_a + given_b);
        const Common a = steady<SlopeA>(Common(given_a)), b = steady<SlopeB>(Common(given_b));
        constexpr long gain = SlopeA - SlopeB;
        if (a < b) {
            if constexpr (gain > 0) {
                keep<false>((uint64_t(b) - uint64_t(a) - 1) / gain);
            }
            return true;
        }
        if constexpr (gain < 0) {
            keep<false>((uint64_t(a) - uint64_t(b)) / -gain);
        }
        return false;
    }

    template <long SlopeA, long SlopeB, class A, class B>
    USMRT_INLINE bool is_equal(A a, B b) {
        return !is_less<SlopeA, SlopeB>(a, b) && !is_less<SlopeB, SlopeA>(b, a);
    }

private:
    // Keeps the first thread and at most `others` more.
    template <bool IsRare>
    USMRT_INLINE void keep(uint64_t others) {
        const bool is_cut = others < uint64_t(end - begin - 1);
        if (IsRare ? __builtin_expect(is_cut, false) : is_cut) {
            end = begin + int(others) + 1;
        }
    }
};

USMRT_INLINE Span whole_row(unsigned width) {
    if (width < 1 || width > max_row_threads) {
        __builtin_unreachable();
    }
    return {0, int(width)};
}

// Which threads of a block have returned.
class Exits {
public:
    USMRT_INLINE explicit Exits(const dim3& block) : size_(block.x * block.y * block.z) {
        __builtin_memset(&has_returned_[0], 0, size_ * sizeof(int));
    }

    USMRT_INLINE void add(long slot) { has_returned_[slot] = 1; }
    USMRT_INLINE bool are_all() const { return count_ == size_; }

    // Not all may have returned.
    USMRT_INLINE long first_live() {
        long slot = 0;
        while (has_returned_[slot]) {
            ++slot;
        }
        return slot;
    }

    // Called after a loop over threads that were all live before it.
    USMRT_INLINE void count(Span span, const Row& row) {
        for (long slot = row.slot(span.begin); slot < row.slot(span.end); ++slot) {
            count_ += has_returned_[slot];
        }
    }

    // Moves `span` to the next run of live threads before `end`.
    USMRT_INLINE bool find_next(Span& span, int end, const Row& row) {
        span = {span.end, end};
        if (count_ > 0) {
            while (span.begin < end && has_returned_[row.slot(span.begin)]) {
                ++span.begin;
            }
            span.end = span.begin;
            while (span.end < end && !has_returned_[row.slot(span.end)]) {
                ++span.end;
            }
        }
        return span.begin < end;
    }

private:
    Lanes<int> has_returned_;  // as wide as a float, so that it does not widen a vector loop
    const unsigned size_;
    unsigned count_ = 0;
};

// Spans that have yet to finish a loop, each with the offset that its counter has come to.
template <class Offset>
class Waiting {
public:
    USMRT_INLINE explicit Waiting(Span span) { add(span, 0); }
    USMRT_INLINE bool any() const { return count_ > 0; }

    USMRT_INLINE void add(Span span, Offset offset) {
        if (span.begin < span.end) {
            entries_[count_++] = {span, offset};
        }
    }

    USMRT_INLINE Span resume(Offset& offset) {
        offset = entries_[--count_].offset;
        return entries_[count_].span;
    }

private:
    struct Entry {
        Span span;
        Offset offset;
    };
    int count_ = 0;
    Entry entries_[max_block_threads];  // the spans are disjoint
};

template <class T>
USMRT_INLINE T add_in_block(T* address, Same<T> value) {
    const T old = *address;
    if constexpr (is_floating<T>) {
        __asm__ volatile("" : "+g"(value));  // rounded before it is added, as in an atomic
        *address = old + value;
    } else {
        *address = T(uint64_t(old) + uint64_t(value));
    }
    return old;
}

// What lasts from one block to the next. Sum is the type of the atomic adds that may wait.
template <class Sum>
class Worker {
public:
    unsigned width;  // threads in a row: blockDim.x, or a multiple of it if blocks are merged

    USMRT_INLINE explicit Worker(uint64_t threads) : is_gathering_(threads >= 4 * capacity) {
        for (unsigned index = 0; is_gathering_ && index < capacity; ++index) {
            addresses_[index] = vacant();
        }
    }

    USMRT_INLINE void add_later(Sum* address, Sum value) {
        if (!is_gathering_) {
            atomicAdd(address, value);
            return;
        }
        const unsigned index = uintptr_t(address) / sizeof(Sum) % capacity;
        if (addresses_[index] == address) {
            sums_[index] += value;
            return;
        }
        send(index);
        addresses_[index] = address;
        sums_[index] = value;
        if (--misses_left_ == 0) {
            finish();  // the addresses are too many for gathering to pay
        }
    }

    USMRT_INLINE void finish() {
        for (unsigned index = 0; is_gathering_ && index < capacity; ++index) {
            send(index);
        }
        is_gathering_ = false;
    }

private:
    static constexpr unsigned capacity = 1024;

    // Not null, since an add through a null pointer must fault.
    USMRT_INLINE static Sum* vacant() { return reinterpret_cast<Sum*>(~uintptr_t(0)); }

    USMRT_INLINE void send(unsigned index) {
        if (addresses_[index] != vacant()) {
            atomicAdd(addresses_[index], Sum(sums_[index]));
        }
    }

    bool is_gathering_;
    unsigned misses_left_ = 2 * capacity;
    Sum* addresses_[capacity];
    uint64_t sums_[capacity];
};

template <>
class Worker<void> {
public:
    unsigned width;

    USMRT_INLINE explicit Worker(uint64_t) {}
    USMRT_INLINE void finish() {}
};

template <unsigned MergedWidth, auto RunBlock, class Sum, class... Parameters>
USMRT_INLINE void run_each(const Blocks& blocks, void (*)(Worker<Sum>&, Parameters...)) {
    const Index size = blocks.block;
    const unsigned most = MergedWidth > size.x ? MergedWidth / size.x : 1;
    uint64_t left = blocks.last - blocks.first;
    unsigned covered = 0;  // blocks that an earlier call has run
    Worker<Sum> worker(left * size.x * size.y * size.z);
    void (*const signature)(Parameters...) = nullptr;
    for_each_block(signature, blocks, [&](Parameters&... arguments) {
        if (covered == 0) {
            covered = MergedWidth ? min(min(most, gridDim.x - blockIdx.x), left) : 1;
            left -= covered;
            worker.width = covered * size.x;
            RunBlock(worker, arguments...);
        }
        --covered;
    });
    worker.finish();
}

// A MergedWidth of 0 runs blocks one by one.
template <unsigned MergedWidth, auto RunBlock>
__attribute__((flatten)) void run_blocks(const Blocks& blocks) {
    run_each<MergedWidth, RunBlock>(blocks, RunBlock);
}

#ifdef USMRT_CHECK

USMRT_HOT __attribute__((noinline)) inline void tell_thread(long slot) {
    Watch& watch = own_watch();
    watch.now = watch.time + slot;
}

// No access may be moved from one thread's turn to another's, nor left out for another's sake.
USMRT_INLINE void enter_thread(long slot) {
    __asm__ volatile("" ::: "memory");
    tell_thread(slot);
    __asm__ volatile("" ::: "memory");
}

USMRT_UNCHECKED __attribute__((noinline)) inline void set_position(uint3 thread) {
    set_thread({thread.x, thread.y, thread.z});
}

USMRT_UNCHECKED __attribute__((noinline)) inline void pass_barrier() {
    services->pass_barrier();
}

template <auto RunBlock, class... Parameters>
__attribute__((noinline)) void run_with(Parameters... arguments) {
    Worker<void> worker(0);
    worker.width = blockDim.x;
    RunBlock(worker, arguments...);
}

template <auto RunBlock, class... Parameters>
USMRT_UNCHECKED void run_unpacked(const char* arguments, void (*)(Worker<void>&, Parameters...)) {
    unpack<0>(arguments, Identity<void(Parameters...)>{}, run_with<RunBlock, Parameters...>);
}

template <auto RunBlock>
USMRT_UNCHECKED void run_checked_block(const Blocks& blocks) {
    run_unpacked<RunBlock>(static_cast<const char*>(blocks.arguments), RunBlock);
}

#endif

}  // namespace usmrt::split
