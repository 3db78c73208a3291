// HIP's device functions, loosely typed. A kernel that calls one that is not here still compiles;
// it is then assumed to use atomics and every global.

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

USMRT_LIKE_POINTEE(__ldg) USMRT_LIKE_POINTEE(__ldca) USMRT_LIKE_POINTEE(__ldcg)
USMRT_LIKE_POINTEE(__ldcs) USMRT_LIKE_POINTEE(__ldlu) USMRT_LIKE_POINTEE(__ldcv)
USMRT_GIVES(void, __stcg)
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
USMRT_GIVES(float, __tanhf)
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
