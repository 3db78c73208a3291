// Kernels for test_cpu_check.py. A comment with a kernel's name marks the line to be reported.

__global__ void read_at(const int* data, long long index, int* out) {
    if (blockIdx.x == 2 && threadIdx.y == 1 && threadIdx.x == 3) {
        int twice = 2 * out[0];
        twice += data[index];  // read_at
        out[0] = twice;
    }
}

__global__ void write_at(float4* data, int index, float4 value) {
    value.x += 1;
    data[index] += value;  // write_at
}

__global__ void add_at(int* data, int index) {
    int step = data[0] + 1;
    atomicAdd(&data[index], step);  // add_at
}

__global__ void load_at(const float* data, int index, float* out) {
    float first = data[0];
    float second = __ldg(data + index);  // load_at
    *out = fmaxf(first, second);
}

__global__ void clear(char* data, size_t nbytes) {
    memset(data, 1, nbytes);  // clear
}

__global__ void follow(unsigned long long address, int* out) {
    *out = *(int*)address;  // follow
}

__global__ void cast_away(const int* data) {
    const_cast<int*>(data)[1] = 5;  // cast_away
}

__global__ void tile_at(int index, int* out) {
    __shared__ int before[8], tile[16], after[8];
    before[threadIdx.x] = after[threadIdx.x] = 1;
    tile[index] = 2;  // tile_at
    __syncthreads();
    *out = tile[*out] + before[*out] + after[*out];
}

__global__ void dynamic_at(int index, int* out) {
    extern __shared__ int cells[];
    cells[index] = 2;  // dynamic_at
    __syncthreads();
    *out = cells[index];
}

__device__ int table[4] = {1, 2, 3, 4};
__device__ int neighbour[4] = {5, 6, 7, 8};
__global__ void table_at(int index, int* out) {
    *out = table[index] + neighbour[0];  // table_at
}

__global__ void heap_at(int index, int* out) {
    volatile int* block = (int*)malloc(4 * sizeof(int));
    block[index] = 1;  // heap_at
    *out = block[index];
    free((void*)block);
}

__global__ void reads_too_early(int* out) {
    __shared__ int tile[64];
    tile[threadIdx.x] = threadIdx.x;  // reads_too_early
    out[threadIdx.x] = tile[63 - threadIdx.x];
}

__global__ void overwrites_too_early(int* out) {
    __shared__ int tile[64];
    for (int turn = 0; turn < 2; ++turn) {
        tile[threadIdx.x] = out[threadIdx.x] + turn;
        __syncthreads();
        out[threadIdx.x] = tile[(threadIdx.x + 63) % 64];  // overwrites_too_early
    }
}

__global__ void writes_disagree(int* out) {
    __shared__ int winner;
    winner = threadIdx.x;  // writes_disagree
    __syncthreads();
    out[threadIdx.x] = winner;
}

__global__ void only_syncs_the_warp(int* out) {
    __shared__ int tile[128];
    tile[threadIdx.x] = 1;  // only_syncs_the_warp
    __syncwarp();
    out[threadIdx.x] = tile[127 - threadIdx.x];
}

__global__ void diverges(int* out) {
    if (threadIdx.x < 8) {
        __syncthreads();
    } else {
        __syncthreads();  // diverges
    }
}

__global__ void divides(int* out) {
    out[1] = 7;
    out[2] = out[3] / out[0];  // divides
}

struct Large {
    int values[100];
};

__device__ __noinline__ void add_up(const int* values, int count, int* total) {
    for (int i = 0; i < count; ++i) *total += values[i];
}

// Things that a checker could take for mistakes.
__global__ void correct(Large large, int* out) {
    __shared__ int flag, counter;
    __shared__ unsigned char bytes[64];
    if (threadIdx.x == 0) counter = flag = 0;
    bytes[threadIdx.x] = 1;
    __syncthreads();
    flag = 1;
    atomicAdd(&counter, bytes[63 - threadIdx.x]);
    __syncthreads();
    int local[3] = {flag, counter, "literal"[threadIdx.x % 7] > 0};
    Large copy;
    memcpy(&copy, &large, sizeof copy);
    int total = 0;
    add_up(local, 3, &total);
    add_up(copy.values, 100, &total);
    out[blockIdx.x * 64 + threadIdx.x] = total + table[3];
}

// Each thread takes `steps` turns at reading or writing shared bytes, with or without a barrier.
__global__ void scripted(const int* script, int steps, int* out) {
    __shared__ int words[8];
    int sum = 0;
    for (int step = 0; step < steps; ++step) {
        const int* row = script + step * 4;  // thread, byte, size, what to do
        if (row[3] == 0) __syncthreads();
        if (row[0] != threadIdx.x) continue;
        volatile char* byte = (char*)words + row[1];
        volatile int* word = words + row[1] / 4;
        if (row[3] == 1) sum += row[2] == 1 ? *byte : *word;
        if (row[3] == 2 && row[2] == 1) *byte = *byte + 1;
        if (row[3] == 2 && row[2] == 4) *word = *word + 1;
    }
    out[threadIdx.x] = sum;
}
