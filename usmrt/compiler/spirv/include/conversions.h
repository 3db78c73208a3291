// Halves, directed rounding and saturation.
template <class T> struct Float {
    static constexpr int fraction_bits = sizeof(T) == 2 ? 10 : sizeof(T) == 4 ? 23 : 52;
    static constexpr Bits<T> sign = Bits<T>(1) << (8 * sizeof(T) - 1);
    static constexpr Bits<T> least_normal = Bits<T>(1) << fraction_bits;
    static constexpr Bits<T> infinity = sign - least_normal;
    static constexpr Bits<T> quiet_nan = infinity + least_normal / 2;
};

template <class T> SPIRV_INLINE Bits<T> magnitude(T value) {
    return bit_cast<Bits<T>>(value) & Bits<T>(Float<T>::sign - 1);
}

template <class T> SPIRV_INLINE bool is_normal(T value) {
    return (magnitude(value) >= Float<T>::least_normal) & (magnitude(value) < Float<T>::infinity);
}

#if defined(__HIP_PLATFORM_NVIDIA__)
SPIRV_INLINE f32 from_half(f16 half) {
    f32 value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
}

SPIRV_INLINE f16 to_half(f32 value) {
    f16 half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
}
#elif defined(__HIP_PLATFORM_AMD__)
SPIRV_INLINE f32 from_half(f16 half) { return bit_cast<_Float16>(half); }
SPIRV_INLINE f16 to_half(f32 value) { return bit_cast<f16>(_Float16(value)); }
#else
SPIRV_INLINE f32 from_half(f16 half) {
    u32 size = magnitude(half), moved = size << 13;
    u32 small = bit_cast<u32>(f32(i32(size)) * 0x1p-24f);
    u32 bits = size >= 0x7c00 ? moved | 0x7f800000u : size >= 0x400 ? moved + 0x38000000u : small;
    return bit_cast<f32>(bits | u32(half & 0x8000) << 16);
}

SPIRV_INLINE f16 to_half(f32 value) {
    u32 size = magnitude(value);
    // Beside one half, a float's last place is a subnormal half's, so the addition rounds.
    u32 small = bit_cast<u32>(bit_cast<f32>(size) + 0.5f) - 0x3f000000u;
    u32 normal = (size - 0x38000000u + 0xfff + (size >> 13 & 1)) >> 13;
    u32 large = size > 0x7f800000u ? 0x7e00 : 0x7c00;
    u32 bits = size >= 0x47800000u ? large : size >= 0x38800000u ? normal : small;
    return f16(bits | (bit_cast<u32>(value) >> 16 & 0x8000));
}
#endif

// An inexact float is made odd on the way, so that the second rounding is as a single one.
SPIRV_INLINE f16 to_half(f64 value) {
    f32 near = f32(value);
    u32 toward_zero = bit_cast<u32>(near) - (fabs(f64(near)) > fabs(value));
    return to_half(bit_cast<f32>(toward_zero | (f64(near) != value)));
}

SPIRV_INLINE u16 to_bfloat16(f32 value) {
    u32 bits = bit_cast<u32>(value);
    return u16(value != value ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

template <class T> SPIRV_INLINE T as_number(T value) { return value; }
SPIRV_INLINE f32 as_number(f16 half) { return from_half(half); }

template <class To, class From> SPIRV_INLINE To nearest(From value) {
    if constexpr (sizeof(To) != 2) return To(value);
    else if constexpr (is_integer<From>) return to_half(f32(value));  // inexact only if too large
    else return to_half(value);
}

// The modes are 1 for toward zero, 2 for up and 3 for down.
template <class To, int mode, class From> SPIRV_INLINE To directed(From value) {
    To near = nearest<To>(value);
    f64 got = as_number(near);
    bool is_above = got > f64(value), is_below = got < f64(value);
    if constexpr (is_integer<From> && sizeof(From) == 8) {
        if (got == f64(value)) {  // a double cannot tell them apart
            is_above = got >= f64(largest<From>) || From(got) > value;
            is_below = !is_above && From(got) < value;
        }
    }
    bool is_negative = bit_cast<Bits<To>>(near) & Float<To>::sign;
    bool goes_up = mode == 2 || (mode == 1 && is_negative);
    int step = (goes_up ? is_below : is_above) ? (goes_up == is_negative ? -1 : 1) : 0;
    return bit_cast<To>(Bits<To>(bit_cast<Bits<To>>(near) + step));
}

template <class To, class From> SPIRV_INLINE To saturate(From value) {
    if (is_signed<From> && i64(value) < 0) {
        return i64(value) < i64(smallest<To>) ? smallest<To> : To(value);
    }
    return u64(value) > u64(largest<To>) ? largest<To> : To(value);
}

template <class To, class From> SPIRV_INLINE To saturate_float(From value) {
    if (value >= From(largest<To>)) return largest<To>;
    if (value <= From(smallest<To>)) return smallest<To>;
    return value != value ? To(0) : To(value);
}
