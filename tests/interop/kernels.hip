__global__ void add(int* x, int amount, size_t n) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(&x[i], amount);
}

__global__ void copy(const int* from, int* to, size_t n) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i < n) to[i] = from[i];
}

// Stores only after a bounded delay, so that a reader that does not wait sees the old values.
__global__ void add_late(int* x, int amount, size_t n, unsigned rounds) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    unsigned noise = threadIdx.x + 1;  // a xorshift generator, which never reaches zero
    for (unsigned round = 0; round < rounds; ++round) {
        noise ^= noise << 13;
        noise ^= noise >> 17;
        noise ^= noise << 5;
    }
    if (i < n && noise != 0) x[i] += amount;
}

__global__ void add_through(int** table, int amount) {
    if (blockIdx.x == 0 && threadIdx.x == 0) table[0][0] += amount;
}
