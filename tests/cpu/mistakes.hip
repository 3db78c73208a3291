// Kernels for test_cpu_check.py. A comment with a kernel's name marks the line to be reported.
// They run as 4 blocks of 8 by 8 threads, and one thread makes the mistake.

#define RANK (threadIdx.y * 8 + threadIdx.x)
#define IS_CULPRIT (blockIdx.x == 2 && threadIdx.y == 5 && threadIdx.x == 3)

__global__ void read_at(const int* data, long long index, int* out) {
    if (IS_CULPRIT) {
        int twice = 2 * out[0];
        twice += data[index];  // read_at
        out[0] = twice;
    }
}

__global__ void write_at(float4* data, int index, float4 value) {
    if (!IS_CULPRIT) return;
    value.x += 1;
    data[index] += value;  // write_at
}

__global__ void add_at(int* data, int index) {
    int step = data[0] + 1;
    atomicAdd(&data[IS_CULPRIT ? index : 1], step);  // add_at
}

__global__ void load_at(const float* data, int index, float* out) {
    if (!IS_CULPRIT) return;
    float first = data[0];
    float second = __ldg(data + index);  // load_at
    *out = fmaxf(first, second);
}

__global__ void clear(char* data, size_t nbytes) {
    memset(data, 1, IS_CULPRIT ? nbytes : 0);  // clear
}

__global__ void follow(unsigned long long address, int* out) {
    if (IS_CULPRIT) *out = *(int*)address;  // follow
}

__global__ void cast_away(const int* data) {
    if (IS_CULPRIT) const_cast<int*>(data)[1] = 5;  // cast_away
}

__global__ void tile_at(int index, int* out) {
    __shared__ int before[64], tile[16], after[64];
    before[RANK] = after[RANK] = 1;
    if (IS_CULPRIT) tile[index] = 2;  // tile_at
    __syncthreads();
    if (IS_CULPRIT) *out = tile[*out] + before[*out] + after[*out];
}

__global__ void dynamic_at(int index, int* out) {
    extern __shared__ int cells[];
    if (IS_CULPRIT) cells[index] = 2;  // dynamic_at
    __syncthreads();
    if (IS_CULPRIT) *out = cells[index];
}

__device__ int table[4] = {1, 2, 3, 4};
__device__ int neighbour[4] = {5, 6, 7, 8};
__global__ void table_at(int index, int* out) {
    if (!IS_CULPRIT) return;
    *out = neighbour[0] +
           table[index] +  // table_at
           neighbour[1];
}

__global__ void heap_at(int index, int* out) {
    if (!IS_CULPRIT) return;
    volatile int* block = (int*)malloc(4 * sizeof(int));
    block[index] = 1;  // heap_at
    *out = block[index];
    free((void*)block);
}

__device__ int after_barrier(const int* data, int index) {
    __syncthreads();
    return data[IS_CULPRIT ? index : 0];  // in_a_function
}

__global__ void in_a_function(int* out, int index) {
    int value = after_barrier(out, index);
    if (value) out[1] = value;
}

namespace far {
__device__ bool is_culprit() { return IS_CULPRIT; }
}

__global__ void asserts() {
    __syncthreads();
    assert(!far::is_culprit());  // asserts
}

__global__ void divides(int* out) {
    if (!IS_CULPRIT) return;
    out[1] = 7;
    out[2] = out[3] / out[0];  // divides
}

__global__ void divides_alike(int* out, int divisor) {
    if (blockIdx.x != 2 || RANK < 43) return;
    __syncthreads();
    int count = 64 / divisor;  // divides_alike
    out[RANK] = count;
}

// In each race the other party is thread (1, 0, 0), at the line marked "before".

__global__ void reads_too_early(int* out) {
    __shared__ int tile[64];
    tile[RANK] = RANK;  // before reads_too_early
    out[RANK] = tile[IS_CULPRIT ? 1 : RANK];  // reads_too_early
}

