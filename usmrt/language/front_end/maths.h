// Mathematical functions.

// Each function has a float form, overloads, and a template for integer and mixed arguments.
#define USMRT_MATH_1(name)                                                                         \
    float name##f(float);                                                                          \
    float name(float);                                                                             \
    double name(double);                                                                           \
    template <class T> double name(T);
#define USMRT_MATH_2(name)                                                                         \
    float name##f(float, float);                                                                   \
    float name(float, float);                                                                      \
    double name(double, double);                                                                   \
    template <class T, class U> double name(T, U);
#define USMRT_MATH_ANY(result, name)                                                               \
    template <class... Ts> result name(Ts...);
#define USMRT_MATH_FIRST(name)                                                                     \
    template <class... Ts> float name##f(Ts...);                                                   \
    template <class T, class... Ts> T name(T, Ts...);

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
