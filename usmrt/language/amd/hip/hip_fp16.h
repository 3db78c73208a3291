// hiprtc has the half types built in. These are CUDA's functions of them that it lacks.
#pragma once
#pragma clang system_header
#include <usmrt_common/qualifiers.h>

#define USMRT_OF_HALVES template <class = void> USMRT_FUNCTION
#define USMRT_FOR_PAIRS(name, single)                                                              \
    USMRT_OF_HALVES __half2 name(__half2 a, __half2 b) {                                           \
        return __halves2half2(single(__low2half(a), __low2half(b)),                                \
                              single(__high2half(a), __high2half(b)));                             \
    }
USMRT_FOR_PAIRS(__hmax2, __hmax)
USMRT_FOR_PAIRS(__hmin2, __hmin)
USMRT_FOR_PAIRS(__hmax2_nan, __hmax_nan)
USMRT_FOR_PAIRS(__hmin2_nan, __hmin_nan)
USMRT_OF_HALVES __half __double2half(double value) { return __half(_Float16(value)); }
USMRT_OF_HALVES __half htanh(__half value) { return tanhf(__half2float(value)); }
USMRT_OF_HALVES __half2 h2tanh(__half2 pair) {
    return __halves2half2(htanh(__low2half(pair)), htanh(__high2half(pair)));
}
#undef USMRT_FOR_PAIRS
#undef USMRT_OF_HALVES
