// One class for std::complex, and for cuda::std::complex, which is aligned to its whole size.
#pragma once
#include "qualifiers.h"

namespace usmrt_complex {

template <class T, bool IsAligned>
class USMRT_MARK("complex") alignas(sizeof(T) * (IsAligned ? 2 : 1)) Complex {
  public:
    using value_type = T;

    constexpr Complex(T real = T(), T imag = T()) : real_(real), imag_(imag) {}
    template <class U, bool A>
    constexpr Complex(const Complex<U, A>& other) : real_(other.real()), imag_(other.imag()) {}

    constexpr T real() const { return real_; }
    constexpr T imag() const { return imag_; }
    constexpr void real(T value) { real_ = value; }
    constexpr void imag(T value) { imag_ = value; }

    friend constexpr Complex operator+(const Complex& a) { return a; }
    friend constexpr Complex operator-(const Complex& a) { return {-a.real_, -a.imag_}; }
    friend constexpr Complex operator+(const Complex& a, const Complex& b) {
        return {a.real_ + b.real_, a.imag_ + b.imag_};
    }
    friend constexpr Complex operator-(const Complex& a, const Complex& b) {
        return {a.real_ - b.real_, a.imag_ - b.imag_};
    }
    friend constexpr Complex operator*(const Complex& a, const Complex& b) {
        return {a.real_ * b.real_ - a.imag_ * b.imag_, a.real_ * b.imag_ + a.imag_ * b.real_};
    }
    // Smith's method: squaring the divisor's parts could overflow.
    friend constexpr Complex operator/(const Complex& a, const Complex& b) {
        if (b.imag_ == 0) return a / b.real_;
        if ((b.real_ < 0 ? -b.real_ : b.real_) < (b.imag_ < 0 ? -b.imag_ : b.imag_)) {
            T ratio = b.real_ / b.imag_;
            return Complex(a.real_ * ratio + a.imag_, a.imag_ * ratio - a.real_) /
                   (b.real_ * ratio + b.imag_);
        }
        T ratio = b.imag_ / b.real_;
        return Complex(a.real_ + a.imag_ * ratio, a.imag_ - a.real_ * ratio) /
               (b.real_ + b.imag_ * ratio);
    }
    friend constexpr Complex operator+(const Complex& a, T b) { return {a.real_ + b, a.imag_}; }
    friend constexpr Complex operator-(const Complex& a, T b) { return {a.real_ - b, a.imag_}; }
    friend constexpr Complex operator*(const Complex& a, T b) { return {a.real_ * b, a.imag_ * b}; }
    friend constexpr Complex operator/(const Complex& a, T b) { return {a.real_ / b, a.imag_ / b}; }
    friend constexpr Complex operator+(T a, const Complex& b) { return b + a; }
    friend constexpr Complex operator-(T a, const Complex& b) { return -b + a; }
    friend constexpr Complex operator*(T a, const Complex& b) { return b * a; }
    friend constexpr bool operator==(const Complex& a, const Complex& b) {
        return a.real_ == b.real_ && a.imag_ == b.imag_;
    }
    friend constexpr bool operator!=(const Complex& a, const Complex& b) { return !(a == b); }

    template <class U> constexpr Complex& operator+=(const U& b) { return *this = *this + own(b); }
    template <class U> constexpr Complex& operator-=(const U& b) { return *this = *this - own(b); }
    template <class U> constexpr Complex& operator*=(const U& b) { return *this = *this * own(b); }
    template <class U> constexpr Complex& operator/=(const U& b) { return *this = *this / own(b); }

  private:
    static constexpr T own(T value) { return value; }
    template <class U, bool A> static constexpr Complex own(const Complex<U, A>& z) { return z; }

