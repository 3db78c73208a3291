// Atomics. They are relaxed, as on a GPU, and every scope is the whole machine.
// All are templates, so that a program's own overload is preferred.
#pragma once

#include "core.h"

#ifdef USMRT_CHECK
#include "access.h"
// A real call, so that the return address lies on the program's own line.
#define USMRT_ATOMIC USMRT_UNCHECKED __attribute__((noinline))
#define USMRT_CHECK_ACCESS(address, nbytes, access) \
    usmrt::check_access(uintptr_t(address), nbytes, usmrt::Access::access, \
                        uintptr_t(__builtin_return_address(0)))
#else
#define USMRT_ATOMIC USMRT_INLINE
#define USMRT_CHECK_ACCESS(address, nbytes, access)
#endif

namespace usmrt {

// Replaces the value with change(value), and returns the old one.
template <class T, class Change>
USMRT_ATOMIC T atomic_change(T* address, Change change) {
    USMRT_CHECK_ACCESS(address, sizeof(T), atomic_write);
    T seen, wanted;
    __atomic_load(address, &seen, __ATOMIC_RELAXED);
    do {
        wanted = change(seen);
    } while (!__atomic_compare_exchange(address, &seen, &wanted, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED));
    return seen;
}

// Stores `value` if is_better(value, old). It seldom is, and then no cache line is taken.
template <class T, class IsBetter>
USMRT_ATOMIC T atomic_improve(T* address, T value, IsBetter is_better) {
    USMRT_CHECK_ACCESS(address, sizeof(T), atomic_write);
    T seen;
    __atomic_load(address, &seen, __ATOMIC_RELAXED);
    while ((is_better(value, seen) || (seen != seen && value == value)) &&
           !__atomic_compare_exchange(address, &seen, &value, true, __ATOMIC_RELAXED,
                                      __ATOMIC_RELAXED)) {
    }
    return seen;
}

}  // namespace usmrt

#define USMRT_INTEGER_ATOMIC(name, builtin)                        \
    template <class T, usmrt::If<usmrt::is_integer<T>> = 0>        \
    USMRT_ATOMIC T name(T* address, usmrt::Same<T> value) {        \
        USMRT_CHECK_ACCESS(address, sizeof(T), atomic_write);      \
        return builtin(address, value, __ATOMIC_RELAXED);          \
    }

USMRT_INTEGER_ATOMIC(atomicAdd, __atomic_fetch_add)
USMRT_INTEGER_ATOMIC(atomicSub, __atomic_fetch_sub)
USMRT_INTEGER_ATOMIC(atomicAnd, __atomic_fetch_and)
USMRT_INTEGER_ATOMIC(atomicOr, __atomic_fetch_or)
USMRT_INTEGER_ATOMIC(atomicXor, __atomic_fetch_xor)
#undef USMRT_INTEGER_ATOMIC

template <class T, usmrt::If<usmrt::is_floating<T>> = 0>
USMRT_INLINE T atomicAdd(T* address, usmrt::Same<T> value) {
#ifdef USMRT_WARPS
    return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
#else
    return usmrt::atomic_change(address, [value](T old) { return old + value; });
#endif
}

template <class T, usmrt::If<usmrt::is_floating<T>> = 0>
USMRT_INLINE T atomicSub(T* address, usmrt::Same<T> value) {
    return atomicAdd(address, -value);
}

template <class T, usmrt::If<usmrt::is_number<T>> = 0>
USMRT_INLINE T atomicMin(T* address, usmrt::Same<T> value) {
#ifdef USMRT_WARPS
    if constexpr (usmrt::is_integer<T>) {
        return __atomic_fetch_min(address, value, __ATOMIC_RELAXED);
    }
#endif
    return usmrt::atomic_improve(address, value, [](T a, T b) { return a < b; });
}

template <class T, usmrt::If<usmrt::is_number<T>> = 0>
USMRT_INLINE T atomicMax(T* address, usmrt::Same<T> value) {
#ifdef USMRT_WARPS
    if constexpr (usmrt::is_integer<T>) {
        return __atomic_fetch_max(address, value, __ATOMIC_RELAXED);
    }
#endif
    return usmrt::atomic_improve(address, value, [](T a, T b) { return a > b; });
}

template <class T, usmrt::If<usmrt::is_number<T>> = 0>
USMRT_ATOMIC T atomicExch(T* address, usmrt::Same<T> value) {
    USMRT_CHECK_ACCESS(address, sizeof(T), atomic_write);
    T old;
    __atomic_exchange(address, &value, &old, __ATOMIC_RELAXED);
    return old;
}

template <class T, usmrt::If<usmrt::is_number<T>> = 0>
USMRT_ATOMIC T atomicCAS(T* address, usmrt::Same<T> expected, usmrt::Same<T> value) {
    USMRT_CHECK_ACCESS(address, sizeof(T), atomic_write);
    __atomic_compare_exchange(address, &expected, &value, false, __ATOMIC_RELAXED,
                              __ATOMIC_RELAXED);
    return expected;
}

template <class T, usmrt::If<usmrt::is_same<T, unsigned>> = 0>
USMRT_INLINE T atomicInc(T* address, usmrt::Same<T> limit) {
    return usmrt::atomic_change(address, [limit](T old) { return old >= limit ? 0 : old + 1; });
}

template <class T, usmrt::If<usmrt::is_same<T, unsigned>> = 0>
USMRT_INLINE T atomicDec(T* address, usmrt::Same<T> limit) {
    return usmrt::atomic_change(
        address, [limit](T old) { return old == 0 || old > limit ? limit : old - 1; });
}

