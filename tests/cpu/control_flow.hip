// Each kernel reads `in` and writes `out`, which have at least four numbers for each thread.
// `n` is a little less than the number of threads.
#include <hip/hip_runtime.h>
#include <hip/hip_cooperative_groups.h>
#include <math.h>
namespace cg = cooperative_groups;

#define KERNEL(name) __global__ void name(const int* __restrict__ in, int* out, int n)
#define RANK (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z))
#define SIZE (blockDim.x * blockDim.y * blockDim.z)
#define INDEX (blockIdx.x * SIZE + RANK)
#define SYNC() do { __syncthreads(); } while (0)

KERNEL(reduction) {
    __shared__ int s[1024];
    unsigned t = RANK;
    s[t] = INDEX < n ? in[INDEX] : 0;
    SYNC();
#pragma unroll
    for (unsigned half = 512; half > 0; half >>= 1) {
        if (t < half && t + half < SIZE) s[t] += s[t + half];
        __syncthreads();
    }
    if (t == 0) out[blockIdx.x] = s[0];
}

KERNEL(scan_in_dynamic_memory) {
    extern __shared__ int s[];
    const int t = RANK, size = SIZE;
    int from = 1, to = 0;
    s[t] = in[INDEX];
    __syncthreads();
    for (int offset = 1; offset < size; offset *= 2) {
        to = 1 - to;
        from = 1 - to;
        if (t >= offset) s[to * size + t] = s[from * size + t] + s[from * size + t - offset];
        else s[to * size + t] = s[from * size + t];
        __syncthreads();
    }
    out[INDEX] = s[to * size + t];
}

KERNEL(early_returns) {
    __shared__ int s[1024];
    int t = RANK, i = INDEX;
    s[t] = -1;
    __syncthreads();
    if (i >= n) return;
    int value = in[i];
    for (int round = 0; round < 3; ++round) {
        if (value % 5 == round) {
            out[i] = -round;
            return;
        }
        if (threadIdx.x > 2) s[t] = value + round;
        __syncthreads();
        value += s[(t + 1) % SIZE];
        __syncthreads();
    }
    out[i] = value;
}

KERNEL(all_return_from_an_endless_loop) {
    int left = in[INDEX] % 4;
    while (true) {
        out[INDEX] += 1;
        if (left-- == 0) return;
        __syncthreads();
    }
}

KERNEL(guard_at_the_end) {
    __shared__ int s[1024];
    if (INDEX < n) {
        s[RANK] = in[INDEX];
        __syncthreads();
        out[INDEX] = s[RANK / 2];
    }
}

KERNEL(uniform_control) {
    __shared__ int s[1024], again;
    int t = RANK, value = in[INDEX], rounds = 0;
    if (blockIdx.x == 1) return;
    do {
        ++rounds;
        if (t == 0) again = in[rounds + blockIdx.x] % 4;
        s[t] = value;
        __syncthreads();
        value += s[SIZE - 1 - t];
        const int choice = again;
        __syncthreads();
        if (choice == 1) continue;
        if (choice == 2) {
            s[t] = value * 3;
            __syncthreads();
            value = s[t / 2];
            __syncthreads();
        } else if (choice == 0 && rounds > 2) {
            value -= t;
            break;
        }
        value ^= rounds;
    } while (rounds < 7);
    for (int k = 0, own = t; k < 6; ++k, own += value & 3) {
        __syncthreads();
        if (k == 2) continue;
        if (k == 4 + n % 2) break;
        value += own;
    }
    out[INDEX] = value;
}

struct Pair { int low; short high[2]; };
struct Counter {
    int count = threadIdx.x;
    __device__ int next() { return ++count; }
};
__device__ void bump(int& value) { value += 2; }
__device__ void keep(int& value, int*& place) { place = &value; }

KERNEL(kept_variables) {
    int i = INDEX, plain = in[i], *pointer, by_reference = plain, pointed_to = plain, leaked = 1;
    int small[3] = {plain, 2, 3}, large[40];
    int4 vector = make_int4(i, 1, 2, plain);
    Pair pair{plain, {1, short(i)}};
    Counter counter;
    auto deduced = plain * 0.5f;
    const bool flag = plain & 1;
    int& alias = out[i];
    int* direct = &pointed_to;
    keep(leaked, pointer);
    for (int k = 0; k < 40; ++k) large[k] = plain + k;
    __syncthreads();
    bump(by_reference);
    *direct += 5;
    *pointer += plain;
    small[plain % 3] += 7;
    vector += vector;
    pair.high[1] += counter.next();
    (flag ? plain : by_reference) += 100;
    __syncthreads();
    alias = plain + by_reference * 3 + *direct * 5 + *pointer * 7 + small[0] + small[1] * 2 +
            large[i % 40] + vector.x + vector.w + pair.low + pair.high[1] + counter.next() +
            int(deduced);
}

KERNEL(changed_parameters) {
    out += INDEX;
    in += blockIdx.x;
    n /= 3;
    int before = n + threadIdx.x;
    __syncthreads();
    n += 1;
    *out = before * n + *in;
}

KERNEL(shadowed_and_reused_names) {
    __shared__ int s[1024];
    int i, k, sum;
    i = INDEX;
    sum = 0;
    for (k = 0; k < in[i] % 4; k++) sum += k;
    for (k = 0; k < 2; k++) {
        int n = i + k;
        s[RANK] = n;
        __syncthreads();
        {
            int i = n * 2;
            __syncthreads();
            sum += i + s[0];
        }
        __syncthreads();
    }
    out[i] = sum + n;
}

