// How each atomic is carried out, so that it is right on any memory.
//
// Most AMD GPUs drop an atomic that has to cross PCIe unless it is an integer add, an exchange or a
// compare-and-swap, and drop every floating-point one on fine-grained memory. A kernel cannot tell
// where a pointer leads, so the others are made of compare-and-swap.
//
// -DUSMRT_HARDWARE_ATOMICS gives the hardware's own instructions throughout.
#pragma once

#define USMRT_ATOMIC __device__ inline __attribute__((always_inline))

namespace usmrt_amd {

template <class T> struct same {
    using type = T;
};
template <class T> struct same<volatile T> : same<T> {};
template <class T> using Same = typename same<T>::type;

template <int Size> struct word;
template <> struct word<1> : same<unsigned char> {};
template <> struct word<2> : same<unsigned short> {};
template <> struct word<4> : same<unsigned> {};
template <> struct word<8> : same<unsigned long long> {};
template <class T> using Word = typename word<sizeof(T)>::type;

template <class To, class From> USMRT_ATOMIC To same_bits(const From& value) {
    To result;
    __builtin_memcpy((void*)&result, (const void*)&value, sizeof result);
    return result;
}

constexpr int DEVICE = __HIP_MEMORY_SCOPE_AGENT, SYSTEM = __HIP_MEMORY_SCOPE_SYSTEM;

USMRT_ATOMIC bool hardware_suffices(int scope) {
#if defined(USMRT_HARDWARE_ATOMICS)
    return true;
#elif defined(__gfx940__) || defined(__gfx942__) || defined(__gfx950__) || defined(__GFX12__)
    // These carry out what the bus lacks as a load and a store, which only the CPU can come
    // between.
    return scope != SYSTEM;
#else
    return false;
#endif
}

USMRT_ATOMIC bool is_in_lds(const void* address) {
    return __builtin_amdgcn_is_shared((const __attribute__((address_space(0))) void*)address);
}

// Each operation has its meaning, and the hardware's form of it for the types that have one.

#define USMRT_OPERATION(Name, result, has_hardware_form, hardware_form)                   \
    struct Name {                                                                         \
        template <class T> static constexpr bool is_in_hardware = has_hardware_form;      \
        template <class T> static USMRT_ATOMIC T apply(T old, T value) { return result; } \
        template <class P, class T>                                                       \
        static USMRT_ATOMIC T in_hardware(P address, T value, int scope) {                \
            return hardware_form(address, value, __ATOMIC_RELAXED, scope);                \
        }                                                                                 \
    };
template <class T> constexpr bool is_integer = __is_integral(T) && sizeof(T) >= 4;
template <class T> constexpr bool is_real = __is_same(T, float) || __is_same(T, double);

// Signed sums wrap, as the hardware's do.
template <class T> USMRT_ATOMIC T sum(T a, T b) {
    if constexpr (__is_integral(T))
        return T(Word<T>(a) + Word<T>(b));
    else
        return a + b;
}
template <class T> USMRT_ATOMIC T negated(T a) {
    if constexpr (__is_integral(T))
        return T(-Word<T>(a));
    else
        return -a;
}

#define USMRT_WRAPPING(builtin, address, limit, order, scope) \
    (scope == SYSTEM ? builtin(address, limit, order, "") : builtin(address, limit, order, "agent"))
#define USMRT_INCREMENT(...) USMRT_WRAPPING(__builtin_amdgcn_atomic_inc32, __VA_ARGS__)
#define USMRT_DECREMENT(...) USMRT_WRAPPING(__builtin_amdgcn_atomic_dec32, __VA_ARGS__)

USMRT_OPERATION(Add, sum(old, value), is_integer<T> || is_real<T>, __hip_atomic_fetch_add)
USMRT_OPERATION(And, old& value, is_integer<T>, __hip_atomic_fetch_and)
USMRT_OPERATION(Or, old | value, is_integer<T>, __hip_atomic_fetch_or)
USMRT_OPERATION(Xor, old ^ value, is_integer<T>, __hip_atomic_fetch_xor)
USMRT_OPERATION(Min, value < old ? value : old, is_integer<T>, __hip_atomic_fetch_min)
USMRT_OPERATION(Max, value > old ? value : old, is_integer<T>, __hip_atomic_fetch_max)
USMRT_OPERATION(Inc, old >= value ? 0 : old + 1, __is_same(T, unsigned), USMRT_INCREMENT)
USMRT_OPERATION(Dec, old == 0 || old > value ? value : old - 1, __is_same(T, unsigned),
                USMRT_DECREMENT)
#undef USMRT_OPERATION
#undef USMRT_WRAPPING
#undef USMRT_INCREMENT
#undef USMRT_DECREMENT

template <class T> USMRT_ATOMIC T compare_and_swap(T* address, T expected, T desired, int scope) {
    auto seen = same_bits<Word<T>>(expected);
    __hip_atomic_compare_exchange_strong((Word<T>*)address, &seen, same_bits<Word<T>>(desired),
                                         __ATOMIC_RELAXED, __ATOMIC_RELAXED, scope);
    return same_bits<T>(seen);
}

// With `may_only_read`, an update that changes nothing is not written, as is usual for a minimum.
template <class Operation, class T>
USMRT_ATOMIC T in_a_loop(T* address, T value, bool may_only_read, int scope) {
    auto* target = (Word<T>*)address;
    Word<T> seen = __hip_atomic_load(target, __ATOMIC_RELAXED, scope), expected;
    do {
        expected = seen;
        auto desired = same_bits<Word<T>>(Operation::apply(same_bits<T>(expected), value));
        if (may_only_read && desired == expected) break;
        seen = compare_and_swap(target, expected, desired, scope);
    } while (seen != expected);
    return same_bits<T>(seen);
}

template <class T> USMRT_ATOMIC T from_lane(T value, int lane) {
    unsigned long long bits = same_bits<Word<T>>(value);
    unsigned long long result = (unsigned)__builtin_amdgcn_readlane((int)bits, lane);
    if constexpr (sizeof(T) == 8)
        result |= (unsigned long long)__builtin_amdgcn_readlane((int)(bits >> 32), lane) << 32;
    return same_bits<T>(Word<T>(result));
}

// Lanes that all update one address would take a turn each. Instead their values are combined,
// and the first lane updates it for all, as the compiler arranges for the hardware's atomics.
template <class Operation, class T>
USMRT_ATOMIC T once_for_the_wave(T* address, T value, bool may_only_read, int scope) {
    unsigned long long lanes = __ballot(1);
    int first = __builtin_ctzll(lanes), self = __lane_id();
    // A NaN would hide the values after it from a minimum or a maximum.
    bool is_one_address = !__ballot(address != from_lane(address, first) || value != value);
    T before = value, total = value;
    if (is_one_address) {
        total = from_lane(value, first);
        while (lanes &= lanes - 1) {
            int lane = __builtin_ctzll(lanes);
            if (lane == self) before = total;
            total = Operation::apply(total, from_lane(value, lane));
        }
    }
    T old = value;
    if (!is_one_address || self == first)
        old = in_a_loop<Operation>(address, total, may_only_read, scope);
    if (!is_one_address) return old;
    old = from_lane(old, first);
    return self == first ? old : Operation::apply(old, before);
}

template <class Operation, class T>
USMRT_ATOMIC T update(T* address, T value, int scope, bool may_only_read = true) {
    if constexpr (Operation::template is_in_hardware<T>) {
        // The compiler would turn an add of 0 into an "or".
        constexpr bool is_on_the_bus = __is_same(Operation, Add) && is_integer<T>;
        if (is_on_the_bus && !(__builtin_constant_p(value) && value == 0))
            return Operation::in_hardware(address, value, scope);
        if (hardware_suffices(scope)) return Operation::in_hardware(address, value, scope);
    }
    constexpr bool wraps = __is_same(Operation, Inc) || __is_same(Operation, Dec);
    if constexpr (Operation::template is_in_hardware<T> && !wraps) {
        using InLds = __attribute__((address_space(3))) T*;
        if (is_in_lds(address))
            return Operation::in_hardware((InLds)address, value, __HIP_MEMORY_SCOPE_WORKGROUP);
    }
    if constexpr ((is_integer<T> || is_real<T>) && !wraps)
        return once_for_the_wave<Operation>(address, value, may_only_read, scope);
    else
        return in_a_loop<Operation>(address, value, may_only_read, scope);
}

template <class T> USMRT_ATOMIC T subtract(T* address, T value, int scope) {
    return update<Add>(address, negated(value), scope);
}

template <class T> USMRT_ATOMIC T exchange(T* address, T value, int scope) {
    return same_bits<T>(__hip_atomic_exchange((Word<T>*)address, same_bits<Word<T>>(value),
                                              __ATOMIC_RELAXED, scope));
}

// For the compiler's builtins: an order other than relaxed is made with fences.

USMRT_ATOMIC void fence(int scope) {
    if (scope == SYSTEM)
        __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
    else if (scope == DEVICE)
        __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
    else
        __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
}

template <class Operation, class T>
USMRT_ATOMIC Same<T> fetch(T* address, Same<T> value, int order, int scope = SYSTEM) {
    if (order >= __ATOMIC_RELEASE) fence(scope);
    auto old = update<Operation>((Same<T>*)address, value, scope, order == __ATOMIC_RELAXED);
    if (order != __ATOMIC_RELAXED && order != __ATOMIC_RELEASE) fence(scope);
    return old;
}

template <class Operation, class T>
USMRT_ATOMIC Same<T> then_fetch(T* address, Same<T> value, int order) {
    return Operation::apply(fetch<Operation>(address, value, order), value);
}

template <class T>
USMRT_ATOMIC Same<T> fetch_sub(T* address, Same<T> value, int order, int scope = SYSTEM) {
    return fetch<Add>(address, negated(value), order, scope);
}

template <class T> USMRT_ATOMIC Same<T> sub_fetch(T* address, Same<T> value, int order) {
    return then_fetch<Add>(address, negated(value), order);
}

// To GCC's builtins, a pointer is an integer.
template <class Operation, class T>
USMRT_ATOMIC T* fetch(T** address, long bytes, int order, int scope = SYSTEM) {
    return (T*)fetch<Operation>((long*)address, bytes, order, scope);
}
template <class Operation, class T> USMRT_ATOMIC T* then_fetch(T** address, long bytes, int order) {
    return (T*)then_fetch<Operation>((long*)address, bytes, order);
}
template <class T> USMRT_ATOMIC T* fetch_sub(T** address, long bytes, int order) {
    return fetch<Add>(address, -bytes, order);
}
template <class T> USMRT_ATOMIC T* sub_fetch(T** address, long bytes, int order) {
    return then_fetch<Add>(address, -bytes, order);
}

// To HIP's, it counts elements.
template <class T>
USMRT_ATOMIC Same<T> scoped_add(T* address, Same<T> value, int order, int scope) {
    return fetch<Add>(address, value, order, scope);
}
template <class T> USMRT_ATOMIC T* scoped_add(T** address, long count, int order, int scope) {
    return fetch<Add>(address, count * (long)sizeof(T), order, scope);
}

}  // namespace usmrt_amd
