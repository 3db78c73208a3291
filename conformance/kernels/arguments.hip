// Kernels that write back what they were passed.

#define ECHO(name, T) \
    __global__ void echo_##name(T* out, T value) { *out = value; }

ECHO(bool, bool)
ECHO(int8, signed char)
ECHO(uint8, unsigned char)
ECHO(int16, short)
ECHO(uint16, unsigned short)
ECHO(int32, int)
ECHO(uint32, unsigned)
ECHO(int64, long long)
ECHO(uint64, size_t)
ECHO(float32, float)
ECHO(float64, double)

__global__ void mixed(double* out, char a, double b, short c, float d, bool e, long long f) {
    out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = (double)f;
}

__global__ void is_null(int* out, const float* __restrict__ data) {
    *out = data == nullptr;
}

__global__ void where(unsigned* out) {
    size_t block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    size_t thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    unsigned* row = out + 6 * (block * blockDim.x * blockDim.y * blockDim.z + thread);
    row[0] = blockIdx.z, row[1] = blockIdx.y, row[2] = blockIdx.x;
    row[3] = threadIdx.z, row[4] = threadIdx.y, row[5] = threadIdx.x;
}

__global__ void reverse_shared(int* data, int words) {
    extern __shared__ int staged[];
    for (int i = threadIdx.x; i < words; i += blockDim.x) staged[i] = data[i];
    __syncthreads();
    for (int i = threadIdx.x; i < words; i += blockDim.x) data[i] = staged[words - 1 - i];
}

__global__ void __launch_bounds__(128) bounded(int* out) {
    if (blockIdx.x == 0 && threadIdx.x == 0) *out = blockDim.x;
}

__global__ void tiled(int* out) {
    __shared__ int tile[4096];
    tile[threadIdx.x] = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}

extern "C" __global__ void plain_c(int* out) {
    *out = 1;
}

namespace outer::inner {

typedef unsigned short Count;
enum class Colour : unsigned char { red = 1, blue = 200 };

__global__ void named(int* out, Count count, Colour colour) {
    *out = count + (colour == Colour::blue ? 1000000 : 0);
}

template <class T, int Factor>
__global__ void scale(T* data) {
    data[threadIdx.x] *= Factor;
}

}  // namespace outer::inner
