// NVIDIA's own half types: matrix cores and assembly need them.
#pragma once
#ifndef USMRT_CUDA_FP16
#error "half types need CUDA's headers: install the toolkit, or pip install nvidia-cuda-runtime"
#endif
#include USMRT_CUDA_FP16
