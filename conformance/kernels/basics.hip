// The kernels that most chapters share.

__device__ size_t thread_index() {
    return blockIdx.x * (size_t)blockDim.x + threadIdx.x;
}

__global__ void nothing() {}

__global__ void store(int* data, int value, size_t n) {
    if (thread_index() < n) data[thread_index()] = value;
}

__global__ void add(int* data, int amount, size_t n) {
    if (thread_index() < n) data[thread_index()] += amount;
}

// The digits of the result spell the order in which launches ran.
__global__ void append_digit(int* data, int digit, size_t n) {
    if (thread_index() < n) data[thread_index()] = data[thread_index()] * 10 + digit;
}

__global__ void assign(int* out, const int* in, size_t n) {
    if (thread_index() < n) out[thread_index()] = in[thread_index()];
}

__global__ void combine(int* out, const int* a, const int* b, double scale, size_t n) {
    size_t i = thread_index();
    if (i < n) out[i] = (int)(scale * (a[i] + b[i]));
}

// Each thread marks its own element, so the result shows the launch's shape.
__global__ void mark(int* data) {
    data[thread_index()] = blockDim.x;
}

__global__ void count(unsigned* counter) {
    atomicAdd(counter, 1u);
}

__global__ void count_spread(unsigned* counters, size_t stride, size_t n) {
    atomicAdd(&counters[thread_index() % n * stride], 1u);
}

__global__ void count_through(unsigned** where) {
    atomicAdd(*where, 1u);
}

__global__ void count_through_void(void* where) {
    atomicAdd(*(unsigned**)where, 1u);
}

__global__ void count_at(unsigned long long address) {
    atomicAdd((unsigned*)address, 1u);
}

struct Node {
    unsigned count;
    Node* next;
};

__global__ void count_last(Node* node) {
    for (int hops = 0; hops < 1000 && node->next; ++hops) node = node->next;
    atomicAdd(&node->count, 1u);
}

struct Target {
    char tag;
    unsigned* counter;
};

__global__ void count_target(Target target) {
    atomicAdd(target.counter, 1u);
}

__global__ void min_and_xor(unsigned* pair) {
    unsigned i = (unsigned)thread_index();
    atomicMin(&pair[0], i + 5);
    atomicXor(&pair[1], i * 2654435761u);
}

// Runs until the host sets words[0], but never for more than `polls` reads.
__global__ void wait_for_flag(volatile int* words, unsigned long long polls) {
    unsigned long long made = 0;
    while (made < polls && !words[0]) ++made;
    words[1] = made == polls;
}
