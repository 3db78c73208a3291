// The names of HIP's atomics, and of the compiler's. hiprtc has defined them before this file is
// read, so macros lead them to atomic_operations.h.
#pragma once
#include <usmrt/atomic_operations.h>

// The types that CUDA has get plain functions, to which a program's own templates give way. Any
// other gets a template, which gives way to a program's own function.

#define USMRT_ANY_TYPE(name, function, scope)                                                      \
    template <class Given, class T = usmrt_amd::Same<Given>, class = usmrt_amd::Word<T>>           \
    USMRT_ATOMIC T usmrt_##name(Given* address, USMRT_VALUES(usmrt_amd::Same<Given>)) {            \
        return usmrt_amd::function((T*)address, USMRT_VALUES(), usmrt_amd::scope);                 \
    }
#define USMRT_ONE_TYPE(T, name)                                                                    \
    USMRT_ATOMIC T usmrt_##name(T* address, USMRT_VALUES(T)) {                                     \
        return usmrt_##name<T>(address, USMRT_VALUES());                                           \
    }
#define USMRT_EACH_SCOPE(name, function)                                                           \
    USMRT_ANY_TYPE(name, function, DEVICE)                                                         \
    USMRT_ANY_TYPE(name##_block, function, DEVICE)                                                 \
    USMRT_ANY_TYPE(name##_system, function, SYSTEM)                                                \
    USMRT_ONE_TYPE(unsigned, name)
#define USMRT_EACH_INTEGER(name, function)                                                         \
    USMRT_EACH_SCOPE(name, function)                                                               \
    USMRT_ONE_TYPE(int, name)                                                                      \
    USMRT_ONE_TYPE(unsigned long long, name)

#define USMRT_VALUES(T) T value
USMRT_EACH_INTEGER(atomicAdd, update<usmrt_amd::Add>)
USMRT_EACH_INTEGER(atomicAnd, update<usmrt_amd::And>)
USMRT_EACH_INTEGER(atomicOr, update<usmrt_amd::Or>)
USMRT_EACH_INTEGER(atomicXor, update<usmrt_amd::Xor>)
USMRT_EACH_INTEGER(atomicMin, update<usmrt_amd::Min>)
USMRT_EACH_INTEGER(atomicMax, update<usmrt_amd::Max>)
USMRT_EACH_INTEGER(atomicExch, exchange)
USMRT_EACH_SCOPE(atomicSub, subtract)
USMRT_EACH_SCOPE(atomicInc, update<usmrt_amd::Inc>)
USMRT_EACH_SCOPE(atomicDec, update<usmrt_amd::Dec>)
USMRT_ONE_TYPE(int, atomicSub)
USMRT_ONE_TYPE(float, atomicAdd)
USMRT_ONE_TYPE(float, atomicExch)
USMRT_ANY_TYPE(safeAtomicAdd, update<usmrt_amd::Add>, DEVICE)
USMRT_ANY_TYPE(safeAtomicMin, update<usmrt_amd::Min>, DEVICE)
USMRT_ANY_TYPE(safeAtomicMax, update<usmrt_amd::Max>, DEVICE)
#undef USMRT_VALUES

#define USMRT_VALUES(T) T expected, T desired
USMRT_EACH_INTEGER(atomicCAS, compare_and_swap)
#undef USMRT_VALUES

// AMD's own function for a float or a double, where the hardware is safe.
#define USMRT_UNSAFE(Name)                                                                         \
    template <class Given, class T = usmrt_amd::Same<Given>>                                       \
    USMRT_ATOMIC T usmrt_unsafeAtomic##Name(Given* address, usmrt_amd::Same<Given> value) {        \
        if constexpr (usmrt_amd::is_real<T>)                                                       \
            if (usmrt_amd::hardware_suffices(usmrt_amd::DEVICE))                                   \
                return unsafeAtomic##Name((T*)address, value);                                     \
        return usmrt_safeAtomic##Name(address, value);                                             \
    }
USMRT_UNSAFE(Add)
USMRT_UNSAFE(Min)
USMRT_UNSAFE(Max)

#undef USMRT_ANY_TYPE
#undef USMRT_ONE_TYPE
#undef USMRT_EACH_SCOPE
#undef USMRT_EACH_INTEGER
#undef USMRT_UNSAFE

#define atomicAdd usmrt_atomicAdd
#define atomicAdd_block usmrt_atomicAdd_block
#define atomicAdd_system usmrt_atomicAdd_system
#define atomicSub usmrt_atomicSub
#define atomicSub_block usmrt_atomicSub_block
#define atomicSub_system usmrt_atomicSub_system
#define atomicAnd usmrt_atomicAnd
#define atomicAnd_block usmrt_atomicAnd_block
#define atomicAnd_system usmrt_atomicAnd_system
#define atomicOr usmrt_atomicOr
#define atomicOr_block usmrt_atomicOr_block
#define atomicOr_system usmrt_atomicOr_system
#define atomicXor usmrt_atomicXor
#define atomicXor_block usmrt_atomicXor_block
#define atomicXor_system usmrt_atomicXor_system
#define atomicMin usmrt_atomicMin
#define atomicMin_block usmrt_atomicMin_block
#define atomicMin_system usmrt_atomicMin_system
#define atomicMax usmrt_atomicMax
#define atomicMax_block usmrt_atomicMax_block
#define atomicMax_system usmrt_atomicMax_system
#define atomicInc usmrt_atomicInc
#define atomicInc_block usmrt_atomicInc_block
#define atomicInc_system usmrt_atomicInc_system
#define atomicDec usmrt_atomicDec
#define atomicDec_block usmrt_atomicDec_block
#define atomicDec_system usmrt_atomicDec_system
#define atomicExch usmrt_atomicExch
#define atomicExch_block usmrt_atomicExch_block
#define atomicExch_system usmrt_atomicExch_system
#define atomicCAS usmrt_atomicCAS
#define atomicCAS_block usmrt_atomicCAS_block
#define atomicCAS_system usmrt_atomicCAS_system
#define safeAtomicAdd usmrt_safeAtomicAdd
#define safeAtomicMin usmrt_safeAtomicMin
#define safeAtomicMax usmrt_safeAtomicMax
#define unsafeAtomicAdd usmrt_unsafeAtomicAdd
#define unsafeAtomicMin usmrt_unsafeAtomicMin
#define unsafeAtomicMax usmrt_unsafeAtomicMax
#define atomicAddNoRet usmrt_unsafeAtomicAdd

#ifndef USMRT_HARDWARE_ATOMICS
#define __hip_atomic_fetch_add usmrt_amd::scoped_add
#define __hip_atomic_fetch_sub usmrt_amd::fetch_sub
#define __hip_atomic_fetch_and usmrt_amd::fetch<usmrt_amd::And>
#define __hip_atomic_fetch_or usmrt_amd::fetch<usmrt_amd::Or>
#define __hip_atomic_fetch_xor usmrt_amd::fetch<usmrt_amd::Xor>
#define __hip_atomic_fetch_min usmrt_amd::fetch<usmrt_amd::Min>
#define __hip_atomic_fetch_max usmrt_amd::fetch<usmrt_amd::Max>

#define __atomic_fetch_sub usmrt_amd::fetch_sub
#define __atomic_sub_fetch usmrt_amd::sub_fetch
#define __atomic_fetch_add usmrt_amd::fetch<usmrt_amd::Add>
#define __atomic_add_fetch usmrt_amd::then_fetch<usmrt_amd::Add>
#define __atomic_fetch_and usmrt_amd::fetch<usmrt_amd::And>
#define __atomic_and_fetch usmrt_amd::then_fetch<usmrt_amd::And>
#define __atomic_fetch_or usmrt_amd::fetch<usmrt_amd::Or>
#define __atomic_or_fetch usmrt_amd::then_fetch<usmrt_amd::Or>
#define __atomic_fetch_xor usmrt_amd::fetch<usmrt_amd::Xor>
#define __atomic_xor_fetch usmrt_amd::then_fetch<usmrt_amd::Xor>
#define __atomic_fetch_min usmrt_amd::fetch<usmrt_amd::Min>
#define __atomic_min_fetch usmrt_amd::then_fetch<usmrt_amd::Min>
#define __atomic_fetch_max usmrt_amd::fetch<usmrt_amd::Max>
#define __atomic_max_fetch usmrt_amd::then_fetch<usmrt_amd::Max>

#define __sync_fetch_and_add(...) __atomic_fetch_add(__VA_ARGS__, __ATOMIC_SEQ_CST)
#define __sync_add_and_fetch(...) __atomic_add_fetch(__VA_ARGS__, __ATOMIC_SEQ_CST)
#define __sync_fetch_and_sub(...) __atomic_fetch_sub(__VA_ARGS__, __ATOMIC_SEQ_CST)
#define __sync_sub_and_fetch(...) __atomic_sub_fetch(__VA_ARGS__, __ATOMIC_SEQ_CST)
#define __sync_fetch_and_and(...) __atomic_fetch_and(__VA_ARGS__, __ATOMIC_SEQ_CST)
#define __sync_and_and_fetch(...) __atomic_and_fetch(__VA_ARGS__, __ATOMIC_SEQ_CST)
#define __sync_fetch_and_or(...) __atomic_fetch_or(__VA_ARGS__, __ATOMIC_SEQ_CST)
#define __sync_or_and_fetch(...) __atomic_or_fetch(__VA_ARGS__, __ATOMIC_SEQ_CST)
#define __sync_fetch_and_xor(...) __atomic_fetch_xor(__VA_ARGS__, __ATOMIC_SEQ_CST)
#define __sync_xor_and_fetch(...) __atomic_xor_fetch(__VA_ARGS__, __ATOMIC_SEQ_CST)
#endif