    T real_, imag_;
};

#define USMRT_OF_COMPLEX template <class T, bool A> USMRT_FUNCTION
#define USMRT_Z Complex<T, A>
USMRT_OF_COMPLEX T real(const USMRT_Z& z) { return z.real(); }
USMRT_OF_COMPLEX T imag(const USMRT_Z& z) { return z.imag(); }
USMRT_OF_COMPLEX T abs(const USMRT_Z& z) { return ::hypot(z.real(), z.imag()); }
USMRT_OF_COMPLEX T arg(const USMRT_Z& z) { return ::atan2(z.imag(), z.real()); }
USMRT_OF_COMPLEX T norm(const USMRT_Z& z) { return z.real() * z.real() + z.imag() * z.imag(); }
USMRT_OF_COMPLEX USMRT_Z conj(const USMRT_Z& z) { return {z.real(), -z.imag()}; }
USMRT_OF_COMPLEX USMRT_Z times_i(const USMRT_Z& z) { return {-z.imag(), z.real()}; }

// A power of 2 whose square brings z away from where abs(z) would overflow or lose digits.
USMRT_OF_COMPLEX T root_of_scale(const USMRT_Z& z) {
    T larger = ::fmax(::fabs(z.real()), ::fabs(z.imag()));
    return larger > T(0x1p100f) ? 0.5f : larger < T(0x1p-100f) ? 0x1p32f : 1;
}

USMRT_OF_COMPLEX USMRT_Z log(const USMRT_Z& z) {
    T scale = root_of_scale(z), radius = abs(z * (scale * scale));
    if (scale != 1) return {T(::log(radius) - 2 * ::log(scale)), arg(z)};
    if (radius < T(0.75f) || radius > T(1.5f)) return {T(::log(radius)), arg(z)};
    T x = ::fabs(z.real()), y = ::fabs(z.imag());  // a rounded radius would lose the digits near 1
    T larger = x < y ? y : x, smaller = x < y ? x : y;
    return {T(::log1p((larger - 1) * (larger + 1) + smaller * smaller) / 2), arg(z)};
}
USMRT_OF_COMPLEX USMRT_Z log10(const USMRT_Z& z) { return log(z) / T(2.302585092994045684); }

USMRT_OF_COMPLEX USMRT_Z exp(const USMRT_Z& z) {
    T radius = ::exp(z.real());
    return z.imag() == 0 ? USMRT_Z(radius, z.imag())
                         : USMRT_Z(::cos(z.imag()), ::sin(z.imag())) * radius;
}

USMRT_OF_COMPLEX USMRT_Z sqrt(const USMRT_Z& z) {
    T scale = root_of_scale(z);
    USMRT_Z scaled = z * (scale * scale);
    T larger = ::sqrt(abs(scaled) / 2 + ::fabs(scaled.real()) / 2) / scale;
    T smaller = larger == 0 ? 0 : ::fabs(z.imag()) / (2 * larger);
    return {z.real() < 0 ? smaller : larger, T(::copysign(z.real() < 0 ? larger : smaller, z.imag()))};
}

USMRT_OF_COMPLEX USMRT_Z sinh(const USMRT_Z& z) {
    return {T(::sinh(z.real()) * ::cos(z.imag())), T(::cosh(z.real()) * ::sin(z.imag()))};
}
USMRT_OF_COMPLEX USMRT_Z cosh(const USMRT_Z& z) {
    return {T(::cosh(z.real()) * ::cos(z.imag())), T(::sinh(z.real()) * ::sin(z.imag()))};
}
// In terms that cannot overflow.
USMRT_OF_COMPLEX USMRT_Z tanh(const USMRT_Z& z) {
    T across = ::tanh(z.real()), along = ::tan(z.imag());
    return USMRT_Z(across, along) / USMRT_Z(1, across * along);
}
USMRT_OF_COMPLEX USMRT_Z sin(const USMRT_Z& z) { return -times_i(sinh(times_i(z))); }
USMRT_OF_COMPLEX USMRT_Z cos(const USMRT_Z& z) { return cosh(times_i(z)); }
USMRT_OF_COMPLEX USMRT_Z tan(const USMRT_Z& z) { return -times_i(tanh(times_i(z))); }

// Kahan's forms, which keep their precision near 0 and their signs on the branch cuts.
USMRT_OF_COMPLEX USMRT_Z asin(const USMRT_Z& z) {
    USMRT_Z a = sqrt(T(1) - z), b = sqrt(T(1) + z);
    return {T(::atan2(z.real(), (a * b).real())), T(::asinh((conj(a) * b).imag()))};
}
USMRT_OF_COMPLEX USMRT_Z acos(const USMRT_Z& z) {
    USMRT_Z a = sqrt(T(1) - z), b = sqrt(T(1) + z);
    return {T(2 * ::atan2(a.real(), b.real())), T(::asinh((a * conj(b)).imag()))};
}
USMRT_OF_COMPLEX USMRT_Z acosh(const USMRT_Z& z) {
    USMRT_Z a = sqrt(z - T(1)), b = sqrt(z + T(1));
    return {T(::asinh((conj(a) * b).real())), T(2 * ::atan2(a.imag(), b.real()))};
}
USMRT_OF_COMPLEX USMRT_Z atanh(const USMRT_Z& z) {
    T x = ::fabs(z.real()), y = z.imag(), distance = ::hypot(1 - x, y);
    return {T(::copysign(T(::log1p(4 * (x / distance) / distance) / 4), z.real())),
            T(::atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2)};
}
USMRT_OF_COMPLEX USMRT_Z asinh(const USMRT_Z& z) { return -times_i(asin(times_i(z))); }
USMRT_OF_COMPLEX USMRT_Z atan(const USMRT_Z& z) { return -times_i(atanh(times_i(z))); }

USMRT_OF_COMPLEX USMRT_Z pow(const USMRT_Z& z, const USMRT_Z& power) {
    return z == USMRT_Z() ? USMRT_Z(power == USMRT_Z()) : exp(power * log(z));
}
USMRT_OF_COMPLEX USMRT_Z pow(const USMRT_Z& z, typename USMRT_Z::value_type power) {
    return pow(z, USMRT_Z(power));
}
USMRT_OF_COMPLEX USMRT_Z pow(typename USMRT_Z::value_type base, const USMRT_Z& power) {
    return pow(USMRT_Z(base), power);
}
#undef USMRT_Z
#undef USMRT_OF_COMPLEX

}  // namespace usmrt_complex

