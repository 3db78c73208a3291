// One iteration of conjugate gradients is these four kernels. The scalars stay in memory, so
// the host has nothing to do between iterations.
constexpr int BLOCK = 256;

enum Scalar { RESIDUAL, NEXT_RESIDUAL, CURVATURE };  // r.r, the same after the step, and p.Ap

__device__ inline double ratio(double a, double b) { return b == 0 ? 0 : a / b; }

__device__ inline void add_block_sum(double* total, double value) {
    __shared__ double sums[BLOCK];
    sums[threadIdx.x] = value;
    __syncthreads();
    for (unsigned width = BLOCK / 2; width > 0; width /= 2) {
        if (threadIdx.x < width) sums[threadIdx.x] += sums[threadIdx.x + width];
        __syncthreads();
    }
    if (threadIdx.x == 0) atomicAdd(total, sums[0]);
}

// Ap = A p, for a matrix of compressed rows.
extern "C" __global__ void multiply(const int* row_starts, const int* columns,
                                    const double* values, const double* p, double* Ap,
                                    double* scalars, int n) {
    int i = blockIdx.x * BLOCK + threadIdx.x;
    double product = 0;
    if (i < n) {
        double sum = 0;
        for (int k = row_starts[i]; k < row_starts[i + 1]; ++k) sum += values[k] * p[columns[k]];
        Ap[i] = sum;
        product = sum * p[i];
    }
    add_block_sum(&scalars[CURVATURE], product);
}

extern "C" __global__ void descend(const double* p, const double* Ap, double* x, double* r,
                                   double* scalars, int n) {
    int i = blockIdx.x * BLOCK + threadIdx.x;
    double square = 0;
    if (i < n) {
        double alpha = ratio(scalars[RESIDUAL], scalars[CURVATURE]);
        x[i] += alpha * p[i];
        r[i] -= alpha * Ap[i];
        square = r[i] * r[i];
    }
    add_block_sum(&scalars[NEXT_RESIDUAL], square);
}

extern "C" __global__ void turn(const double* r, double* p, const double* scalars, int n) {
    int i = blockIdx.x * BLOCK + threadIdx.x;
    if (i < n) p[i] = r[i] + ratio(scalars[NEXT_RESIDUAL], scalars[RESIDUAL]) * p[i];
}

extern "C" __global__ void advance(double* scalars) {
    scalars[RESIDUAL] = scalars[NEXT_RESIDUAL];
    scalars[NEXT_RESIDUAL] = scalars[CURVATURE] = 0;
}
