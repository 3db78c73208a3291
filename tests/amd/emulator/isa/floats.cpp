// Vector instructions on floating point. Where the GPU approximates, these round correctly, and
// they never flush a subnormal to zero.
#include "arithmetic.h"

namespace {

using std::string;

// Halves are worked on as doubles, which is exact enough to round once.
template <class T> using Wide = std::conditional_t<sizeof(T) == 2, double, T>;

// Which of the ten classes, from signalling NaN through -infinity to +infinity.
template <class T> int class_of(T value) {
    constexpr int fraction_bits = sizeof(T) == 2 ? 10 : sizeof(T) == 4 ? 23 : 52;
    u64 bits = bits_of(value), magnitude = bits & ~(u64{1} << (BITS<T> - 1));
    if (value != value) return bits >> (fraction_bits - 1) & 1;
    int size = std::isinf((Wide<T>)value) ? 3 : magnitude >> fraction_bits ? 2 : magnitude ? 1 : 0;
    return bits == magnitude ? 6 + size : 5 - size;
}

template <class T> void define_comparisons(const string& type) {
    for_each_comparison<T>(
        [&](const string& name, bool (*test)(T, T)) { vector_test(name + "_" + type, test); });
    vector_test("o_" + type, +[](T a, T b) { return a == a && b == b; });
    vector_test("u_" + type, +[](T a, T b) { return a != a || b != b; });
    vector_test("neq_" + type, +[](T a, T b) { return a != b; });
    vector_test("nlg_" + type, +[](T a, T b) { return !(a < b || a > b); });
    vector_test("nlt_" + type, +[](T a, T b) { return !(a < b); });
    vector_test("nle_" + type, +[](T a, T b) { return !(a <= b); });
    vector_test("ngt_" + type, +[](T a, T b) { return !(a > b); });
    vector_test("nge_" + type, +[](T a, T b) { return !(a >= b); });
    vector_test("class_" + type, +[](T a, u32 wanted) { return (wanted >> class_of(a) & 1) == 1; });
}

template <class T> T fused_multiply_add(T a, T b, T c) {
    return std::fma((Wide<T>)a, (Wide<T>)b, (Wide<T>)c);
}

template <class T> T multiply_then_add(T a, T b, T c) {
    T product = (Wide<T>)a * b;
    return (Wide<T>)product + c;
}

template <class T> T fraction(T value) {
    T rest = value - std::floor((Wide<T>)value);
    return rest == 1 ? from_bits<T>(bits_of(rest) - 1) : rest;
}

template <class T> i32 exponent(T value) {
    int result = 0;
    if (std::isfinite((Wide<T>)value)) std::frexp((Wide<T>)value, &result);
    return result;
}

template <class T> void define_arithmetic(const string& type) {
    using W = Wide<T>;
    using Exponent = std::conditional_t<sizeof(T) == 2, i16, i32>;
    define_comparisons<T>(type);
    define_minima_and_maxima<T>(type);
    vector("v_add_" + type, +[](T a, T b) -> T { return (W)a + b; });
    vector("v_sub_" + type, +[](T a, T b) -> T { return (W)a - b; });
    vector("v_subrev_" + type, +[](T a, T b) -> T { return (W)b - a; });
    vector("v_mul_" + type, +[](T a, T b) -> T { return (W)a * b; });
    for (string name : {"v_fma_", "v_fma_legacy_", "v_fmac_", "v_fmaak_", "v_fmamk_"})
        vector(name + type, fused_multiply_add<T>);
    for (string name : {"v_mad_", "v_mac_", "v_madak_", "v_madmk_"})
        vector(name + type, multiply_then_add<T>);
    for (string name : {"v_rcp_", "v_rcp_iflag_"})
        vector(name + type, +[](T a) -> T { return 1 / (W)a; });
    vector("v_sqrt_" + type, +[](T a) -> T { return std::sqrt((W)a); });
    vector("v_rsq_" + type, +[](T a) -> T { return 1 / std::sqrt((double)a); });
    vector("v_trunc_" + type, +[](T a) -> T { return std::trunc((W)a); });
    vector("v_floor_" + type, +[](T a) -> T { return std::floor((W)a); });
    vector("v_ceil_" + type, +[](T a) -> T { return std::ceil((W)a); });
    vector("v_rndne_" + type, +[](T a) -> T { return roundeven(a); });
    vector("v_fract_" + type, fraction<T>);
    vector("v_exp_" + type, +[](T a) -> T { return std::exp2((double)a); });
    vector("v_log_" + type, +[](T a) -> T { return std::log2((double)a); });
    vector("v_sin_" + type, +[](T turns) -> T { return std::sin(2 * M_PI * turns); });
    vector("v_cos_" + type, +[](T turns) -> T { return std::cos(2 * M_PI * turns); });
    vector("v_ldexp_" + type, +[](T a, Exponent b) -> T { return std::ldexp((W)a, b); });
    vector("v_frexp_mant_" + type, +[](T a) -> T { return std::ldexp((W)a, -exponent(a)); });
    vector((sizeof(T) == 2 ? "v_frexp_exp_i16_" : "v_frexp_exp_i32_") + type, exponent<T>);

    // A division scales, refines and fixes up. The last step is given both operands, so here it
    // alone finds the quotient.
    define("v_div_scale_" + type, [](Wave& wave, const Instruction& instruction) {
        for (int lane : ActiveLanes(wave))
            write(wave, instruction, lane, read<T>(wave, instruction[2], lane));
        wave.set_pair(instruction[1].first, 0);
    });
    vector("v_div_fmas_" + type, fused_multiply_add<T>);
    for (string name : {"v_div_fixup_", "v_div_fixup_legacy_"})
        vector(name + type, +[](T, T divisor, T dividend) -> T { return (W)dividend / divisor; });
}

template <class Real, class Integer>
void define_conversions(const string& real, const string& integer) {
    vector("v_cvt_" + real + "_" + integer, +[](Integer a) -> Real { return a; });
    vector("v_cvt_" + integer + "_" + real, +[](Real a) { return saturate<Integer>(a); });
}

u32 half_towards_zero(float value) {
    f16 nearest = value;
    return bits_of(nearest) - (std::fabs((float)nearest) > std::fabs(value));
}

// 53 bits of 2/pi, chosen by the value's exponent, for reducing the argument of a sine.
double two_over_pi_segment(double value, u32 segment) {
    static constexpr std::string_view DIGITS =
        "a2f9836e4e441529fc2757d1f534ddc0db6295993c439041fe5163abdebbc561b7246e3a424dd2e006492eea"
        "09d1921cfe1deb1cb129a73ee88235f52ebb4484e99c7026b45f7e413991d639835339f49c845f8bbdf9283b"
        "1ff897ffde05980fef2f118b5a0a6d1f6d367ecf27cb09b74f463f669e5fea2d7527bac7ebe5f17b3d0739f7"
        "8a5292ea6bfb5fb11f8d5d0856033046fc7b";
    int biased_exponent = bits_of(value) >> 52 & 2047;
    int first = segment % 32 * 53 + std::max(biased_exponent - 1077, 0);
    u64 taken = 0;
    for (size_t bit = first; bit < first + 53u; ++bit) {
        char digit = bit / 4 < DIGITS.size() ? DIGITS[bit / 4] : '0';
        int nibble = digit > '9' ? digit - 'a' + 10 : digit - '0';
        taken = taken << 1 | (nibble >> (3 - bit % 4) & 1);
    }
    return std::ldexp((double)taken, -53 - first + (biased_exponent >= 1968 ? 128 : 0));
}

}  // namespace

