// Qualifiers, and what every other header builds on.
#pragma once

#include "abi.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __managed__
#define __grid_constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__  // standard headers use this spelling inside __attribute__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];
#define HIP_KERNEL_NAME(...) __VA_ARGS__
// __shared__ and __launch_bounds__ are rewritten after preprocessing, by lowering.py.

// Clang's extensions, which HIP source may take for granted.
#if !defined(__clang__)
#define __builtin_assume(condition) ((void)0)
#define __builtin_nontemporal_load __ldcs
#define __builtin_nontemporal_store(value, address) __stcs(address, value)
// g++ would ignore the attribute and leave a scalar. The undeclared name makes that an error.
#define ext_vector_type(lanes) aligned(ext_vector_type)
#define __ext_vector_type__(lanes) aligned(ext_vector_type)
#endif

#define USMRT_INLINE inline __attribute__((always_inline))

// Code whose own accesses check mode does not see.
#if defined(__clang__)
#define USMRT_UNCHECKED __attribute__((disable_sanitizer_instrumentation))
#else
#define USMRT_UNCHECKED __attribute__((no_sanitize("thread")))
#endif

// An operation that the pass over LLVM IR knows by its name (cpu/compiler/primitives.py), and does
// for a whole warp at once. The body is what one thread on a fibre does instead.
#define USMRT_PRIMITIVE extern "C" USMRT_UNCHECKED inline

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

#define __AMDGCN_WAVEFRONT_SIZE__ __AMDGCN_WAVEFRONT_SIZE
constexpr int warpSize = __AMDGCN_WAVEFRONT_SIZE;

namespace usmrt {

template <class T>
struct Identity {
    using Type = T;
};

// A parameter of this type is converted to T, and takes no part in deducing it.
template <class T>
using Same = typename Identity<T>::Type;

template <bool Condition, class T>
struct Enable {};
template <class T>
struct Enable<true, T> : Identity<T> {};
template <bool Condition, class T = int>
using If = typename Enable<Condition, T>::Type;

template <class T, class U>
constexpr bool is_same = __is_same(T, U);

template <class T, class... Candidates>
constexpr bool is_any_of = (is_same<T, Candidates> || ...);

template <class T>
constexpr bool is_floating = is_any_of<T, float, double>;

template <class T>
constexpr bool is_integer =
    is_any_of<T, bool, char, signed char, unsigned char, short, unsigned short, int, unsigned, long,
              unsigned long, long long, unsigned long long>;

template <class T>
constexpr bool is_number = is_floating<T> || is_integer<T> || __is_enum(T);

template <class To, class From>
USMRT_INLINE To bit_cast(const From& value) {
    static_assert(sizeof(To) == sizeof(From));
    To result;
    __builtin_memcpy(&result, &value, sizeof result);
    return result;
}

// Set when the module is loaded. The toolchain looks for uses of `usmrt_fibres`.
static const Services* services;
static const FibreServices* fibres __asm__("usmrt_fibres");

}  // namespace usmrt
