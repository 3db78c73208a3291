// Soft spheres of unit diameter and mass, in a periodic box and a heat bath.
#include <hiprand/hiprand_kernel.h>

// The length of the box, and so also the number of cells along it.
#ifndef SIDE
#define SIDE 8
#endif

constexpr int BLOCK = 64;

__global__ void scatter_particles(float3* at, hiprandState* random, size_t seed, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    hiprandState state;
    hiprand_init(seed, i, 0, &state);
    at[i].x = SIDE * (1 - hiprand_uniform(&state));
    at[i].y = SIDE * (1 - hiprand_uniform(&state));
    at[i].z = SIDE * (1 - hiprand_uniform(&state));
    random[i] = state;
}

__device__ int cell_at(int x, int y, int z) {
    return ((z + SIDE) % SIDE * SIDE + (y + SIDE) % SIDE) * SIDE + (x + SIDE) % SIDE;
}

__global__ void assign_cells(const float3* at, unsigned* cells, int* ids, int* counts, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int cell = cell_at(int(at[i].x), int(at[i].y), int(at[i].z));
    cells[i] = cell;
    ids[i] = i;
    atomicAdd(&counts[cell], 1);
}

__device__ float nearest_image(float distance) { return distance - SIDE * rintf(distance / SIDE); }

// A block for each row of cells along x. The ids are sorted by cell, so a row's particles are one
// range of them, and the nine rows around it pass through __shared__ memory.
__global__ void __launch_bounds__(BLOCK)
    find_forces(const float3* at, const int* ids, const int* starts, float stiffness,
                float3* forces) {
    __shared__ float3 tile[BLOCK];
    int y = blockIdx.x, z = blockIdx.y, thread = threadIdx.x, row = cell_at(0, y, z);
    for (int batch = starts[row]; batch < starts[row + SIDE]; batch += BLOCK) {
        bool has_particle = batch + thread < starts[row + SIDE];
        int id = ids[has_particle ? batch + thread : batch];
        float3 own = at[id], force = {0, 0, 0};
        for (int neighbour = 0; neighbour < 9; ++neighbour) {
            int other_row = cell_at(0, y + neighbour % 3 - 1, z + neighbour / 3 - 1);
            int end = starts[other_row + SIDE];
            for (int first = starts[other_row]; first < end; first += BLOCK) {
                __syncthreads();
                if (first + thread < end) tile[thread] = at[ids[first + thread]];
                __syncthreads();
                for (int k = 0; k < min(BLOCK, end - first); ++k) {
                    float dx = nearest_image(own.x - tile[k].x);
                    float dy = nearest_image(own.y - tile[k].y);
                    float dz = nearest_image(own.z - tile[k].z);
                    float squared = dx * dx + dy * dy + dz * dz;
                    if (squared >= 1 || squared == 0) continue;
                    float push = stiffness * (rsqrtf(squared) - 1);
                    force = {force.x + push * dx, force.y + push * dy, force.z + push * dz};
                }
            }
        }
        if (has_particle) forces[id] = force;
    }
}

// One step of Langevin dynamics along one axis, at a temperature of 1.
__device__ void advance(float& at, float& velocity, float force, float dt, float kept,
                        hiprandState* state) {
    velocity += dt * force;
    at += dt / 2 * velocity;
    velocity = kept * velocity + sqrtf(1 - kept * kept) * hiprand_normal(state);
    at += dt / 2 * velocity;
    at -= SIDE * floorf(at / SIDE);
    if (at >= SIDE || at < 0) at = 0;  // rounding can leave it just outside
}

// `kept` is the part of a velocity that friction leaves after a step.
__global__ void move(float3* at, float3* velocities, const float3* forces, hiprandState* random,
                     float dt, float kept, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    hiprandState state = random[i];
    advance(at[i].x, velocities[i].x, forces[i].x, dt, kept, &state);
    advance(at[i].y, velocities[i].y, forces[i].y, dt, kept, &state);
    advance(at[i].z, velocities[i].z, forces[i].z, dt, kept, &state);
    random[i] = state;
}
