// Vector and 16-bit floating-point types. Sizes and alignments here are relied on.

USMRT_VECTORS(char, signed char)
USMRT_VECTORS(uchar, unsigned char)
USMRT_VECTORS(short, short)
USMRT_VECTORS(ushort, unsigned short)
USMRT_VECTORS(int, int)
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
struct __half_raw { unsigned short x; };
struct __hip_bfloat16_raw { unsigned short x; };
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
