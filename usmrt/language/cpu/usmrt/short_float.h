// 16-bit floating-point types and their pairs. Arithmetic is done in float and rounded, which
// gives the correctly rounded result for both formats.
#pragma once

#include "atomics.h"
#include "gpu_maths.h"
#include "rounding.h"
#include "vectors.h"

namespace usmrt {

template <int FractionBits>
struct ShortFormat {
    static constexpr int bias = (1 << (14 - FractionBits)) - 1;
    static constexpr unsigned sign_bit = 0x8000;
    static constexpr unsigned infinity = (2 * bias + 1) << FractionBits;
    static constexpr bool is_bfloat = FractionBits == 7;

    template <Rounding Mode>
    static unsigned short encode(double value) {
        unsigned sign = signbit(value) ? sign_bit : 0;
        if (!isfinite(value)) {
            return isnan(value) ? 0x7fff : sign | infinity;
        }
        int exponent = value == 0 ? 1 - bias : larger(ilogb(value), 1 - bias);
        double units = ldexp(fabs(value), FractionBits - exponent);
        bool is_away = Mode == (sign ? rd : ru);
        double whole = Mode == rn ? rint(units) : is_away ? ceil(units) : floor(units);
        whole = is_away && value != 0 ? larger(whole, 1.0) : whole;
        // The leading bit, and a carry out of the fraction, add themselves to the exponent.
        unsigned bits = ((exponent + bias - 1) << FractionBits) + unsigned(whole);
        return sign | smaller(bits, Mode == rn || is_away ? infinity : infinity - 1);
    }

    static USMRT_INLINE unsigned short encode_nearest(float value) {
        if constexpr (is_bfloat) {
            unsigned bits = bit_cast<unsigned>(value);
            return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
        }
#ifdef __FLT16_MAX__
        return bit_cast<unsigned short>(_Float16(value));
#else
        return encode<rn>(value);
#endif
    }

    static USMRT_INLINE float decode(unsigned short bits) {
        if constexpr (is_bfloat) {
            return bit_cast<float>(unsigned(bits) << 16);
        }
        unsigned magnitude = bits & ~sign_bit;
        unsigned special = magnitude >= infinity ? 0xffu << 23 : 0;
        float shifted = bit_cast<float>(magnitude << 13 | special);
        return bits & sign_bit ? shifted * -0x1p112f : shifted * 0x1p112f;
    }
};

struct RawShort {
    unsigned short x;
};

// `Name` tells apart types of one format.
template <int FractionBits, class Name = void>
struct ShortFloat {
    using Format = ShortFormat<FractionBits>;
    using usmrt_short = ShortFloat;

    unsigned short data;

    ShortFloat() = default;
    constexpr ShortFloat(RawShort raw) : data(raw.x) {}

    template <class T, If<is_number<T>> = 0>
    USMRT_INLINE ShortFloat(T value) {
        if constexpr (is_same<T, float>) {
            data = Format::encode_nearest(value);
        } else {
            data = Format::template encode<rn>(value);
        }
    }

    USMRT_INLINE operator float() const { return Format::decode(data); }
    USMRT_INLINE operator RawShort() const { return {data}; }

    // For volatile objects. As templates, these leave the type trivial and are the last choice.
    template <class = void>
    USMRT_INLINE ShortFloat(const volatile ShortFloat& other) : data(other.data) {}
    template <class = void>
    USMRT_INLINE void operator=(const ShortFloat& other) volatile { data = other.data; }
};

template <class S>
struct alignas(4) ShortPair {
    using usmrt_lane = S;  // which gives it the vector types' operators

    S x, y;

    ShortPair() = default;
    constexpr ShortPair(S x, S y) : x(x), y(y) {}
};

template <class S>
using Short = typename S::usmrt_short;

template <class P>
using PairOf = Short<Lane<P>>;

template <class S, Rounding Mode>
USMRT_INLINE S to_short(double value) {
    return RawShort{S::Format::template encode<Mode>(value)};
}

// The sum is rounded to odd, so that rounding it again is the same as rounding once.
template <class S>
S fused_multiply_add(S a, S b, S c) {
    double product = double(a) * double(b), addend = c;
    double sum = product + addend, part = sum - product;
    double error = (product - (sum - part)) + (addend - part);
    if (isfinite(sum) && error != 0 && !(bit_cast<uint64_t>(sum) & 1)) {
        sum = nextafter(sum, error > 0 ? HUGE_VAL : -HUGE_VAL);
    }
    return sum;
}

}  // namespace usmrt

#define USMRT_FOR_SHORT template <class S, class = usmrt::Short<S>> USMRT_INLINE
#define USMRT_FOR_PAIR template <class P, class S = usmrt::PairOf<P>> USMRT_INLINE

#define USMRT_SHORT_OPERATOR(op)                                         \
    USMRT_FOR_SHORT S operator op(S a, S b) {                            \
        return float(a) op float(b);                                     \
    }                                                                    \
    template <class S>                                                   \
    USMRT_INLINE S& operator op##=(S& a, usmrt::Short<S> b) {            \
        return a = a op b;                                               \
    }
