// HIP's device functions, loosely typed. A kernel that calls one that is not here still compiles;
// it is then assumed to use atomics and every global.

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
#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z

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

#define USMRT_ATOMIC(name)                                                                         \
    USMRT_LIKE_POINTEE(name) USMRT_LIKE_POINTEE(name##_block) USMRT_LIKE_POINTEE(name##_system)
USMRT_ATOMIC(atomicAdd) USMRT_ATOMIC(atomicSub) USMRT_ATOMIC(atomicExch) USMRT_ATOMIC(atomicMin)
USMRT_ATOMIC(atomicMax) USMRT_ATOMIC(atomicInc) USMRT_ATOMIC(atomicDec) USMRT_ATOMIC(atomicCAS)
USMRT_ATOMIC(atomicAnd) USMRT_ATOMIC(atomicOr) USMRT_ATOMIC(atomicXor)
USMRT_LIKE_POINTEE(unsafeAtomicAdd) USMRT_LIKE_POINTEE(safeAtomicAdd)
USMRT_LIKE_POINTEE(unsafeAtomicMin) USMRT_LIKE_POINTEE(safeAtomicMin)
USMRT_LIKE_POINTEE(unsafeAtomicMax) USMRT_LIKE_POINTEE(safeAtomicMax)
USMRT_GIVES(void, atomicAddNoRet)

// clang makes these into nodes that libclang does not name, so they become calls instead.
USMRT_LIKE_POINTEE(usmrt_atomic)
#define __atomic_load usmrt_atomic
#define __atomic_load_n usmrt_atomic
#define __atomic_store usmrt_atomic
#define __atomic_store_n usmrt_atomic
#define __atomic_exchange usmrt_atomic
#define __atomic_exchange_n usmrt_atomic
#define __atomic_compare_exchange usmrt_atomic
#define __atomic_compare_exchange_n usmrt_atomic
#define __atomic_fetch_add usmrt_atomic
#define __atomic_fetch_sub usmrt_atomic
#define __atomic_fetch_and usmrt_atomic
#define __atomic_fetch_nand usmrt_atomic
#define __atomic_fetch_or usmrt_atomic
#define __atomic_fetch_xor usmrt_atomic
#define __atomic_fetch_min usmrt_atomic
#define __atomic_fetch_max usmrt_atomic
#define __atomic_add_fetch usmrt_atomic
#define __atomic_sub_fetch usmrt_atomic
#define __atomic_and_fetch usmrt_atomic
#define __atomic_nand_fetch usmrt_atomic
#define __atomic_or_fetch usmrt_atomic
#define __atomic_xor_fetch usmrt_atomic
#define __atomic_min_fetch usmrt_atomic
#define __atomic_max_fetch usmrt_atomic
#define __hip_atomic_load usmrt_atomic
#define __hip_atomic_store usmrt_atomic
#define __hip_atomic_exchange usmrt_atomic
#define __hip_atomic_compare_exchange_weak usmrt_atomic
#define __hip_atomic_compare_exchange_strong usmrt_atomic
#define __hip_atomic_fetch_add usmrt_atomic
#define __hip_atomic_fetch_sub usmrt_atomic
#define __hip_atomic_fetch_and usmrt_atomic
#define __hip_atomic_fetch_or usmrt_atomic
#define __hip_atomic_fetch_xor usmrt_atomic
#define __hip_atomic_fetch_min usmrt_atomic
#define __hip_atomic_fetch_max usmrt_atomic
// The CPU device's preprocessed source has them under these names.
USMRT_LIKE_POINTEE(usmrt_atomic_load) USMRT_LIKE_POINTEE(usmrt_atomic_exchange)
USMRT_LIKE_POINTEE(usmrt_atomic_add) USMRT_LIKE_POINTEE(usmrt_atomic_sub)
USMRT_LIKE_POINTEE(usmrt_atomic_and) USMRT_LIKE_POINTEE(usmrt_atomic_or)
USMRT_LIKE_POINTEE(usmrt_atomic_xor) USMRT_LIKE_POINTEE(usmrt_atomic_min)
USMRT_LIKE_POINTEE(usmrt_atomic_max) USMRT_GIVES(bool, usmrt_atomic_replace)

#define USMRT_SHUFFLE(name)                                                                        \
    USMRT_LIKE_FIRST(name)                                                                         \
    template <class T, class... Ts> T name##_sync(unsigned long long, T, Ts...);
USMRT_SHUFFLE(__shfl) USMRT_SHUFFLE(__shfl_up) USMRT_SHUFFLE(__shfl_down) USMRT_SHUFFLE(__shfl_xor)
USMRT_GIVES(int, __all) USMRT_GIVES(int, __all_sync) USMRT_GIVES(int, __any)
USMRT_GIVES(int, __any_sync) USMRT_GIVES(void, __syncwarp) USMRT_GIVES(unsigned, __lane_id)
USMRT_GIVES(unsigned long long, __ballot) USMRT_GIVES(unsigned long long, __ballot_sync)
USMRT_GIVES(unsigned long long, __activemask) USMRT_GIVES(unsigned long long, __ballot64)
USMRT_GIVES(unsigned long long, __match_any) USMRT_GIVES(unsigned long long, __match_any_sync)
USMRT_GIVES(unsigned long long, __match_all) USMRT_GIVES(unsigned long long, __match_all_sync)
USMRT_GIVES(int, __uni_sync) USMRT_GIVES(void, __nanosleep)
USMRT_GIVES(usmrt_lane_mask, __lanemask_eq) USMRT_GIVES(usmrt_lane_mask, __lanemask_lt)
USMRT_GIVES(usmrt_lane_mask, __lanemask_gt)
template <class T> T& usmrt_in_step(T&);
#define USMRT_REDUCTION(name) template <class T> T __reduce_##name##_sync(unsigned long long, T);
USMRT_REDUCTION(add) USMRT_REDUCTION(min) USMRT_REDUCTION(max)
USMRT_REDUCTION(and) USMRT_REDUCTION(or) USMRT_REDUCTION(xor)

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

USMRT_LIKE_POINTEE(__ldg) USMRT_LIKE_POINTEE(__ldca) USMRT_LIKE_POINTEE(__ldcg)
USMRT_LIKE_POINTEE(__ldcs) USMRT_LIKE_POINTEE(__ldlu) USMRT_GIVES(void, __stcg)
USMRT_GIVES(void, __stcs) USMRT_GIVES(void, __stwb) USMRT_GIVES(void, __stwt)
USMRT_GIVES(int, __popc) USMRT_GIVES(int, __popcll) USMRT_GIVES(int, __clz)
USMRT_GIVES(int, __clzll) USMRT_GIVES(int, __ffs) USMRT_GIVES(int, __ffsll)
USMRT_GIVES(int, __mul24) USMRT_GIVES(int, __mulhi) USMRT_GIVES(int, __float_as_int)
USMRT_GIVES(unsigned, __brev) USMRT_GIVES(unsigned, __byte_perm) USMRT_GIVES(unsigned, __sad)
USMRT_GIVES(unsigned, __usad) USMRT_GIVES(unsigned, __umul24) USMRT_GIVES(unsigned, __umulhi)
USMRT_GIVES(unsigned, __funnelshift_l) USMRT_GIVES(unsigned, __funnelshift_r)
USMRT_GIVES(unsigned, __float_as_uint) USMRT_GIVES(long long, __mul64hi)
USMRT_GIVES(long long, __double_as_longlong) USMRT_GIVES(unsigned long long, __brevll)
USMRT_GIVES(unsigned long long, __umul64hi) USMRT_GIVES(double, __longlong_as_double)
USMRT_GIVES(float, __int_as_float) USMRT_GIVES(float, __uint_as_float)
USMRT_GIVES(float, __cosf) USMRT_GIVES(float, __sinf) USMRT_GIVES(float, __tanf)
USMRT_GIVES(float, __expf) USMRT_GIVES(float, __exp10f) USMRT_GIVES(float, __logf)
USMRT_GIVES(float, __log2f) USMRT_GIVES(float, __log10f) USMRT_GIVES(float, __powf)
USMRT_GIVES(float, __fdividef) USMRT_GIVES(float, fdividef) USMRT_GIVES(float, __saturatef)
USMRT_GIVES(void, __sincosf) USMRT_GIVES(void, sincospi) USMRT_GIVES(void, sincospif)
USMRT_GIVES(unsigned, umin) USMRT_GIVES(unsigned, umax) USMRT_GIVES(long long, llmin)
USMRT_GIVES(long long, llmax) USMRT_GIVES(unsigned long long, ullmin)
USMRT_GIVES(unsigned long long, ullmax) USMRT_GIVES(unsigned, __funnelshift_lc)
USMRT_GIVES(unsigned, __funnelshift_rc) USMRT_GIVES(int, __double2hiint)
USMRT_GIVES(int, __double2loint) USMRT_GIVES(double, __hiloint2double)
USMRT_GIVES(int, __rhadd) USMRT_GIVES(unsigned, __uhadd) USMRT_GIVES(unsigned, __urhadd)
USMRT_GIVES(unsigned, __bitextract_u32) USMRT_GIVES(uint64_t, __bitextract_u64)
USMRT_GIVES(unsigned, __bitinsert_u32)
int __dp4a(int, int, int);
int __dp4a(char4, char4, int);
unsigned __dp4a(unsigned, unsigned, unsigned);
unsigned __dp4a(uchar4, uchar4, unsigned);
