// A decoded instruction, and the table that gives each mnemonic its meaning.
#pragma once

#include <functional>
#include <string>

#include "wave.h"

// The part of a register that an operand stands for.
struct Part {
    u8 shift = 0, width = 32;
    bool is_whole() const { return width == 32; }
    u32 mask() const { return ((u64{1} << width) - 1) << shift; }
};
constexpr Part LOW_HALF{0, 16}, HIGH_HALF{16, 16};

struct Operand {
    enum Kind : u8 { NONE, SCALAR, VECTOR, INTEGER, LITERAL, REAL } kind = NONE;
    bool negates = false, takes_absolute = false, extends_sign = false;
    Part part;
    int first = 0, count = 1;  // registers
    i64 integer = 0;
    double real = 0;

    bool is_register() const { return kind == SCALAR || kind == VECTOR; }
};

struct Instruction;
using Meaning = std::function<void(Wave&, const Instruction&)>;

struct Instruction {
    const char* text;
    const Meaning* meaning;
    u32 words[2];  // as encoded, for the fields that are easier to read there
    u32 size;
    Operand operands[6];  // in the order of the text: results first
    int count = 0;
    int first_source = 1;
    i64 offset = 0, second_offset = 0;
    float output_scale = 1;
    bool is_vector = false, is_single_precision = false, moves_lanes = false;
    bool clamps = false, has_glc = false, keeps_rest_of_result = false;
    // A bit for each source of a packed instruction: for its low result, then its high one.
    u8 takes_high_half[2] = {0, 0xff}, negates_half[2] = {0, 0};

    const Operand& operator[](int index) const { return operands[index]; }
};

void define(const std::string& mnemonic, Meaning meaning);

void define_scalar_instructions();
void define_integer_instructions();
void define_float_instructions();
void define_packed_instructions();
void define_lane_instructions();
void define_memory_instructions();

// Runs an instruction whose first source comes from other lanes (DPP).
void run_with_moved_lanes(Wave& wave, const Instruction& instruction);
