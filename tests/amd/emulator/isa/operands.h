// Reading and writing operands, and turning a function on values into an instruction.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "instruction.h"

template <class T> constexpr bool is_real = std::is_floating_point_v<T> || std::is_same_v<T, f16>;
template <class T> constexpr u32 BITS = 8 * sizeof(T);

template <class T> u64 constant_bits(const Operand& operand) {
    if (operand.kind == Operand::REAL) {
        if (sizeof(T) == 8) return bits_of(operand.real);
        return std::is_same_v<T, f16> ? bits_of((f16)operand.real) : bits_of((float)operand.real);
    }
    if (operand.kind == Operand::LITERAL) {  // it has only 32 bits
        if (std::is_same_v<T, double> && !(operand.integer >> 32)) return operand.integer << 32;
        if (std::is_same_v<T, i64>) return (i32)operand.integer;
    }
    return operand.integer;
}

template <class T> u64 lane_bits(const Wave& wave, int first, int lane) {
    u64 low = wave.vectors[first][lane];
    return sizeof(T) == 8 ? low | u64{wave.vectors[first + 1][lane]} << 32 : low;
}

template <class T> T read(const Wave& wave, const Operand& operand, int lane = 0) {
    u64 bits = operand.kind == Operand::VECTOR   ? lane_bits<T>(wave, operand.first, lane)
               : operand.kind == Operand::SCALAR ? wave.pair(operand.first)
                                                 : constant_bits<T>(operand);
    if (Part part = operand.part; !part.is_whole()) {
        bits <<= 64 - part.shift - part.width;
        bits = operand.extends_sign ? (i64)bits >> (64 - part.width) : bits >> (64 - part.width);
    }
    constexpr u64 sign = u64{1} << (BITS<T> - 1);
    if (operand.takes_absolute) bits &= ~sign;
    if (operand.negates) bits ^= sign;
    return from_bits<T>(bits);
}

template <class T> void write(Wave& wave, const Instruction& instruction, int lane, T value) {
    if constexpr (is_real<T>) {
        if (instruction.output_scale != 1) value *= (T)instruction.output_scale;
        if (instruction.clamps) value = value > 1 ? (T)1 : value > 0 ? value : (T)0;
    }
    const Operand& result = instruction[0];
    u64 bits = bits_of(value);
    u32& low = wave.vectors[result.first][lane];
    if (!result.part.is_whole()) {
        bits = bits << result.part.shift & result.part.mask();
        if (instruction.keeps_rest_of_result) bits |= low & ~result.part.mask();
    }
    low = bits;
    if (sizeof(T) == 8) wave.vectors[result.first + 1][lane] = bits >> 32;
}

template <class T> void write_scalar(Wave& wave, const Operand& result, T value) {
    if (sizeof(T) == 8)
        wave.set_pair(result.first, value);
    else
        wave.scalars[result.first] = value;
}

// An operand in every lane up to the last active one. Its kind is looked at once, for speed.
template <class T> struct Lanes {
    T values[LANES];

    Lanes(const Wave& wave, const Operand& operand) {
        int count = std::bit_width(wave.exec());
        if (operand.kind != Operand::VECTOR) {
            std::fill_n(values, count, read<T>(wave, operand));
        } else if (operand.part.is_whole() && !operand.negates && !operand.takes_absolute) {
            for (int lane = 0; lane < count; ++lane)
                values[lane] = from_bits<T>(lane_bits<T>(wave, operand.first, lane));
        } else {
            for (int lane = 0; lane < count; ++lane) values[lane] = read<T>(wave, operand, lane);
        }
    }
    T operator[](int lane) const { return values[lane]; }
};

template <class Result, class... Sources, size_t... Index>
Meaning lane_by_lane(Result (*compute)(Sources...), std::index_sequence<Index...>) {
    return [compute](Wave& wave, const Instruction& instruction) {
        // With one operand too few in its text, an instruction adds into its result.
        auto source = [&](int index) -> auto& {
            return instruction[(index + 1) % instruction.count];
        };
        [&](const Lanes<Sources>&... sources) {
            for (int lane : ActiveLanes(wave))
                write(wave, instruction, lane, compute(sources[lane]...));
        }(Lanes<Sources>(wave, source(Index))...);
    };
}

// `compute` gives one lane's result. Its types say how operands are read and written.
template <class Result, class... Sources>
void vector(const std::string& mnemonic, Result (*compute)(Sources...)) {
    define(mnemonic, lane_by_lane(compute, std::index_sequence_for<Sources...>{}));
}

// An instruction that gives a bit for each lane, and its form that also sets EXEC.
template <class A, class B> void vector_test(const std::string& name, bool (*test)(A, B)) {
    for (bool sets_exec : {false, true})
        define((sets_exec ? "v_cmpx_" : "v_cmp_") + name,
               [=](Wave& wave, const Instruction& instruction) {
                   Lanes<A> a(wave, instruction[1]);
                   Lanes<B> b(wave, instruction[2]);
                   u64 mask = 0;
                   for (int lane : ActiveLanes(wave)) mask |= u64{test(a[lane], b[lane])} << lane;
                   wave.set_pair(instruction[0].first, mask);
                   if (sets_exec) wave.set_pair(EXEC, mask);
               });
}

// Calls `use(name, test)` for the six comparisons of ordered values.
template <class T, class Use> void for_each_comparison(Use use) {
    use("eq", +[](T a, T b) { return a == b; });
    use("lg", +[](T a, T b) { return a < b || a > b; });
    use("lt", +[](T a, T b) { return a < b; });
    use("le", +[](T a, T b) { return a <= b; });
    use("gt", +[](T a, T b) { return a > b; });
    use("ge", +[](T a, T b) { return a >= b; });
}
