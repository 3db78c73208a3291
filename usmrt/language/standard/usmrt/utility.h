// For <algorithm>, <array> and <utility>.
#pragma once
#include <usmrt_common/qualifiers.h>

#include "type_traits.h"

// The compiler itself looks for these, so they cannot come through a using-directive.
namespace std {
#ifdef __clang__  // NVRTC has it built in
template <class T> class initializer_list {
    const T* items_ = nullptr;
    size_t count_ = 0;

  public:
    constexpr size_t size() const { return count_; }
    constexpr const T* begin() const { return items_; }
    constexpr const T* end() const { return items_ + count_; }
};
#endif
template <class T> struct tuple_size;
template <class T> struct tuple_size<const T> : tuple_size<T> {};
template <size_t Index, class T> struct tuple_element;
template <size_t Index, class T> struct tuple_element<Index, const T> {
    using type = const typename tuple_element<Index, T>::type;
};
template <class T> constexpr size_t tuple_size_v = tuple_size<T>::value;
template <size_t Index, class T> using tuple_element_t = typename tuple_element<Index, T>::type;
}  // namespace std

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

template <class T> constexpr T min(std::initializer_list<T> items) {
    T least = *items.begin();
    for (const T* at = items.begin(); at != items.end(); ++at) least = *at < least ? *at : least;
    return least;
}

template <class T> constexpr T max(std::initializer_list<T> items) {
    T most = *items.begin();
    for (const T* at = items.begin(); at != items.end(); ++at) most = most < *at ? *at : most;
    return most;
}

template <class T, class U = T> constexpr T exchange(T& object, U&& value) {
    T old = static_cast<T&&>(object);
    object = static_cast<U&&>(value);
    return old;
}

template <class T, T... Values> struct integer_sequence {
    static constexpr size_t size() { return sizeof...(Values); }
};
template <class T, size_t Left, T... Values>
struct usmrt_count_to : usmrt_count_to<T, Left - 1, T(Left - 1), Values...> {};
template <class T, T... Values>
struct usmrt_count_to<T, 0, Values...> : type_identity<integer_sequence<T, Values...>> {};
template <class T, T Count> using make_integer_sequence = typename usmrt_count_to<T, Count>::type;
template <size_t... Values> using index_sequence = integer_sequence<size_t, Values...>;
template <size_t Count> using make_index_sequence = make_integer_sequence<size_t, Count>;
template <class... Ts> using index_sequence_for = make_index_sequence<sizeof...(Ts)>;

template <class T> constexpr const T& clamp(const T& value, const T& low, const T& high) {
    return value < low ? low : high < value ? high : value;
}

template <class T, class U> struct pair {
    using first_type = T;
    using second_type = U;
    T first;
    U second;

    constexpr pair() : first(), second() {}
    constexpr pair(const T& first, const U& second) : first(first), second(second) {}
    template <class V, class W>
    constexpr pair(const pair<V, W>& other) : first(other.first), second(other.second) {}

    friend constexpr bool operator==(const pair& a, const pair& b) {
        return a.first == b.first && a.second == b.second;
    }
    friend constexpr bool operator<(const pair& a, const pair& b) {
        return a.first < b.first || (!(b.first < a.first) && a.second < b.second);
    }
    friend constexpr bool operator!=(const pair& a, const pair& b) { return !(a == b); }
    friend constexpr bool operator>(const pair& a, const pair& b) { return b < a; }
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
    constexpr T& front() { return elements[0]; }
    constexpr const T& front() const { return elements[0]; }
    constexpr T& back() { return elements[Size - 1]; }
    constexpr const T& back() const { return elements[Size - 1]; }
    constexpr void fill(const T& value) {
        for (T& element : elements) element = value;
    }
    constexpr T* data() { return elements; }
    constexpr const T* data() const { return elements; }
    constexpr T* begin() { return elements; }
    constexpr const T* begin() const { return elements; }
    constexpr T* end() { return elements + Size; }
    constexpr const T* end() const { return elements + Size; }
};

#define USMRT_GET(Const)                                                                           \
    template <size_t Index, class T, size_t Size>                                                  \
    constexpr Const T& get(Const array<T, Size>& items) {                                          \
        return items[Index];                                                                       \
    }                                                                                              \
    template <size_t Index, class T, class U> constexpr auto& get(Const pair<T, U>& both) {        \
        if constexpr (Index == 0) return both.first; else return both.second;                      \
    }
USMRT_GET()
USMRT_GET(const)
#undef USMRT_GET
template <size_t Index, class T, size_t Size> constexpr T&& get(array<T, Size>&& items) {
    return static_cast<T&&>(items[Index]);
}

}  // namespace usmrt_std

namespace std {
template <class T, size_t Size>
struct tuple_size<usmrt_std::array<T, Size>> : usmrt_std::integral_constant<size_t, Size> {};
template <size_t Index, class T, size_t Size>
struct tuple_element<Index, usmrt_std::array<T, Size>> : usmrt_std::type_identity<T> {};
}  // namespace std
