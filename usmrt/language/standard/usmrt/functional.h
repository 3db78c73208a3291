#pragma once

namespace usmrt_std {

#define USMRT_FUNCTOR(name, Result, op)                                                            \
    template <class T = void> struct name {                                                        \
        constexpr Result operator()(const T& a, const T& b) const { return a op b; }               \
    };                                                                                             \
    template <> struct name<void> {                                                                \
        template <class T, class U> constexpr auto operator()(const T& a, const U& b) const {      \
            return a op b;                                                                         \
        }                                                                                          \
    };
USMRT_FUNCTOR(plus, T, +)
USMRT_FUNCTOR(minus, T, -)
USMRT_FUNCTOR(multiplies, T, *)
USMRT_FUNCTOR(divides, T, /)
USMRT_FUNCTOR(modulus, T, %)
USMRT_FUNCTOR(bit_and, T, &)
USMRT_FUNCTOR(bit_or, T, |)
USMRT_FUNCTOR(bit_xor, T, ^)
USMRT_FUNCTOR(logical_and, bool, &&)
USMRT_FUNCTOR(logical_or, bool, ||)
USMRT_FUNCTOR(equal_to, bool, ==)
USMRT_FUNCTOR(not_equal_to, bool, !=)
USMRT_FUNCTOR(less, bool, <)
USMRT_FUNCTOR(less_equal, bool, <=)
USMRT_FUNCTOR(greater, bool, >)
USMRT_FUNCTOR(greater_equal, bool, >=)
#undef USMRT_FUNCTOR

}  // namespace usmrt_std
