// None of these checks its bounds.

__global__ void count_threads(int* visits, unsigned* shape, int nx, int ny) {
    size_t x = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    size_t y = blockIdx.y * (size_t)blockDim.y + threadIdx.y;
    size_t z = blockIdx.z * (size_t)blockDim.z + threadIdx.z;
    if (visits) visits[(z * ny + y) * nx + x] += 1;
    if (x + y + z == 0) {
        shape[0] = gridDim.x, shape[1] = gridDim.y, shape[2] = gridDim.z;
        shape[3] = blockDim.x, shape[4] = blockDim.y, shape[5] = blockDim.z;
    }
}

__global__ void __launch_bounds__(64) number_pitched(int* first, long long row, long long column) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    *(int*)((char*)first + y * row + x * column) = 100 * y + x + 1;
}
