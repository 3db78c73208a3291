#pragma once

namespace usmrt_std {
using ::abs, ::fabs, ::fmod, ::remainder, ::fma, ::fmax, ::fmin, ::fdim, ::copysign, ::nextafter;
using ::exp, ::exp2, ::expm1, ::log, ::log2, ::log10, ::log1p, ::logb, ::ilogb;
using ::pow, ::sqrt, ::cbrt, ::hypot, ::erf, ::erfc, ::tgamma, ::lgamma;
using ::sin, ::cos, ::tan, ::asin, ::acos, ::atan, ::atan2;
using ::sinh, ::cosh, ::tanh, ::asinh, ::acosh, ::atanh;
using ::ceil, ::floor, ::trunc, ::round, ::lround, ::llround, ::nearbyint, ::rint, ::lrint;
using ::frexp, ::ldexp, ::modf, ::scalbn, ::signbit;
using ::fabsf, ::fmaf, ::fmaxf, ::fminf, ::fmodf, ::expf, ::logf, ::powf, ::sqrtf;
using ::sinf, ::cosf, ::tanf, ::tanhf, ::ceilf, ::floorf, ::roundf;
}  // namespace usmrt_std

// hiprtc has overloads of some of these in std, which would hide ours.
namespace std {
using ::isfinite, ::isinf, ::isnan;
}
