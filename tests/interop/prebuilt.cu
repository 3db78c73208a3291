// Built by nvcc and by hiprtc, and then loaded as a binary.
struct alignas(16) Shift {
    float by;
    double times;
    int* calls;
};

__constant__ float weights[2];

extern "C" __global__ void axpy(float a, const float* x, float* y, size_t n) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

__global__ void weigh(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= weights[i % 2];
}

__global__ void first_lane(const float4* from, float* to) { *to = from->x; }

namespace ops {
template <class T>
__global__ void shift(T* x, char n, Shift how) {
    if (threadIdx.x < n) x[threadIdx.x] += how.by * how.times;
    if (threadIdx.x == 0) atomicAdd(how.calls, 1);
}
template __global__ void shift<double>(double*, char, Shift);
}  // namespace ops
