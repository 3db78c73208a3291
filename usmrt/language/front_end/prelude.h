// What libclang is told of a platform's own headers. Nothing here is ever compiled to code.
// The other files of this folder follow it where the source may need them.
#pragma clang system_header

#define __global__ __attribute__((annotate("global")))
#define __device__ __attribute__((annotate("device")))
#define __constant__ __attribute__((annotate("constant")))
#define __shared__ __attribute__((annotate("shared")))
#define __host__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

#include <usmrt/c_library.h>
#include <usmrt_common/hip_macros.h>

#define offsetof(type, member) __builtin_offsetof(type, member)
typedef long clock_t;

void usmrt_assert(bool);
#define assert(...) usmrt_assert(static_cast<bool>(__VA_ARGS__))

extern "C" {
int printf(const char*, ...);
void* malloc(size_t);
void free(void*);
void* memcpy(void*, const void*, size_t);
void* memmove(void*, const void*, size_t);
int memcmp(const void*, const void*, size_t);
void* memset(void*, int, size_t);
void abort();
void __assert_fail(const char*, const char*, unsigned, const char*);
clock_t clock();
}
void* operator new(size_t, void*) noexcept;
void* operator new[](size_t, void*) noexcept;

// NVIDIA caps the alignment of vectors at 16 bytes; HIP aligns a double4 to 32.
#if defined(__CUDACC_RTC__) || defined(__HIP_PLATFORM_NVIDIA__)
#define USMRT_ALIGN(bytes) alignas((bytes) < 16 ? (bytes) : 16)
#else
#define USMRT_ALIGN(bytes) alignas(bytes)
#endif

#define USMRT_VECTORS(name, T)                                                                     \
    struct name##1 { T x; typedef T usmrt_lane; };                                                 \
    struct USMRT_ALIGN(2 * sizeof(T)) name##2 { T x, y; typedef T usmrt_lane; };                   \
    struct name##3 { T x, y, z; typedef T usmrt_lane; };                                           \
    struct USMRT_ALIGN(4 * sizeof(T)) name##4 { T x, y, z, w; typedef T usmrt_lane; };             \
    name##1 make_##name##1(T);                                                                     \
    name##2 make_##name##2(T, T);                                                                  \
    name##3 make_##name##3(T, T, T);                                                               \
    name##4 make_##name##4(T, T, T, T);
USMRT_VECTORS(uint, unsigned)

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    dim3(uint3);
    operator uint3() const;
};

extern const uint3 threadIdx, blockIdx;
extern const dim3 blockDim, gridDim;
#ifdef __AMDGCN_WAVEFRONT_SIZE
#define __AMDGCN_WAVEFRONT_SIZE__ __AMDGCN_WAVEFRONT_SIZE
constexpr int warpSize = __AMDGCN_WAVEFRONT_SIZE;
#else
extern const int warpSize;
#endif
#if defined(__HIP_PLATFORM_CPU__) && __AMDGCN_WAVEFRONT_SIZE == 32
typedef unsigned usmrt_lane_mask;
#else
typedef unsigned long long usmrt_lane_mask;
#endif

#define USMRT_GIVES(result, name) template <class... Ts> result name(Ts...);
#define USMRT_LIKE_FIRST(name) template <class T, class... Ts> T name(T, Ts...);
#define USMRT_LIKE_POINTEE(name) template <class T, class... Ts> __remove_cv(T) name(T*, Ts...);

void __syncthreads();
int __syncthreads_count(int);
int __syncthreads_and(int);
int __syncthreads_or(int);
void __threadfence();
void __threadfence_block();
void __threadfence_system();
void __trap();
long long clock64();
long long wall_clock64();

#define USMRT_MIN_MAX(result, T, U) result min(T, U); result max(T, U);
USMRT_MIN_MAX(int, int, int)
USMRT_MIN_MAX(unsigned, unsigned, unsigned)
USMRT_MIN_MAX(long, long, long)
USMRT_MIN_MAX(unsigned long, unsigned long, unsigned long)
USMRT_MIN_MAX(long long, long long, long long)
USMRT_MIN_MAX(unsigned long long, unsigned long long, unsigned long long)
USMRT_MIN_MAX(float, float, float)
USMRT_MIN_MAX(double, double, double)
template <class T, class U> auto min(T a, U b) -> decltype(a + b);
template <class T, class U> auto max(T a, U b) -> decltype(a + b);
