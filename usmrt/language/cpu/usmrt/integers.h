// Integer intrinsics, and loads and stores with cache hints.
#pragma once

#include "vectors.h"

USMRT_INLINE int __popc(unsigned x) {
    return __builtin_popcount(x);
}

USMRT_INLINE int __popcll(unsigned long long x) {
    return __builtin_popcountll(x);
}

USMRT_INLINE int __clz(int x) {
    return x ? __builtin_clz(x) : 32;
}

USMRT_INLINE int __clzll(long long x) {
    return x ? __builtin_clzll(x) : 64;
}

USMRT_INLINE int __ffs(int x) {
    return __builtin_ffs(x);
}

USMRT_INLINE int __ffsll(long long x) {
    return __builtin_ffsll(x);
}

USMRT_INLINE unsigned __brev(unsigned x) {
    x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
    x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
    x = (x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f);
    return __builtin_bswap32(x);
}

USMRT_INLINE unsigned long long __brevll(unsigned long long x) {
    return uint64_t(__brev(x)) << 32 | __brev(x >> 32);
}

USMRT_INLINE unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    uint64_t bytes = uint64_t(high) << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; ++i) {
        result |= unsigned(bytes >> (selector >> 4 * i & 7) * 8 & 0xff) << 8 * i;
    }
    return result;
}

USMRT_INLINE unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
    return (uint64_t(high) << 32 | low) << (shift < 32 ? shift : 32) >> 32;
}

USMRT_INLINE unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
    return (uint64_t(high) << 32 | low) >> (shift < 32 ? shift : 32);
}

USMRT_INLINE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return __funnelshift_lc(low, high, shift & 31);
}

USMRT_INLINE unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return __funnelshift_rc(low, high, shift & 31);
}

USMRT_INLINE unsigned __bitextract_u32(unsigned x, unsigned offset, unsigned width) {
    return x >> (offset & 31) & ((1u << (width & 31)) - 1);
}

USMRT_INLINE uint64_t __bitextract_u64(uint64_t x, unsigned offset, unsigned width) {
    return x >> (offset & 63) & ((uint64_t(1) << (width & 63)) - 1);
}

USMRT_INLINE unsigned __bitinsert_u32(unsigned x, unsigned bits, unsigned offset, unsigned width) {
    unsigned mask = ((1u << (width & 31)) - 1) << (offset & 31);
    return (x & ~mask) | (bits << (offset & 31) & mask);
}

USMRT_INLINE int __mul24(int a, int b) {
    return unsigned(int(unsigned(a) << 8) >> 8) * unsigned(int(unsigned(b) << 8) >> 8);
}

USMRT_INLINE unsigned __umul24(unsigned a, unsigned b) {
    return (a & 0xffffff) * (b & 0xffffff);
}

USMRT_INLINE int __mulhi(int a, int b) {
    return int64_t(a) * b >> 32;
}

USMRT_INLINE unsigned __umulhi(unsigned a, unsigned b) {
    return uint64_t(a) * b >> 32;
}

USMRT_INLINE long long __mul64hi(long long a, long long b) {
    return __int128_t(a) * b >> 64;
}

USMRT_INLINE unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return __uint128_t(a) * b >> 64;
}

USMRT_INLINE int __hadd(int a, int b) {
    return (int64_t(a) + b) >> 1;
}

USMRT_INLINE int __rhadd(int a, int b) {
    return (int64_t(a) + b + 1) >> 1;
}

USMRT_INLINE unsigned __uhadd(unsigned a, unsigned b) {
    return (uint64_t(a) + b) >> 1;
}

USMRT_INLINE unsigned __urhadd(unsigned a, unsigned b) {
    return (uint64_t(a) + b + 1) >> 1;
}

USMRT_INLINE unsigned __sad(int a, int b, unsigned sum) {
    return sum + (a > b ? unsigned(a) - b : unsigned(b) - a);
}

USMRT_INLINE unsigned __usad(unsigned a, unsigned b, unsigned sum) {
    return sum + (a > b ? a - b : b - a);
}

USMRT_INLINE int __dp4a(char4 a, char4 b, int sum) {
    return unsigned(sum) + (a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w);
}

USMRT_INLINE unsigned __dp4a(uchar4 a, uchar4 b, unsigned sum) {
    return sum + (a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w);
}

USMRT_INLINE int __dp4a(int a, int b, int sum) {
    return __dp4a(usmrt::bit_cast<char4>(a), usmrt::bit_cast<char4>(b), sum);
}

USMRT_INLINE unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    return __dp4a(usmrt::bit_cast<uchar4>(a), usmrt::bit_cast<uchar4>(b), sum);
}

#define USMRT_NAMED_MIN_MAX(prefix, T)                         \
    template <class = void>                                    \
    USMRT_INLINE T prefix##min(T a, T b) { return b < a ? b : a; } \
    template <class = void>                                    \
    USMRT_INLINE T prefix##max(T a, T b) { return b > a ? b : a; }
USMRT_NAMED_MIN_MAX(u, unsigned)
USMRT_NAMED_MIN_MAX(ll, long long)
USMRT_NAMED_MIN_MAX(ull, unsigned long long)
#undef USMRT_NAMED_MIN_MAX

#define USMRT_HINTED_LOAD(name)                \
    template <class T>                         \
    USMRT_INLINE T name(const T* address) {    \
        return *address;                       \
    }
#define USMRT_HINTED_STORE(name)                               \
    template <class T>                                         \
    USMRT_INLINE void name(T* address, usmrt::Same<T> value) { \
        *address = value;                                      \
    }
USMRT_HINTED_LOAD(__ldg)
USMRT_HINTED_LOAD(__ldca)
USMRT_HINTED_LOAD(__ldcg)
USMRT_HINTED_LOAD(__ldcs)
USMRT_HINTED_LOAD(__ldlu)
template <class T>
USMRT_INLINE T __ldcv(const T* address) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);  // it must read again
    return *address;
}
USMRT_HINTED_STORE(__stcg)
USMRT_HINTED_STORE(__stcs)
USMRT_HINTED_STORE(__stwb)
USMRT_HINTED_STORE(__stwt)
#undef USMRT_HINTED_STORE
#undef USMRT_HINTED_LOAD
