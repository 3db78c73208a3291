"""The CPU device: a HIP runtime in C++, and the compiler of its kernels."""