void define_float_instructions() {
    define_arithmetic<f16>("f16");
    define_arithmetic<float>("f32");
    define_arithmetic<double>("f64");
    vector("v_mul_legacy_f32", +[](float a, float b) { return a == 0 || b == 0 ? 0 : a * b; });
    vector("v_trig_preop_f64", two_over_pi_segment);

    define_conversions<f16, u16>("f16", "u16");
    define_conversions<f16, i16>("f16", "i16");
    define_conversions<float, u32>("f32", "u32");
    define_conversions<float, i32>("f32", "i32");
    define_conversions<double, u32>("f64", "u32");
    define_conversions<double, i32>("f64", "i32");
    vector("v_cvt_f16_f32", +[](float a) -> f16 { return a; });
    vector("v_cvt_f32_f16", +[](f16 a) -> float { return a; });
    vector("v_cvt_f32_f64", +[](double a) -> float { return a; });
    vector("v_cvt_f64_f32", +[](float a) -> double { return a; });
    vector("v_cvt_flr_i32_f32", +[](float a) { return saturate<i32>(std::floor(a)); });
    vector("v_cvt_rpi_i32_f32", +[](float a) { return saturate<i32>(std::floor(a + 0.5)); });
    vector("v_cvt_f32_ubyte0", +[](u32 a) -> float { return (u8)a; });
    vector("v_cvt_f32_ubyte1", +[](u32 a) -> float { return (u8)(a >> 8); });
    vector("v_cvt_f32_ubyte2", +[](u32 a) -> float { return (u8)(a >> 16); });
    vector("v_cvt_f32_ubyte3", +[](u32 a) -> float { return (u8)(a >> 24); });
    vector("v_pack_b32_f16", +[](f16 a, f16 b) -> u32 { return bits_of(a) | bits_of(b) << 16; });
    vector(
        "v_cvt_pkrtz_f16_f32",
        +[](float a, float b) { return half_towards_zero(a) | half_towards_zero(b) << 16; });
}
