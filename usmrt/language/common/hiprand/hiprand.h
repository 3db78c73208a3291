// hipRAND's host interface. What kernels use is in hiprand_kernel.h.
