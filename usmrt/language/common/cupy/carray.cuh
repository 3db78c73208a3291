// Kernels written for CuPy include this by habit. Its array classes are not in the language.
#pragma once

#define CUPY_FOR(index, count)                                                                     \
    for (ptrdiff_t index = ptrdiff_t(blockIdx.x) * blockDim.x + threadIdx.x; index < (count);      \
         index += ptrdiff_t(blockDim.x) * gridDim.x)
