#pragma once

namespace usmrt_std {

// Integers; the floating-point types follow.
template <class T> struct numeric_limits {
    static_assert(T(1) / T(2) == T(0), "numeric_limits does not know this type");
    static constexpr bool is_specialized = true, is_integer = true, has_infinity = false;
    static constexpr bool is_signed = T(-1) < T(1);
    static constexpr int digits = 8 * sizeof(T) - is_signed;
    static constexpr T max() { return T(~0ULL >> (64 - digits)); }
    static constexpr T min() { return is_signed ? T(~max()) : T(0); }
    static constexpr T lowest() { return min(); }
    static constexpr T epsilon() { return 0; }
    static constexpr T infinity() { return 0; }
    static constexpr T quiet_NaN() { return 0; }
};

// Two members are templates, which may be constexpr even where INFINITY and NAN are not constant.
#define USMRT_FLOATING_LIMITS(T, PREFIX)                                                           \
    template <> struct numeric_limits<T> {                                                         \
        static constexpr bool is_specialized = true, is_integer = false, has_infinity = true;      \
        static constexpr bool is_signed = true;                                                    \
        static constexpr int digits = PREFIX##_MANT_DIG;                                           \
        static constexpr T max() { return PREFIX##_MAX; }                                          \
        static constexpr T min() { return PREFIX##_MIN; }                                          \
        static constexpr T lowest() { return -PREFIX##_MAX; }                                      \
        static constexpr T epsilon() { return PREFIX##_EPSILON; }                                  \
        static constexpr T denorm_min() { return PREFIX##_MIN * PREFIX##_EPSILON; }                \
        template <class = void> static constexpr T infinity() { return INFINITY; }                 \
        template <class = void> static constexpr T quiet_NaN() { return NAN; }                     \
    };
USMRT_FLOATING_LIMITS(float, FLT)
USMRT_FLOATING_LIMITS(double, DBL)
#undef USMRT_FLOATING_LIMITS

}  // namespace usmrt_std
