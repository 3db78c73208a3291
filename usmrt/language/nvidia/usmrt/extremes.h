// HIP's min and max take two numbers of any types. CUDA's take only some pairs.
#pragma once

template <class T, class U, bool = __is_class(T) || __is_class(U), class = void>
struct usmrt_mixed {};
template <class T, class U> struct usmrt_mixed<T, U, false, decltype(void(T() * U()))> {
    using Type = decltype(T() * U());
};
template <class T> struct usmrt_mixed<T, T, false, decltype(void(T() * T()))> {};

template <class T, class U, class Both = typename usmrt_mixed<T, U>::Type>
__device__ __forceinline__ Both min(T a, U b) {
    return min(Both(a), Both(b));
}
template <class T, class U, class Both = typename usmrt_mixed<T, U>::Type>
__device__ __forceinline__ Both max(T a, U b) {
    return max(Both(a), Both(b));
}
