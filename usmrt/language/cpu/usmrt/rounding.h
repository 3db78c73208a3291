// Arithmetic and conversions that name their rounding, and casts that keep the bits.
#pragma once

#include "maths.h"

namespace usmrt {

// As the C library's FE_ constants.
#if defined(__x86_64__)
enum Rounding { rn = 0, rd = 0x400, ru = 0x800, rz = 0xc00 };
#elif defined(__aarch64__)
enum Rounding { rn = 0, ru = 0x400000, rd = 0x800000, rz = 0xc00000 };
#else
#error "the CPU device runs on x86-64 and AArch64"
#endif

namespace libc {
int set_rounding(int) __asm__("fesetround");
}

// The compiler cannot see through this, so it fuses no operations across it, and moves none
// across a change of the rounding mode.
template <class T>
USMRT_INLINE T opaque(T value) {
    if constexpr (is_floating<T>) {
#if defined(__x86_64__)
        __asm__ volatile("" : "+x"(value));
#else
        __asm__ volatile("" : "+w"(value));
#endif
    } else {
        __asm__ volatile("" : "+r"(value));
    }
    return value;
}

template <Rounding Mode, class Operation, class... Operands>
USMRT_INLINE auto rounded(Operation operation, Operands... operands) {
    if constexpr (Mode != rn) {
        libc::set_rounding(Mode);
    }
    auto result = opaque(operation(opaque(operands)...));
    if constexpr (Mode != rn) {
        libc::set_rounding(rn);
    }
    return result;
}

// Out of range it gives the nearest integer, and for NaN 0, where a cast would be undefined.
template <class Integer, Rounding Mode, class T>
USMRT_INLINE Integer to_integer(T x) {
    constexpr bool is_signed = Integer(-1) < 0;
    constexpr Integer highest = ~0ull >> (64 - 8 * sizeof(Integer) + is_signed);
    constexpr Integer lowest = ~highest;
    T whole = Mode == rn ? rint(x) : Mode == rd ? floor(x) : Mode == ru ? ceil(x) : x;
    if (whole != whole) {
        return 0;
    }
    return whole >= T(highest) ? highest : whole <= T(lowest) ? lowest : Integer(whole);
}

}  // namespace usmrt

// Templates throughout: there are many, and a program pays only for those that it uses.
#define USMRT_EACH_ROUNDING(define, ...) \
    define(rn, __VA_ARGS__) define(rz, __VA_ARGS__) define(ru, __VA_ARGS__) define(rd, __VA_ARGS__)
#define USMRT_LIST(...) __VA_ARGS__

#define USMRT_ROUNDED(mode, name, From, parameters, arguments, ...)                            \
    template <class Unused = void, class T = usmrt::If<usmrt::is_same<Unused, void>, From>>    \
    USMRT_INLINE auto name##_##mode parameters {                                               \
        return usmrt::rounded<usmrt::mode>([] parameters { return __VA_ARGS__; },              \
                                           USMRT_LIST arguments);                              \
    }
#define USMRT_ROUNDED_1(name, From, ...) \
    USMRT_EACH_ROUNDING(USMRT_ROUNDED, name, From, (usmrt::Same<T> a), (a), __VA_ARGS__)
#define USMRT_ROUNDED_2(name, From, ...)                                                   \
    USMRT_EACH_ROUNDING(USMRT_ROUNDED, name, From, (usmrt::Same<T> a, usmrt::Same<T> b), \
                        (a, b), __VA_ARGS__)
#define USMRT_ROUNDED_3(name, From, ...)                                                   \
    USMRT_EACH_ROUNDING(USMRT_ROUNDED, name, From,                                         \
                        (usmrt::Same<T> a, usmrt::Same<T> b, usmrt::Same<T> c), (a, b, c), \
                        __VA_ARGS__)
#define USMRT_ARITHMETIC(prefix, From)            \
    USMRT_ROUNDED_2(prefix##add, From, a + b)     \
    USMRT_ROUNDED_2(prefix##sub, From, a - b)     \
    USMRT_ROUNDED_2(prefix##mul, From, a * b)     \
    USMRT_ROUNDED_2(prefix##div, From, a / b)     \
    USMRT_ROUNDED_1(prefix##rcp, From, 1 / a)     \
    USMRT_ROUNDED_1(prefix##sqrt, From, sqrt(a))

USMRT_ARITHMETIC(__f, float)
USMRT_ARITHMETIC(__d, double)
USMRT_ROUNDED_3(__fmaf, float, fma(a, b, c))
USMRT_ROUNDED_3(__fma, double, fma(a, b, c))
USMRT_ROUNDED_1(__double2float, double, float(a))

#define USMRT_TO_INTEGER(mode, name, From, Integer)                    \
    template <class T = Integer>                                       \
    USMRT_INLINE T name##_##mode(From x) {                             \
        return usmrt::to_integer<T, usmrt::mode>(x);                   \
    }
#define USMRT_CONVERSIONS(name, Integer)                                       \
    USMRT_ROUNDED_1(__##name##2float, Integer, float(a))                       \
    USMRT_ROUNDED_1(__##name##2double, Integer, double(a))                     \
    USMRT_EACH_ROUNDING(USMRT_TO_INTEGER, __float2##name, float, Integer)      \
    USMRT_EACH_ROUNDING(USMRT_TO_INTEGER, __double2##name, double, Integer)

USMRT_CONVERSIONS(int, int)
USMRT_CONVERSIONS(uint, unsigned)
USMRT_CONVERSIONS(ll, long long)
USMRT_CONVERSIONS(ull, unsigned long long)

USMRT_INLINE float __frsqrt_rn(float x) {
    return 1 / sqrt(double(x));
}

#define USMRT_BIT_CAST(name, To, From)     \
    USMRT_INLINE To name(From x) {         \
        return usmrt::bit_cast<To>(x);     \
    }
USMRT_BIT_CAST(__float_as_int, int, float)
USMRT_BIT_CAST(__float_as_uint, unsigned, float)
USMRT_BIT_CAST(__int_as_float, float, int)
USMRT_BIT_CAST(__uint_as_float, float, unsigned)
USMRT_BIT_CAST(__double_as_longlong, long long, double)
USMRT_BIT_CAST(__longlong_as_double, double, long long)

USMRT_INLINE int __double2hiint(double x) {
    return __double_as_longlong(x) >> 32;
}

USMRT_INLINE int __double2loint(double x) {
    return int(__double_as_longlong(x));
}

USMRT_INLINE double __hiloint2double(int high, int low) {
    return __longlong_as_double(uint64_t(high) << 32 | unsigned(low));
}
