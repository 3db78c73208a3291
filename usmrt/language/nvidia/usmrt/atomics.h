// The atomics that HIP has and CUDA lacks. They are templates, so that a program that brings its
// own, as CUDA code often does, still compiles.
#pragma once

namespace usmrt_atomic {

template <class T> struct same { using type = T; };
template <class T> using Same = typename same<T>::type;

// The unsigned integer in which the hardware handles a T.
template <int Size> struct word;
template <> struct word<4> : same<unsigned> {};
template <> struct word<8> : same<unsigned long long> {};
template <class T> using Word = typename word<sizeof(T)>::type;

template <class To, class From> __device__ __forceinline__ To bit_cast(From value) {
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}

template <bool IsSystemWide, class T>
__device__ __forceinline__ T compare_and_swap(T* address, T expected, T desired) {
    auto* target = (Word<T>*)address;
    auto from = bit_cast<Word<T>>(expected), to = bit_cast<Word<T>>(desired);
    auto old = IsSystemWide ? atomicCAS_system(target, from, to) : atomicCAS(target, from, to);
    return bit_cast<T>(old);
}

template <class T> __device__ __forceinline__ bool same_bits(T a, T b) {
    return bit_cast<Word<T>>(a) == bit_cast<Word<T>>(b);
}

template <bool IsSystemWide, class T, class Change>
__device__ __forceinline__ T update(T* address, Change change) {
    T old = *(volatile T*)address, assumed;
    do {
        assumed = old;
        old = compare_and_swap<IsSystemWide>(address, assumed, change(assumed));
    } while (!same_bits(old, assumed));
    return old;
}

template <class T> constexpr bool is_integer = T(1) / T(2) == T(0);

}  // namespace usmrt_atomic

// `on_word` says whether the hardware's operation on an unsigned integer gives T's result.
#define USMRT_ATOMIC(name, is_system_wide, on_word, result)                                        \
    template <class T, class Word = usmrt_atomic::Word<T>>                                         \
    __device__ __forceinline__ T name(T* address, usmrt_atomic::Same<T> value) {                   \
        if constexpr (on_word) {                                                                   \
            Word old = name((Word*)address, usmrt_atomic::bit_cast<Word>(value));                  \
            return usmrt_atomic::bit_cast<T>(old);                                                 \
        } else {                                                                                   \
            return usmrt_atomic::update<is_system_wide>(address, [=](T old) { return result; });   \
        }                                                                                          \
    }

