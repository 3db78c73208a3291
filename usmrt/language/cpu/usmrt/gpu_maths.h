// The maths functions that GPUs have and C lacks. They are templates, so that a program's own, or
// those of a newer C library, are preferred.
#pragma once

#include "maths.h"

// The fast approximations are the exact functions here. These are macros because the C library's
// headers declare the same names.
#define __cosf cosf
#define __exp10f exp10f
#define __expf expf
#define __log10f log10f
#define __log2f log2f
#define __logf logf
#define __powf powf
#define __sincosf sincosf
#define __sinf sinf
#define __tanf tanf
#define __tanhf tanhf

USMRT_INLINE float __fdividef(float a, float b) {
    return a / b;
}

template <class = void>
USMRT_INLINE float fdividef(float a, float b) {
    return a / b;
}

USMRT_INLINE float __saturatef(float x) {
    return x > 0 ? (x < 1 ? x : 1) : 0;
}

namespace usmrt {

// sin(pi x), or the cosine after one more quarter turn. The argument is reduced exactly.
inline double sine_of_half_turns(double x, int extra_quarters) {
    double within_turn = fmod(x, 2);
    double quarters = rint(2 * within_turn);
    double angle = M_PI * (within_turn - quarters / 2);
    int quadrant = quarters == quarters ? (int(quarters) + extra_quarters) & 3 : 0;
    double value = quadrant & 1 ? cos(angle) : sin(angle);
    return quadrant & 2 ? 0 - value : value;
}

// exp(x^2) erfc(x)
inline double scaled_erfc(double x) {
    if (x < 10) {
        double square = x * x;
        return exp(square) * erfc(x) * (square < 1000 ? 1 + fma(x, x, -square) : 1);
    }
    double fraction = x;  // Laplace's continued fraction
    for (int term = 20; term > 0; --term) {
        fraction = x + 0.5 * term / fraction;
    }
    return 0.5 * M_2_SQRTPI / fraction;
}

// Newton's method on log(erfc(x)), which is concave, for 0 < y <= 1/2.
inline double inverse_erfc_tail(double y) {
    double x = sqrt(-log(y));
    for (int step = 0; step < 7; ++step) {
        double scaled = scaled_erfc(x);
        x += (log(scaled) - x * x - log(y)) * scaled / M_2_SQRTPI;
    }
    return x;
}

inline double inverse_erf(double y) {
    double rest = 1 - fabs(y);
    if (!(rest > 0.5)) {
        return copysign(rest == 0 ? HUGE_VAL : inverse_erfc_tail(rest), y);
    }
    double x = y / M_2_SQRTPI;
    for (int step = 0; step < 5; ++step) {
        x -= (erf(x) - y) * exp(x * x) / M_2_SQRTPI;
    }
    return x;
}

inline double inverse_erfc(double y) {
    return y > 0 && y < 0.5 ? inverse_erfc_tail(y) : inverse_erf(1 - y);
}

}  // namespace usmrt

// Defines `name` for double and for float, and `name`f. The parameters have the type T.
#define USMRT_GPU_FUNCTION(name, parameters, ...)                                    \
    template <class Unused = void, class T = usmrt::If<usmrt::is_same<Unused, void>, float>> \
    USMRT_INLINE T name##f parameters {                                              \
        return __VA_ARGS__;                                                          \
    }                                                                                \
    template <class First, class... Rest, usmrt::If<usmrt::is_number<First>> = 0>    \
    USMRT_INLINE auto name(First first, Rest... rest) {                              \
        if constexpr (usmrt::is_same<First, float>) {                                \
            return name##f<void, float>(first, rest...);                             \
        } else {                                                                     \
            return name##f<void, double>(first, rest...);                            \
        }                                                                            \
    }
#define USMRT_REAL usmrt::Same<T>

USMRT_GPU_FUNCTION(rsqrt, (USMRT_REAL x), 1 / sqrt(x))
USMRT_GPU_FUNCTION(rcbrt, (USMRT_REAL x), 1 / cbrt(x))
USMRT_GPU_FUNCTION(sinpi, (USMRT_REAL x), usmrt::sine_of_half_turns(x, 0))
USMRT_GPU_FUNCTION(cospi, (USMRT_REAL x), usmrt::sine_of_half_turns(x, 1))
USMRT_GPU_FUNCTION(erfcx, (USMRT_REAL x), usmrt::scaled_erfc(x))
USMRT_GPU_FUNCTION(erfinv, (USMRT_REAL x), usmrt::inverse_erf(x))
USMRT_GPU_FUNCTION(erfcinv, (USMRT_REAL x), usmrt::inverse_erfc(x))
USMRT_GPU_FUNCTION(normcdf, (USMRT_REAL x), 0.5 * erfc(-M_SQRT1_2 * x))
USMRT_GPU_FUNCTION(normcdfinv, (USMRT_REAL x), -M_SQRT2 * usmrt::inverse_erfc(2.0 * x))
USMRT_GPU_FUNCTION(rhypot, (USMRT_REAL x, USMRT_REAL y), 1 / hypot(x, y))
USMRT_GPU_FUNCTION(norm3d, (USMRT_REAL x, USMRT_REAL y, USMRT_REAL z), hypot(hypot(x, y), z))
USMRT_GPU_FUNCTION(rnorm3d, (USMRT_REAL x, USMRT_REAL y, USMRT_REAL z), 1 / norm3d(x, y, z))
USMRT_GPU_FUNCTION(norm4d, (USMRT_REAL x, USMRT_REAL y, USMRT_REAL z, USMRT_REAL w),
                   hypot(hypot(x, y), hypot(z, w)))
USMRT_GPU_FUNCTION(rnorm4d, (USMRT_REAL x, USMRT_REAL y, USMRT_REAL z, USMRT_REAL w),
                   1 / norm4d(x, y, z, w))
#undef USMRT_REAL
#undef USMRT_GPU_FUNCTION

template <class T>
USMRT_INLINE void sincospi(usmrt::Same<T> x, T* sine, T* cosine) {
    *sine = sinpi(x);
    *cosine = cospi(x);
}

template <class = void>
USMRT_INLINE void sincospif(float x, float* sine, float* cosine) {
    sincospi(x, sine, cosine);
}
