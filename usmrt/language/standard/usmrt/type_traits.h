#pragma once

namespace usmrt_std {

template <class T, T Value> struct integral_constant {
    using value_type = T;
    using type = integral_constant;
    static constexpr T value = Value;
    constexpr operator T() const { return Value; }
};
template <bool Value> using bool_constant = integral_constant<bool, Value>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;
template <class...> using void_t = void;

template <class T> struct type_identity { using type = T; };

template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> : type_identity<T> {};
template <bool Condition, class T = void>
using enable_if_t = typename enable_if<Condition, T>::type;

template <bool, class T, class U> struct conditional : type_identity<T> {};
template <class T, class U> struct conditional<false, T, U> : type_identity<U> {};
template <bool Condition, class T, class U>
using conditional_t = typename conditional<Condition, T, U>::type;

#define USMRT_REMOVES(name, pattern)                                                               \
    template <class T> struct name : type_identity<T> {};                                          \
    template <class T> struct name<pattern> : type_identity<T> {};                                 \
    template <class T> using name##_t = typename name<T>::type;
USMRT_REMOVES(remove_const, const T)
USMRT_REMOVES(remove_volatile, volatile T)
USMRT_REMOVES(remove_pointer, T*)
USMRT_REMOVES(remove_reference, T&)
#undef USMRT_REMOVES
template <class T> struct remove_pointer<T* const> : type_identity<T> {};
template <class T> struct remove_reference<T&&> : type_identity<T> {};
template <class T> struct remove_cv : remove_const<remove_volatile_t<T>> {};
template <class T> using remove_cv_t = typename remove_cv<T>::type;

template <class T> __device__ T usmrt_by_value(T);
template <class T> __device__ T&& declval();
template <class T> struct decay : type_identity<decltype(usmrt_by_value(declval<T>()))> {};
template <class T> using decay_t = typename decay<T>::type;
template <class F, class... Ts> using invoke_result_t = decltype(declval<F>()(declval<Ts>()...));
template <class F, class... Ts> struct invoke_result : type_identity<invoke_result_t<F, Ts...>> {};

template <class T, class U> constexpr bool is_same_v = false;
template <class T> constexpr bool is_same_v<T, T> = true;
template <class T, class U> struct is_same : bool_constant<is_same_v<T, U>> {};

template <class T, class... Choices>
constexpr bool usmrt_is_one_of = (is_same_v<remove_cv_t<T>, Choices> || ...);

#define USMRT_PROPERTY(name, ...)                                                                  \
    template <class T> constexpr bool name##_v = __VA_ARGS__;                                      \
    template <class T> struct name : bool_constant<name##_v<T>> {};
USMRT_PROPERTY(is_void, usmrt_is_one_of<T, void>)
USMRT_PROPERTY(is_floating_point, usmrt_is_one_of<T, float, double>)
USMRT_PROPERTY(is_unsigned, usmrt_is_one_of<T, bool, unsigned char, unsigned short, unsigned,
                                            unsigned long, unsigned long long>)
USMRT_PROPERTY(is_signed, is_floating_point_v<T> ||
                              usmrt_is_one_of<T, char, signed char, short, int, long, long long>)
USMRT_PROPERTY(is_arithmetic, is_signed_v<T> || is_unsigned_v<T>)
USMRT_PROPERTY(is_integral, is_arithmetic_v<T> && !is_floating_point_v<T>)
USMRT_PROPERTY(is_const, !is_same_v<T, remove_const_t<T>>)
USMRT_PROPERTY(is_pointer, !is_same_v<remove_cv_t<T>, remove_pointer_t<remove_cv_t<T>>>)
USMRT_PROPERTY(is_reference, !is_same_v<T, remove_reference_t<T>>)
USMRT_PROPERTY(is_enum, __is_enum(T))
USMRT_PROPERTY(is_class, __is_class(T))
USMRT_PROPERTY(is_trivially_copyable, __is_trivially_copyable(T))
USMRT_PROPERTY(is_empty, __is_empty(T))
USMRT_PROPERTY(is_trivial, __is_trivial(T))
USMRT_PROPERTY(is_standard_layout, __is_standard_layout(T))
USMRT_PROPERTY(is_scalar, is_arithmetic_v<T> || is_pointer_v<T> || is_enum_v<T>)
#undef USMRT_PROPERTY

template <class Base, class T> constexpr bool is_base_of_v = __is_base_of(Base, T);
template <class Base, class T> struct is_base_of : bool_constant<is_base_of_v<Base, T>> {};

template <class From, class To, class = void> constexpr bool is_convertible_v = false;
template <class From, class To>
constexpr bool is_convertible_v<From, To, void_t<decltype(usmrt_by_value<To>(declval<From>()))>> =
    true;
template <class From, class To> struct is_convertible : bool_constant<is_convertible_v<From, To>> {};

template <class... Ts> struct common_type;
template <class T> struct common_type<T> : decay<T> {};
template <class T, class U, class... Rest>
struct common_type<T, U, Rest...>
    : common_type<decltype(true ? declval<T>() : declval<U>()), Rest...> {};
template <class... Ts> using common_type_t = typename common_type<Ts...>::type;

template <class T> using remove_cvref_t = remove_cv_t<remove_reference_t<T>>;
template <class T> using add_const_t = const T;
template <class... Bs> constexpr bool conjunction_v = (bool(Bs::value) && ...);
template <class... Bs> constexpr bool disjunction_v = (bool(Bs::value) || ...);

template <class T> struct underlying_type : type_identity<__underlying_type(T)> {};
template <class T> using underlying_type_t = typename underlying_type<T>::type;

template <class T> struct make_signed;
template <class T> struct make_unsigned;
#define USMRT_SIGNS(Signed, Unsigned)                                                              \
    template <> struct make_signed<Signed> : type_identity<Signed> {};                             \
    template <> struct make_signed<Unsigned> : type_identity<Signed> {};                           \
    template <> struct make_unsigned<Signed> : type_identity<Unsigned> {};                         \
    template <> struct make_unsigned<Unsigned> : type_identity<Unsigned> {};
USMRT_SIGNS(signed char, unsigned char)
USMRT_SIGNS(short, unsigned short)
USMRT_SIGNS(int, unsigned)
USMRT_SIGNS(long, unsigned long)
USMRT_SIGNS(long long, unsigned long long)
#undef USMRT_SIGNS
template <class T> using make_signed_t = typename make_signed<T>::type;
template <class T> using make_unsigned_t = typename make_unsigned<T>::type;

}  // namespace usmrt_std
