#pragma once
#include "functional.h"
#include "type_traits.h"

namespace usmrt_std {

template <class Iterator, class T, class Combine = plus<>>
constexpr T accumulate(Iterator at, Iterator end, T total, Combine combine = {}) {
    for (; at != end; ++at) total = combine(total, *at);
    return total;
}

template <class Left, class Right, class T>
constexpr T inner_product(Left left, Left end, Right right, T total) {
    for (; left != end; ++left, ++right) total = total + *left * *right;
    return total;
}

template <class Iterator, class T> constexpr void iota(Iterator at, Iterator end, T value) {
    for (; at != end; ++at, ++value) *at = value;
}

template <class T, class U> constexpr common_type_t<T, U> gcd(T left, U right) {
    using Size = unsigned long long;
    Size a = left < 1 ? 0 - Size(left) : left, b = right < 1 ? 0 - Size(right) : right;
    while (b != 0) {
        Size rest = a % b;
        a = b, b = rest;
    }
    return a;
}

template <class T, class U> constexpr common_type_t<T, U> lcm(T a, U b) {
    using Common = common_type_t<T, U>;
    if (a == 0 || b == 0) return 0;
    return (a < 1 ? 0 - Common(a) : Common(a)) / gcd(a, b) * (b < 1 ? 0 - Common(b) : Common(b));
}

}  // namespace usmrt_std
