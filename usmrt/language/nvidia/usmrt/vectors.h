// HIP's operators on vector types. They are templates, so that a program's own are preferred.
#pragma once

template <class Vector> struct usmrt_vector {};

template <class V, class T, int Size> struct usmrt_vector_of {
    using Vector = V;
    using Lane = T;

    static __device__ __forceinline__ V splat(T value) {
        V result;
#pragma unroll
        for (int lane = 0; lane < Size; ++lane) (&result.x)[lane] = value;
        return result;
    }

    template <class Operation>
    static __device__ __forceinline__ V combine(V a, const V& b, Operation operation) {
#pragma unroll
        for (int lane = 0; lane < Size; ++lane) operation((&a.x)[lane], (&b.x)[lane]);
        return a;
    }
};

#define USMRT_VECTORS(name, T)                                                                     \
    template <> struct usmrt_vector<name##1> : usmrt_vector_of<name##1, T, 1> {};                  \
    template <> struct usmrt_vector<name##2> : usmrt_vector_of<name##2, T, 2> {};                  \
    template <> struct usmrt_vector<name##3> : usmrt_vector_of<name##3, T, 3> {};                  \
    template <> struct usmrt_vector<name##4> : usmrt_vector_of<name##4, T, 4> {};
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

// Declares a function for vectors V of lanes T, and for no other type.
#define USMRT_FOR_VECTORS                                                                          \
    template <class V, class T = typename usmrt_vector<V>::Lane> __device__ __forceinline__

#define USMRT_OPERATOR(op)                                                                         \
    USMRT_FOR_VECTORS V operator op(const V& a, const V& b) {                                      \
        return usmrt_vector<V>::combine(a, b, [](T& x, T y) { x op## = y; });                      \
    }                                                                                              \
    USMRT_FOR_VECTORS V operator op(const V& a, typename usmrt_vector<V>::Lane b) {                \
        return a op usmrt_vector<V>::splat(b);                                                     \
    }                                                                                              \
    USMRT_FOR_VECTORS V operator op(typename usmrt_vector<V>::Lane a, const V& b) {                \
        return usmrt_vector<V>::splat(a) op b;                                                     \
    }                                                                                              \
    USMRT_FOR_VECTORS V& operator op##=(V& a, const V& b) { return a = a op b; }                   \
    USMRT_FOR_VECTORS V& operator op##=(V& a, typename usmrt_vector<V>::Lane b) {                  \
        return a = a op b;                                                                         \
    }
USMRT_OPERATOR(+)
USMRT_OPERATOR(-)
USMRT_OPERATOR(*)
USMRT_OPERATOR(/)
USMRT_OPERATOR(%)
USMRT_OPERATOR(&)
USMRT_OPERATOR(|)
USMRT_OPERATOR(^)
USMRT_OPERATOR(<<)
USMRT_OPERATOR(>>)
#undef USMRT_OPERATOR

USMRT_FOR_VECTORS V operator-(const V& a) {
    return usmrt_vector<V>::combine(a, a, [](T& x, T) { x = -x; });
}

USMRT_FOR_VECTORS V operator~(const V& a) {
    return usmrt_vector<V>::combine(a, a, [](T& x, T) { x = ~x; });
}

USMRT_FOR_VECTORS bool operator==(const V& a, const V& b) {
    bool equal = true;
    usmrt_vector<V>::combine(a, b, [&](T x, T y) { equal = equal && x == y; });
    return equal;
}

USMRT_FOR_VECTORS bool operator!=(const V& a, const V& b) { return !(a == b); }
#undef USMRT_FOR_VECTORS