USMRT_SHORT_OPERATOR(+)
USMRT_SHORT_OPERATOR(-)
USMRT_SHORT_OPERATOR(*)
USMRT_SHORT_OPERATOR(/)
#undef USMRT_SHORT_OPERATOR

USMRT_FOR_SHORT S operator-(S a) {
    return usmrt::RawShort{ushort(a.data ^ S::Format::sign_bit)};
}

#define USMRT_SHORT_STEP(step, op)                   \
    USMRT_FOR_SHORT S& operator step(S& a) {         \
        return a op 1.0f;                            \
    }                                                \
    USMRT_FOR_SHORT S operator step(S& a, int) {     \
        S old = a;                                   \
        step a;                                      \
        return old;                                  \
    }
USMRT_SHORT_STEP(++, +=)
USMRT_SHORT_STEP(--, -=)
#undef USMRT_SHORT_STEP

// Each defines a function and its form for pairs.
#define USMRT_SHORT_1(name, paired, ...)                    \
    USMRT_FOR_SHORT S name(S a) { return __VA_ARGS__; }     \
    USMRT_FOR_PAIR P paired(P a) { return {name(a.x), name(a.y)}; }
#define USMRT_SHORT_2(name, paired, ...)                                     \
    USMRT_FOR_SHORT S name(S a, usmrt::Same<S> b) { return __VA_ARGS__; }    \
    USMRT_FOR_PAIR P paired(P a, P b) { return {name(a.x, b.x), name(a.y, b.y)}; }
#define USMRT_SHORT_3(name, paired, ...)                                                       \
    USMRT_FOR_SHORT S name(S a, usmrt::Same<S> b, usmrt::Same<S> c) { return __VA_ARGS__; }    \
    USMRT_FOR_PAIR P paired(P a, P b, P c) { return {name(a.x, b.x, c.x), name(a.y, b.y, c.y)}; }
