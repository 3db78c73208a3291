#pragma once

#define USMRT_COMPLEX(Complex, Vector, Real, suffix)                                               \
    typedef Vector Complex;                                                                        \
    __device__ inline Complex make_##Complex(Real real, Real imaginary) {                          \
        return {real, imaginary};                                                                  \
    }                                                                                              \
    __device__ inline Real hipCreal##suffix(Complex z) { return z.x; }                             \
    __device__ inline Real hipCimag##suffix(Complex z) { return z.y; }                             \
    __device__ inline Real hipCsqabs##suffix(Complex z) { return z.x * z.x + z.y * z.y; }          \
    __device__ inline Real hipCabs##suffix(Complex z) { return hypot##suffix(z.x, z.y); }          \
    __device__ inline Complex hipConj##suffix(Complex z) { return {z.x, -z.y}; }                   \
    __device__ inline Complex hipCadd##suffix(Complex a, Complex b) { return a + b; }              \
    __device__ inline Complex hipCsub##suffix(Complex a, Complex b) { return a - b; }              \
    __device__ inline Complex hipCmul##suffix(Complex a, Complex b) {                              \
        return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};                                     \
    }                                                                                              \
    __device__ inline Complex hipCdiv##suffix(Complex a, Complex b) {                              \
        return hipCmul##suffix(a, hipConj##suffix(b)) / hipCsqabs##suffix(b);                      \
    }
USMRT_COMPLEX(hipFloatComplex, float2, float, f)
USMRT_COMPLEX(hipDoubleComplex, double2, double, )
#undef USMRT_COMPLEX

typedef hipFloatComplex hipComplex;
#define make_hipComplex make_hipFloatComplex
