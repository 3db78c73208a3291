// A bfloat16 for where the vendor's is missing. Arithmetic is done in float.
#pragma once

#define USMRT_BFLOAT16(Name)                                                                       \
    struct Name {                                                                                  \
        unsigned short data;                                                                       \
        Name() = default;                                                                          \
        __device__ Name(float value) : data(usmrt_round_to_bfloat16(value)) {}                     \
        __device__ operator float() const { return __uint_as_float((unsigned)data << 16); }        \
        __device__ Name& operator+=(float other) { return *this = float(*this) + other; }          \
        __device__ Name& operator-=(float other) { return *this = float(*this) - other; }          \
        __device__ Name& operator*=(float other) { return *this = float(*this) * other; }          \
        __device__ Name& operator/=(float other) { return *this = float(*this) / other; }          \
    };

// To nearest, ties to even. A NaN must not round up to an infinity.
__device__ inline unsigned short usmrt_round_to_bfloat16(float value) {
    unsigned bits = __float_as_uint(value);
    if ((bits & 0x7fffffff) > 0x7f800000) return (bits >> 16) | 0x40;
    return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}
