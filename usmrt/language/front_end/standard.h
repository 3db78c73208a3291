// The parts of the C and C++ libraries that kernels use.

#define USMRT_INTEGERS                                                                             \
    typedef __SIZE_TYPE__ size_t;                                                                  \
    typedef __PTRDIFF_TYPE__ ptrdiff_t;                                                            \
    typedef signed char int8_t;                                                                    \
    typedef short int16_t;                                                                         \
    typedef int int32_t;                                                                           \
    typedef long int64_t;                                                                          \
    typedef unsigned char uint8_t;                                                                 \
    typedef unsigned short uint16_t;                                                               \
    typedef unsigned uint32_t;                                                                     \
    typedef unsigned long uint64_t;                                                                \
    typedef long intptr_t;                                                                         \
    typedef unsigned long uintptr_t;                                                               \
    typedef long intmax_t;                                                                         \
    typedef unsigned long uintmax_t;
USMRT_INTEGERS
namespace std { USMRT_INTEGERS }
typedef long ssize_t;
typedef long clock_t;
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long ulong;

#define NULL __null
#define offsetof(type, member) __builtin_offsetof(type, member)
#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MIN (-INT_MAX - 1)
#define INT_MAX __INT_MAX__
#define UINT_MAX (~0u)
#define LONG_MIN (-LONG_MAX - 1)
#define LONG_MAX __LONG_MAX__
#define ULONG_MAX (~0ul)
#define LLONG_MIN (-LLONG_MAX - 1)
#define LLONG_MAX __LONG_LONG_MAX__
#define ULLONG_MAX (~0ull)
#define INT8_MIN SCHAR_MIN
#define INT8_MAX SCHAR_MAX
#define UINT8_MAX UCHAR_MAX
#define INT16_MIN SHRT_MIN
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT64_MIN LONG_MIN
#define INT64_MAX LONG_MAX
#define UINT64_MAX ULONG_MAX
#define SIZE_MAX ULONG_MAX
#define INT32_C(value) value
#define UINT32_C(value) value##u
#define INT64_C(value) value##l
#define UINT64_C(value) value##ul
#define FLT_MIN __FLT_MIN__
#define FLT_MAX __FLT_MAX__
#define FLT_EPSILON __FLT_EPSILON__
#define DBL_MIN __DBL_MIN__
#define DBL_MAX __DBL_MAX__
#define DBL_EPSILON __DBL_EPSILON__
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define HUGE_VAL __builtin_inf()
#define HUGE_VALF __builtin_inff()
#define M_E 2.718281828459045
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_LOG2E 1.4426950408889634
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

void usmrt_assert(bool);
#define assert(...) usmrt_assert(static_cast<bool>(__VA_ARGS__))

extern "C" {
int printf(const char*, ...);
void* malloc(size_t);
void free(void*);
void* memcpy(void*, const void*, size_t);
void* memmove(void*, const void*, size_t);
int memcmp(const void*, const void*, size_t);
void* memset(void*, int, size_t);
void abort();
void __assert_fail(const char*, const char*, unsigned, const char*);
clock_t clock();
}
void* operator new(size_t, void*) noexcept;
void* operator new[](size_t, void*) noexcept;

