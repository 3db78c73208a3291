// Instructions that run once for a wave: scalar arithmetic, branches and control.
#include "arithmetic.h"

namespace {

using std::string;

// What an instruction does with the scalar condition code.
enum Condition { UNCHANGED, IS_NONZERO };

template <class Result, class A>
void scalar(const string& mnemonic, Condition condition, Result (*compute)(A)) {
    define(mnemonic, [=](Wave& wave, const Instruction& instruction) {
        Result result = compute(read<A>(wave, instruction[1]));
        write_scalar(wave, instruction[0], result);
        if (condition == IS_NONZERO) wave.scc() = result != 0;
    });
}

// In these two, an instruction with one source in its text changes its result in place.
template <class Result, class A, class B>
void scalar(const string& mnemonic, Condition condition, Result (*compute)(A, B)) {
    define(mnemonic, [=](Wave& wave, const Instruction& instruction) {
        const Operand* sources = &instruction[instruction.count - 2];
        Result result = compute(read<A>(wave, sources[0]), read<B>(wave, sources[1]));
        write_scalar(wave, instruction[0], result);
        if (condition == IS_NONZERO) wave.scc() = result != 0;
    });
}

template <class Result, class A, class B>
void scalar(const string& mnemonic, Result (*compute)(A, B, u32& scc)) {
    define(mnemonic, [=](Wave& wave, const Instruction& instruction) {
        const Operand* sources = &instruction[instruction.count - 2];
        Result result = compute(read<A>(wave, sources[0]), read<B>(wave, sources[1]), wave.scc());
        write_scalar(wave, instruction[0], result);
    });
}

template <class A, class B> void scalar_test(const string& mnemonic, bool (*test)(A, B)) {
    define(mnemonic, [=](Wave& wave, const Instruction& instruction) {
        wave.scc() = test(read<A>(wave, instruction[0]), read<B>(wave, instruction[1]));
    });
}

template <class T> void define_logic(const string& name, T (*combine)(T, T)) {
    scalar("s_" + name + "_b" + std::to_string(BITS<T>), IS_NONZERO, combine);
    if (sizeof(T) == 4) return;
    define("s_" + name + "_saveexec_b64", [=](Wave& wave, const Instruction& instruction) {
        u64 old = wave.exec(), changed = combine(read<u64>(wave, instruction[1]), old);
        wave.set_pair(instruction[0].first, old);
        wave.set_pair(EXEC, changed);
        wave.scc() = changed != 0;
    });
}

template <class T> void define_bit_operations() {
    using Signed = std::make_signed_t<T>;
    constexpr u32 N = BITS<T>;
    string n = std::to_string(N);
    define_logic("and", +[](T a, T b) { return a & b; });
    define_logic("or", +[](T a, T b) { return a | b; });
    define_logic("xor", +[](T a, T b) { return a ^ b; });
    define_logic("andn1", +[](T a, T b) { return ~a & b; });
    define_logic("andn2", +[](T a, T b) { return a & ~b; });
    define_logic("orn1", +[](T a, T b) { return ~a | b; });
    define_logic("orn2", +[](T a, T b) { return a | ~b; });
    define_logic("nand", +[](T a, T b) { return ~(a & b); });
    define_logic("nor", +[](T a, T b) { return ~(a | b); });
    define_logic("xnor", +[](T a, T b) { return ~(a ^ b); });
    scalar("s_mov_b" + n, UNCHANGED, +[](T a) { return a; });
    scalar("s_cmov_b" + n, +[](T old, T a, u32& scc) { return scc ? a : old; });
    scalar("s_cselect_b" + n, +[](T a, T b, u32& scc) { return scc ? a : b; });
    scalar("s_not_b" + n, IS_NONZERO, +[](T a) { return ~a; });
    scalar("s_brev_b" + n, UNCHANGED, reverse_bits<T>);
    scalar("s_lshl_b" + n, IS_NONZERO, +[](T a, u32 b) { return a << b % N; });
    scalar("s_lshr_b" + n, IS_NONZERO, +[](T a, u32 b) { return a >> b % N; });
    scalar("s_ashr_i" + n, IS_NONZERO, +[](Signed a, u32 b) { return a >> b % N; });
    scalar(
        "s_bfe_u" + n, IS_NONZERO, +[](T a, u32 b) { return bit_field(a, b % N, b >> 16 & 127); });
    scalar(
        "s_bfe_i" + n, IS_NONZERO,
        +[](Signed a, u32 b) { return bit_field(a, b % N, b >> 16 & 127); });
    scalar("s_bfm_b" + n, UNCHANGED, bit_mask<T>);
    scalar("s_bcnt0_i32_b" + n, IS_NONZERO, +[](T a) { return std::popcount(~a); });
    scalar("s_bcnt1_i32_b" + n, IS_NONZERO, +[](T a) { return std::popcount(a); });
    scalar("s_ff0_i32_b" + n, UNCHANGED, +[](T a) { return lowest_one(~a); });
    scalar("s_ff1_i32_b" + n, UNCHANGED, lowest_one<T>);
    scalar("s_flbit_i32_b" + n, UNCHANGED, zeros_above<T>);
    scalar(N == 32 ? "s_flbit_i32" : "s_flbit_i32_i64", UNCHANGED, signs_above<Signed>);
    scalar("s_bitset0_b" + n, UNCHANGED, +[](T a, u32 b) { return a & ~(T{1} << b % N); });
    scalar("s_bitset1_b" + n, UNCHANGED, +[](T a, u32 b) { return a | T{1} << b % N; });
    scalar_test("s_bitcmp0_b" + n, +[](T a, u32 b) { return (a >> b % N & 1) == 0; });
    scalar_test("s_bitcmp1_b" + n, +[](T a, u32 b) { return (a >> b % N & 1) == 1; });
}

// `Short` is the type of the constant in the forms that hold one.
template <class T, class Short> void define_comparisons(const string& type) {
    for_each_comparison<T>([&](const string& name, bool (*test)(T, T)) {
        scalar_test("s_cmp_" + name + "_" + type, test);
        define("s_cmpk_" + name + "_" + type, [=](Wave& wave, const Instruction& instruction) {
            wave.scc() = test(read<T>(wave, instruction[0]), read<Short>(wave, instruction[1]));
        });
    });
}

u32 with_carry(u64 sum, u32& scc) {
    scc = sum >> 32 != 0;
    return sum;
}

i32 with_overflow(i64 sum, u32& scc) {
    scc = sum != (i32)sum;
    return sum;
}

void define_arithmetic() {
    scalar("s_add_u32", +[](u32 a, u32 b, u32& scc) { return with_carry(u64{a} + b, scc); });
    scalar("s_sub_u32", +[](u32 a, u32 b, u32& scc) { return with_carry(u64{a} - b, scc); });
    scalar("s_addc_u32", +[](u32 a, u32 b, u32& scc) { return with_carry(u64{a} + b + scc, scc); });
    scalar("s_subb_u32", +[](u32 a, u32 b, u32& scc) { return with_carry(u64{a} - b - scc, scc); });
    scalar("s_add_i32", +[](i32 a, i32 b, u32& scc) { return with_overflow(i64{a} + b, scc); });
    scalar("s_addk_i32", +[](i32 a, i16 b, u32& scc) { return with_overflow(i64{a} + b, scc); });
    scalar("s_sub_i32", +[](i32 a, i32 b, u32& scc) { return with_overflow(i64{a} - b, scc); });
    scalar("s_lshl1_add_u32", +[](u32 a, u32 b, u32& scc) { return with_carry(2ul * a + b, scc); });
    scalar("s_lshl2_add_u32", +[](u32 a, u32 b, u32& scc) { return with_carry(4ul * a + b, scc); });
    scalar("s_lshl3_add_u32", +[](u32 a, u32 b, u32& scc) { return with_carry(8ul * a + b, scc); });
    scalar(
        "s_lshl4_add_u32", +[](u32 a, u32 b, u32& scc) { return with_carry(16ul * a + b, scc); });
    scalar("s_min_u32", +[](u32 a, u32 b, u32& scc) { return (scc = a < b) ? a : b; });
    scalar("s_max_u32", +[](u32 a, u32 b, u32& scc) { return (scc = a > b) ? a : b; });
    scalar("s_min_i32", +[](i32 a, i32 b, u32& scc) { return (scc = a < b) ? a : b; });
    scalar("s_max_i32", +[](i32 a, i32 b, u32& scc) { return (scc = a > b) ? a : b; });
    scalar("s_mul_i32", UNCHANGED, +[](u32 a, u32 b) { return a * b; });
    scalar("s_mulk_i32", UNCHANGED, +[](u32 a, i16 b) { return a * b; });
    scalar("s_mul_hi_u32", UNCHANGED, +[](u32 a, u32 b) -> u32 { return u64{a} * b >> 32; });
    scalar("s_mul_hi_i32", UNCHANGED, +[](i32 a, i32 b) -> u32 { return i64{a} * b >> 32; });
    scalar("s_abs_i32", IS_NONZERO, +[](i32 a) -> u32 { return std::abs(i64{a}); });
    scalar("s_absdiff_i32", IS_NONZERO, +[](u32 a, u32 b) -> u32 { return labs((i32)(a - b)); });
    scalar("s_movk_i32", UNCHANGED, +[](i16 a) -> i32 { return a; });
    scalar("s_cmovk_i32", +[](i32 old, i16 a, u32& scc) -> i32 { return scc ? a : old; });
    scalar("s_sext_i32_i16", UNCHANGED, +[](i16 a) -> i32 { return a; });
    scalar("s_sext_i32_i8", UNCHANGED, +[](i8 a) -> i32 { return a; });
    scalar("s_pack_ll_b32_b16", UNCHANGED, +[](u32 a, u32 b) { return (u16)a | b << 16; });
    scalar("s_pack_lh_b32_b16", UNCHANGED, +[](u32 a, u32 b) { return (u16)a | b >> 16 << 16; });
    scalar("s_pack_hh_b32_b16", UNCHANGED, +[](u32 a, u32 b) { return a >> 16 | b >> 16 << 16; });
}

void branch(const string& mnemonic, bool (*is_taken)(Wave&)) {
    define(mnemonic, [=](Wave& wave, const Instruction& instruction) {
        if (is_taken(wave)) wave.pc += 4 * (i16)instruction.words[0];
    });
}

void enter(const string& mnemonic, Wave::State state) {
    define(mnemonic, [=](Wave& wave, const Instruction&) { wave.state = state; });
}

void define_control() {
    branch("s_branch", [](Wave&) { return true; });
    branch("s_cbranch_scc0", [](Wave& wave) { return wave.scc() == 0; });
    branch("s_cbranch_scc1", [](Wave& wave) { return wave.scc() != 0; });
    branch("s_cbranch_vccz", [](Wave& wave) { return wave.pair(VCC) == 0; });
    branch("s_cbranch_vccnz", [](Wave& wave) { return wave.pair(VCC) != 0; });
    branch("s_cbranch_execz", [](Wave& wave) { return wave.exec() == 0; });
    branch("s_cbranch_execnz", [](Wave& wave) { return wave.exec() != 0; });
    define("s_getpc_b64", [](Wave& wave, const Instruction& instruction) {
        wave.set_pair(instruction[0].first, wave.pc);
    });
    define("s_setpc_b64", [](Wave& wave, const Instruction& instruction) {
        wave.pc = wave.pair(instruction[0].first);
    });
    define("s_swappc_b64", [](Wave& wave, const Instruction& instruction) {
        wave.set_pair(instruction[0].first,
                      std::exchange(wave.pc, wave.pair(instruction[1].first)));
    });
    enter("s_endpgm", Wave::FINISHED);
    enter("s_barrier", Wave::AT_BARRIER);
    enter("s_sleep", Wave::PAUSED);
    enter("s_trap", Wave::TRAPPED);
    // Memory is never behind, and the host polls for what a message would tell it.
    for (auto mnemonic :
         {"s_nop", "v_nop", "s_waitcnt", "s_sendmsg", "s_setprio", "s_dcache_wb", "s_dcache_inv",
          "s_icache_inv", "buffer_wbl2", "buffer_invl2", "buffer_wbinvl1", "buffer_wbinvl1_vol"})
        define(mnemonic, [](Wave&, const Instruction&) {});
}

// Some bits of a hardware register. All registers but MODE read as 0.
struct HardwareField {
    u32 mask, shift;

