// Philox4x32-10 (Salmon and others, 2011) and XORWOW (Marsaglia, 2003), seeded as cuRAND seeds
// them, so that a seed gives cuRAND's numbers on every platform. The states have its sizes too.
#pragma once
#include "qualifiers.h"

namespace usmrt_random {

using Count = unsigned long long;

// Box and Muller's method makes two numbers at a time. This keeps the second.
struct Spares {
    double double_value;
    float float_value;
    bool has_double, has_float;
};

class alignas(16) Philox {
  public:
    static constexpr bool makes_four = true;

    USMRT_FUNCTION void seed(Count seed, Count subsequence, Count offset) {
        key_ = seed;
        subsequence_ = subsequence;
        block_ = used_ = 0;
        spares = {};
        skip(offset);
    }

    USMRT_FUNCTION unsigned next() {
        // Indexing would put the state in a GPU's memory, instead of its registers.
        unsigned word = used_ == 0   ? words_[0]
                        : used_ == 1 ? words_[1]
                        : used_ == 2 ? words_[2]
                                     : words_[3];
        if (++used_ == 4) skip(0);
        return word;
    }

    USMRT_FUNCTION void skip(Count count) {
        used_ += count % 4;
        Count blocks = count / 4 + used_ / 4;
        used_ %= 4;
        block_ += blocks;
        subsequence_ += block_ < blocks;
        encrypt();
    }

    USMRT_FUNCTION void skip_subsequences(Count count) {
        subsequence_ += count;
        encrypt();
    }

  private:
    USMRT_FUNCTION void encrypt() {
        unsigned a = block_, b = block_ >> 32, c = subsequence_, d = subsequence_ >> 32;
#pragma unroll
        for (unsigned round = 0; round < 10; ++round) {
            Count first = Count(a) * 0xd2511f53u, second = Count(c) * 0xcd9e8d57u;
            a = unsigned(second >> 32) ^ b ^ (unsigned(key_) + round * 0x9e3779b9u);
            c = unsigned(first >> 32) ^ d ^ (unsigned(key_ >> 32) + round * 0xbb67ae85u);
            b = unsigned(second);
            d = unsigned(first);
        }
        words_[0] = a, words_[1] = b, words_[2] = c, words_[3] = d;
    }

    Count block_, subsequence_;  // the counter's two halves
    unsigned words_[4];
    Count key_;
    unsigned used_;

  public:
    Spares spares;
};

// 160 bits: XORWOW's shift register, or a polynomial over GF(2) in the step that advances it.
struct Bits {
    unsigned words[5];

    USMRT_FUNCTION void add_if(unsigned bit, const Bits& other) {
#pragma unroll
        for (int index = 0; index < 5; ++index) words[index] ^= other.words[index] & -bit;
    }

    USMRT_FUNCTION void step_register() {
        unsigned oldest = words[0] ^ words[0] >> 2;
#pragma unroll
        for (int index = 0; index < 4; ++index) words[index] = words[index + 1];
        words[4] ^= words[4] << 4 ^ oldest ^ oldest << 1;
    }

    // Multiplies by x, modulo the step's characteristic polynomial.
    USMRT_FUNCTION void step_polynomial() {
        unsigned carry = words[4] >> 31;
#pragma unroll
        for (int index = 4; index > 0; --index) {
            words[index] = words[index] << 1 | words[index - 1] >> 31;
        }
        words[0] <<= 1;
        add_if(carry, {{0x00060001, 0x08610030, 0x00062121, 0x0f3c0035, 0x00000f0e}});
    }
};

// The sum, over the polynomial's terms x^n, of `bits` after n steps.
template <bool IsRegister> USMRT_FUNCTION Bits apply(const Bits& polynomial, Bits bits) {
    Bits sum = {};
#pragma unroll
    for (int index = 0; index < 5; ++index) {
        for (int bit = 0; bit < 32; ++bit) {
            sum.add_if(polynomial.words[index] >> bit & 1, bits);
            IsRegister ? bits.step_register() : bits.step_polynomial();
        }
    }
    return sum;
}

// Advances a register `count` times by `stride`, a power of x.
__device__ inline Bits jump(Bits shifts, Bits stride, Count count) {
    for (; count; count >>= 1) {
        if (count & 1) shifts = apply<true>(stride, shifts);
        if (count > 1) stride = apply<false>(stride, stride);
    }
    return shifts;
}

class Xorwow {
  public:
    static constexpr bool makes_four = false;

    USMRT_FUNCTION void seed(Count seed, Count subsequence, Count offset) {
        unsigned low = (unsigned(seed) ^ 0xaad26b49u) * 1099087573u;
        unsigned high = (unsigned(seed >> 32) ^ 0xf7dcefddu) * 2591861531u;
        weyl_ = 6615241 + low + high;
        shifts_ = {{123456789 + low, 362436069 ^ low, 521288629 + high, 88675123 ^ high,
                    5783321 + low}};
        spares = {};
        skip_subsequences(subsequence);
        skip(offset);
    }

    USMRT_FUNCTION unsigned next() {
        shifts_.step_register();
        return shifts_.words[4] + (weyl_ += weyl_step);
    }

    USMRT_FUNCTION void skip(Count count) {
        shifts_ = jump(shifts_, {{2}}, count);
        weyl_ += weyl_step * unsigned(count);
    }

    // Subsequences lie 2^67 steps apart, a whole number of the Weyl sequence's periods.
    USMRT_FUNCTION void skip_subsequences(Count count) {
        shifts_ = jump(shifts_, {{0x26294934, 0x77bbc248, 0x1a87dad0, 0x930052d4, 0x947e6dd2}},
                       count);
    }

  private:
    static constexpr unsigned weyl_step = 362437;
    unsigned weyl_;
    Bits shifts_;
    Count padding_;

