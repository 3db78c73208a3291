// Intrinsics that AMD's headers get wrong, under macros since hiprtc has defined them already.
#pragma once

#define USMRT_CORRECTED __device__ inline __attribute__((always_inline))

// AMD's lose the carry of the sum, or give a truth value.
USMRT_CORRECTED int usmrt_hadd(int a, int b) { return ((long long)a + b) >> 1; }
USMRT_CORRECTED __half usmrt_hadd(__half a, __half b) { return __hadd(a, b); }
USMRT_CORRECTED int usmrt_rhadd(int a, int b) { return ((long long)a + b + 1) >> 1; }
USMRT_CORRECTED unsigned usmrt_uhadd(unsigned a, unsigned b) { return (0ull + a + b) >> 1; }
USMRT_CORRECTED unsigned usmrt_urhadd(unsigned a, unsigned b) { return (1ull + a + b) >> 1; }
USMRT_CORRECTED unsigned usmrt_sad(int a, int b, unsigned sum) {
    return sum + (a > b ? (unsigned)a - b : (unsigned)b - a);
}
#define __hadd usmrt_hadd
#define __rhadd usmrt_rhadd
#define __uhadd usmrt_uhadd
#define __urhadd usmrt_urhadd
#define __sad usmrt_sad

// Some builds of ROCm 5, such as Debian's, define malloc and free as traps.
#if HIP_VERSION_MAJOR < 6
extern "C" __device__ unsigned long long __ockl_dm_alloc(unsigned long long size);
extern "C" __device__ void __ockl_dm_dealloc(unsigned long long address);
USMRT_CORRECTED void* usmrt_malloc(size_t size) { return (void*)__ockl_dm_alloc(size); }
USMRT_CORRECTED void usmrt_free(void* address) { __ockl_dm_dealloc((unsigned long long)address); }
#define malloc usmrt_malloc
#define free usmrt_free
#endif

// AMD's conversions to integers are casts, which are undefined out of range, and from a half they
// always round towards zero. These give the nearest integer in range, and 0 for a NaN.
template <class Integer, class Real> USMRT_CORRECTED Integer usmrt_saturated(Real whole) {
    constexpr bool is_signed = Integer(-1) < 0;
    constexpr Integer highest = ~0ull >> (64 - 8 * sizeof(Integer) + is_signed), lowest = ~highest;
    if (whole != whole) return 0;
    return whole >= Real(highest) ? highest : whole <= Real(lowest) ? lowest : Integer(whole);
}

// They are templates only so that those which a program does not use cost it no time.
#define USMRT_TO_INTEGER(name, Integer, Real, Wide, round)                                         \
    template <class Result = Integer> USMRT_CORRECTED Result usmrt_##name(Real x) {                \
        return usmrt_saturated<Result>(round(Wide(x)));                                            \
    }