    explicit HardwareField(const Instruction& instruction) {
        u32 word = instruction.words[0], id = word & 63, width = (word >> 11 & 31) + 1;
        shift = word >> 6 & 31;
        mask = id == 1 ? ((u64{1} << width) - 1) << shift : 0;
    }
};

void define_special_registers() {
    define("s_getreg_b32", [](Wave& wave, const Instruction& instruction) {
        HardwareField field(instruction);
        wave.scalars[instruction[0].first] = (wave.mode & field.mask) >> field.shift;
    });
    for (auto mnemonic : {"s_setreg_b32", "s_setreg_imm32_b32"})
        define(mnemonic, [](Wave& wave, const Instruction& instruction) {
            HardwareField field(instruction);
            u32 value = read<u32>(wave, instruction[1]) << field.shift;
            wave.mode = (wave.mode & ~field.mask) | (value & field.mask);
        });
    define("s_set_gpr_idx_on", [](Wave& wave, const Instruction& instruction) {
        wave.scalars[M0] = read<u8>(wave, instruction[0]);
        wave.indexed = instruction.words[0] >> 8 & 15;
    });
    define("s_set_gpr_idx_off", [](Wave& wave, const Instruction&) { wave.indexed = 0; });
    define("s_movrels_b32", [](Wave& wave, const Instruction& instruction) {
        u32 source = (instruction[1].first + wave.scalars[M0]) % VCC;
        wave.scalars[instruction[0].first] = wave.scalars[source];
    });
    define("s_movreld_b32", [](Wave& wave, const Instruction& instruction) {
        u32 result = (instruction[0].first + wave.scalars[M0]) % VCC;
        wave.scalars[result] = read<u32>(wave, instruction[1]);
    });
    define("s_memtime", [](Wave& wave, const Instruction& instruction) {
        wave.set_pair(instruction[0].first, now_ns() * 17 / 10);  // 1.7 GHz
    });
    define("s_memrealtime", [](Wave& wave, const Instruction& instruction) {
        wave.set_pair(instruction[0].first, now_ns() / 40);  // 25 MHz
    });
}

}  // namespace

void define_scalar_instructions() {
    define_bit_operations<u32>();
    define_bit_operations<u64>();
    define_comparisons<u32, u16>("u32");
    define_comparisons<i32, i16>("i32");
    define_comparisons<u64, u16>("u64");
    define_arithmetic();
    define_control();
    define_special_registers();
}
