// For each type: a parameter, a global, a field and an array field.

#include <hip/hip_bf16.h>
#include <hip/hip_complex.h>
#include <hip/hip_fp16.h>

#define ROUTES(name, T)                                                          \
    struct Box_##name {                                                          \
        char before;                                                             \
        T value;                                                                 \
        T items[2];                                                              \
    };                                                                           \
    __device__ Box_##name global_##name;                                         \
    __global__ void echo_##name(T* out, T value) { *out = value; }               \
    __global__ void unbox_##name(T* out, Box_##name box) { *out = box.value; }

ROUTES(bool, bool)
ROUTES(int8, signed char)
ROUTES(uint16, unsigned short)
ROUTES(int32, int)
ROUTES(int64, long long)
ROUTES(uint64, unsigned long long)
ROUTES(float16, __half)
ROUTES(bfloat16, __hip_bfloat16)
ROUTES(float32, float)
ROUTES(float64, double)
ROUTES(complex64, hipFloatComplex)
ROUTES(complex128, hipDoubleComplex)

struct Pair { float a, b; };
struct Backwards { float im, re; };
struct Mixed { char tag; double weight; float3 at; };
struct Counter { int hits; };
struct Tree { int item; Tree* child[2]; float w[3]; float v[3]; float2 uv[2]; int grid[2][2]; };

__constant__ hipFloatComplex twiddle[2];

__global__ void first_of(float* out, Pair pair) { *out = pair.a; }
__global__ void first_at(float* out, const Pair* pair) { *out = pair->a; }
__global__ void real_at(float* out, const Backwards* z) { *out = z->re; }
__global__ void last_of(double* out, double3 v) { *out = v.z; }
__global__ void sum_at(double* out, const Mixed* m) { *out = m[1].tag + m[1].weight + m[1].at.z; }
__global__ void hit(Counter* counter) { counter->hits += 100; }
__global__ void grow(Tree* tree) { tree->w[0] += 100, tree->w[1] += 100; }
__global__ void adopt(Tree* parent, Tree* child) { parent->child[1] = child; }
__global__ void address_of(size_t* out, const int* data) { *out = (size_t)data; }

__device__ int total(const Tree* tree) {
    const Tree* stack[32] = {tree};
    int sum = 0;
    for (int size = 1; size;) {
        const Tree* node = stack[--size];
        sum += node->item;
        for (int side = 0; side < 2; ++side)
            if (node->child[side]) stack[size++] = node->child[side];
    }
    return sum;
}

__global__ void sum_tree(int* out, const Tree* root) { *out = total(root); }
