// For host code, which usmrt leaves out. Files of kernels often get their short floats from it.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
