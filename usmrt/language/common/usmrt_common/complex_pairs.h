// cuComplex.h and hip_complex.h, whose numbers are float2 and double2.
#pragma once
#include "complex.h"

#define USMRT_COMPLEX_PAIR(library, Pair, Real, f)                                                 \
    typedef Real##2 library##Pair;                                                                 \
    USMRT_FUNCTION Real##2 make_##library##Pair(Real real, Real imaginary) {                       \
        return make_##Real##2(real, imaginary);                                                    \
    }                                                                                              \
    USMRT_FUNCTION Real library##Creal##f(Real##2 z) { return z.x; }                               \
    USMRT_FUNCTION Real library##Cimag##f(Real##2 z) { return z.y; }                               \
    USMRT_FUNCTION Real library##Csqabs##f(Real##2 z) { return z.x * z.x + z.y * z.y; }            \
    USMRT_FUNCTION Real library##Cabs##f(Real##2 z) { return hypot##f(z.x, z.y); }                 \
    USMRT_FUNCTION Real##2 library##Conj##f(Real##2 z) { return make_##Real##2(z.x, -z.y); }       \
    USMRT_COMPLEX_OPERATION(library##Cadd##f, Real, +)                                             \
    USMRT_COMPLEX_OPERATION(library##Csub##f, Real, -)                                             \
    USMRT_COMPLEX_OPERATION(library##Cmul##f, Real, *)                                             \
    USMRT_COMPLEX_OPERATION(library##Cdiv##f, Real, /)                                             \
    USMRT_FUNCTION Real##2 library##Cfma##f(Real##2 a, Real##2 b, Real##2 c) {                     \
        return library##Cadd##f(library##Cmul##f(a, b), c);                                        \
    }

#define USMRT_COMPLEX_OPERATION(name, Real, op)                                                    \
    USMRT_FUNCTION Real##2 name(Real##2 a, Real##2 b) {                                            \
        using Number = usmrt_complex::Complex<Real, false>;                                        \
        Number result = Number(a.x, a.y) op Number(b.x, b.y);                                      \
        return make_##Real##2(result.real(), result.imag());                                       \
    }

// Source written for CuPy also calls the double functions on floats. A template, so that it is the
// last choice.
#define USMRT_COMPLEX_OF_FLOATS(name)                                                              \
    template <class = void> USMRT_FUNCTION float2 name(float2 a, float2 b) { return name##f(a, b); }

// `library` is cu or hip.
#define USMRT_COMPLEX_PAIRS(library)                                                               \
    USMRT_COMPLEX_PAIR(library, FloatComplex, float, f)                                            \
    USMRT_COMPLEX_PAIR(library, DoubleComplex, double, )                                           \
    USMRT_COMPLEX_OF_FLOATS(library##Cadd) USMRT_COMPLEX_OF_FLOATS(library##Csub)                  \
    USMRT_COMPLEX_OF_FLOATS(library##Cmul) USMRT_COMPLEX_OF_FLOATS(library##Cdiv)                  \
    typedef float2 library##Complex;                                                               \
    USMRT_FUNCTION float2 make_##library##Complex(float real, float imaginary) {                   \
        return make_float2(real, imaginary);                                                       \
    }                                                                                              \
    USMRT_FUNCTION double2 library##ComplexFloatToDouble(float2 z) {                               \
        return make_double2(z.x, z.y);                                                             \
    }                                                                                              \
    USMRT_FUNCTION float2 library##ComplexDoubleToFloat(double2 z) {                               \
        return make_float2(float(z.x), float(z.y));                                                \
    }