// Gives the enclosing namespace a `complex`, and its functions.
#define USMRT_COMPLEX_NAMES(is_aligned)                                                            \
    template <class T> using complex = usmrt_complex::Complex<T, is_aligned>;                      \
    template <class T> USMRT_FUNCTION complex<T> polar(T radius, T angle = T()) {                  \
        return {T(radius * ::cos(angle)), T(radius * ::sin(angle))};                               \
    }                                                                                              \
    using usmrt_complex::real, usmrt_complex::imag, usmrt_complex::arg, usmrt_complex::norm;       \
    using usmrt_complex::conj, usmrt_complex::abs, usmrt_complex::exp, usmrt_complex::log;         \
    using usmrt_complex::log10, usmrt_complex::sqrt, usmrt_complex::pow, usmrt_complex::sin;       \
    using usmrt_complex::cos, usmrt_complex::tan, usmrt_complex::sinh, usmrt_complex::cosh;        \
    using usmrt_complex::tanh, usmrt_complex::asin, usmrt_complex::acos, usmrt_complex::atan;      \
    using usmrt_complex::asinh, usmrt_complex::acosh, usmrt_complex::atanh;                        \
    using ::asin, ::acos, ::atan, ::asinh, ::acosh, ::atanh;                                       \
    using ::abs, ::exp, ::log, ::log10, ::sqrt, ::pow, ::sin, ::cos, ::tan, ::sinh, ::cosh, ::tanh;
