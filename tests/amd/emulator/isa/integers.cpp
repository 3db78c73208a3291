// Vector instructions on integers and bits.
#include "arithmetic.h"

namespace {

using std::string;

template <class T> void define_comparisons(const string& type) {
    for_each_comparison<T>([&](const string& name, bool (*test)(T, T)) {
        vector_test((name == "lg" ? "ne" : name) + "_" + type, test);
    });
}

struct Sum {
    const char* name;
    const char* name_with_carry_in;
    int first_sign, second_sign;
};
constexpr Sum SUMS[] = {
    {"v_add", "v_addc", 1, 1}, {"v_sub", "v_subb", 1, -1}, {"v_subrev", "v_subbrev", -1, 1}};

template <class T> void define_narrow(const string& type) {
    define_comparisons<T>(type);
    define_minima_and_maxima<T>(type);
    for (Sum sum : SUMS)
        define(sum.name + ("_" + type), [sum](Wave& wave, const Instruction& instruction) {
            Lanes<T> a(wave, instruction[1]), b(wave, instruction[2]);
            for (int lane : ActiveLanes(wave)) {
                i64 result = sum.first_sign * i64{a[lane]} + sum.second_sign * i64{b[lane]};
                write(wave, instruction, lane,
                      instruction.clamps ? saturate<T>(result) : (T)result);
            }
        });
    vector("v_mul_lo_" + type, +[](T a, T b) -> T { return (u32)a * (u32)b; });
    for (string name : {"v_mad_", "v_mad_legacy_"})
        vector(name + type, +[](T a, T b, T c) -> T { return (u32)a * (u32)b + c; });
}

void define_sum_with_carry(const string& name, Sum sum, int carry_sign) {
    define(name + "_co_u32", [=](Wave& wave, const Instruction& instruction) {
        Lanes<u32> a(wave, instruction[2]), b(wave, instruction[3]);
        u64 carries_in = carry_sign ? read<u64>(wave, instruction[4]) : 0, carries_out = 0;
        for (int lane : ActiveLanes(wave)) {
            i64 result = sum.first_sign * i64{a[lane]} + sum.second_sign * i64{b[lane]} +
                         carry_sign * i64(carries_in >> lane & 1);
            carries_out |= u64{result >> 32 != 0} << lane;
            write(wave, instruction, lane,
                  instruction.clamps ? saturate<u32>(result) : (u32)result);
        }
        wave.set_pair(instruction[1].first, carries_out);
    });
}

template <class Narrow, class Wide> void define_wide_multiply(const string& mnemonic) {
    define(mnemonic, [](Wave& wave, const Instruction& instruction) {
        Lanes<Narrow> a(wave, instruction[2]), b(wave, instruction[3]);
        Lanes<Wide> c(wave, instruction[4]);
        u64 carries = 0;
        for (int lane : ActiveLanes(wave)) {
            __int128 result = __int128{a[lane]} * b[lane] + c[lane];
            carries |= u64(result >> 64 & 1) << lane;
            write(wave, instruction, lane, (u64)result);
        }
        wave.set_pair(instruction[1].first, carries);
    });
}

u64 unsigned_24(u32 value) { return value & 0xffffff; }
i64 signed_24(u32 value) { return (i32)(value << 8) >> 8; }

void define_multiplies() {
    vector("v_mul_hi_u32", +[](u32 a, u32 b) -> u32 { return u64{a} * b >> 32; });
    vector("v_mul_hi_i32", +[](i32 a, i32 b) -> u32 { return i64{a} * b >> 32; });
    vector("v_mul_u32_u24", +[](u32 a, u32 b) -> u32 { return unsigned_24(a) * unsigned_24(b); });
    vector("v_mul_i32_i24", +[](u32 a, u32 b) -> u32 { return signed_24(a) * signed_24(b); });
    vector(
        "v_mul_hi_u32_u24",
        +[](u32 a, u32 b) -> u32 { return unsigned_24(a) * unsigned_24(b) >> 32; });
    vector(
        "v_mul_hi_i32_i24", +[](u32 a, u32 b) -> u32 { return signed_24(a) * signed_24(b) >> 32; });
    vector(
        "v_mad_u32_u24",
        +[](u32 a, u32 b, u32 c) -> u32 { return unsigned_24(a) * unsigned_24(b) + c; });
    vector(
        "v_mad_i32_i24",
        +[](u32 a, u32 b, u32 c) -> u32 { return signed_24(a) * signed_24(b) + c; });
    vector("v_mad_u32_u16", +[](u16 a, u16 b, u32 c) -> u32 { return u32{a} * b + c; });
    vector("v_mad_i32_i16", +[](i16 a, i16 b, u32 c) -> u32 { return a * b + c; });
    define_wide_multiply<u32, u64>("v_mad_u64_u32");
    define_wide_multiply<i32, i64>("v_mad_i64_i32");
}

template <class T> void define_shifts() {
    using Signed = std::make_signed_t<T>;
    string n = std::to_string(BITS<T>);
    vector("v_lshlrev_b" + n, +[](u32 by, T a) -> T { return a << by % BITS<T>; });
    vector("v_lshrrev_b" + n, +[](u32 by, T a) -> T { return a >> by % BITS<T>; });
    vector("v_ashrrev_i" + n, +[](u32 by, Signed a) -> T { return a >> by % BITS<T>; });
}

// Each byte of `choices` picks a byte of the pair, the sign of one, or a constant.
u32 permute_bytes(u32 high, u32 low, u32 choices) {
    u64 pair = u64{high} << 32 | low;
    u32 result = 0;
    for (int shift = 0; shift < 32; shift += 8) {
        u8 choice = choices >> shift, byte = choice == 12 ? 0 : 255;
        if (choice < 8) byte = pair >> 8 * choice;
        if (choice >= 8 && choice < 12) byte = -(pair >> (16 * (choice - 8) + 15) & 1);
        result |= u32{byte} << shift;
    }
    return result;
}

// `total` plus what `term` makes of each pair of elements.
template <class Element, class Term> u32 sum_over(u32 a, u32 b, u32 total, Term term) {
    for (u32 shift = 0; shift < 32; shift += BITS<Element>)
        total += term(i64{(Element)(a >> shift)}, i64{(Element)(b >> shift)});
    return total;
}

template <class Element> u32 dot_product(u32 a, u32 b, u32 total) {
    return sum_over<Element>(a, b, total, std::multiplies());
}

template <class Element> u32 sum_of_differences(u32 a, u32 b, u32 total) {
    return sum_over<Element>(a, b, total, [](i64 x, i64 y) { return std::abs(x - y); });
}

void define_bit_operations() {
    for (auto mnemonic :
         {"v_mov_b32", "v_accvgpr_read_b32", "v_accvgpr_write_b32", "v_accvgpr_mov_b32"})
        vector(mnemonic, +[](u32 a) { return a; });
    vector("v_not_b32", +[](u32 a) { return ~a; });
    vector("v_bfrev_b32", reverse_bits<u32>);
    vector("v_ffbh_u32", zeros_above<u32>);
    vector("v_ffbh_i32", signs_above<i32>);
    vector("v_ffbl_b32", lowest_one<u32>);
    vector("v_bcnt_u32_b32", +[](u32 a, u32 b) { return std::popcount(a) + b; });
    vector("v_and_b32", +[](u32 a, u32 b) { return a & b; });
    vector("v_or_b32", +[](u32 a, u32 b) { return a | b; });
    vector("v_xor_b32", +[](u32 a, u32 b) { return a ^ b; });
    vector("v_xnor_b32", +[](u32 a, u32 b) { return ~(a ^ b); });
    vector("v_bfm_b32", bit_mask<u32>);
    vector("v_bfe_u32", +[](u32 a, u32 b, u32 c) { return bit_field(a, b % 32, c % 32); });
    vector("v_bfe_i32", +[](i32 a, u32 b, u32 c) { return bit_field(a, b % 32, c % 32); });
    vector("v_bfi_b32", +[](u32 a, u32 b, u32 c) { return (a & b) | (~a & c); });
    vector("v_or3_b32", +[](u32 a, u32 b, u32 c) { return a | b | c; });
    vector("v_and_or_b32", +[](u32 a, u32 b, u32 c) { return (a & b) | c; });
    vector("v_lshl_or_b32", +[](u32 a, u32 b, u32 c) { return a << b % 32 | c; });
    vector("v_add3_u32", +[](u32 a, u32 b, u32 c) { return a + b + c; });
    vector("v_xad_u32", +[](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
    vector("v_lshl_add_u32", +[](u32 a, u32 b, u32 c) { return (a << b % 32) + c; });
    vector("v_add_lshl_u32", +[](u32 a, u32 b, u32 c) { return (a + b) << c % 32; });
    vector(
        "v_alignbit_b32", +[](u32 a, u32 b, u32 c) -> u32 { return (u64{a} << 32 | b) >> c % 32; });
    vector(
        "v_alignbyte_b32",
        +[](u32 a, u32 b, u32 c) -> u32 { return (u64{a} << 32 | b) >> c % 4 * 8; });
    vector("v_perm_b32", permute_bytes);
    vector("v_sad_u8", sum_of_differences<u8>);
    vector("v_sad_u16", sum_of_differences<u16>);
    vector("v_sad_u32", sum_of_differences<u32>);
    vector("v_dot4_u32_u8", dot_product<u8>);
    vector("v_dot2_u32_u16", dot_product<u16>);
    for (string form : {"", "c"}) {
        vector("v_dot4" + form + "_i32_i8", dot_product<i8>);
        vector("v_dot2" + form + "_i32_i16", dot_product<i16>);
    }
    vector(
        "v_cvt_pk_u16_u32",
        +[](u32 a, u32 b) { return saturate<u16>(a) | u32{saturate<u16>(b)} << 16; });
    vector(
        "v_cvt_pk_i16_i32",
        +[](i32 a, i32 b) { return (u16)saturate<i16>(a) | (u32)saturate<i16>(b) << 16; });
    define("v_cndmask_b32", [](Wave& wave, const Instruction& instruction) {
        Lanes<u32> if_clear(wave, instruction[1]), if_set(wave, instruction[2]);
        u64 mask = read<u64>(wave, instruction[3]);
        for (int lane : ActiveLanes(wave))
            write(wave, instruction, lane, mask >> lane & 1 ? if_set[lane] : if_clear[lane]);
    });
}

}  // namespace

void define_integer_instructions() {
    define_narrow<u16>("u16");
    define_narrow<i16>("i16");
    define_narrow<u32>("u32");
    define_narrow<i32>("i32");
    define_comparisons<u64>("u64");
    define_comparisons<i64>("i64");
    for (Sum sum : SUMS) {
        define_sum_with_carry(sum.name, sum, 0);
        define_sum_with_carry(sum.name_with_carry_in, sum, sum.first_sign * sum.second_sign);
    }
    define_multiplies();
    define_shifts<u16>();
    define_shifts<u32>();
    define_shifts<u64>();
    define_bit_operations();
}
