// CUDA's functions that HIP lacks. Templates, so that HIP's own and a program's own are preferred.
#pragma once
#include <usmrt_common/qualifiers.h>

#define __grid_constant__

template <class T> struct usmrt_given { using Type = T; };

template <class = void> USMRT_FUNCTION void __trap() { __builtin_trap(); }

template <class = void> USMRT_FUNCTION float __tanhf(float x) { return tanhf(x); }

// One sleep is 64 cycles.
template <class = void> USMRT_FUNCTION void __nanosleep(unsigned nanoseconds) {
    for (unsigned slept = 0; slept < nanoseconds && slept < 1000000; slept += 64) {
        __builtin_amdgcn_s_sleep(1);
    }
}

// These hints change no result. __ldcg and __ldcv, below, must not be served by a stale line.
#define USMRT_LOAD(name)                                                                           \
    template <class T> USMRT_FUNCTION T name(const T* address) { return *address; }
#define USMRT_STORE(name)                                                                          \
    template <class T> USMRT_FUNCTION void name(T* address, typename usmrt_given<T>::Type value) { \
        *address = value;                                                                          \
    }
USMRT_LOAD(__ldg) USMRT_LOAD(__ldca) USMRT_LOAD(__ldcs) USMRT_LOAD(__ldlu)
USMRT_STORE(__stwb) USMRT_STORE(__stcg) USMRT_STORE(__stcs) USMRT_STORE(__stwt)
#undef USMRT_LOAD
#undef USMRT_STORE

template <class T> USMRT_FUNCTION T usmrt_load_past_l1(const T* address) {
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
    return *address;
}
template <class T> USMRT_FUNCTION T __ldcg(const T* address) { return usmrt_load_past_l1(address); }
template <class T> USMRT_FUNCTION T __ldcv(const T* address) { return usmrt_load_past_l1(address); }

#define USMRT_DOT_PRODUCT(Word, Bytes)                                                             \
    template <class = void> USMRT_FUNCTION Word __dp4a(Bytes a, Bytes b, Word sum) {               \
        return unsigned(sum) + (a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w);                    \
    }                                                                                              \
    template <class = void> USMRT_FUNCTION Word __dp4a(Word a, Word b, Word sum) {                 \
        return __dp4a(Bytes(a, a >> 8, a >> 16, a >> 24), Bytes(b, b >> 8, b >> 16, b >> 24), sum); \
    }
USMRT_DOT_PRODUCT(int, char4)
USMRT_DOT_PRODUCT(unsigned, uchar4)
#undef USMRT_DOT_PRODUCT

#define USMRT_EXTREMES(prefix, T)                                                                  \
    template <class = void> USMRT_FUNCTION T prefix##min(T a, T b) { return b < a ? b : a; }       \
    template <class = void> USMRT_FUNCTION T prefix##max(T a, T b) { return a < b ? b : a; }
USMRT_EXTREMES(u, unsigned)
USMRT_EXTREMES(ll, long long)
USMRT_EXTREMES(ull, unsigned long long)
#undef USMRT_EXTREMES

// For two integers of different types, HIP's min and max give a double.
#define USMRT_MIXED(Sum, T, U)                                                                     \
    template <class = void> USMRT_FUNCTION Sum min(T a, U b) { return min((Sum)a, (Sum)b); }       \
    template <class = void> USMRT_FUNCTION Sum max(T a, U b) { return max((Sum)a, (Sum)b); }
#define USMRT_WIDER(T, U) USMRT_MIXED(T, T, U) USMRT_MIXED(T, U, T)
#define USMRT_WIDER_THAN_INT(T) USMRT_WIDER(T, int) USMRT_WIDER(T, unsigned)
USMRT_WIDER(unsigned, int)
USMRT_WIDER_THAN_INT(long)
USMRT_WIDER_THAN_INT(long long)
USMRT_WIDER_THAN_INT(unsigned long)
USMRT_WIDER_THAN_INT(unsigned long long)
USMRT_WIDER(unsigned long, long)
USMRT_WIDER(long long, long)
USMRT_WIDER(unsigned long long, long long)
USMRT_WIDER(unsigned long long, unsigned long)
#undef USMRT_WIDER_THAN_INT
#undef USMRT_WIDER
#undef USMRT_MIXED
