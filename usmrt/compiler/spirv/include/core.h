// What all translated kernels use. These headers are pasted inside a namespace, in unit.py's order.
#define SPIRV_INLINE __device__ __forceinline__

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using f16 = u16;  // its bits
using f32 = float;
using f64 = double;
using Address = char*;

template <class T, int count>
struct alignas(sizeof(T) * count < 16 ? sizeof(T) * count : 16) Vector {
    T at[count];
};

template <class Word, u64 count>
struct Aggregate {
    Word words[count];
};

template <int bytes> struct Sized;
template <> struct Sized<1> { using Unsigned = u8; };
template <> struct Sized<2> { using Unsigned = u16; };
template <> struct Sized<4> { using Unsigned = u32; };
template <> struct Sized<8> { using Unsigned = u64; };
template <class T> using Bits = typename Sized<sizeof(T)>::Unsigned;

template <class T> constexpr bool is_integer = T(1) / T(2) == T(0);
template <class T> constexpr bool is_signed = T(-1) < T(1);
template <class T> constexpr T largest = T(~0ull >> (64 - 8 * sizeof(T) + is_signed<T>));
template <class T> constexpr T smallest = T(~largest<T>);

// A range may be too large for one grid, so a launch says which part of it this is.
struct Range {
    u64 offset[3], size[3];
    u32 groups[3], first_group[3], dimensions;
};

SPIRV_INLINE Range whole_grid() {
    u64 x = (u64)gridDim.x * blockDim.x, y = (u64)gridDim.y * blockDim.y;
    u64 z = (u64)gridDim.z * blockDim.z;
    return {{}, {x, y, z}, {gridDim.x, gridDim.y, gridDim.z}, {}, z > 1 ? 3u : y > 1 ? 2u : 1u};
}

template <class T> SPIRV_INLINE T load_unaligned(const void* source) {
    T value;
    memcpy(&value, source, sizeof value);
    return value;
}

template <class T> SPIRV_INLINE void store_unaligned(void* target, T value) {
    memcpy(target, &value, sizeof value);
}

template <class To, class From> SPIRV_INLINE To bit_cast(From value) {
    return load_unaligned<To>(&value);
}

SPIRV_INLINE void copy_bytes(Address target, Address source, u64 count) {
    for (u64 at = 0; at < count; ++at) target[at] = source[at];
}

// Unlike ?:, it works out both values, as a shuffle needs.
template <class T> SPIRV_INLINE T either(bool is_first, T first, T second) {
    return is_first ? first : second;
}

SPIRV_INLINE bool is_within(const char* pointer, const char* start, u64 size) {
    return (u64)pointer - (u64)start < size;
}

#if defined(__HIP_PLATFORM_NVIDIA__)
#define SPIRV_IS_LOCAL(pointer, is_in_local_range) __isShared(pointer)
#define SPIRV_IS_PRIVATE(pointer, is_in_local_range) __isLocal(pointer)
#define SPIRV_IS_GLOBAL(pointer, is_in_local_range) __isGlobal(pointer)
#elif defined(__HIP_PLATFORM_AMD__)
#define SPIRV_FLAT(pointer) (const __attribute__((address_space(0))) void*)(pointer)
#define SPIRV_IS_LOCAL(pointer, is_in_local_range) __builtin_amdgcn_is_shared(SPIRV_FLAT(pointer))
#define SPIRV_IS_PRIVATE(pointer, is_in_local_range) \
    __builtin_amdgcn_is_private(SPIRV_FLAT(pointer))
#define SPIRV_IS_GLOBAL(pointer, unused) (!SPIRV_IS_LOCAL(pointer, ) && !SPIRV_IS_PRIVATE(pointer, ))
#else  // an address does not tell private memory from global, so it counts as both
#define SPIRV_IS_LOCAL(pointer, is_in_local_range) is_in_local_range
#define SPIRV_IS_PRIVATE(pointer, is_in_local_range) !is_in_local_range
#define SPIRV_IS_GLOBAL(pointer, is_in_local_range) !is_in_local_range
#endif

SPIRV_INLINE void fail_assertion(Address condition, Address file, u32 line, Address function) {
#ifdef __HIP_PLATFORM_NVIDIA__
    __assertfail(condition, file, line, function, 1);
#else
    __assert_fail(condition, file, line, function);
#endif
}

// The operations of atomics and collectives. Min and Max pass over a NaN.
struct Add {
    template <class T> static SPIRV_INLINE T of(T a, T b) {
        if constexpr (is_integer<T>) return T(Bits<T>(a) + Bits<T>(b));
        else return a + b;
    }
};
struct Mul {
    template <class T> static SPIRV_INLINE T of(T a, T b) {
        if constexpr (is_integer<T>) return T(1u * Bits<T>(a) * Bits<T>(b));
        else return a * b;
    }
};
struct Min {
    template <class T> static SPIRV_INLINE T of(T a, T b) { return (b < a) | (a != a) ? b : a; }
};
struct Max {
    template <class T> static SPIRV_INLINE T of(T a, T b) { return (b > a) | (a != a) ? b : a; }
};
struct And {
    template <class T> static SPIRV_INLINE T of(T a, T b) { return a & b; }
};
struct Or {
    template <class T> static SPIRV_INLINE T of(T a, T b) { return a | b; }
};
struct Xor {
    template <class T> static SPIRV_INLINE T of(T a, T b) { return a ^ b; }
};
struct Exchange {
    template <class T> static SPIRV_INLINE T of(T, T b) { return b; }
};
