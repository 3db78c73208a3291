#pragma once
#include "utility.h"

namespace usmrt_std {

template <size_t Index, class T> struct usmrt_item {
    T value;
};

template <class Indices, class... Ts> struct usmrt_items;
template <size_t... Indices, class... Ts>
struct usmrt_items<index_sequence<Indices...>, Ts...> : usmrt_item<Indices, Ts>... {};

template <size_t Index, class T> constexpr T& usmrt_at(usmrt_item<Index, T>& item) {
    return item.value;
}
template <size_t Index, class T> constexpr const T& usmrt_at(const usmrt_item<Index, T>& item) {
    return item.value;
}
template <size_t Index, class T> __device__ type_identity<T> usmrt_type_at(usmrt_item<Index, T>);

template <class... Ts> class USMRT_MARK("opaque") tuple {
    using Indices = index_sequence_for<Ts...>;

  public:
    constexpr tuple() : usmrt_values() {}
    tuple(const tuple&) = default;
    template <bool IsFull = (sizeof...(Ts) > 0), enable_if_t<IsFull, int> = 0>
    constexpr tuple(const Ts&... values) : usmrt_values{{values}...} {}
    template <class... Us>
    constexpr tuple(const tuple<Us...>& other) : tuple(other, Indices()) {}
    template <class T, class U>
    constexpr tuple(const pair<T, U>& both) : tuple(both.first, both.second) {}

    // Item by item, so that a tuple of references assigns to what they refer to.
    constexpr tuple& operator=(const tuple& other) { return assign(other, Indices()); }
    template <class... Us> constexpr tuple& operator=(const tuple<Us...>& other) {
        return assign(other, Indices());
    }
    template <class T, class U> constexpr tuple& operator=(const pair<T, U>& both) {
        return *this = tuple<T, U>(both);
    }

    template <class... Us> constexpr int usmrt_compare(const tuple<Us...>& other) const {
        return compare(other, Indices());
    }

    usmrt_items<Indices, Ts...> usmrt_values;

  private:
    template <class Other, size_t... Is>
    constexpr tuple(const Other& other, index_sequence<Is...>)
        : usmrt_values{{static_cast<Ts>(usmrt_at<Is>(other.usmrt_values))}...} {}

    template <class Other, size_t... Is>
    constexpr tuple& assign(const Other& other, index_sequence<Is...>) {
        ((usmrt_at<Is>(usmrt_values) = usmrt_at<Is>(other.usmrt_values)), ...);
        return *this;
    }

    template <class Other, size_t... Is>
    constexpr int compare(const Other& other, index_sequence<Is...>) const {
        int order = 0;
        ((order = order ? order
                        : (usmrt_at<Is>(other.usmrt_values) < usmrt_at<Is>(usmrt_values)) -
                              (usmrt_at<Is>(usmrt_values) < usmrt_at<Is>(other.usmrt_values))),
         ...);
        return order;
    }
};
template <class... Ts> tuple(Ts...) -> tuple<Ts...>;

template <size_t Index, class... Ts> constexpr auto& get(tuple<Ts...>& items) {
    return usmrt_at<Index>(items.usmrt_values);
}
template <size_t Index, class... Ts> constexpr auto& get(const tuple<Ts...>& items) {
    return usmrt_at<Index>(items.usmrt_values);
}
template <size_t Index, class... Ts> constexpr auto&& get(tuple<Ts...>&& items) {
    using T = typename decltype(usmrt_type_at<Index>(items.usmrt_values))::type;
    return static_cast<T&&>(usmrt_at<Index>(items.usmrt_values));
}
template <size_t Index, class... Ts> constexpr auto&& get(const tuple<Ts...>&& items) {
    using T = typename decltype(usmrt_type_at<Index>(items.usmrt_values))::type;
    return static_cast<const T&&>(usmrt_at<Index>(items.usmrt_values));
}

template <class... Ts> constexpr tuple<Ts...> make_tuple(Ts... values) { return {values...}; }
template <class... Ts> constexpr tuple<Ts&...> tie(Ts&... values) { return {values...}; }

template <class... Ts> constexpr auto forward_as_tuple(Ts&&... values) {
    return tuple<remove_reference_t<Ts>&...>(values...);
}

template <class T, size_t Index> constexpr T& usmrt_of_type(usmrt_item<Index, T>& item) {
    return item.value;
}
template <class T, size_t Index> constexpr const T& usmrt_of_type(const usmrt_item<Index, T>& item) {
    return item.value;
}
template <class T, class... Ts> constexpr T& get(tuple<Ts...>& items) {
    return usmrt_of_type<T>(items.usmrt_values);
}
template <class T, class... Ts> constexpr const T& get(const tuple<Ts...>& items) {
    return usmrt_of_type<T>(items.usmrt_values);
}

template <class... Ts, class... Us, size_t... Is, size_t... Js>
constexpr tuple<Ts..., Us...> usmrt_joined(const tuple<Ts...>& a, const tuple<Us...>& b,
                                           index_sequence<Is...>, index_sequence<Js...>) {
    return {get<Is>(a)..., get<Js>(b)...};
}
template <class... Ts> constexpr tuple<Ts...> tuple_cat(const tuple<Ts...>& only) { return only; }
template <class... Ts, class... Us, class... Rest>
constexpr auto tuple_cat(const tuple<Ts...>& a, const tuple<Us...>& b, const Rest&... rest) {
    auto both = usmrt_joined(a, b, index_sequence_for<Ts...>(), index_sequence_for<Us...>());
    return tuple_cat(both, rest...);
}

struct usmrt_ignored {
    template <class T> constexpr const usmrt_ignored& operator=(const T&) const { return *this; }
};
__device__ constexpr usmrt_ignored ignore{};

template <class Function, class Tuple, size_t... Is>
constexpr decltype(auto) usmrt_apply(Function& function, Tuple& items, index_sequence<Is...>) {
    return function(get<Is>(items)...);
}
template <class Function, class Tuple>
constexpr decltype(auto) apply(Function&& function, Tuple&& items) {
    constexpr size_t count = std::tuple_size<remove_reference_t<Tuple>>::value;
    return usmrt_apply(function, items, make_index_sequence<count>());
}

template <class... Ts, class... Us, size_t... Is>
constexpr bool usmrt_equal(const tuple<Ts...>& a, const tuple<Us...>& b, index_sequence<Is...>) {
    return ((get<Is>(a) == get<Is>(b)) && ...);
}

#define USMRT_COMPARISON(op, ...)                                                                  \
    template <class... Ts, class... Us>                                                            \
    constexpr bool operator op(const tuple<Ts...>& a, const tuple<Us...>& b) {                     \
        return __VA_ARGS__;                                                                        \
    }
USMRT_COMPARISON(==, usmrt_equal(a, b, index_sequence_for<Ts...>()))
USMRT_COMPARISON(!=, !(a == b))
USMRT_COMPARISON(<, a.usmrt_compare(b) < 0)
USMRT_COMPARISON(>, a.usmrt_compare(b) > 0)
USMRT_COMPARISON(<=, a.usmrt_compare(b) <= 0)
USMRT_COMPARISON(>=, a.usmrt_compare(b) >= 0)
#undef USMRT_COMPARISON

}  // namespace usmrt_std

namespace std {
template <class... Ts>
struct tuple_size<usmrt_std::tuple<Ts...>> : usmrt_std::integral_constant<size_t, sizeof...(Ts)> {};
template <size_t Index, class... Ts>
struct tuple_element<Index, usmrt_std::tuple<Ts...>>
    : decltype(usmrt_std::usmrt_type_at<Index>(
          usmrt_std::declval<usmrt_std::tuple<Ts...>>().usmrt_values)) {};
}  // namespace std
