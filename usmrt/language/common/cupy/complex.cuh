// CuPy's kernels name Thrust's complex numbers with no namespace.
#pragma once
#include <thrust/complex.h>

using thrust::complex, thrust::conj, thrust::real, thrust::imag, thrust::arg;
