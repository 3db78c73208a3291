// Each of glibc's headers includes this, so it has no guard.
//
// Since glibc 2.41 <math.h> declares C23's rsqrt, sinpi and cospi. They would hide the language's
// own, and the libm of this process may be too old to have them.
#include_next <bits/libc-header-start.h>

#undef __GLIBC_USE_IEC_60559_FUNCS_EXT_C23
#define __GLIBC_USE_IEC_60559_FUNCS_EXT_C23 0
