// `const` tells usmrt that `in` is only read, which is all it needs to order the pipeline.
extern "C" __global__ void mix(const unsigned* in, unsigned* out, size_t n, int rounds) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned state = in[i];
    for (int round = 0; round < rounds; ++round) {  // xorshift, which never reaches 0
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
    }
    out[i] = state;
}
