// ROCm's own header does not compile under hiprtc. Arithmetic here is done in float and rounded.
#pragma once
#pragma clang system_header

#ifndef _HIP_INCLUDE_HIP_AMD_DETAIL_HIP_BF16_H_  // some versions of hiprtc have it built in
#include <usmrt_common/bfloat16.h>

#include "hip_fp16.h"

// Renamed, so as not to clash with a hiprtc that has only parts built in.
#define __hip_bfloat16 usmrt_bfloat16
#define __hip_bfloat162 usmrt_bfloat162
#define __hip_bfloat16_raw usmrt_bfloat16_raw
#define __float2bfloat16 usmrt_float_to_bfloat16

struct __hip_bfloat16_raw {
    unsigned short x;
};

struct __hip_bfloat16 {
    using usmrt_single = __hip_bfloat16;
    unsigned short data;

    __hip_bfloat16() = default;
    constexpr __hip_bfloat16(__hip_bfloat16_raw raw) : data(raw.x) {}
    USMRT_FUNCTION __hip_bfloat16(float value) : data(usmrt_round_to_bfloat16(value)) {}
    USMRT_FUNCTION operator float() const { return __uint_as_float(unsigned(data) << 16); }
    USMRT_FUNCTION operator __hip_bfloat16_raw() const { return {data}; }
};

struct alignas(4) __hip_bfloat162 {
    using usmrt_pair = __hip_bfloat162;
    __hip_bfloat16 x, y;

    __hip_bfloat162() = default;
    constexpr __hip_bfloat162(__hip_bfloat16 x, __hip_bfloat16 y) : x(x), y(y) {}
};

// Templates match exactly, so they compete neither with the half types' nor with float's.
#define USMRT_SINGLE template <class S, class = typename S::usmrt_single> USMRT_FUNCTION
#define USMRT_PAIR template <class P, typename P::usmrt_pair* = nullptr> USMRT_FUNCTION
#define USMRT_UNARY(name, paired, ...)                                                             \
    USMRT_SINGLE S name(S a) { return __VA_ARGS__; }                                               \
    USMRT_PAIR P paired(P a) { return {name(a.x), name(a.y)}; }
#define USMRT_BINARY(name, paired, ...)                                                            \
    USMRT_SINGLE S name(S a, S b) { return __VA_ARGS__; }                                          \
    USMRT_PAIR P paired(P a, P b) { return {name(a.x, b.x), name(a.y, b.y)}; }