#define USMRT_SHORT_ARITHMETIC(name, op)                                 \
    USMRT_SHORT_2(__h##name, __h##name##2, a op b)                       \
    USMRT_SHORT_2(__h##name##_rn, __h##name##2_rn, a op b)               \
    USMRT_SHORT_2(__h##name##_sat, __h##name##2_sat, __saturatef(a op b))
#define USMRT_SHORT_MATHS(name) USMRT_SHORT_1(h##name, h2##name, name##f(a))
#define USMRT_SHORT_COMPARISON(name, ...)                                                      \
    USMRT_FOR_SHORT bool __h##name(S a, usmrt::Same<S> b) { return __VA_ARGS__; }              \
    USMRT_FOR_PAIR P __h##name##2(P a, P b) {                                                  \
        return {float(__h##name(a.x, b.x)), float(__h##name(a.y, b.y))};                       \
    }                                                                                          \
    USMRT_FOR_PAIR bool __hb##name##2(P a, P b) {                                              \
        return __h##name(a.x, b.x) && __h##name(a.y, b.y);                                     \
    }
#define USMRT_SHORT_ORDER(name, op)                  \
    USMRT_SHORT_COMPARISON(name, a op b && !isnan(a + 0.0f) && !isnan(b + 0.0f)) \
    USMRT_SHORT_COMPARISON(name##u, a op b || isnan(a + 0.0f) || isnan(b + 0.0f))

USMRT_SHORT_ARITHMETIC(add, +)
USMRT_SHORT_ARITHMETIC(sub, -)
USMRT_SHORT_ARITHMETIC(mul, *)
USMRT_SHORT_2(__hdiv, __h2div, a / b)
USMRT_SHORT_2(__hmin, __hmin2, usmrt::smaller<float>(a, b))
USMRT_SHORT_2(__hmax, __hmax2, usmrt::larger<float>(a, b))
USMRT_SHORT_2(__hmin_nan, __hmin2_nan, (b < a) | (b != b) ? b : a)
USMRT_SHORT_2(__hmax_nan, __hmax2_nan, (b > a) | (b != b) ? b : a)
USMRT_SHORT_3(__hfma, __hfma2, usmrt::fused_multiply_add(a, b, c))
USMRT_SHORT_3(__hfma_sat, __hfma2_sat, __saturatef(__hfma(a, b, c)))
USMRT_SHORT_1(__hneg, __hneg2, -a)
USMRT_SHORT_1(__habs, __habs2, usmrt::RawShort{ushort(a.data & ~S::Format::sign_bit)})
USMRT_SHORT_1(hrcp, h2rcp, 1 / float(a))
USMRT_SHORT_MATHS(ceil)
USMRT_SHORT_MATHS(cos)
USMRT_SHORT_MATHS(exp)
USMRT_SHORT_MATHS(exp10)
USMRT_SHORT_MATHS(exp2)
USMRT_SHORT_MATHS(floor)
USMRT_SHORT_MATHS(log)
USMRT_SHORT_MATHS(log10)
USMRT_SHORT_MATHS(log2)
USMRT_SHORT_MATHS(rint)
USMRT_SHORT_MATHS(rsqrt)
USMRT_SHORT_MATHS(sin)
USMRT_SHORT_MATHS(sqrt)
USMRT_SHORT_MATHS(tanh)
USMRT_SHORT_MATHS(trunc)
USMRT_SHORT_ORDER(eq, ==)
USMRT_SHORT_ORDER(ne, !=)
USMRT_SHORT_ORDER(lt, <)
USMRT_SHORT_ORDER(le, <=)
USMRT_SHORT_ORDER(gt, >)
USMRT_SHORT_ORDER(ge, >=)

USMRT_FOR_SHORT bool __hisnan(S a) {
    return isnan(float(a));
}

USMRT_FOR_SHORT int __hisinf(S a) {
    return isinf(float(a)) ? (a < 0 ? -1 : 1) : 0;
}

USMRT_FOR_PAIR float __low2float(P a) {
    return a.x;
}

USMRT_FOR_PAIR float __high2float(P a) {
    return a.y;
}

USMRT_FOR_PAIR P __lowhigh2highlow(P a) {
    return {a.y, a.x};
}

USMRT_FOR_SHORT S atomicAdd(S* address, usmrt::Same<S> value) {
    return usmrt::atomic_change(address, [value](S old) { return old + value; });
}

template <class S>
USMRT_INLINE auto atomicAdd(usmrt::ShortPair<S>* address, usmrt::ShortPair<S> value) {
    return usmrt::atomic_change(address, [value](auto old) { return __hadd2(old, value); });
}

// The scoped and unsafe forms were defined earlier, and find these by their arguments' namespace.
namespace usmrt {
using ::atomicAdd;
}

// The conversions, whose names spell the type: `word` is half or bfloat16.
#define USMRT_SHORT_FROM(mode, name, S, From)                                  \
    template <class T = S>                                                     \
    USMRT_INLINE T name##_##mode(From x) { return usmrt::to_short<T, usmrt::mode>(x); }
#define USMRT_SHORT_INTEGER(word, S, name, Integer)                            \
    USMRT_EACH_ROUNDING(USMRT_SHORT_FROM, __##name##2##word, S, Integer)       \
    USMRT_EACH_ROUNDING(USMRT_TO_INTEGER, __##word##2##name, float, Integer)

#define USMRT_SHORT_CONVERSIONS(word, S, P)                                                    \
    USMRT_EACH_ROUNDING(USMRT_SHORT_FROM, __float2##word, S, float)                            \
    USMRT_SHORT_INTEGER(word, S, short, short)                                                 \
    USMRT_SHORT_INTEGER(word, S, ushort, unsigned short)                                       \
    USMRT_SHORT_INTEGER(word, S, int, int)                                                     \
    USMRT_SHORT_INTEGER(word, S, uint, unsigned)                                               \
    USMRT_SHORT_INTEGER(word, S, ll, long long)                                                \
    USMRT_SHORT_INTEGER(word, S, ull, unsigned long long)                                      \
    USMRT_BIT_CAST(__##word##_as_short, short, S)                                              \
    USMRT_BIT_CAST(__##word##_as_ushort, unsigned short, S)                                    \
    USMRT_BIT_CAST(__short_as_##word, S, short)                                                \
    USMRT_BIT_CAST(__ushort_as_##word, S, unsigned short)                                      \
    USMRT_INLINE S __float2##word(float x) { return x; }                                       \
    USMRT_INLINE S __double2##word(double x) { return x; }                                     \
    USMRT_INLINE float __##word##2float(S x) { return x; }                                     \
    USMRT_INLINE P make_##word##2(S low, S high) { return {low, high}; }                       \
    USMRT_INLINE P __halves2##word##2(S low, S high) { return {low, high}; }                   \
    USMRT_INLINE P __##word##2##word##2(S x) { return {x, x}; }                                \
    USMRT_INLINE P __float2##word##2_rn(float x) { return {x, x}; }                            \
    USMRT_INLINE P __floats2##word##2_rn(float low, float high) { return {low, high}; }        \
    USMRT_INLINE P __float22##word##2_rn(float2 x) { return {x.x, x.y}; }                      \
    USMRT_INLINE float2 __##word##22float2(P x) { return {x.x, x.y}; }                         \
    USMRT_INLINE S __low2##word(P x) { return x.x; }                                           \
    USMRT_INLINE S __high2##word(P x) { return x.y; }                                          \
    USMRT_INLINE P __low2##word##2(P x) { return {x.x, x.x}; }                                 \
    USMRT_INLINE P __high2##word##2(P x) { return {x.y, x.y}; }                                \
    USMRT_INLINE P __lows2##word##2(P a, P b) { return {a.x, b.x}; }                           \
    USMRT_INLINE P __highs2##word##2(P a, P b) { return {a.y, b.y}; }