template <class T, int Size>
__device__ T block_sum(T value, int& calls) {
    __shared__ T s[Size];
    s[RANK] = value;
    __syncthreads();
    for (int half = Size / 2; half > 0; half /= 2) {
        if (RANK < half && RANK + half < SIZE) s[RANK] += s[RANK + half];
        __syncthreads();
    }
    T total = s[0];
    __syncthreads();
    ++calls;
    return total;
}
template <int Rounds>
__device__ void rotate(int* values) {
    for (int round = 0; round < Rounds; ++round) {
        __shared__ int s[1024];
        s[RANK] = values[INDEX];
        __syncthreads();
        values[INDEX] = s[(RANK + 1) % SIZE];
        __syncthreads();
    }
}
__device__ int global_index() { return INDEX; }
__device__ int odd_rank() {
    if (RANK % 2) return RANK;
    return 0;
}

KERNEL(barriers_in_functions) {
    int calls = 0, i = global_index();
    int first = block_sum<int, 1024>(in[i], calls);
    out[i] = 1 + block_sum<int, 1024>(first % 7 + odd_rank(), calls);
    out[i] += calls;
    rotate<2>(out);
}

KERNEL(groups) {
    __shared__ int s[1024];
    cg::thread_block block = cg::this_thread_block();
    s[block.thread_rank()] = in[INDEX];
    block.sync();
    int value = s[block.size() - 1 - block.thread_rank()];
    cg::sync(block);
    out[INDEX] = value;
}

KERNEL(atomics_and_a_lock) {
    __shared__ int bins[8], lock, total;
    for (int k = RANK; k < 8; k += SIZE) bins[k] = 0;
    if (RANK == 0) lock = total = 0;
    __syncthreads();
    int ticket = atomicAdd(&bins[in[INDEX] % 8], 1);
    while (atomicCAS(&lock, 0, 1) != 0) {}
    int seen = total;
    if (threadIdx.x < 5) seen += 2;
    total = seen + 1;
    atomicExch(&lock, 0);
    __syncthreads();
    out[INDEX] = ticket * 1000 + total + bins[3];
}

KERNEL(indices_that_wrap) {
    __shared__ int s[1026];
    unsigned near = 0xfffffffdu + threadIdx.x;
    int turned = 0x7ffffffeu + threadIdx.x;
    size_t wide = near;
    s[RANK] = in[INDEX];
    __syncthreads();
    int value = near < 2 ? 1 : 2;
    if (turned < 0) value += 10;
    if (wide > 5 && wide != 7) value += 100;
    if (threadIdx.x - 1 < 3) value += s[RANK - 1];
    if (in[INDEX] % 2 && threadIdx.x % 8 > 2) value += in[near] + *(in + near);
    if (20 - 3 * threadIdx.x <= 2 * threadIdx.x) value += int(long(turned) >> 20);
    out[INDEX] = value;
}

namespace outer { namespace {
template <class T, bool Reverse>
__global__ void in_a_template(const T* in, T* out, int n) {
    constexpr int size = 1024;
    typedef T Cell;
    __shared__ Cell s[size];
    s[RANK] = in[INDEX];
    if constexpr (Reverse) {
        __syncthreads();
        out[INDEX] = s[SIZE - 1 - RANK];
    } else {
        out[INDEX] = T::no_such_member;
    }
}
} }

KERNEL(grid_stride) {
    if (threadIdx.y + threadIdx.z > 0) return;
    int stride = blockDim.x * gridDim.x, sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride) {
        out[2 * i] = in[i] + sum;
        sum += in[i];
    }
    for (size_t j = 0; j <= threadIdx.x; ++j) sum += in[j];
    for (int j = threadIdx.x; j >= 3; j -= 2) sum ^= j;
    out[2 * (blockIdx.x * blockDim.x + threadIdx.x) + 1] = sum;
}

KERNEL(switch_and_inner_loops) {
    int i = INDEX, sum = 0;
    for (int k = 0; k < n % 50; ++k) sum += in[k] * (i + k);
    switch (in[i] % 4) {
    case 0: sum += 1;
    case 1: { int twice = sum * 2; sum = twice; break; }
    case 2: if (sum % 2) return; else sum = 0;
    default: sum -= 3;
    }
    for (int k = 0; k < 8; ++k) {
        const unsigned ahead = 2;
        if (in[i] % 8 == k) break;
        sum += k + in[threadIdx.x + ahead] + ({ int half = sum / 2; half; });
    }
    assert(i >= 0);
    out[i] = sum;
}

KERNEL(varying_loop) {
    __shared__ int s[1024];
    for (int k = RANK; k < 2 * SIZE; k += SIZE) {
        s[RANK] = in[k];
        __syncthreads();
        out[INDEX] += s[0];
        __syncthreads();
    }
}

KERNEL(shuffles) { out[INDEX] = __shfl(in[INDEX], 0); }

KERNEL(counting_barrier) { out[INDEX] = __syncthreads_count(in[INDEX] % 2); }

KERNEL(barrier_in_a_lambda) {
    auto wait = [] { __syncthreads(); };
    wait();
    out[INDEX] = 1;
}

struct Finisher {
    int* place;
    __device__ ~Finisher() { *place += 1; }
};

KERNEL(destructor) {
    Finisher finisher{out + INDEX};
    __syncthreads();
    out[INDEX] = 5;
}
