// Legal C++ that a tool has to know the whole language to get right. Each kernel runs as one block
// of 64 threads, on zeros, and test_cpu_warps.py has what it must give.
#include <hip/hip_fp16.h>

#define KERNEL(name) __global__ void name(int* out, int zero)
#define T threadIdx.x

struct Guard {
    int* p;
    __device__ Guard(int* p) : p(p) { atomicAdd(p, 1); }
    __device__ ~Guard() { atomicAdd(p, 10); }
};
__device__ void guarded(int* out) { Guard g(out + T); }
KERNEL(destructor) {
    if (out[T] == 0) {
        guarded(out);
        out[T] *= 2;
    }
}

__device__ int fallback(int* out) {
    out[T] += 100;
    return 3;
}
KERNEL(elvis) {
    int r = (int)(T + 1) ?: fallback(out);
    out[T] += r;
}

struct Pair { int a, b; };
__device__ int clear(int* s) {
    __syncthreads();
    s[T] = -1;
    return 1;
}
KERNEL(braces) {
    __shared__ int s[64];
    s[T] = T;
    Pair p{s[T], clear(s)};
    out[T] = p.a;
}

template <class Value> __device__ void store(void* p, Value v) { ((Value*)p)[T] = v; }
KERNEL(halves) {
    half h = __float2half(2.f);
    store(out, h * h);
}

template <class Value> __device__ Value block_sum(Value v) {
    __shared__ Value s[64];
    s[T] = v;
    __syncthreads();
    Value total = 0;
    for (int k = 0; k < 64; ++k) total += s[k];
    return total;
}
KERNEL(scaled) { out[T] = block_sum(ldexp(zero + 1, -1)); }
KERNEL(fused) { out[T] = block_sum(fma(2, 0.125, 0.25)); }

struct Stack {
    int data[8];
    int* top = data;
    __device__ void push(int v) { *top++ = v; }
    __device__ int pop() { return *--top; }
};
KERNEL(points_to_itself) {
    Stack s;
    for (int k = 0; k <= zero + T % 3; ++k) s.push(T);
    __syncthreads();
    out[T] = s.pop();
}

struct Inner {
    int d[4];
    int* p;
    __device__ Inner() : p(d) {}
};
struct Outer { Inner in; };
KERNEL(member_points_to_itself) {
    Outer o;
    o.in.p[zero] = T;
    __syncthreads();
    out[T] = o.in.p[zero];
}

KERNEL(own_store_then_load) {
    out[2 * T] = T + 1;
    out[2 * T + 1] = out[2 * T + zero] * 2;
}
KERNEL(component) {
    out[2 * T] = T;
    out[2 * T + zero] += 5;
    out[2 * T + 1] = 7;
}
__device__ void step(int2* to, const int2* from, int i) {
    to[i].x = i + 1;
    to[i].y = from[i].x * 2;
}
KERNEL(in_place) { step((int2*)out, (int2*)out + zero, T); }

struct Counter {
    mutable int n;
    __device__ int next() const { return ++n; }
};
KERNEL(mutable_member) {
    Counter c{(int)T};
    for (int k = 0; k < zero + 5; ++k) c.next();
    out[T] = c.n;
}
__device__ void bump(const int& x) { const_cast<int&>(x)++; }
KERNEL(const_cast_away) {
    int x = T;
    __syncthreads();
    bump(x);
    __syncthreads();
    out[T] = x;
}

// The optimiser sees one thread, which stores before every load.
KERNEL(one_shared_word) {
    __shared__ int flag;
    flag = 0;
    __syncthreads();
    if (T == 40) flag = 3;
    __syncthreads();
    out[T] = flag;
}

KERNEL(stores_before_it_returns) {
    __shared__ int s[64];
    if (T % 2) {
        s[T] = T;
        return;
    }
    __syncthreads();
    out[T] = s[T + 1];
}

KERNEL(address_of_an_index) { out[T] = (&threadIdx.x)[zero] + (&blockDim.x)[T % 2]; }

// A local array is laid out for vectors unless its address escapes.
KERNEL(local_arrays) {
    int words[5] = {};
    short halves[7];
    for (int k = 0; k < 7 + zero; ++k) halves[k] = k * T;
    if (T % 2) words[(T + zero) % 5] = 9;
    __syncthreads();
    for (int k = zero; k < 5; ++k) out[T] += words[k] * k + halves[k + T % 2];
}

KERNEL(index_wraps_within_a_warp) {
    unsigned index = T - 10 + zero;
    long long wide = (int)(T + 0x7ffffff0u + zero);
    if (index < 64) out[index] = wide < 0;
}

__device__ int factorial(int n) { return n < 2 ? blockDim.x : n * factorial(n - 1) + T * (n == 9); }
__device__ int twice(int x) { return 2 * x + T; }
__device__ int thrice(int x) { return 3 * x; }
KERNEL(recursion_and_pointers_to_functions) {
    int (*const choices[])(int) = {twice, thrice};
    out[T] = choices[(T + zero) % 2](factorial(T % 4));
}

KERNEL(casts_saturate) {
    const float values[] = {-1, __builtin_nanf(""), 3e9f, -3e9f};
    float x = values[T % 4] + zero;
    out[T] = (int)x;
    out[64 + T] = (unsigned)x >> 8;
}

// Lanes pass values through volatile memory, with no barrier.
KERNEL(warp_in_step) {
    __shared__ volatile int s[64];
    s[T] = 1;
    for (int distance = 1; distance < 32; distance *= 2) {
        if (T % 32 >= distance) s[T] += s[T - distance];
    }
    out[T] = s[T];
}

KERNEL(lock_within_a_warp) {
    for (int round = 0; round < 3; ++round) {
        while (atomicCAS(out + 64, 0, 1));
        __threadfence();
        out[0] += round;
        __threadfence();
        atomicExch(out + 64, 0);
        __syncthreads();
    }
}

KERNEL(spins_on_a_later_thread) {
    if (T < 63) while (atomicAdd(out + T + 1, 0) == 0);
    atomicExch(out + T, T + 1);
}

KERNEL(spins_on_a_volatile_flag) {
    volatile int* flags = out;
    if (T < 63) while (flags[T + 1] == 0);
    flags[T] = T + 1;
}

KERNEL(lock_and_shuffle) {
    while (atomicCAS(out + 64, 0, 1));
    __threadfence();
    ++*(volatile int*)out;
    __threadfence();
    atomicExch(out + 64, 0);
    __syncthreads();
    int total = __shfl(out[0], 0);
    __syncthreads();
    out[T] = total;
}

KERNEL(meets_across_a_branch) {
    if (T % 2) {
        out[T] = __shfl_xor_sync(~0ull, (int)T, 1);
    } else {
        out[T] = -__shfl_xor_sync(~0ull, (int)T, 1);
    }
}

KERNEL(enters_a_loop_midway) {
    int k = 0, sum = 0;
    if (T % 2) goto middle;
    while (k < 4 + zero) {
        sum += 10 + out[64 + k];
    middle:
        sum += 1 + out[100 + k++];
    }
    out[T] = sum;
}