  public:
    Spares spares;
};

// Uniform numbers exclude 0 and include 1.
template <class State> USMRT_FUNCTION float uniform(State* state) {
    return state->next() * 0x1p-32f + 0x1p-33f;
}

template <class State> USMRT_FUNCTION double uniform_of_53_bits(State* state) {
    Count low = state->next();
    return (low ^ Count(state->next()) << 21) * 0x1p-53 + 0x1p-54;
}

template <class State> USMRT_FUNCTION double uniform_double(State* state) {
    return State::makes_four ? (state->next() + 1.0) * 0x1p-32 : uniform_of_53_bits(state);
}

template <class State> USMRT_FUNCTION float2 normal2(State* state) {
    float radius = sqrtf(-2 * logf(uniform(state))), angle = uniform(state) * 6.2831855f;
    return make_float2(radius * __sinf(angle), radius * __cosf(angle));
}

template <class State> USMRT_FUNCTION double2 normal2_double(State* state) {
    double radius = sqrt(-2 * log(uniform_of_53_bits(state)));
    double turns = 2 * uniform_of_53_bits(state);
    return make_double2(radius * sinpi(turns), radius * cospi(turns));
}

#define USMRT_ONE_NORMAL(Real, name, pair)                                                         \
    template <class State> USMRT_FUNCTION Real name(State* state) {                                \
        state->spares.has_##Real = !state->spares.has_##Real;                                      \
        if (!state->spares.has_##Real) return state->spares.Real##_value;                          \
        Real##2 both = pair(state);                                                                \
        state->spares.Real##_value = both.y;                                                       \
        return both.x;                                                                             \
    }
USMRT_ONE_NORMAL(float, normal, normal2)
USMRT_ONE_NORMAL(double, normal_double, normal2_double)
#undef USMRT_ONE_NORMAL

}  // namespace usmrt_random

#define USMRT_RANDOM_OF(Result, name, ...)                                                         \
    template <class State, bool = State::makes_four> USMRT_FUNCTION Result name(State* state) {    \
        using namespace usmrt_random;                                                              \
        __VA_ARGS__                                                                                \
    }
#define USMRT_RANDOM_TWO(Result, name, one)                                                        \
    USMRT_RANDOM_OF(Result, name, Result two; two.x = one; two.y = one; return two;)
#define USMRT_RANDOM_FOUR(Result, name, one)                                                       \
    USMRT_RANDOM_OF(Result, name, Result four; four.x = one; four.y = one; four.z = one;           \
                    four.w = one; return four;)
#define USMRT_RANDOM_PAIRS(Result, name, two)                                                      \
    USMRT_RANDOM_OF(Result, name, auto low = two; auto high = two;                                 \
                    return make_##Result(low.x, low.y, high.x, high.y);)

// `library` is curand or hiprand.
#define USMRT_RANDOM(library)                                                                      \
    typedef usmrt_random::Xorwow library##State, library##State_t;                                 \
    typedef usmrt_random::Xorwow library##StateXORWOW, library##StateXORWOW_t;                     \
    typedef usmrt_random::Philox library##StatePhilox4_32_10, library##StatePhilox4_32_10_t;       \
    template <class State, bool = State::makes_four>                                               \
    USMRT_FUNCTION void library##_init(unsigned long long seed, unsigned long long subsequence,    \
                                       unsigned long long offset, State* state) {                  \
        state->seed(seed, subsequence, offset);                                                    \
    }                                                                                              \
    USMRT_RANDOM_OF(unsigned, library, return state->next();)                                      \
    USMRT_RANDOM_OF(float, library##_uniform, return uniform(state);)                              \
    USMRT_RANDOM_OF(double, library##_uniform_double, return uniform_double(state);)               \
    USMRT_RANDOM_OF(float, library##_normal, return normal(state);)                                \
    USMRT_RANDOM_OF(double, library##_normal_double, return normal_double(state);)                 \
    USMRT_RANDOM_OF(float2, library##_normal2, return normal2(state);)                             \
    USMRT_RANDOM_OF(double2, library##_normal2_double, return normal2_double(state);)              \
    USMRT_RANDOM_TWO(double2, library##_uniform2_double, uniform_of_53_bits(state))                \
    USMRT_RANDOM_FOUR(uint4, library##4, state->next())                                            \
    USMRT_RANDOM_FOUR(float4, library##_uniform4, uniform(state))                                  \
    USMRT_RANDOM_FOUR(double4, library##_uniform4_double, uniform_of_53_bits(state))               \
    USMRT_RANDOM_PAIRS(float4, library##_normal4, normal2(state))                                  \
    USMRT_RANDOM_PAIRS(double4, library##_normal4_double, normal2_double(state))                   \
    template <class State, bool = State::makes_four>                                               \
    USMRT_FUNCTION float library##_log_normal(State* state, float mean, float deviation) {         \
        return expf(mean + deviation * usmrt_random::normal(state));                               \
    }                                                                                              \
    template <class State, bool = State::makes_four>                                               \
    USMRT_FUNCTION double library##_log_normal_double(State* state, double mean,                   \
                                                      double deviation) {                          \
        return exp(mean + deviation * usmrt_random::normal_double(state));                         \
    }

template <class State, bool = State::makes_four>
USMRT_FUNCTION void skipahead(unsigned long long count, State* state) {
    state->skip(count);
}
template <class State, bool = State::makes_four>
USMRT_FUNCTION void skipahead_sequence(unsigned long long count, State* state) {
    state->skip_subsequences(count);
}
template <class State, bool = State::makes_four>
USMRT_FUNCTION void skipahead_subsequence(unsigned long long count, State* state) {
    state->skip_subsequences(count);
}