__global__ void overwrites_too_early(int* out) {
    __shared__ int tile[64];
    tile[RANK] = 1;
    __syncthreads();
    if (RANK == 1) out[blockIdx.x] = tile[43];  // before overwrites_too_early
    if (IS_CULPRIT) tile[RANK] = 2;             // overwrites_too_early
    __syncthreads();
    if (RANK == 1) out[blockIdx.x] += tile[43];
}

__global__ void writes_disagree(int* out) {
    __shared__ int winner;
    if (RANK == 1) winner = 1;   // before writes_disagree
    if (IS_CULPRIT) winner = 2;  // writes_disagree
    __syncthreads();
    out[RANK] = winner;
}

__global__ void only_syncs_the_warp(int* out) {
    __shared__ int tile[64];
    tile[RANK] = 1;  // before only_syncs_the_warp
    __syncwarp();
    out[RANK] = tile[IS_CULPRIT ? 1 : RANK ^ 1];  // only_syncs_the_warp
}

// The address is the same for every thread, and yet each reads it for itself.
__global__ void branches_too_early(int* out) {
    __shared__ int count;
    if (blockIdx.x != 2 || (RANK != 1 && RANK != 43)) return;
    if (RANK == 1) count = out[0];  // before branches_too_early
    if (count > 0) out[RANK] = 1;   // branches_too_early
}

__global__ void diverges() {
    if (!IS_CULPRIT) {
        __syncthreads();  // before diverges
    } else {
        __syncthreads();  // diverges
    }
}

// These two run as 4 blocks, of which 1 and 2 share the cell.
__global__ void blocks_disagree(int* out) {
    if (blockIdx.x % 3 && RANK == 43) out[7] = blockIdx.x;  // blocks_disagree
}

__device__ int visits;
__global__ void blocks_count() {
    if (blockIdx.x % 3 && RANK == 43) ++visits;  // blocks_count
}

__global__ void forgets_to_clear(int* out) {
    __shared__ int bins[64];
    if (!IS_CULPRIT) bins[RANK] = 0;
    atomicAdd(&bins[RANK], 1);  // forgets_to_clear
    __syncthreads();
    out[blockIdx.x * 64 + RANK] = bins[63 - RANK];
}

__global__ void reads_a_new_block(int index, int* out) {
    if (!IS_CULPRIT) return;
    volatile int* block = (int*)malloc(4 * sizeof(int));
    block[0] = 1;
    *out = block[index];  // reads_a_new_block
    free((void*)block);
}

// Ways in which blocks may share memory.
__global__ void cooperate(int* flag, unsigned char* bytes, int* most, int* parts, int* done) {
    *flag = 1;
    if (RANK < 3) bytes[blockIdx.x * 3 + RANK] += 1;
    if ((int)RANK > *most) atomicMax(most, RANK);
    if (!done || RANK) return;
    parts[blockIdx.x] = blockIdx.x;
    __threadfence();
    if (atomicAdd(done, 1) < gridDim.x - 1) return;
    for (int block = 0; block < gridDim.x; ++block) *done += parts[block];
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

// Threads take turns at reading or writing shared bytes. A bit of `barriers` puts one at a step.
__global__ void scripted(const int* script, int steps, int barriers, int* out) {
    __shared__ long long cells[2];
    int sum = 0;
    for (int step = 0; step < steps; ++step) {
        if (barriers >> step & 1) __syncthreads();
        const int* row = script + step * 4;  // thread, byte, size, what to do
        if (row[0] == threadIdx.x && row[3] != 0) {
            volatile char* byte = (char*)cells + row[1];
            volatile int* word = (int*)cells + row[1] / 4;
            volatile long long* pair = cells + row[1] / 8;
            if (row[3] == 1) sum += row[2] == 1 ? *byte : row[2] == 4 ? *word : *pair;
            if (row[3] == 2 && row[2] == 1) *byte = *byte + 1;
            if (row[3] == 2 && row[2] == 4) *word = *word + 1;
            if (row[3] == 2 && row[2] == 8) *pair = *pair + 1;
        }
    }
    out[blockIdx.x * 64 + threadIdx.x] = sum;
}