#define USMRT_ATOMIC_ALIAS(alias, name)                    \
    template <class T, class... Values>                    \
    USMRT_INLINE T alias(T* address, Values... values) {   \
        return name(address, values...);                   \
    }
#define USMRT_SCOPED_ATOMICS(name)         \
    USMRT_ATOMIC_ALIAS(name##_block, name) \
    USMRT_ATOMIC_ALIAS(name##_system, name)

USMRT_SCOPED_ATOMICS(atomicAdd)
USMRT_SCOPED_ATOMICS(atomicSub)
USMRT_SCOPED_ATOMICS(atomicAnd)
USMRT_SCOPED_ATOMICS(atomicOr)
USMRT_SCOPED_ATOMICS(atomicXor)
USMRT_SCOPED_ATOMICS(atomicMin)
USMRT_SCOPED_ATOMICS(atomicMax)
USMRT_SCOPED_ATOMICS(atomicExch)
USMRT_SCOPED_ATOMICS(atomicCAS)
USMRT_SCOPED_ATOMICS(atomicInc)
USMRT_SCOPED_ATOMICS(atomicDec)
USMRT_ATOMIC_ALIAS(atomicAddNoRet, atomicAdd)
USMRT_ATOMIC_ALIAS(safeAtomicAdd, atomicAdd)
USMRT_ATOMIC_ALIAS(safeAtomicMin, atomicMin)
USMRT_ATOMIC_ALIAS(safeAtomicMax, atomicMax)
USMRT_ATOMIC_ALIAS(unsafeAtomicAdd, atomicAdd)
USMRT_ATOMIC_ALIAS(unsafeAtomicMin, atomicMin)
USMRT_ATOMIC_ALIAS(unsafeAtomicMax, atomicMax)
#undef USMRT_SCOPED_ATOMICS
#undef USMRT_ATOMIC_ALIAS

// Clang's builtins with an explicit order and scope. The scope is dropped.
#ifndef __HIP_MEMORY_SCOPE_SYSTEM
#define __HIP_MEMORY_SCOPE_SINGLETHREAD 1
#define __HIP_MEMORY_SCOPE_WAVEFRONT 2
#define __HIP_MEMORY_SCOPE_WORKGROUP 3
#define __HIP_MEMORY_SCOPE_AGENT 4
#define __HIP_MEMORY_SCOPE_SYSTEM 5
#endif

namespace usmrt {

// Puts the fences that `order` asks for around a relaxed operation.
template <class Operation>
USMRT_INLINE auto ordered(int order, Operation operation) {
    __atomic_thread_fence(order);
    auto result = operation();
    __atomic_thread_fence(order);
    return result;
}

template <class T>
USMRT_ATOMIC T atomic_read(const volatile T* address) {
    USMRT_CHECK_ACCESS(address, sizeof(T), atomic_read);
    T value;
    __atomic_load(address, &value, __ATOMIC_RELAXED);
    return value;
}

template <class T>
USMRT_INLINE bool atomic_replace(T* address, T* expected, Same<T> value) {
    T wanted = *expected;
    *expected = atomicCAS(address, wanted, value);
    return __builtin_memcmp(expected, &wanted, sizeof(T)) == 0;
}

}  // namespace usmrt

// Clang reserves the builtins' names, so they are macros for these.
template <class T>
USMRT_INLINE T usmrt_atomic_load(const volatile T* address, int order, int) {
    return usmrt::ordered(order, [=] { return usmrt::atomic_read(address); });
}

template <class T>
USMRT_INLINE bool usmrt_atomic_replace(T* address, T* expected, usmrt::Same<T> value, int order,
                                       int, int) {
    return usmrt::ordered(order, [=] { return usmrt::atomic_replace(address, expected, value); });
}

#define USMRT_ORDERED(name, relaxed)                                              \
    template <class T>                                                            \
    USMRT_INLINE T name(T* address, usmrt::Same<T> value, int order, int) {       \
        return usmrt::ordered(order, [=] { return relaxed(address, value); });    \
    }
USMRT_ORDERED(usmrt_atomic_exchange, atomicExch)
USMRT_ORDERED(usmrt_atomic_add, atomicAdd)
USMRT_ORDERED(usmrt_atomic_sub, atomicSub)
USMRT_ORDERED(usmrt_atomic_and, atomicAnd)
USMRT_ORDERED(usmrt_atomic_or, atomicOr)
USMRT_ORDERED(usmrt_atomic_xor, atomicXor)
USMRT_ORDERED(usmrt_atomic_min, atomicMin)
USMRT_ORDERED(usmrt_atomic_max, atomicMax)
#undef USMRT_ORDERED

#define __hip_atomic_load usmrt_atomic_load
#define __hip_atomic_store(...) (void)usmrt_atomic_exchange(__VA_ARGS__)
#define __hip_atomic_exchange usmrt_atomic_exchange
#define __hip_atomic_fetch_add usmrt_atomic_add
#define __hip_atomic_fetch_sub usmrt_atomic_sub
#define __hip_atomic_fetch_and usmrt_atomic_and
#define __hip_atomic_fetch_or usmrt_atomic_or
#define __hip_atomic_fetch_xor usmrt_atomic_xor
#define __hip_atomic_fetch_min usmrt_atomic_min
#define __hip_atomic_fetch_max usmrt_atomic_max
#define __hip_atomic_compare_exchange_strong usmrt_atomic_replace
#define __hip_atomic_compare_exchange_weak usmrt_atomic_replace
