// cuda::atomic and cuda::atomic_ref, for types of 4 or 8 bytes.
#pragma once
#include "qualifiers.h"

namespace cuda {

enum thread_scope {
    thread_scope_system = 0,
    thread_scope_device = 1,
    thread_scope_block = 2,
    thread_scope_thread = 10,
};

enum memory_order {
    memory_order_relaxed = __ATOMIC_RELAXED,
    memory_order_consume = __ATOMIC_CONSUME,
    memory_order_acquire = __ATOMIC_ACQUIRE,
    memory_order_release = __ATOMIC_RELEASE,
    memory_order_acq_rel = __ATOMIC_ACQ_REL,
    memory_order_seq_cst = __ATOMIC_SEQ_CST,
};

USMRT_FUNCTION void atomic_thread_fence(memory_order order,
                                        thread_scope scope = thread_scope_system) {
    if (order == memory_order_relaxed || scope == thread_scope_thread) return;
    scope == thread_scope_block    ? __threadfence_block()
    : scope == thread_scope_device ? __threadfence()
                                   : __threadfence_system();
}

}  // namespace cuda

namespace usmrt_atomics {

template <int Size> struct Word;
template <> struct Word<4> { using Type = unsigned; };
template <> struct Word<8> { using Type = unsigned long long; };

template <class T> struct Step { using Type = T; };
template <class T> struct Step<T*> { using Type = decltype((T*)0 - (T*)0); };

template <class To, class From> USMRT_FUNCTION To with_bits_of(const From& from) {
    To to;
    memcpy((void*)&to, &from, sizeof to);
    return to;
}

// `Owner` has the address.
template <class Owner, class T, cuda::thread_scope Scope> class Operations {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8, "a cuda::atomic's type has 4 or 8 bytes");
    using Order = cuda::memory_order;
    using Bits = typename Word<sizeof(T)>::Type;
    using Amount = typename Step<T>::Type;
    static constexpr Order strongest = cuda::memory_order_seq_cst;
    static constexpr int scope = Scope == cuda::thread_scope_system   ? __HIP_MEMORY_SCOPE_SYSTEM
                                 : Scope == cuda::thread_scope_device ? __HIP_MEMORY_SCOPE_AGENT
                                                                      : __HIP_MEMORY_SCOPE_WORKGROUP;

  public:
    using value_type = T;
    static constexpr bool is_always_lock_free = true;
    USMRT_FUNCTION bool is_lock_free() const { return true; }

    USMRT_FUNCTION T load(Order order = strongest) const {
        return with_bits_of<T>(__hip_atomic_load(bits(), order, scope));
    }
    USMRT_FUNCTION void store(T value, Order order = strongest) const {
        __hip_atomic_store(bits(), with_bits_of<Bits>(value), order, scope);
    }
    USMRT_FUNCTION T exchange(T value, Order order = strongest) const {
        return with_bits_of<T>(
            __hip_atomic_exchange(bits(), with_bits_of<Bits>(value), order, scope));
    }

    USMRT_FUNCTION bool compare_exchange_strong(T& expected, T value, Order order,
                                                Order failure) const {
        Bits seen = with_bits_of<Bits>(expected);
        bool is_stored = __hip_atomic_compare_exchange_strong(
            bits(), &seen, with_bits_of<Bits>(value), order, failure, scope);
        expected = with_bits_of<T>(seen);
        return is_stored;
    }
    USMRT_FUNCTION bool compare_exchange_strong(T& expected, T value,
                                                Order order = strongest) const {
        Order failure = order == cuda::memory_order_release   ? cuda::memory_order_relaxed
                        : order == cuda::memory_order_acq_rel ? cuda::memory_order_acquire
                                                              : order;
        return compare_exchange_strong(expected, value, order, failure);
    }
    template <class... Orders>
    USMRT_FUNCTION bool compare_exchange_weak(T& expected, T value, Orders... orders) const {
        return compare_exchange_strong(expected, value, orders...);
    }

