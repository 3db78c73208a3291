#pragma once

#define USMRT_COMPLEX(Complex, Real, f)                                                        \
    using Complex = Real##2;                                                                   \
    inline Complex make_##Complex(Real real, Real imaginary) { return {real, imaginary}; }     \
    inline Real hipCreal##f(Complex z) { return z.x; }                                         \
    inline Real hipCimag##f(Complex z) { return z.y; }                                         \
    inline Real hipCsqabs##f(Complex z) { return z.x * z.x + z.y * z.y; }                      \
    inline Real hipCabs##f(Complex z) { return hypot(z.x, z.y); }                              \
    inline Complex hipConj##f(Complex z) { return {z.x, -z.y}; }                               \
    inline Complex hipCadd##f(Complex a, Complex b) { return {a.x + b.x, a.y + b.y}; }         \
    inline Complex hipCsub##f(Complex a, Complex b) { return {a.x - b.x, a.y - b.y}; }         \
    inline Complex hipCmul##f(Complex a, Complex b) {                                          \
        return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};                                 \
    }                                                                                          \
    inline Complex hipCfma##f(Complex a, Complex b, Complex c) {                               \
        return hipCadd##f(hipCmul##f(a, b), c);                                                \
    }                                                                                          \
    inline Complex hipCdiv##f(Complex a, Complex b) {                                          \
        Complex product = hipCmul##f(a, hipConj##f(b));                                        \
        return {product.x / hipCsqabs##f(b), product.y / hipCsqabs##f(b)};                     \
    }

USMRT_COMPLEX(hipFloatComplex, float, f)
USMRT_COMPLEX(hipDoubleComplex, double, )
#undef USMRT_COMPLEX

using hipComplex = hipFloatComplex;
#define make_hipComplex make_hipFloatComplex
