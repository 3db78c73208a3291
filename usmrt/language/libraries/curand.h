// cuRAND's host interface. What kernels use is in curand_kernel.h.
