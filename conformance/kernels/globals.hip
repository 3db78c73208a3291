__device__ int total = 40;
__constant__ int weights[4];
__device__ unsigned* destination;

__global__ void weigh() {
    total += weights[0] + weights[3];
}

__global__ void count_destination() {
    atomicAdd(destination, 1u);
}
