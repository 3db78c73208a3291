// out[i] is i + 1 if thread i got its memory, and 0 if not.
__global__ void borrow(int* out, size_t nbytes) {
    volatile char* memory = (volatile char*)malloc(nbytes);
    out[threadIdx.x] = 0;
    if (memory) {
        memory[nbytes - 1] = (char)threadIdx.x;
        out[threadIdx.x] = memory[nbytes - 1] + 1;
        free((void*)memory);
    }
}
