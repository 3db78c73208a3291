// Vector instructions on two values at once, and those that mix halves with floats.
#include "arithmetic.h"

namespace {

using std::string;

template <class T> using Pair = std::conditional_t<sizeof(T) == 4, u64, u32>;

// The half of source `index` that goes into the low (0) or the high (1) result.
template <class T>
T read_half(const Wave& wave, const Instruction& instruction, int index, int result, int lane) {
    const Operand& source = instruction[index + 1];
    u64 bits = source.is_register()           ? read<Pair<T>>(wave, source, lane)
               : source.kind == Operand::REAL ? bits_of(read<T>(wave, source))
                                              : (u32)source.integer;
    if (instruction.takes_high_half[result] >> index & 1) bits >>= BITS<T>;
    if (instruction.negates_half[result] >> index & 1) bits ^= u64{1} << (BITS<T> - 1);
    return from_bits<T>(bits);
}

template <class T> T narrow(double exact, bool clamps) {
    if constexpr (is_real<T>)
        return clamps ? lesser(greater(exact, 0.0), 1.0) : exact;
    else
        return clamps ? saturate<T>(exact) : (T)(i64)exact;
}

// `compute` gives its result before it is narrowed to a T, and may ignore its third value.
template <class T> void packed(const string& mnemonic, double (*compute)(T, T, T)) {
    define(mnemonic, [compute](Wave& wave, const Instruction& instruction) {
        for (int lane : ActiveLanes(wave)) {
            Pair<T> both = 0;
            for (int half : {0, 1}) {
                auto source = [&](int at) {
                    return read_half<T>(wave, instruction, at, half, lane);
                };
                T result = narrow<T>(compute(source(0), source(1), source(2)), instruction.clamps);
                both |= bits_of(result) << half * BITS<T>;
            }
            write(wave, instruction, lane, both);
        }
    });
}

template <class T> void define_arithmetic(const string& type) {
    packed<T>("v_pk_add_" + type, [](T a, T b, T) { return (double)a + b; });
    packed<T>("v_pk_min_" + type, [](T a, T b, T) { return (double)lesser(a, b); });
    packed<T>("v_pk_max_" + type, [](T a, T b, T) { return (double)greater(a, b); });
    if constexpr (is_real<T>) {
        using Exact = std::conditional_t<sizeof(T) == 2, double, T>;
        packed<T>("v_pk_mul_" + type, [](T a, T b, T) { return (double)a * b; });
        packed<T>("v_pk_fma_" + type,
                  [](T a, T b, T c) -> double { return std::fma((Exact)a, (Exact)b, (Exact)c); });
    } else {
        packed<T>("v_pk_sub_" + type, [](T a, T b, T) { return (double)a - b; });
        packed<T>("v_pk_mul_lo_" + type, [](T a, T b, T) { return (double)a * b; });
        packed<T>("v_pk_mad_" + type, [](T a, T b, T c) { return (double)a * b + c; });
    }
}

// Here the bits that choose the halves for a high result say which sources are halves at all.
float mixed_multiply_add(const Wave& wave, const Instruction& instruction, int lane) {
    float values[3];
    for (int index = 0; index < 3; ++index) {
        Operand source = instruction[index + 1];
        bool is_half = instruction.takes_high_half[1] >> index & 1;
        if (is_half)
            source.part = instruction.takes_high_half[0] >> index & 1 ? HIGH_HALF : LOW_HALF;
        values[index] =
            is_half ? (float)read<f16>(wave, source, lane) : read<float>(wave, source, lane);
    }
    return std::fma(values[0], values[1], values[2]);
}

float dot_product_of_halves(u32 a, u32 b, float total) {
    auto product = [&](int shift) {
        return (double)from_bits<f16>(a >> shift) * from_bits<f16>(b >> shift);
    };
    return product(0) + product(16) + total;
}

}  // namespace

void define_packed_instructions() {
    define_arithmetic<float>("f32");
    define_arithmetic<f16>("f16");
    define_arithmetic<u16>("u16");
    define_arithmetic<i16>("i16");
    packed<u16>("v_pk_lshlrev_b16", [](u16 by, u16 a, u16) -> double { return a << by % 16; });
    packed<u16>("v_pk_lshrrev_b16", [](u16 by, u16 a, u16) -> double { return a >> by % 16; });
    packed<i16>("v_pk_ashrrev_i16", [](i16 by, i16 a, i16) -> double { return a >> (by & 15); });
    vector("v_dot2_f32_f16", dot_product_of_halves);
    vector("v_dot2c_f32_f16", dot_product_of_halves);

    define("v_pk_mov_b32", [](Wave& wave, const Instruction& instruction) {
        for (int lane : ActiveLanes(wave)) {
            u64 low = read_half<u32>(wave, instruction, 0, 0, lane);
            u64 high = read_half<u32>(wave, instruction, 1, 0, lane);
            write(wave, instruction, lane, high << 32 | low);
        }
    });
    define("v_fma_mix_f32", [](Wave& wave, const Instruction& instruction) {
        for (int lane : ActiveLanes(wave))
            write(wave, instruction, lane, mixed_multiply_add(wave, instruction, lane));
    });
    for (Part part : {LOW_HALF, HIGH_HALF})
        define(part.shift ? "v_fma_mixhi_f16" : "v_fma_mixlo_f16", [part](Wave& wave,
                                                                          Instruction instruction) {
            instruction.operands[0].part = part;
            instruction.keeps_rest_of_result = true;
            for (int lane : ActiveLanes(wave))
                write<f16>(wave, instruction, lane, mixed_multiply_add(wave, instruction, lane));
        });
}
