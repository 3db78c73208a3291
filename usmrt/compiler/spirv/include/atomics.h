// Relaxed atomics of 1 to 8 bytes. A scope is SPIR-V's: 0 the system, 1 the device, 2 the group.
template <int scope>
constexpr int hip_scope = scope == 0   ? __HIP_MEMORY_SCOPE_SYSTEM
                          : scope == 1 ? __HIP_MEMORY_SCOPE_AGENT
                                       : __HIP_MEMORY_SCOPE_WORKGROUP;

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;

template <class Operation> struct OnHalves {
    static SPIRV_INLINE f16 of(f16 a, f16 b) {
        return to_half(Operation::of(from_half(a), from_half(b)));
    }
};

template <int scope> SPIRV_INLINE void fence() {
    if constexpr (scope == 0) __threadfence_system();
    else if constexpr (scope == 1) __threadfence();
    else __threadfence_block();
}

template <int scope, class T> SPIRV_INLINE T atomic_load(T* address) {
    if constexpr (sizeof(T) < 4) return *(volatile T*)address;
    else return bit_cast<T>(__hip_atomic_load((Bits<T>*)address, __ATOMIC_RELAXED, hip_scope<scope>));
}

template <int scope, class T> SPIRV_INLINE void atomic_store(T* address, T value) {
    if constexpr (sizeof(T) < 4) *(volatile T*)address = value;
    else __hip_atomic_store((Bits<T>*)address, bit_cast<Bits<T>>(value), __ATOMIC_RELAXED,
                            hip_scope<scope>);
}

// Gives the value that was there.
template <int scope, class T> SPIRV_INLINE T atomic_replace(T* address, T expected, T wanted) {
    if constexpr (sizeof(T) >= 4) {
        auto seen = bit_cast<Bits<T>>(expected);
        __hip_atomic_compare_exchange_strong((Bits<T>*)address, &seen, bit_cast<Bits<T>>(wanted),
                                             __ATOMIC_RELAXED, __ATOMIC_RELAXED, hip_scope<scope>);
        return bit_cast<T>(seen);
    } else {
        u32* word = (u32*)((Address)address - (u64)address % 4);
        u32 shift = (u64)address % 4 * 8, change = u32(Bits<T>(expected ^ wanted)) << shift;
        u32 seen = atomic_load<scope>(word), assumed;
        do {
            assumed = seen;
            if (T(assumed >> shift) != expected) break;
            seen = atomic_replace<scope>(word, assumed, assumed ^ change);
        } while (seen != assumed);
        return T(seen >> shift);
    }
}

template <int scope, class Operation, class T> SPIRV_INLINE T atomic_update(T* address, T value) {
#define SPIRV_NATIVE(Name, builtin, condition)                              \
    if constexpr (is_same<Operation, Name> && sizeof(T) >= 4 && condition)  \
        return builtin(address, value, __ATOMIC_RELAXED, hip_scope<scope>); \
    else
    SPIRV_NATIVE(Add, __hip_atomic_fetch_add, true)
    SPIRV_NATIVE(Exchange, __hip_atomic_exchange, true)
    SPIRV_NATIVE(Min, __hip_atomic_fetch_min, is_integer<T>)
    SPIRV_NATIVE(Max, __hip_atomic_fetch_max, is_integer<T>)
    SPIRV_NATIVE(And, __hip_atomic_fetch_and, true)
    SPIRV_NATIVE(Or, __hip_atomic_fetch_or, true)
    SPIRV_NATIVE(Xor, __hip_atomic_fetch_xor, true)
#undef SPIRV_NATIVE
    {
        T seen = atomic_load<scope>(address), assumed;
        do {
            assumed = seen;
            seen = atomic_replace<scope>(address, assumed, Operation::of(assumed, value));
        } while (bit_cast<Bits<T>>(seen) != bit_cast<Bits<T>>(assumed));
        return seen;
    }
}