// Each function has a float form, overloads, and a template for integer and mixed arguments.
#define USMRT_MATH_1(name)                                                                         \
    float name##f(float);                                                                          \
    float name(float);                                                                             \
    double name(double);                                                                           \
    template <class T> double name(T);                                                             \
    namespace std { using ::name; using ::name##f; }
#define USMRT_MATH_2(name)                                                                         \
    float name##f(float, float);                                                                   \
    float name(float, float);                                                                      \
    double name(double, double);                                                                   \
    template <class T, class U> double name(T, U);                                                 \
    namespace std { using ::name; using ::name##f; }
#define USMRT_MATH_ANY(result, name)                                                               \
    template <class... Ts> result name(Ts...);                                                     \
    namespace std { using ::name; }
#define USMRT_MATH_FIRST(name)                                                                     \
    template <class... Ts> float name##f(Ts...);                                                   \
    template <class T, class... Ts> T name(T, Ts...);                                              \
    namespace std { using ::name; using ::name##f; }

USMRT_MATH_1(acos) USMRT_MATH_1(acosh) USMRT_MATH_1(asin) USMRT_MATH_1(asinh)
USMRT_MATH_1(atan) USMRT_MATH_1(atanh) USMRT_MATH_1(cbrt) USMRT_MATH_1(ceil)
USMRT_MATH_1(cos) USMRT_MATH_1(cosh) USMRT_MATH_1(cospi) USMRT_MATH_1(erf)
USMRT_MATH_1(erfc) USMRT_MATH_1(erfinv) USMRT_MATH_1(exp) USMRT_MATH_1(exp10)
USMRT_MATH_1(exp2) USMRT_MATH_1(expm1) USMRT_MATH_1(fabs) USMRT_MATH_1(floor)
USMRT_MATH_1(lgamma) USMRT_MATH_1(log) USMRT_MATH_1(log10) USMRT_MATH_1(log1p)
USMRT_MATH_1(log2) USMRT_MATH_1(logb) USMRT_MATH_1(nearbyint) USMRT_MATH_1(normcdf)
USMRT_MATH_1(rcbrt) USMRT_MATH_1(rint) USMRT_MATH_1(round) USMRT_MATH_1(rsqrt)
USMRT_MATH_1(sin) USMRT_MATH_1(sinh) USMRT_MATH_1(sinpi) USMRT_MATH_1(sqrt)
USMRT_MATH_1(tan) USMRT_MATH_1(tanh) USMRT_MATH_1(tgamma) USMRT_MATH_1(trunc)
USMRT_MATH_2(atan2) USMRT_MATH_2(copysign) USMRT_MATH_2(fdim) USMRT_MATH_2(fmax)
USMRT_MATH_2(fmin) USMRT_MATH_2(fmod) USMRT_MATH_2(hypot) USMRT_MATH_2(nextafter)
USMRT_MATH_2(pow) USMRT_MATH_2(remainder)
USMRT_MATH_FIRST(fma) USMRT_MATH_FIRST(frexp) USMRT_MATH_FIRST(ldexp) USMRT_MATH_FIRST(modf)
USMRT_MATH_FIRST(scalbn) USMRT_MATH_FIRST(remquo) USMRT_MATH_FIRST(rhypot)
USMRT_MATH_FIRST(norm3d) USMRT_MATH_FIRST(rnorm3d) USMRT_MATH_FIRST(norm4d)
USMRT_MATH_FIRST(erfcx) USMRT_MATH_FIRST(erfcinv) USMRT_MATH_FIRST(normcdfinv)
USMRT_MATH_ANY(bool, isfinite) USMRT_MATH_ANY(bool, isinf) USMRT_MATH_ANY(bool, isnan)
USMRT_MATH_ANY(bool, signbit) USMRT_MATH_ANY(void, sincos) USMRT_MATH_ANY(void, sincosf)
USMRT_MATH_ANY(long, lrint) USMRT_MATH_ANY(long, lrintf) USMRT_MATH_ANY(long, lround)
USMRT_MATH_ANY(long, lroundf) USMRT_MATH_ANY(long, labs) USMRT_MATH_ANY(long long, llabs)
USMRT_MATH_ANY(long long, llrint) USMRT_MATH_ANY(long long, llround)
USMRT_MATH_ANY(long long, llrintf) USMRT_MATH_ANY(long long, llroundf)
USMRT_MATH_ANY(int, ilogb) USMRT_MATH_ANY(int, ilogbf) USMRT_MATH_ANY(double, nan)
USMRT_MATH_ANY(float, nanf) USMRT_MATH_FIRST(scalbln) USMRT_MATH_FIRST(rnorm4d)
USMRT_MATH_ANY(float, j0f) USMRT_MATH_ANY(float, j1f) USMRT_MATH_ANY(float, jnf)
USMRT_MATH_ANY(float, y0f) USMRT_MATH_ANY(float, y1f) USMRT_MATH_ANY(float, ynf)

int abs(int);
long abs(long);
long long abs(long long);
float abs(float);
double abs(double);

namespace std {
using ::abs;
using ::memcpy;
using ::memset;
using ::printf;
typedef decltype(nullptr) nullptr_t;
enum class byte : unsigned char {};

template <class T, T V> struct integral_constant {
    static constexpr T value = V;
    constexpr operator T() const { return V; }
};
typedef integral_constant<bool, true> true_type;
typedef integral_constant<bool, false> false_type;
template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { typedef T type; };
template <bool B, class T = void> using enable_if_t = typename enable_if<B, T>::type;
template <bool, class T, class> struct conditional { typedef T type; };
template <class T, class F> struct conditional<false, T, F> { typedef F type; };
template <bool B, class T, class F> using conditional_t = typename conditional<B, T, F>::type;
template <class T, class U> struct is_same : integral_constant<bool, __is_same(T, U)> {};
template <class T, class U> constexpr bool is_same_v = __is_same(T, U);

template <class T, class U>
struct is_convertible : integral_constant<bool, __is_convertible(T, U)> {};
template <class T, class U> constexpr bool is_convertible_v = __is_convertible(T, U);

#define USMRT_PREDICATE(name)                                                                      \
    template <class T> struct name : integral_constant<bool, bool(__##name(T))> {};                \
    template <class T> constexpr bool name##_v = name<T>::value;
#define USMRT_TRANSFORM(name, builtin)                                                             \
    template <class T> struct name { typedef builtin(T) type; };                                   \
    template <class T> using name##_t = typename name<T>::type;
USMRT_PREDICATE(is_arithmetic) USMRT_PREDICATE(is_const) USMRT_PREDICATE(is_enum)
USMRT_PREDICATE(is_floating_point) USMRT_PREDICATE(is_integral) USMRT_PREDICATE(is_pointer)
USMRT_PREDICATE(is_signed) USMRT_PREDICATE(is_trivially_copyable) USMRT_PREDICATE(is_unsigned)
USMRT_TRANSFORM(decay, __decay) USMRT_TRANSFORM(make_signed, __make_signed)
USMRT_TRANSFORM(make_unsigned, __make_unsigned) USMRT_TRANSFORM(remove_const, __remove_const)
USMRT_TRANSFORM(remove_cv, __remove_cv) USMRT_TRANSFORM(remove_pointer, __remove_pointer)
USMRT_TRANSFORM(remove_reference, __remove_reference_t)
USMRT_TRANSFORM(underlying_type, __underlying_type)

template <class T> T&& declval();
template <class T> constexpr remove_reference_t<T>&& move(T&&) noexcept;
template <class T> constexpr T&& forward(remove_reference_t<T>&) noexcept;
template <class T> void swap(T&, T&);
template <class T> constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }

template <class T> struct numeric_limits {
    static T min();
    static T max();
    static T lowest();
    static T epsilon();
    static T infinity();
    static T quiet_NaN();
};
template <class T, class U> struct pair {
    T first;
    U second;
};
}  // namespace std
