// Rounding, conversions, and the functions of 16-bit numbers.

#define USMRT_ROUNDED(result, name)                                                                \
    USMRT_GIVES(result, name##_rn) USMRT_GIVES(result, name##_rz)                                  \
    USMRT_GIVES(result, name##_ru) USMRT_GIVES(result, name##_rd)
USMRT_ROUNDED(float, __fadd) USMRT_ROUNDED(float, __fsub) USMRT_ROUNDED(float, __fmul)
USMRT_ROUNDED(float, __fdiv) USMRT_ROUNDED(float, __fmaf) USMRT_ROUNDED(float, __frcp)
USMRT_ROUNDED(float, __fsqrt) USMRT_ROUNDED(float, __frsqrt) USMRT_ROUNDED(float, __int2float)
USMRT_ROUNDED(float, __uint2float) USMRT_ROUNDED(float, __ll2float)
USMRT_ROUNDED(float, __ull2float) USMRT_ROUNDED(float, __double2float) USMRT_ROUNDED(double, __dadd)
USMRT_ROUNDED(double, __dsub) USMRT_ROUNDED(double, __dmul) USMRT_ROUNDED(double, __ddiv)
USMRT_ROUNDED(double, __fma) USMRT_ROUNDED(double, __drcp) USMRT_ROUNDED(double, __dsqrt)
USMRT_ROUNDED(double, __int2double) USMRT_ROUNDED(double, __uint2double)
USMRT_ROUNDED(double, __ll2double) USMRT_ROUNDED(double, __ull2double)
USMRT_ROUNDED(int, __float2int) USMRT_ROUNDED(int, __double2int)
USMRT_ROUNDED(unsigned, __float2uint) USMRT_ROUNDED(unsigned, __double2uint)
USMRT_ROUNDED(long long, __float2ll) USMRT_ROUNDED(long long, __double2ll)
USMRT_ROUNDED(unsigned long long, __float2ull) USMRT_ROUNDED(unsigned long long, __double2ull)

// `word` is half or bfloat16, S is that type, and P is a pair of it.
#define USMRT_SHORT_INTEGER(word, S, name, Integer)                                                \
    USMRT_ROUNDED(S, __##name##2##word) USMRT_ROUNDED(Integer, __##word##2##name)
#define USMRT_SHORT_CONVERSIONS(word, S, P)                                                        \
    USMRT_SHORT_INTEGER(word, S, short, short) USMRT_SHORT_INTEGER(word, S, ushort, ushort)        \
    USMRT_SHORT_INTEGER(word, S, int, int) USMRT_SHORT_INTEGER(word, S, uint, unsigned)            \
    USMRT_SHORT_INTEGER(word, S, ll, long long)                                                    \
    USMRT_SHORT_INTEGER(word, S, ull, unsigned long long) USMRT_ROUNDED(S, __float2##word)         \
    USMRT_GIVES(S, __float2##word) USMRT_GIVES(S, __double2##word)                                 \
    USMRT_GIVES(S, __short_as_##word) USMRT_GIVES(S, __ushort_as_##word)                           \
    USMRT_GIVES(short, __##word##_as_short) USMRT_GIVES(ushort, __##word##_as_ushort)              \
    USMRT_GIVES(float, __##word##2float) USMRT_GIVES(float2, __##word##22float2)                   \
    USMRT_GIVES(S, __low2##word) USMRT_GIVES(S, __high2##word) USMRT_GIVES(P, make_##word##2)      \
    USMRT_GIVES(P, __halves2##word##2) USMRT_GIVES(P, __##word##2##word##2)                        \
    USMRT_GIVES(P, __float2##word##2_rn) USMRT_GIVES(P, __floats2##word##2_rn)                     \
    USMRT_GIVES(P, __float22##word##2_rn) USMRT_GIVES(P, __low2##word##2)                          \
    USMRT_GIVES(P, __high2##word##2) USMRT_GIVES(P, __lows2##word##2)                              \
    USMRT_GIVES(P, __highs2##word##2)
USMRT_SHORT_CONVERSIONS(half, __half, __half2)
USMRT_SHORT_CONVERSIONS(bfloat16, __hip_bfloat16, __hip_bfloat162)
USMRT_GIVES(float, __low2float) USMRT_GIVES(float, __high2float)
USMRT_LIKE_FIRST(__lowhigh2highlow)

#define USMRT_HALF_VARIANT(name, kind)                                                             \
    USMRT_LIKE_FIRST(__h##name##kind) USMRT_LIKE_FIRST(__h##name##2##kind)
#define USMRT_HALF_ARITHMETIC(name)                                                                \
    USMRT_HALF_VARIANT(name, ) USMRT_HALF_VARIANT(name, _rn) USMRT_HALF_VARIANT(name, _sat)
USMRT_HALF_ARITHMETIC(add) USMRT_HALF_ARITHMETIC(sub) USMRT_HALF_ARITHMETIC(mul)
USMRT_HALF_ARITHMETIC(fma) USMRT_HALF_VARIANT(div, ) USMRT_LIKE_FIRST(__h2div)
USMRT_HALF_VARIANT(neg, ) USMRT_HALF_VARIANT(abs, ) USMRT_HALF_VARIANT(min, )
USMRT_HALF_VARIANT(max, ) USMRT_HALF_VARIANT(min, _nan) USMRT_HALF_VARIANT(max, _nan)

#define USMRT_HALF_FUNCTION(name) USMRT_LIKE_FIRST(h##name) USMRT_LIKE_FIRST(h2##name)
USMRT_HALF_FUNCTION(ceil) USMRT_HALF_FUNCTION(cos) USMRT_HALF_FUNCTION(exp)
USMRT_HALF_FUNCTION(exp10) USMRT_HALF_FUNCTION(exp2) USMRT_HALF_FUNCTION(floor)
USMRT_HALF_FUNCTION(log) USMRT_HALF_FUNCTION(log10) USMRT_HALF_FUNCTION(log2)
USMRT_HALF_FUNCTION(rcp) USMRT_HALF_FUNCTION(rint) USMRT_HALF_FUNCTION(rsqrt)
USMRT_HALF_FUNCTION(sin) USMRT_HALF_FUNCTION(sqrt) USMRT_HALF_FUNCTION(tanh)
USMRT_HALF_FUNCTION(trunc)

#define USMRT_HALF_COMPARISON(name)                                                                \
    USMRT_GIVES(bool, __h##name) USMRT_LIKE_FIRST(__h##name##2) USMRT_GIVES(bool, __hb##name##2)
#define USMRT_HALF_ORDER(name) USMRT_HALF_COMPARISON(name) USMRT_HALF_COMPARISON(name##u)
USMRT_HALF_ORDER(eq) USMRT_HALF_ORDER(ne) USMRT_HALF_ORDER(lt)
USMRT_HALF_ORDER(le) USMRT_HALF_ORDER(gt) USMRT_HALF_ORDER(ge)
USMRT_GIVES(bool, __hisnan) USMRT_GIVES(int, __hisinf)
