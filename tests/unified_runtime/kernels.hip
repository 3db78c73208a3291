struct Node {
    Node* next;
    unsigned count;
};

struct Scaled {
    unsigned* out;
    float factor;
};

__device__ int table[4] = {1, 2, 3, 4};

__device__ size_t item() {
    size_t x = blockIdx.x * blockDim.x + threadIdx.x;
    size_t y = blockIdx.y * blockDim.y + threadIdx.y;
    size_t z = blockIdx.z * blockDim.z + threadIdx.z;
    return (z * gridDim.y * blockDim.y + y) * gridDim.x * blockDim.x + x;
}

__global__ void count(unsigned* counter) { atomicAdd(counter, 1u); }

__global__ void count_list(Node* node) {
    for (; node; node = node->next) atomicAdd(&node->count, 1u);
}

__global__ void count_hidden(unsigned long long address) { atomicAdd((unsigned*)address, 1u); }

__global__ void number(unsigned* out) { out[item()] += item() + 1; }

__global__ void mix(Scaled scaled, bool is_on, short offset, double half) {
    *scaled.out = is_on ? scaled.factor * half + offset : 0;
}

__global__ void reverse(unsigned* data, unsigned unused_at, unsigned copy_at) {
    extern __shared__ char local[];
    unsigned* copy = (unsigned*)(local + copy_at);
    copy[threadIdx.x] = data[threadIdx.x];
    local[unused_at] = 0;
    __syncthreads();
    data[threadIdx.x] = copy[blockDim.x - 1 - threadIdx.x];
}

__global__ void double_table() { table[threadIdx.x] *= 2; }
