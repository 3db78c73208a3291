// For <algorithm>, <array> and <utility>.
#pragma once
#include "type_traits.h"

namespace usmrt_std {

template <class T> constexpr remove_reference_t<T>&& move(T&& value) {
    return static_cast<remove_reference_t<T>&&>(value);
}

template <class T> constexpr T&& forward(remove_reference_t<T>& value) {
    return static_cast<T&&>(value);
}

template <class T> constexpr void swap(T& a, T& b) {
    T first = static_cast<T&&>(a);
    a = static_cast<T&&>(b);
    b = static_cast<T&&>(first);
}

template <class T> constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }

template <class T> constexpr const T& clamp(const T& value, const T& low, const T& high) {
    return value < low ? low : high < value ? high : value;
}

template <class T, class U> struct pair {
    T first;
    U second;
};

template <class T, class U> constexpr pair<T, U> make_pair(T first, U second) {
    return {first, second};
}

template <class T, size_t Size> struct array {
    using value_type = T;
    T elements[Size];
    constexpr size_t size() const { return Size; }
    constexpr T& operator[](size_t index) { return elements[index]; }
    constexpr const T& operator[](size_t index) const { return elements[index]; }
    constexpr T* data() { return elements; }
    constexpr const T* data() const { return elements; }
    constexpr T* begin() { return elements; }
    constexpr const T* begin() const { return elements; }
    constexpr T* end() { return elements + Size; }
    constexpr const T* end() const { return elements + Size; }
};

}  // namespace usmrt_std