#define USMRT_ARITHMETIC(name, paired, op)                                                         \
    USMRT_BINARY(name, paired, float(a) op float(b))                                               \
    USMRT_BINARY(name##_sat, paired##_sat, __saturatef(name(a, b)))                                \
    USMRT_SINGLE S operator op(S a, S b) { return name(a, b); }                                    \
    USMRT_PAIR P operator op(P a, P b) { return paired(a, b); }                                    \
    USMRT_SINGLE S& operator op##=(S& a, typename S::usmrt_single b) { return a = a op b; }        \
    USMRT_PAIR P& operator op##=(P& a, P b) { return a = a op b; }
#define USMRT_COMPARISON(name, ...)                                                                \
    USMRT_SINGLE bool __h##name(S a, S b) { return __VA_ARGS__; }                                  \
    USMRT_PAIR P __h##name##2(P a, P b) {                                                          \
        return {float(__h##name(a.x, b.x)), float(__h##name(a.y, b.y))};                           \
    }                                                                                              \
    USMRT_PAIR bool __hb##name##2(P a, P b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }
#define USMRT_ORDER(name, op)                                                                      \
    USMRT_COMPARISON(name, float(a) op float(b) && !__builtin_isunordered(float(a), float(b)))     \
    USMRT_COMPARISON(name##u, float(a) op float(b) || __builtin_isunordered(float(a), float(b)))
#define USMRT_MATHS(name) USMRT_UNARY(h##name, h2##name, name##f(a))

USMRT_ARITHMETIC(__hadd, __hadd2, +)
USMRT_ARITHMETIC(__hsub, __hsub2, -)
USMRT_ARITHMETIC(__hmul, __hmul2, *)
USMRT_ARITHMETIC(__hdiv, __h2div, /)
USMRT_BINARY(__hmin, __hmin2, fminf(a, b))
USMRT_BINARY(__hmax, __hmax2, fmaxf(a, b))
USMRT_BINARY(__hmin_nan, __hmin2_nan, b < a || b != b ? b : a)
USMRT_BINARY(__hmax_nan, __hmax2_nan, b > a || b != b ? b : a)
USMRT_UNARY(__hneg, __hneg2, -float(a))
USMRT_UNARY(__habs, __habs2, fabsf(a))
USMRT_UNARY(hrcp, h2rcp, 1 / float(a))
USMRT_ORDER(eq, ==) USMRT_ORDER(ne, !=) USMRT_ORDER(lt, <)
USMRT_ORDER(le, <=) USMRT_ORDER(gt, >) USMRT_ORDER(ge, >=)
USMRT_MATHS(ceil) USMRT_MATHS(cos) USMRT_MATHS(exp) USMRT_MATHS(exp10) USMRT_MATHS(exp2)
USMRT_MATHS(floor) USMRT_MATHS(log) USMRT_MATHS(log10) USMRT_MATHS(log2) USMRT_MATHS(rint)
USMRT_MATHS(rsqrt) USMRT_MATHS(sin) USMRT_MATHS(sqrt) USMRT_MATHS(tanh) USMRT_MATHS(trunc)

USMRT_SINGLE S operator-(S a) { return __hneg(a); }
USMRT_SINGLE S __hfma(S a, S b, S c) { return fmaf(a, b, c); }
USMRT_SINGLE bool __hisnan(S a) { return __builtin_isnan(float(a)); }
USMRT_SINGLE int __hisinf(S a) { return __builtin_isinf(float(a)) ? (a < 0 ? -1 : 1) : 0; }
USMRT_PAIR P operator-(P a) { return __hneg2(a); }
USMRT_PAIR P __hfma2(P a, P b, P c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }
USMRT_PAIR bool operator==(P a, P b) { return __hbeq2(a, b); }
USMRT_PAIR float __low2float(P a) { return a.x; }
USMRT_PAIR float __high2float(P a) { return a.y; }
USMRT_PAIR P __lowhigh2highlow(P a) { return {a.y, a.x}; }

// Cuts to a float whose last bit says whether anything was lost, so rounding again is exact.
USMRT_FUNCTION __hip_bfloat16 __double2bfloat16(double value) {
    float near = float(value);
    if (double(near) == value || value != value) return near;
    return __uint_as_float((__float_as_uint(near) - (fabs(double(near)) > fabs(value))) | 1);
}
USMRT_FUNCTION __hip_bfloat16 __ushort_as_bfloat16(unsigned short bits) {
    return __hip_bfloat16_raw{bits};
}
USMRT_FUNCTION __hip_bfloat16 __float2bfloat16_rz(float value) {
    return value == value ? __ushort_as_bfloat16(__float_as_uint(value) >> 16)
                          : __hip_bfloat16(value);
}

#define USMRT_CONVERSION(Result, name, parameters, ...)                                            \
    USMRT_FUNCTION Result name parameters { return __VA_ARGS__; }
#define USMRT_S __hip_bfloat16
#define USMRT_P __hip_bfloat162
USMRT_CONVERSION(USMRT_S, __float2bfloat16, (float a), a)
USMRT_CONVERSION(USMRT_S, __float2bfloat16_rn, (float a), a)
USMRT_CONVERSION(USMRT_S, __int2bfloat16_rn, (int a), __double2bfloat16(a))
USMRT_CONVERSION(USMRT_S, __uint2bfloat16_rn, (unsigned a), __double2bfloat16(a))
USMRT_CONVERSION(USMRT_S, __short_as_bfloat16, (short a), __ushort_as_bfloat16(a))
USMRT_CONVERSION(USMRT_S, __low2bfloat16, (USMRT_P a), a.x)
USMRT_CONVERSION(USMRT_S, __high2bfloat16, (USMRT_P a), a.y)
USMRT_CONVERSION(float, __bfloat162float, (USMRT_S a), a)
USMRT_CONVERSION(int, __bfloat162int_rn, (USMRT_S a), __float2int_rn(a))
USMRT_CONVERSION(int, __bfloat162int_rz, (USMRT_S a), __float2int_rz(a))
USMRT_CONVERSION(short, __bfloat16_as_short, (USMRT_S a), a.data)
USMRT_CONVERSION(unsigned short, __bfloat16_as_ushort, (USMRT_S a), a.data)
USMRT_CONVERSION(float2, __bfloat1622float2, (USMRT_P a), make_float2(a.x, a.y))
USMRT_CONVERSION(USMRT_P, make_bfloat162, (USMRT_S a, USMRT_S b), {a, b})
USMRT_CONVERSION(USMRT_P, __halves2bfloat162, (USMRT_S a, USMRT_S b), {a, b})
USMRT_CONVERSION(USMRT_P, __floats2bfloat162_rn, (float a, float b), {a, b})
USMRT_CONVERSION(USMRT_P, __bfloat162bfloat162, (USMRT_S a), {a, a})
USMRT_CONVERSION(USMRT_P, __float2bfloat162_rn, (float a), {a, a})
USMRT_CONVERSION(USMRT_P, __float22bfloat162_rn, (float2 a), {a.x, a.y})
USMRT_CONVERSION(USMRT_P, __low2bfloat162, (USMRT_P a), {a.x, a.x})
USMRT_CONVERSION(USMRT_P, __high2bfloat162, (USMRT_P a), {a.y, a.y})
USMRT_CONVERSION(USMRT_P, __lows2bfloat162, (USMRT_P a, USMRT_P b), {a.x, b.x})
USMRT_CONVERSION(USMRT_P, __highs2bfloat162, (USMRT_P a, USMRT_P b), {a.y, b.y})
#endif
