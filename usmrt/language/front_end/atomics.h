// Atomics. A function counts as one if its name says so.

#define __HIP_MEMORY_SCOPE_SINGLETHREAD 1
#define __HIP_MEMORY_SCOPE_WAVEFRONT 2
#define __HIP_MEMORY_SCOPE_WORKGROUP 3
#define __HIP_MEMORY_SCOPE_AGENT 4
#define __HIP_MEMORY_SCOPE_SYSTEM 5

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
