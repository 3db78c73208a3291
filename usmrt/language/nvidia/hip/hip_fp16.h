#pragma once

#if !__has_include(<cuda_fp16.h>)
#error "half types need CUDA's headers: install the toolkit, or pip install nvidia-cuda-runtime"
#endif
#include <cuda_fp16.h>
