#include <hip/hip_runtime.h>
#include <hip/hip_fp16.h>

struct Inner {
    char tag;
    double weight;
};

struct Outer {
    short id;
    Inner inner;
    int values[3];
    const float* data;
    bool flag;
};

__global__ void layout(size_t* out, const Outer* pair) {
    const char* base = (const char*)pair;
    out[0] = (const char*)(pair + 1) - base;
    out[1] = (const char*)&pair->inner - base;
    out[2] = (const char*)&pair->values - base;
    out[3] = (const char*)&pair->data - base;
    out[4] = (const char*)&pair->flag - base;
}

__device__ void unpack(double* out, const Outer& value) {
    out[0] = value.id, out[1] = value.inner.tag, out[2] = value.inner.weight;
    out[3] = value.values[2], out[4] = value.data ? value.data[1] : -1, out[5] = value.flag;
}

__global__ void by_value(double* out, char before, Outer value, char after) {
    unpack(out, value);
    out[6] = before, out[7] = after;
}

__global__ void by_pointer(double* out, const Outer* values, int index) {
    unpack(out, values[index]);
}

__global__ void vectors(float4* out, char before, float4 v, int2 pair, __half h) {
    *out = make_float4(v.w + before, v.x + pair.y, v.y + __half2float(h), v.z);
}

__global__ void sum_rows(int* out, const int* const* rows, int columns) {
    int total = 0;
    for (int i = 0; i < columns; ++i) total += rows[threadIdx.x][i];
    out[threadIdx.x] = total;
}

union Hidden {
    unsigned* counter;
    double number;
};

__global__ void through_union(Hidden hidden) {
    atomicAdd(hidden.counter, 1u);
}

struct Bits {
    unsigned low : 3;
    unsigned high : 29;
};

__global__ void bit_fields(unsigned* out, Bits bits) {
    *out = bits.high;
}
