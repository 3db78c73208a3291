// kernels.cl has the same kernels, statement for statement.

__global__ void axpy(const float* x, const float* y, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = 2.5f * x[i] + y[i];
}

__global__ void stencil(const float* in, float* out, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x > 0 && x < n - 1 && y > 0 && y < n - 1) {
        int i = y * n + x;
        out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
    }
}

__global__ void histogram(const unsigned short* data, unsigned* bins, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(&bins[data[i]], 1u);
}

__global__ void nbody(const float4* bodies, float4* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float4 self = bodies[i];
    float ax = 0, ay = 0, az = 0;
    for (int j = 0; j < n; ++j) {
        float4 other = bodies[j];
        float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
        float inverse = 1.0f / sqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
        float pull = other.w * inverse * inverse * inverse;
        ax += pull * dx;
        ay += pull * dy;
        az += pull * dz;
    }
    out[i] = make_float4(ax, ay, az, 0);
}

__global__ void reduction(const float* in, float* sums, int n) {
    __shared__ float partial[256];
    unsigned t = threadIdx.x;
    unsigned i = blockIdx.x * blockDim.x + t;
    partial[t] = i < n ? in[i] : 0;
    __syncthreads();
    for (unsigned s = blockDim.x / 2; s > 0; s >>= 1) {
        if (t < s) partial[t] += partial[t + s];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = partial[0];
}

// An inclusive scan of each block.
__global__ void scan(const int* in, int* out, int n) {
    __shared__ int partial[256];
    unsigned t = threadIdx.x;
    unsigned i = blockIdx.x * blockDim.x + t;
    partial[t] = i < n ? in[i] : 0;
    __syncthreads();
    for (unsigned offset = 1; offset < blockDim.x; offset *= 2) {
        int before = 0;
        if (t >= offset) before = partial[t - offset];
        __syncthreads();
        partial[t] += before;
        __syncthreads();
    }
    if (i < n) out[i] = partial[t];
}

#define TILE 16

__global__ void matmul(const float* a, const float* b, float* out, int n) {
    __shared__ float a_tile[TILE][TILE];
    __shared__ float b_tile[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * TILE + ty;
    int column = blockIdx.x * TILE + tx;
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        a_tile[ty][tx] = a[row * n + start + tx];
        b_tile[ty][tx] = b[(start + ty) * n + column];
        __syncthreads();
        for (int k = 0; k < TILE; ++k) sum += a_tile[ty][k] * b_tile[k][tx];
        __syncthreads();
    }
    out[row * n + column] = sum;
}

// The rest work in warps of 32.

__device__ float warp_sum(float value) {
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor(value, distance, 32);
    return value;
}

__device__ float warp_max(float value) {
    for (int distance = 16; distance > 0; distance /= 2) {
        value = fmaxf(value, __shfl_xor(value, distance, 32));
    }
    return value;
}

__global__ void shuffle_sum(const float* in, float* sums, int n) {
    __shared__ float partial[8];
    unsigned t = threadIdx.x;
    unsigned i = blockIdx.x * blockDim.x + t;
    float sum = warp_sum(i < n ? in[i] : 0);
    if (t % 32 == 0) partial[t / 32] = sum;
    __syncthreads();
    sum = warp_sum(t < 8 ? partial[t] : 0);
    if (t == 0) sums[blockIdx.x] = sum;
}

// A sparse matrix times a vector, with a warp for each row. So too the next two.
__global__ void spmv(const int* starts, const int* columns, const float* values, const float* x,
                     float* out, int n) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    float sum = 0;
    for (int k = starts[row] + lane; k < starts[row + 1]; k += 32) sum += values[k] * x[columns[k]];
    sum = warp_sum(sum);
    if (lane == 0) out[row] = sum;
}

__global__ void softmax(const float* in, float* out, int n) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    float most = -INFINITY, sum = 0;
    for (int k = lane; k < n; k += 32) most = fmaxf(most, in[row * n + k]);
    most = warp_max(most);
    for (int k = lane; k < n; k += 32) sum += expf(in[row * n + k] - most);
    sum = warp_sum(sum);
    for (int k = lane; k < n; k += 32) out[row * n + k] = expf(in[row * n + k] - most) / sum;
}

__global__ void layer_norm(const float* in, float* out, int n) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    float sum = 0, squares = 0;
    for (int k = lane; k < n; k += 32) sum += in[row * n + k];
    float mean = warp_sum(sum) / n;
    for (int k = lane; k < n; k += 32) {
        float apart = in[row * n + k] - mean;
        squares += apart * apart;
    }
    float scale = 1.0f / sqrtf(warp_sum(squares) / n + 1e-5f);
    for (int k = lane; k < n; k += 32) out[row * n + k] = (in[row * n + k] - mean) * scale;
}
