// C++ computes sqrt(2) and hypot(1.0f, 2.0) in double. To NVRTC they are ambiguous, and on that
// error usmrt compiles again with this header.
#pragma once

template <class T, class = decltype(T() * 1.0), bool = __is_class(T)> struct usmrt_promoted {};
template <class T> struct usmrt_promoted<T, double, false> { using Type = double; };

#define USMRT_PROMOTED(T) typename usmrt_promoted<T>::Type
#define USMRT_OF_ONE(name)                                                                         \
    template <class T, class = USMRT_PROMOTED(T)> __device__ __forceinline__ auto name(T x) {      \
        return name(double(x));                                                                    \
    }
#define USMRT_OF_TWO(name)                                                                         \
    template <class T, class U, class = USMRT_PROMOTED(T), class = USMRT_PROMOTED(U)>              \
    __device__ __forceinline__ double name(T x, U y) {                                             \
        return name(double(x), double(y));                                                         \
    }

USMRT_OF_ONE(acos) USMRT_OF_ONE(acosh) USMRT_OF_ONE(asin) USMRT_OF_ONE(asinh) USMRT_OF_ONE(atan)
USMRT_OF_ONE(atanh) USMRT_OF_ONE(cbrt) USMRT_OF_ONE(ceil) USMRT_OF_ONE(cos) USMRT_OF_ONE(cosh)
USMRT_OF_ONE(erf) USMRT_OF_ONE(erfc) USMRT_OF_ONE(exp) USMRT_OF_ONE(exp2) USMRT_OF_ONE(expm1)
USMRT_OF_ONE(fabs) USMRT_OF_ONE(floor) USMRT_OF_ONE(ilogb) USMRT_OF_ONE(isfinite)
USMRT_OF_ONE(isinf) USMRT_OF_ONE(isnan) USMRT_OF_ONE(lgamma) USMRT_OF_ONE(llrint)
USMRT_OF_ONE(llround) USMRT_OF_ONE(log) USMRT_OF_ONE(log10) USMRT_OF_ONE(log1p) USMRT_OF_ONE(log2)
USMRT_OF_ONE(logb) USMRT_OF_ONE(lrint) USMRT_OF_ONE(lround) USMRT_OF_ONE(nearbyint)
USMRT_OF_ONE(rint) USMRT_OF_ONE(round) USMRT_OF_ONE(rsqrt) USMRT_OF_ONE(signbit) USMRT_OF_ONE(sin)
USMRT_OF_ONE(sinh) USMRT_OF_ONE(sqrt) USMRT_OF_ONE(tan) USMRT_OF_ONE(tanh) USMRT_OF_ONE(tgamma)
USMRT_OF_ONE(trunc)
USMRT_OF_TWO(atan2) USMRT_OF_TWO(copysign) USMRT_OF_TWO(fdim) USMRT_OF_TWO(fmax) USMRT_OF_TWO(fmin)
USMRT_OF_TWO(fmod) USMRT_OF_TWO(hypot) USMRT_OF_TWO(nextafter) USMRT_OF_TWO(pow)
USMRT_OF_TWO(remainder)

template <class T, class U, class V, class = USMRT_PROMOTED(T), class = USMRT_PROMOTED(U),
          class = USMRT_PROMOTED(V)>
__device__ __forceinline__ double fma(T x, U y, V z) {
    return fma(double(x), double(y), double(z));
}
template <class T, class = USMRT_PROMOTED(T)> __device__ __forceinline__ double ldexp(T x, int n) {
    return ldexp(double(x), n);
}

#undef USMRT_OF_TWO
#undef USMRT_OF_ONE
#undef USMRT_PROMOTED