    USMRT_FUNCTION T fetch_add(Amount amount, Order order = strongest) const {
        return add(address(), amount, order);
    }
    USMRT_FUNCTION T fetch_sub(Amount amount, Order order = strongest) const {
        return fetch_add(Amount(0) - amount, order);
    }
    USMRT_FUNCTION T fetch_min(T value, Order order = strongest) const {
        T seen = load(cuda::memory_order_relaxed);
        while (!compare_exchange_strong(seen, value < seen ? value : seen, order)) {}
        return seen;
    }
    USMRT_FUNCTION T fetch_max(T value, Order order = strongest) const {
        T seen = load(cuda::memory_order_relaxed);
        while (!compare_exchange_strong(seen, seen < value ? value : seen, order)) {}
        return seen;
    }

#define USMRT_BITWISE(name, op)                                                                    \
    USMRT_FUNCTION T fetch_##name(T value, Order order = strongest) const {                        \
        return __hip_atomic_fetch_##name(address(), value, order, scope);                          \
    }                                                                                              \
    USMRT_FUNCTION T operator op##=(T value) const { return fetch_##name(value) op value; }
    USMRT_BITWISE(and, &)
    USMRT_BITWISE(or, |)
    USMRT_BITWISE(xor, ^)
#undef USMRT_BITWISE

    // A waiter polls, so it needs no notice.
    USMRT_FUNCTION void wait(T old, Order order = strongest) const {
        while (with_bits_of<Bits>(load(order)) == with_bits_of<Bits>(old)) __nanosleep(20);
    }
    USMRT_FUNCTION void notify_one() const {}
    USMRT_FUNCTION void notify_all() const {}

    USMRT_FUNCTION operator T() const { return load(); }
    USMRT_FUNCTION T operator+=(Amount amount) const { return fetch_add(amount) + amount; }
    USMRT_FUNCTION T operator-=(Amount amount) const { return fetch_sub(amount) - amount; }
    USMRT_FUNCTION T operator++() const { return *this += 1; }
    USMRT_FUNCTION T operator--() const { return *this -= 1; }
    USMRT_FUNCTION T operator++(int) const { return fetch_add(1); }
    USMRT_FUNCTION T operator--(int) const { return fetch_sub(1); }

  private:
    USMRT_FUNCTION T* address() const { return static_cast<const Owner*>(this)->usmrt_address(); }
    USMRT_FUNCTION Bits* bits() const { return (Bits*)address(); }

    template <class Number> static USMRT_FUNCTION T add(Number* at, Amount amount, Order order) {
        return __hip_atomic_fetch_add(at, amount, order, scope);
    }
    template <class Item> static USMRT_FUNCTION T add(Item** at, Amount amount, Order order) {
        return (T)__hip_atomic_fetch_add((Bits*)at, Bits(amount * sizeof(Item)), order, scope);
    }
};

}  // namespace usmrt_atomics

namespace cuda {

template <class T, thread_scope Scope = thread_scope_system>
class atomic_ref : public usmrt_atomics::Operations<atomic_ref<T, Scope>, T, Scope> {
  public:
    static constexpr size_t required_alignment = sizeof(T);
    USMRT_FUNCTION explicit atomic_ref(T& object) : address_(&object) {}
    USMRT_FUNCTION T operator=(T value) const { return this->store(value), value; }
    USMRT_FUNCTION T* usmrt_address() const { return address_; }

  private:
    T* address_;
};

template <class T, thread_scope Scope = thread_scope_system>
class USMRT_MARK("wrapper") atomic : public usmrt_atomics::Operations<atomic<T, Scope>, T, Scope> {
  public:
    atomic() = default;
    constexpr atomic(T value) : value_(value) {}
    atomic(const atomic&) = delete;
    USMRT_FUNCTION T operator=(T value) { return this->store(value), value; }
    USMRT_FUNCTION T* usmrt_address() const { return &value_; }

  private:
    alignas(sizeof(T)) mutable T value_;
};

namespace std {
using cuda::atomic, cuda::atomic_ref, cuda::atomic_thread_fence, cuda::memory_order;
using cuda::memory_order_relaxed, cuda::memory_order_consume, cuda::memory_order_acquire;
using cuda::memory_order_release, cuda::memory_order_acq_rel, cuda::memory_order_seq_cst;
}  // namespace std

}  // namespace cuda
