// The vector types, laid out as HIP's. They are aggregates, so `{0}` and designators work.
// Their operators are templates, so that a program's own are preferred.
#pragma once

#include "core.h"

#define USMRT_VECTORS(name, T)                                                       \
    struct name##1 {                                                                 \
        using usmrt_lane = T;                                                        \
        T x;                                                                         \
    };                                                                               \
    struct alignas(2 * sizeof(T)) name##2 {                                          \
        using usmrt_lane = T;                                                        \
        T x, y;                                                                      \
    };                                                                               \
    struct name##3 {                                                                 \
        using usmrt_lane = T;                                                        \
        T x, y, z;                                                                   \
    };                                                                               \
    struct alignas(4 * sizeof(T)) name##4 {                                          \
        using usmrt_lane = T;                                                        \
        T x, y, z, w;                                                                \
    };                                                                               \
    constexpr name##1 make_##name##1(T x) { return {x}; }                            \
    constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
    constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }            \
    constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

USMRT_VECTORS(char, signed char)
USMRT_VECTORS(uchar, unsigned char)
USMRT_VECTORS(short, short)
USMRT_VECTORS(ushort, unsigned short)
USMRT_VECTORS(int, int)
USMRT_VECTORS(uint, unsigned)
USMRT_VECTORS(long, long)
USMRT_VECTORS(ulong, unsigned long)
USMRT_VECTORS(longlong, long long)
USMRT_VECTORS(ulonglong, unsigned long long)
USMRT_VECTORS(float, float)
USMRT_VECTORS(double, double)
#undef USMRT_VECTORS

struct dim3 {
    unsigned x, y, z;

    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 other) : x(other.x), y(other.y), z(other.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};

namespace usmrt {

template <class V>
using Lane = typename V::usmrt_lane;

template <class V>
constexpr int lane_count = sizeof(V) / sizeof(Lane<V>);

template <class V, class Operation>
USMRT_INLINE constexpr V lanewise(const V& a, const V& b, Operation operation) {
    V result{};
    result.x = operation(a.x, b.x);
    if constexpr (lane_count<V> > 1) {
        result.y = operation(a.y, b.y);
    }
    if constexpr (lane_count<V> > 2) {
        result.z = operation(a.z, b.z);
    }
    if constexpr (lane_count<V> > 3) {
        result.w = operation(a.w, b.w);
    }
    return result;
}

template <class V>
USMRT_INLINE constexpr V splat(Lane<V> value) {
    return lanewise(V{}, V{}, [value](auto, auto) { return value; });
}

}  // namespace usmrt

#define USMRT_VECTOR_OPERATOR(op)                                          \
    template <class V, class = usmrt::Lane<V>>                             \
    constexpr V operator op(const V& a, const V& b) {                      \
        return usmrt::lanewise(a, b, [](auto x, auto y) { return x op y; }); \
    }                                                                      \
    template <class V>                                                     \
    constexpr V operator op(const V& a, usmrt::Lane<V> b) {                \
        return a op usmrt::splat<V>(b);                                    \
    }                                                                      \
    template <class V>                                                     \
    constexpr V operator op(usmrt::Lane<V> a, const V& b) {                \
        return usmrt::splat<V>(a) op b;                                    \
    }                                                                      \
    template <class V, class = usmrt::Lane<V>>                             \
    constexpr V& operator op##=(V& a, const V& b) {                        \
        return a = a op b;                                                 \
    }                                                                      \
    template <class V>                                                     \
    constexpr V& operator op##=(V& a, usmrt::Lane<V> b) {                  \
        return a = a op usmrt::splat<V>(b);                                \
    }

USMRT_VECTOR_OPERATOR(+)
USMRT_VECTOR_OPERATOR(-)
USMRT_VECTOR_OPERATOR(*)
USMRT_VECTOR_OPERATOR(/)
USMRT_VECTOR_OPERATOR(%)
USMRT_VECTOR_OPERATOR(&)
USMRT_VECTOR_OPERATOR(|)
USMRT_VECTOR_OPERATOR(^)
USMRT_VECTOR_OPERATOR(<<)
USMRT_VECTOR_OPERATOR(>>)
#undef USMRT_VECTOR_OPERATOR

#define USMRT_VECTOR_STEP(step, op)                 \
    template <class V, usmrt::Lane<V>* = nullptr>   \
    constexpr V& operator step(V& a) {              \
        return a = a op usmrt::splat<V>(1);         \
    }                                               \
    template <class V, usmrt::Lane<V>* = nullptr>   \
    constexpr V operator step(V& a, int) {          \
        V old = a;                                  \
        step a;                                     \
        return old;                                 \
    }
USMRT_VECTOR_STEP(++, +)
USMRT_VECTOR_STEP(--, -)
#undef USMRT_VECTOR_STEP

template <class V, class = usmrt::Lane<V>>
constexpr V operator+(const V& a) {
    return a;
}

template <class V, class = usmrt::Lane<V>>
constexpr V operator-(const V& a) {
    return usmrt::lanewise(a, a, [](auto x, auto) { return -x; });
}

template <class V, class = usmrt::Lane<V>>
constexpr V operator~(const V& a) {
    return usmrt::lanewise(a, a, [](auto x, auto) { return ~x; });
}

template <class V, class = usmrt::Lane<V>>
constexpr bool operator==(const V& a, const V& b) {
    bool are_equal = true;
    usmrt::lanewise(a, b, [&](auto x, auto y) {
        are_equal &= x == y;
        return x;
    });
    return are_equal;
}

template <class V, class = usmrt::Lane<V>>
constexpr bool operator!=(const V& a, const V& b) {
    return !(a == b);
}
