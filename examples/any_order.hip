// A long serial computation on a grid too small to fill a device.
extern "C" __global__ void scramble(unsigned* out, unsigned seed, int steps) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned state = seed * 65536u + i + 1u;
    for (int step = 0; step < steps; ++step) {  // xorshift, which never reaches 0
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
    }
    out[i] = state;
}
