// C's maths functions, declared as the system's headers do, with C++'s overloads for float.
// The overloads are templates, so those of <cmath>, if it is included, are preferred.
#pragma once

#include "core.h"

#define INFINITY (__builtin_inff())
#define NAN (__builtin_nanf(""))
#define HUGE_VAL (__builtin_huge_val())
#define HUGE_VALF (__builtin_huge_valf())
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

namespace usmrt {

template <class T>
using IfFloat = If<is_same<T, float>>;

// The compiler would call the C library for fmin and fmax, and so not vectorise the loop.
template <class T>
USMRT_INLINE constexpr T smaller(T a, T b) {
    return (b < a) | (a != a) ? b : a;
}

template <class T>
USMRT_INLINE constexpr T larger(T a, T b) {
    return (b > a) | (a != a) ? b : a;
}

}  // namespace usmrt

// `parameters` and `result` are written in terms of T.
#define USMRT_C_FUNCTION(result, name, parameters, arguments) \
    namespace usmrt::of_double {                              \
    using T = double;                                         \
    using name##_type = result parameters noexcept;           \
    }                                                         \
    namespace usmrt::of_float {                               \
    using T = float;                                          \
    using name##_type = result parameters noexcept;           \
    }                                                         \
    extern "C" usmrt::of_double::name##_type name;            \
    extern "C" usmrt::of_float::name##_type name##f;          \
    template <class T, usmrt::IfFloat<T> = 0>                 \
    USMRT_INLINE result name parameters {                     \
        return name##f arguments;                             \
    }
#define USMRT_UNARY(name) USMRT_C_FUNCTION(T, name, (T x), (x))
#define USMRT_BINARY(name) USMRT_C_FUNCTION(T, name, (T x, T y), (x, y))

USMRT_UNARY(acos)
USMRT_UNARY(acosh)
USMRT_UNARY(asin)
USMRT_UNARY(asinh)
USMRT_UNARY(atan)
USMRT_UNARY(atanh)
USMRT_UNARY(cbrt)
USMRT_UNARY(ceil)
USMRT_UNARY(cos)
USMRT_UNARY(cosh)
USMRT_UNARY(erf)
USMRT_UNARY(erfc)
USMRT_UNARY(exp)
USMRT_UNARY(exp10)
USMRT_UNARY(exp2)
USMRT_UNARY(expm1)
USMRT_UNARY(fabs)
USMRT_UNARY(floor)
USMRT_UNARY(lgamma)
USMRT_UNARY(log)
USMRT_UNARY(log10)
USMRT_UNARY(log1p)
USMRT_UNARY(log2)
USMRT_UNARY(logb)
USMRT_UNARY(nearbyint)
USMRT_UNARY(rint)
USMRT_UNARY(round)
USMRT_UNARY(sin)
USMRT_UNARY(sinh)
USMRT_UNARY(sqrt)
USMRT_UNARY(tan)
USMRT_UNARY(tanh)
USMRT_UNARY(tgamma)
USMRT_UNARY(trunc)
USMRT_BINARY(atan2)
USMRT_BINARY(copysign)
USMRT_BINARY(fdim)
USMRT_BINARY(fmax)
USMRT_BINARY(fmin)
USMRT_BINARY(fmod)
USMRT_BINARY(hypot)
USMRT_BINARY(nextafter)
USMRT_BINARY(pow)
USMRT_BINARY(remainder)
USMRT_C_FUNCTION(T, fma, (T x, T y, T z), (x, y, z))
USMRT_C_FUNCTION(T, frexp, (T x, int* exponent), (x, exponent))
USMRT_C_FUNCTION(T, ldexp, (T x, int exponent), (x, exponent))
USMRT_C_FUNCTION(T, scalbn, (T x, int exponent), (x, exponent))
USMRT_C_FUNCTION(T, scalbln, (T x, long exponent), (x, exponent))
USMRT_C_FUNCTION(T, modf, (T x, T* whole), (x, whole))
USMRT_C_FUNCTION(T, remquo, (T x, T y, int* quotient), (x, y, quotient))
USMRT_C_FUNCTION(int, ilogb, (T x), (x))
USMRT_C_FUNCTION(long, lrint, (T x), (x))
USMRT_C_FUNCTION(long, lround, (T x), (x))
USMRT_C_FUNCTION(long long, llrint, (T x), (x))
USMRT_C_FUNCTION(long long, llround, (T x), (x))
USMRT_C_FUNCTION(void, sincos, (T x, T* sine, T* cosine), (x, sine, cosine))
#undef USMRT_BINARY
#undef USMRT_UNARY
#undef USMRT_C_FUNCTION

extern "C" {

int abs(int) noexcept;
long labs(long) noexcept;
long long llabs(long long) noexcept;
double nan(const char*) noexcept;
float nanf(const char*) noexcept;

// Bessel functions. The double forms of j0, j1, y0 and y1 need <math.h>: programs use those names.
float j0f(float) noexcept;
float j1f(float) noexcept;
float jnf(int, float) noexcept;
float y0f(float) noexcept;
float y1f(float) noexcept;
float ynf(int, float) noexcept;

#define USMRT_REPLACES_LIBC extern inline __attribute__((always_inline, gnu_inline))

USMRT_REPLACES_LIBC float fminf(float a, float b) noexcept {
    return usmrt::smaller(a, b);
}

USMRT_REPLACES_LIBC float fmaxf(float a, float b) noexcept {
    return usmrt::larger(a, b);
}

USMRT_REPLACES_LIBC double fmin(double a, double b) noexcept {
    return usmrt::smaller(a, b);
}

USMRT_REPLACES_LIBC double fmax(double a, double b) noexcept {
    return usmrt::larger(a, b);
}

#undef USMRT_REPLACES_LIBC

}  // extern "C"

template <class T, usmrt::If<usmrt::is_any_of<T, long, long long, float, double>> = 0>
USMRT_INLINE T abs(T x) {
    if constexpr (usmrt::is_floating<T>) {
        return fabs(x);
    } else {
        return x < 0 ? -x : x;
    }
}

#define USMRT_CLASSIFIER(name)                                \
    template <class T, usmrt::If<usmrt::is_floating<T>> = 0>  \
    USMRT_INLINE bool name(T x) {                             \
        return __builtin_##name(x);                           \
    }
USMRT_CLASSIFIER(isnan)
USMRT_CLASSIFIER(isinf)
USMRT_CLASSIFIER(isfinite)
USMRT_CLASSIFIER(signbit)
#undef USMRT_CLASSIFIER

// Arguments of different types are converted as for a + b.
template <class T, class U, usmrt::If<usmrt::is_number<T> && usmrt::is_number<U>> = 0>
USMRT_INLINE constexpr auto min(T a, U b) {
    return usmrt::smaller<decltype(a + b)>(a, b);
}

template <class T, class U, usmrt::If<usmrt::is_number<T> && usmrt::is_number<U>> = 0>
USMRT_INLINE constexpr auto max(T a, U b) {
    return usmrt::larger<decltype(a + b)>(a, b);
}