#define USMRT_EACH_ROUNDING(name, Integer, Real, Wide)                                             \
    USMRT_TO_INTEGER(name##_rn, Integer, Real, Wide, __builtin_elementwise_roundeven)              \
    USMRT_TO_INTEGER(name##_rd, Integer, Real, Wide, __builtin_elementwise_floor)                  \
    USMRT_TO_INTEGER(name##_ru, Integer, Real, Wide, __builtin_elementwise_ceil)                   \
    USMRT_TO_INTEGER(name##_rz, Integer, Real, Wide, __builtin_elementwise_trunc)

// AMD's conversions from integers to a half always round to the nearest. Rounding twice in one
// direction is the same as rounding once.
#define USMRT_TO_HALF(name, Integer, mode)                                                         \
    template <class = void> USMRT_CORRECTED __half usmrt_##name##2half_##mode(Integer x) {         \
        return __float2half_##mode(x > 0 ? __ull2float_##mode(x) : __ll2float_##mode(x));          \
    }

#define USMRT_WITH_HALVES(name, Integer)                                                           \
    USMRT_EACH_ROUNDING(half2##name, Integer, __half, float)                                       \
    USMRT_TO_HALF(name, Integer, rd)                                                               \
    USMRT_TO_HALF(name, Integer, ru)                                                               \
    USMRT_TO_HALF(name, Integer, rz)
#define USMRT_WITH_EVERY_REAL(name, Integer)                                                       \
    USMRT_WITH_HALVES(name, Integer)                                                               \
    USMRT_EACH_ROUNDING(float2##name, Integer, float, float)                                       \
    USMRT_EACH_ROUNDING(double2##name, Integer, double, double)

USMRT_WITH_HALVES(short, short)
USMRT_WITH_HALVES(ushort, unsigned short)
USMRT_WITH_EVERY_REAL(int, int)
USMRT_WITH_EVERY_REAL(uint, unsigned)
USMRT_WITH_EVERY_REAL(ll, long long)
USMRT_WITH_EVERY_REAL(ull, unsigned long long)

#undef USMRT_CORRECTED
#undef USMRT_TO_INTEGER
#undef USMRT_EACH_ROUNDING
#undef USMRT_TO_HALF
#undef USMRT_WITH_HALVES
#undef USMRT_WITH_EVERY_REAL

#define __float2int_rn usmrt_float2int_rn
#define __float2int_rd usmrt_float2int_rd
#define __float2int_ru usmrt_float2int_ru
#define __float2int_rz usmrt_float2int_rz
#define __float2uint_rn usmrt_float2uint_rn
#define __float2uint_rd usmrt_float2uint_rd
#define __float2uint_ru usmrt_float2uint_ru
#define __float2uint_rz usmrt_float2uint_rz
#define __float2ll_rn usmrt_float2ll_rn
#define __float2ll_rd usmrt_float2ll_rd
#define __float2ll_ru usmrt_float2ll_ru
#define __float2ll_rz usmrt_float2ll_rz
#define __float2ull_rn usmrt_float2ull_rn
#define __float2ull_rd usmrt_float2ull_rd
#define __float2ull_ru usmrt_float2ull_ru
#define __float2ull_rz usmrt_float2ull_rz
#define __double2int_rn usmrt_double2int_rn
#define __double2int_rd usmrt_double2int_rd
#define __double2int_ru usmrt_double2int_ru
#define __double2int_rz usmrt_double2int_rz
#define __double2uint_rn usmrt_double2uint_rn
#define __double2uint_rd usmrt_double2uint_rd
#define __double2uint_ru usmrt_double2uint_ru
#define __double2uint_rz usmrt_double2uint_rz
#define __double2ll_rn usmrt_double2ll_rn
#define __double2ll_rd usmrt_double2ll_rd
#define __double2ll_ru usmrt_double2ll_ru
#define __double2ll_rz usmrt_double2ll_rz
#define __double2ull_rn usmrt_double2ull_rn
#define __double2ull_rd usmrt_double2ull_rd
#define __double2ull_ru usmrt_double2ull_ru
#define __double2ull_rz usmrt_double2ull_rz
#define __half2int_rn usmrt_half2int_rn
#define __half2int_rd usmrt_half2int_rd
#define __half2int_ru usmrt_half2int_ru
#define __half2int_rz usmrt_half2int_rz
#define __half2uint_rn usmrt_half2uint_rn
#define __half2uint_rd usmrt_half2uint_rd
#define __half2uint_ru usmrt_half2uint_ru
#define __half2uint_rz usmrt_half2uint_rz
#define __half2ll_rn usmrt_half2ll_rn
#define __half2ll_rd usmrt_half2ll_rd
#define __half2ll_ru usmrt_half2ll_ru
#define __half2ll_rz usmrt_half2ll_rz
#define __half2ull_rn usmrt_half2ull_rn
#define __half2ull_rd usmrt_half2ull_rd
#define __half2ull_ru usmrt_half2ull_ru
#define __half2ull_rz usmrt_half2ull_rz
#define __half2short_rn usmrt_half2short_rn
#define __half2short_rd usmrt_half2short_rd
#define __half2short_ru usmrt_half2short_ru
#define __half2short_rz usmrt_half2short_rz
#define __half2ushort_rn usmrt_half2ushort_rn
#define __half2ushort_rd usmrt_half2ushort_rd
#define __half2ushort_ru usmrt_half2ushort_ru
#define __half2ushort_rz usmrt_half2ushort_rz
#define __int2half_rd usmrt_int2half_rd
#define __int2half_ru usmrt_int2half_ru
#define __int2half_rz usmrt_int2half_rz
#define __uint2half_rd usmrt_uint2half_rd
#define __uint2half_ru usmrt_uint2half_ru
#define __uint2half_rz usmrt_uint2half_rz
#define __ll2half_rd usmrt_ll2half_rd
#define __ll2half_ru usmrt_ll2half_ru
#define __ll2half_rz usmrt_ll2half_rz
#define __ull2half_rd usmrt_ull2half_rd
#define __ull2half_ru usmrt_ull2half_ru
#define __ull2half_rz usmrt_ull2half_rz
#define __short2half_rd usmrt_short2half_rd
#define __short2half_ru usmrt_short2half_ru
#define __short2half_rz usmrt_short2half_rz
#define __ushort2half_rd usmrt_ushort2half_rd
#define __ushort2half_ru usmrt_ushort2half_ru
#define __ushort2half_rz usmrt_ushort2half_rz
