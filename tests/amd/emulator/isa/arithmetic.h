// Operations that several families of instruction share.
#pragma once

#include "operands.h"

template <class Integer> Integer saturate(double value) {
    using Limits = std::numeric_limits<Integer>;
    return std::isnan(value) ? 0 : (Integer)std::clamp<double>(value, Limits::min(), Limits::max());
}

// Of a number and a NaN, these give the number. Of two zeros, -0 is the lesser.
template <class T> T lesser(T a, T b) {
    if (a != a || b != b) return a != a ? b : a;
    return a == b ? from_bits<T>(bits_of(a) | bits_of(b)) : a < b ? a : b;
}

template <class T> T greater(T a, T b) {
    if (a != a || b != b) return a != a ? b : a;
    return a == b ? from_bits<T>(bits_of(a) & bits_of(b)) : a > b ? a : b;
}

template <class T> void define_minima_and_maxima(const std::string& type) {
    vector("v_min_" + type, lesser<T>);
    vector("v_max_" + type, greater<T>);
    vector("v_min3_" + type, +[](T a, T b, T c) { return lesser(a, lesser(b, c)); });
    vector("v_max3_" + type, +[](T a, T b, T c) { return greater(a, greater(b, c)); });
    vector(
        "v_med3_" + type, +[](T a, T b, T c) {
            if (a != a || b != b || c != c) return lesser(a, lesser(b, c));
            return greater(lesser(a, b), lesser(greater(a, b), c));
        });
}

template <class T> T reverse_bits(T value) {
    T reversed = 0;
    for (u32 bit = 0; bit < BITS<T>; ++bit) reversed = reversed << 1 | (value >> bit & 1);
    return reversed;
}

template <class T> T bit_field(T value, u32 start, u32 width) {
    if (!width) return 0;
    if (start + width >= BITS<T>) return value >> start;
    return (T)((std::make_unsigned_t<T>)value << (BITS<T> - start - width)) >> (BITS<T> - width);
}

template <class T> T bit_mask(u32 width, u32 start) {
    return ((T{1} << width % BITS<T>)-1) << start % BITS<T>;
}

// Each gives -1 if there is no such bit.
template <class T> i32 lowest_one(T value) { return value ? std::countr_zero(value) : -1; }
template <class T> i32 zeros_above(T value) { return value ? std::countl_zero(value) : -1; }
template <class T> i32 signs_above(T value) {
    return zeros_above<std::make_unsigned_t<T>>(value < 0 ? ~value : value);
}
