// Each kernel's result depends on the order in which it runs among the others.

struct Span {
    unsigned* data;
    unsigned size;
};

__device__ unsigned thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void add(unsigned* a, unsigned n, unsigned amount) {
    if (thread() < n) atomicAdd(&a[thread()], amount);
}

__global__ void scale(unsigned* a, unsigned n, unsigned amount) {
    if (thread() < n) a[thread()] = a[thread()] * 3 + amount;
}

__global__ void mix(const unsigned* from, unsigned* to, unsigned n) {
    if (thread() < n) to[thread()] = to[thread()] * 5 + from[thread()];
}

__global__ void add_to_span(Span span, unsigned amount) {
    if (thread() < span.size) atomicAdd(&span.data[thread()], amount);
}

__global__ void add_through(const Span* spans, unsigned count, unsigned amount) {
    for (unsigned s = 0; s < count; ++s)
        for (unsigned i = threadIdx.x; i < spans[s].size; i += blockDim.x)
            atomicAdd(&spans[s].data[i], amount);
}

__global__ void scalars(double* out, signed char a, unsigned short b, int c, size_t d, long long e,
                        bool f, float g, double h) {
    out[0] = a; out[1] = b; out[2] = c; out[3] = d; out[4] = e; out[5] = f; out[6] = g; out[7] = h;
}

__device__ unsigned tally;

__global__ void count() { atomicAdd(&tally, 1u); }
