// Kernels whose result depends on which threads are at one place together. Each runs as one block
// of 64 threads, on zeros, and test_cpu_together.py has what it must give.
#define KERNEL(name) __global__ void name(int* out, int one)
#define T (threadIdx.x + blockDim.x * threadIdx.y)
#define LANE (T % 32)

__device__ int lanes_here() { return __popcll(__ballot(1)); }

__global__ void restricted_argument(int* __restrict__ out, int one) {
    int before = out[64];
    __syncthreads();
    if (T == 0) out[64] = 7;
    __syncthreads();
    out[T] = before + out[64];
}

__device__ int broadcast_twice(int* __restrict__ cell) {
    if (T == 0) *cell = 5;
    __syncthreads();
    int first = *cell;
    __syncthreads();
    if (T == 40) *cell = 6;
    __syncthreads();
    return first + *cell;
}
KERNEL(restricted_parameter) {
    __shared__ int cell;
    out[T] = broadcast_twice(&cell);
}

KERNEL(loop_at_the_top_of_a_loop) {
    int i = 0;
    do {
        do ++i; while (i % (LANE % 4 + 1));
    } while (__any_sync(~0u, i < 3));
    out[T] = i;
}

KERNEL(one_key_at_a_time) {
    int key = LANE % 3;
    for (bool is_done = false; !is_done;) {
        if (key == __shfl(key, __ffsll(__ballot(1)) - 1)) {
            out[T] = lanes_here();
            is_done = true;
        }
    }
}

__device__ int take_ticket(int* counter) {
    unsigned lanes = __activemask();
    int leader = __ffs(lanes) - 1, first = 0;
    if (LANE == leader) first = atomicAdd(counter, __popc(lanes));
    return __shfl_sync(lanes, first, leader) + __popc(lanes & __lanemask_lt());
}
KERNEL(one_function_on_two_branches) {
    if (T % 4 == 0) out[64 + take_ticket(out)] = 1;
    else out[80 + take_ticket(out + 1)] = 2;
}

KERNEL(no_lane_is_a_turn_ahead) {
    for (int i = 0; i < 3 * one; ++i) {
        out[T] += __popcll(__ballot(1));
        if (T % 2) out[T] += lanes_here();
    }
}

KERNEL(one_lane_works_for_long) {
    for (int i = 0; LANE == 0 && i < 3000 * one; ++i) {
        atomicAdd(out + 64 + i % 7, 1);
        __nanosleep(1);
    }
    out[T] = lanes_here();
}

__device__ __attribute__((noinline)) void await(int* flag) {
    while (atomicAdd(flag, 0) == 0);
}
__device__ void set_late(int* flag) {
    while (atomicAdd(flag + 1, 1) < 5000);
    atomicExch(flag, 9);
}
KERNEL(one_lane_spins_for_long) {
    int seen = 9;
    if (T == 0) while ((seen = atomicAdd(out + 64, 0) * 2) == 0);
    if (T == 63) set_late(out + 64);
    out[T] = __shfl(seen, 0);
}
KERNEL(spins_in_a_function) {
    if (T == 0) await(out + 64);
    if (T == 63) set_late(out + 64);
    out[T] = lanes_here();
}
KERNEL(spins_on_a_vote) {
    if (T < 32) while (__any(atomicAdd(out + 64, 0) == 0));
    if (T == 63) atomicExch(out + 64, 1);
    out[T] = 1;
}
KERNEL(spins_on_a_fence) {
    if (T == 0) while (out[64] == 0) __threadfence();
    if (T == 63) atomicExch(out + 64, 1);
    __syncthreads();
    out[T] = 1;
}
KERNEL(votes_with_a_lock) {
    if (LANE < 4) while (atomicCAS(out + 64, 0, 1));
    int here = __popcll(__ballot(LANE < 4));
    if (LANE < 4) out[T] = here, atomicExch(out + 64, 0);
}

KERNEL(votes_after_a_lock) {
    if (LANE < 4) {
        while (atomicCAS(out + 64, 0, 1));
        __threadfence();
        ++*(volatile int*)(out + 65);
        __threadfence();
        atomicExch(out + 64, 0);
        out[T] = lanes_here();
    }
}

struct Large { int values[8]; };
KERNEL(all_store_one_struct) {
    __shared__ Large large;
    large = *(Large*)(out + 64);
    __syncthreads();
    out[T] = large.values[T % 8] + 1;
}

KERNEL(lambda_uses_dynamic_shared) {
    extern __shared__ int tile[];
    [=] { tile[T] = T; }();
    __syncthreads();
    out[T] = [] { return tile[63 - T]; }();
}

// These are launched by tests of their own.
__global__ void counts_in_either_memory(int* out, int is_shared) {
    __shared__ int bins[64];
    bins[T] = 0;
    __syncthreads();
    atomicAdd((is_shared ? bins : out) + T * 7 % 64, 1);
    __syncthreads();
    if (is_shared) atomicAdd(out + T, bins[T]);
}
__global__ void all_set_flags(int* flags, int n) {
    for (int i = T; i < n; i += blockDim.x) flags[i] = 1;
}
__global__ void reads_a_byte(const unsigned char* bytes, int at, int* out) { *out = bytes[at]; }
