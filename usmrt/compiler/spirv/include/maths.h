// The integer and floating-point functions that take more than one expression.

// Where SPIR-V only gives an undefined value, a CPU would trap.
#ifdef __HIP_PLATFORM_CPU__
template <class T> SPIRV_INLINE T divisor(T value) { return value ? value : T(1); }

template <class T> SPIRV_INLINE T signed_divisor(T a, T b) {
    return (b == 0) | ((b == -1) & (a == smallest<T>)) ? T(1) : b;
}
#else
template <class T> SPIRV_INLINE T divisor(T value) { return value; }
template <class T> SPIRV_INLINE T signed_divisor(T, T b) { return b; }
#endif

template <class T> SPIRV_INLINE T signed_quotient(T a, T b) { return a / signed_divisor(a, b); }
template <class T> SPIRV_INLINE T signed_remainder(T a, T b) { return a % signed_divisor(a, b); }

template <class T> SPIRV_INLINE T floored_modulo(T rest, T b) {
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T> SPIRV_INLINE T signed_modulo(T a, T b) {
    return floored_modulo(signed_remainder(a, b), b);
}

SPIRV_INLINE u64 low_bits(u64 count) { return count < 64 ? (1ull << count) - 1 : ~0ull; }
SPIRV_INLINE u32 count_ones(u32 value) { return __popc(value); }
SPIRV_INLINE u32 count_ones(u64 value) { return __popcll(value); }
SPIRV_INLINE u32 leading_zeros(u32 value) { return __clz(i32(value)); }
SPIRV_INLINE u32 leading_zeros(u64 value) { return __clzll(i64(value)); }
SPIRV_INLINE u32 lowest_bit(u64 value) { return count_ones(~value & (value - 1)); }

SPIRV_INLINE u64 insert_bits(u64 base, u64 field, u64 offset, u64 count) {
    u64 mask = low_bits(count) << (offset & 63);
    return (base & ~mask) | (field << (offset & 63) & mask);
}

SPIRV_INLINE i64 extract_signed_bits(u64 base, u64 offset, u64 count) {
    return count ? i64(base << ((64 - offset - count) & 63)) >> ((64 - count) & 63) : 0;
}

template <class T> SPIRV_INLINE T funnel(T high, T low, u32 distance) {
    return distance ? T(1u * high << distance | low >> (8 * sizeof(T) - distance)) : high;
}

template <class T> SPIRV_INLINE T swap_bytes(T value) {
    u64 swapped = 0;
    for (u32 at = 0; at < sizeof(T); ++at) swapped = swapped << 8 | (value >> 8 * at & 0xff);
    return T(swapped);
}

template <class T> SPIRV_INLINE T select_bits(T a, T b, T choice) {
    auto mask = bit_cast<Bits<T>>(choice);
    return bit_cast<T>(Bits<T>((bit_cast<Bits<T>>(a) & ~mask) | (bit_cast<Bits<T>>(b) & mask)));
}

template <class T> SPIRV_INLINE Bits<T> absolute(T value) {
    return is_signed<T> && i64(value) < 0 ? Bits<T>(0 - Bits<T>(value)) : Bits<T>(value);
}

template <class T> SPIRV_INLINE T add_saturating(T a, T b) {
    if (b > 0) return a > largest<T> - b ? largest<T> : T(a + b);
    return a < smallest<T> - b ? smallest<T> : T(a + b);
}

template <class T> SPIRV_INLINE T subtract_saturating(T a, T b) {
    if (b > 0) return a < smallest<T> + b ? smallest<T> : T(a - b);
    return a > largest<T> + b ? largest<T> : T(a - b);
}

template <class T> SPIRV_INLINE T multiply_high(T a, T b) {
    if constexpr (sizeof(T) < 8) return T(u64(a) * u64(b) >> 8 * sizeof(T));
    else if constexpr (is_signed<T>) return __mul64hi(a, b);
    else return __umul64hi(a, b);
}

template <class T> SPIRV_INLINE T multiply_add_saturating(T a, T b, T c) {
    if constexpr (sizeof(T) < 8) {
        return is_signed<T> ? saturate<T>(i64(a) * b + c) : saturate<T>(u64(a) * b + c);
    } else {
        u64 low = u64(a) * u64(b) + u64(c);
        T high = T(u64(multiply_high(a, b)) + (low < u64(c)) - (is_signed<T> && i64(c) < 0));
        bool fits = high == (is_signed<T> ? T(i64(low) >> 63) : T(0));
        return fits ? T(low) : is_signed<T> && i64(high) < 0 ? smallest<T> : largest<T>;
    }
}

template <class T> SPIRV_INLINE T not_a_number() { return bit_cast<T>(Float<T>::quiet_nan); }
template <class T> SPIRV_INLINE T smooth(T x) { return x * x * (3 - 2 * x); }

template <class T> SPIRV_INLINE T next_after(T from, T toward) {
    auto a = as_number(from), b = as_number(toward);
    if (a != a || b != b) return not_a_number<T>();
    if (a == b) return toward;
    if (a == 0) return bit_cast<T>(Bits<T>((b < 0 ? Float<T>::sign : 0) | 1));
    return bit_cast<T>(Bits<T>(bit_cast<Bits<T>>(from) + ((a < b) == (a > 0) ? 1 : -1)));
}

// powr is exp(y * log(x)), so it has no value in some cases where pow has.
template <class T> SPIRV_INLINE T positive_power(T x, T y, T power) {
    bool is_extreme = x == 0 || magnitude(x) == Float<T>::infinity;
    bool has_none = !(x >= 0) || y != y || (y == 0 && is_extreme);
    has_none |= x == 1 && magnitude(y) == Float<T>::infinity;
    return has_none ? not_a_number<T>() : power;
}

template <class = void> SPIRV_INLINE f64 nth_root(f64 x, i32 n) {
    if (n == 0 || (x < 0 && n % 2 == 0)) return not_a_number<f64>();
    // 1 / n is rounded, which matters little once the exponent's whole part has been divided out.
    i32 whole = x == 0 || magnitude(x) >= Float<f64>::infinity ? 0 : ilogb(x) / n;
    f64 root = ldexp(pow(ldexp(fabs(x), -whole * n), 1.0 / n), whole);
    return n % 2 ? copysign(root, x) : root;
}

// `Stored` is the result's type, in which it must stay below 1.
template <class Stored, class T> SPIRV_INLINE T fraction(T x, T whole) {
    if (x == 0 || x != x) return x;
    if (x == whole) return x < 0 && magnitude(x) == Float<T>::infinity ? T(-0.0) : T(0);
    return Min::of(x - whole, T(1) - T(1) / T(2ull << Float<Stored>::fraction_bits));
}

template <class = void> SPIRV_INLINE i32 gamma_sign(f64 x) {
    if (x == 0) return bit_cast<i64>(x) < 0 ? -1 : 1;
    if (x > 0 || x != x) return 1;
    return x == floor(x) ? 0 : fmod(floor(x), 2.0) == 0 ? 1 : -1;
}
