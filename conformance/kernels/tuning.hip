__device__ int base = 40;

struct Step { int by; };

extern "C" __global__ void __launch_bounds__(128) staged_sum(int* out, Step step) {
    __shared__ int tile[1024];
    tile[threadIdx.x] = step.by;
    __syncthreads();
    if (threadIdx.x == 0) *out = base + tile[blockDim.x - 1];
}

template <class T>
__global__ void iterate_often(T* out, int rounds) {
    T value = *out;
    for (int i = 0; i < rounds; ++i) value = value * value * T(0.25) + T(0.5);
    *out = value;
}