#define USMRT_ATOMICS(scope, is_system_wide)                                                       \
    USMRT_ATOMIC(atomicAdd##scope, is_system_wide, usmrt_atomic::is_integer<T>, old + value)       \
    USMRT_ATOMIC(atomicAnd##scope, is_system_wide, usmrt_atomic::is_integer<T>, old & value)       \
    USMRT_ATOMIC(atomicOr##scope, is_system_wide, usmrt_atomic::is_integer<T>, old | value)        \
    USMRT_ATOMIC(atomicXor##scope, is_system_wide, usmrt_atomic::is_integer<T>, old ^ value)       \
    USMRT_ATOMIC(atomicExch##scope, is_system_wide, sizeof(T) > 0, value)                          \
    USMRT_ATOMIC(atomicMin##scope, is_system_wide, T(-1) > T(1), value < old ? value : old)        \
    USMRT_ATOMIC(atomicMax##scope, is_system_wide, T(-1) > T(1), value > old ? value : old)        \
    template <class T>                                                                             \
    __device__ __forceinline__ T atomicSub##scope(T* address, usmrt_atomic::Same<T> value) {       \
        return atomicAdd##scope(address, T(0) - value);                                            \
    }                                                                                              \
    template <class T, class = usmrt_atomic::Word<T>>                                              \
    __device__ __forceinline__ T atomicCAS##scope(T* address, usmrt_atomic::Same<T> expected,      \
                                                  usmrt_atomic::Same<T> desired) {                 \
        return usmrt_atomic::compare_and_swap<is_system_wide>(address, expected, desired);         \
    }
USMRT_ATOMICS(, false)
USMRT_ATOMICS(_system, true)
#undef USMRT_ATOMICS
#undef USMRT_ATOMIC

#define unsafeAtomicAdd atomicAdd
#define safeAtomicAdd atomicAdd

// clang's scoped builtins, for 4 and 8 bytes. An order other than relaxed is made with fences.

#ifndef __ATOMIC_RELAXED
#define __ATOMIC_RELAXED 0
#define __ATOMIC_CONSUME 1
#define __ATOMIC_ACQUIRE 2
#define __ATOMIC_RELEASE 3
#define __ATOMIC_ACQ_REL 4
#define __ATOMIC_SEQ_CST 5
#endif
#define __HIP_MEMORY_SCOPE_SINGLETHREAD 1
#define __HIP_MEMORY_SCOPE_WAVEFRONT 2
#define __HIP_MEMORY_SCOPE_WORKGROUP 3
#define __HIP_MEMORY_SCOPE_AGENT 4
#define __HIP_MEMORY_SCOPE_SYSTEM 5

namespace usmrt_atomic {

// Fences before and after the statement that it lives in.
struct Ordered {
    int order, scope;
    __device__ __forceinline__ Ordered(int order, int scope) : order(order), scope(scope) {
        if (order >= __ATOMIC_RELEASE) fence();
    }
    __device__ __forceinline__ ~Ordered() {
        if (order != __ATOMIC_RELAXED && order != __ATOMIC_RELEASE) fence();
    }
    __device__ __forceinline__ void fence() const {
        scope == __HIP_MEMORY_SCOPE_SYSTEM ? __threadfence_system() : __threadfence();
    }
};

}  // namespace usmrt_atomic

template <class T> __device__ inline T __hip_atomic_load(const T* address, int order, int scope) {
    usmrt_atomic::Ordered ordered(order, scope);
    return *(const volatile T*)address;
}

template <class T>
__device__ inline void __hip_atomic_store(T* address, usmrt_atomic::Same<T> value, int order,
                                          int scope) {
    usmrt_atomic::Ordered ordered(order, scope);
    *(volatile T*)address = value;
}

#define USMRT_SCOPED(name, operation)                                                              \
    template <class T>                                                                             \
    __device__ inline T name(T* address, usmrt_atomic::Same<T> value, int order, int scope) {      \
        usmrt_atomic::Ordered ordered(order, scope);                                               \
        if (scope == __HIP_MEMORY_SCOPE_SYSTEM) return operation##_system(address, value);         \
        return operation(address, value);                                                          \
    }
USMRT_SCOPED(__hip_atomic_exchange, atomicExch)
USMRT_SCOPED(__hip_atomic_fetch_add, atomicAdd)
USMRT_SCOPED(__hip_atomic_fetch_sub, atomicSub)
USMRT_SCOPED(__hip_atomic_fetch_and, atomicAnd)
USMRT_SCOPED(__hip_atomic_fetch_or, atomicOr)
USMRT_SCOPED(__hip_atomic_fetch_xor, atomicXor)
USMRT_SCOPED(__hip_atomic_fetch_min, atomicMin)
USMRT_SCOPED(__hip_atomic_fetch_max, atomicMax)
#undef USMRT_SCOPED

template <class T>
__device__ inline bool __hip_atomic_compare_exchange_strong(T* address, T* expected,
                                                            usmrt_atomic::Same<T> desired,
                                                            int order, int failure, int scope) {
    usmrt_atomic::Ordered ordered(failure == __ATOMIC_RELAXED ? order : __ATOMIC_SEQ_CST, scope);
    T assumed = *expected;
    *expected = scope == __HIP_MEMORY_SCOPE_SYSTEM
                    ? usmrt_atomic::compare_and_swap<true>(address, assumed, desired)
                    : usmrt_atomic::compare_and_swap<false>(address, assumed, desired);
    return usmrt_atomic::same_bits(*expected, assumed);
}
#define __hip_atomic_compare_exchange_weak __hip_atomic_compare_exchange_strong
