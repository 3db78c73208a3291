// Vector and 16-bit floating-point types. Sizes and alignments here are relied on.

// NVIDIA caps the alignment of vectors at 16 bytes; HIP aligns a double4 to 32.
#if defined(__CUDACC_RTC__) || defined(__HIP_PLATFORM_NVIDIA__)
#define USMRT_ALIGN(bytes) alignas((bytes) < 16 ? (bytes) : 16)
#else
#define USMRT_ALIGN(bytes) alignas(bytes)
#endif

#define USMRT_VECTORS(name, T)                                                                     \
    struct name##1 { T x; typedef T usmrt_lane; };                                                 \
    struct USMRT_ALIGN(2 * sizeof(T)) name##2 { T x, y; typedef T usmrt_lane; };                   \
    struct name##3 { T x, y, z; typedef T usmrt_lane; };                                           \
    struct USMRT_ALIGN(4 * sizeof(T)) name##4 { T x, y, z, w; typedef T usmrt_lane; };             \
    name##1 make_##name##1(T);                                                                     \
    name##2 make_##name##2(T, T);                                                                  \
    name##3 make_##name##3(T, T, T);                                                               \
    name##4 make_##name##4(T, T, T, T);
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

// Templates, so that an operator which the source defines for itself is preferred.
#define USMRT_OPERATOR(op)                                                                         \
    template <class V, class = typename V::usmrt_lane> V operator op(const V&, const V&);          \
    template <class V> V operator op(const V&, typename V::usmrt_lane);                            \
    template <class V> V operator op(typename V::usmrt_lane, const V&);                            \
    template <class V, class = typename V::usmrt_lane> V& operator op##=(V&, const V&);            \
    template <class V> V& operator op##=(V&, typename V::usmrt_lane);
USMRT_OPERATOR(+) USMRT_OPERATOR(-) USMRT_OPERATOR(*) USMRT_OPERATOR(/) USMRT_OPERATOR(%)
USMRT_OPERATOR(&) USMRT_OPERATOR(|) USMRT_OPERATOR(^) USMRT_OPERATOR(<<) USMRT_OPERATOR(>>)
template <class V, class = typename V::usmrt_lane> V operator-(const V&);
template <class V, class = typename V::usmrt_lane> V operator~(const V&);
template <class V, class = typename V::usmrt_lane> bool operator==(const V&, const V&);
template <class V, class = typename V::usmrt_lane> bool operator!=(const V&, const V&);

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    dim3(uint3);
    operator uint3() const;
};

typedef float2 hipFloatComplex;
typedef float2 hipComplex;
typedef double2 hipDoubleComplex;

#define USMRT_SHORT_FLOAT(name, mark)                                                              \
    struct __attribute__((annotate(mark))) name {                                                  \
        unsigned short bits;                                                                       \
        name() = default;                                                                          \
        name(float);                                                                               \
        operator float() const;                                                                    \
        name& operator+=(name);                                                                    \
        name& operator-=(name);                                                                    \
        name& operator*=(name);                                                                    \
        name& operator/=(name);                                                                    \
    };
USMRT_SHORT_FLOAT(__half, "half")
USMRT_SHORT_FLOAT(__hip_bfloat16, "bfloat16")
USMRT_SHORT_FLOAT(hip_bfloat16, "bfloat16")
#define USMRT_SHORT_PAIR(name, T)                                                                  \
    struct alignas(4) name {                                                                       \
        T x, y;                                                                                    \
        typedef T usmrt_lane;                                                                      \
        name() = default;                                                                          \
        name(T, T);                                                                                \
    };
USMRT_SHORT_PAIR(__half2, __half)
USMRT_SHORT_PAIR(__hip_bfloat162, __hip_bfloat16)
typedef __half half;
typedef __half2 half2;
typedef __hip_bfloat16 __nv_bfloat16;
typedef __hip_bfloat16 nv_bfloat16;
typedef __hip_bfloat162 __nv_bfloat162;
typedef __hip_bfloat162 nv_bfloat162;
