// Instructions that move values between the lanes of a wave.
#include "operands.h"

namespace {

constexpr int NO_LANE = -1;

// The lane that a DPP control makes `lane` read from. A row is 16 lanes.
int moved_from(u32 control, int lane) {
    int row = lane & ~15, column = lane & 15, by = control & 15;
    if (control < 0x100) return (lane & ~3) | (control >> 2 * (lane & 3) & 3);  // quad_perm
    switch (control & ~15) {
        case 0x100: return column + by < 16 ? lane + by : NO_LANE;  // row_shl
        case 0x110: return column >= by ? lane - by : NO_LANE;      // row_shr
        case 0x120: return row | ((column - by) & 15);              // row_ror
        case 0x150: return row | by;                                // row_newbcast
    }
    switch (control) {
        case 0x130: return lane < 63 ? lane + 1 : NO_LANE;  // wave_shl
        case 0x134: return (lane + 1) & 63;                 // wave_rol
        case 0x138: return lane > 0 ? lane - 1 : NO_LANE;   // wave_shr
        case 0x13c: return (lane - 1) & 63;                 // wave_ror
        case 0x140: return lane ^ 15;                       // row_mirror
        case 0x141: return lane ^ 7;                        // row_half_mirror
        case 0x142: return row > 0 ? row - 1 : NO_LANE;     // row_bcast:15
        case 0x143: return lane >= 32 ? 31 : NO_LANE;       // row_bcast:31
    }
    not_modelled("a DPP control");
}

// Each lane takes `source` from the lane that `choose` names, or 0 if that one is not active.
template <class Choose>
void gather(Wave& wave, const Instruction& instruction, const Operand& source, Choose choose) {
    u32 taken[LANES];
    for (int lane : ActiveLanes(wave)) {
        int other = choose(lane) % LANES;
        taken[lane] = wave.exec() >> other & 1 ? read<u32>(wave, source, other) : 0;
    }
    for (int lane : ActiveLanes(wave)) write(wave, instruction, lane, taken[lane]);
}

u32 addressed_lane(const Wave& wave, const Instruction& instruction, int lane) {
    return (read<u32>(wave, instruction[1], lane) + instruction.offset) / 4 % LANES;
}

void define_count_of_lower_lanes(const char* mnemonic, int shift) {
    define(mnemonic, [shift](Wave& wave, const Instruction& instruction) {
        Lanes<u32> mask(wave, instruction[1]), start(wave, instruction[2]);
        for (int lane : ActiveLanes(wave)) {
            u32 lower = ((u64{1} << lane) - 1) >> shift;
            write<u32>(wave, instruction, lane, std::popcount(mask[lane] & lower) + start[lane]);
        }
    });
}

}  // namespace

void run_with_moved_lanes(Wave& wave, const Instruction& instruction) {
    u32 word = instruction.words[1], control = word >> 8 & 0x1ff;
    bool takes_zero_for_none = word >> 19 & 1;
    u32 banks = word >> 24 & 15, rows = word >> 28;
    Instruction moved = instruction;
    Operand& source = moved.operands[moved.first_source];
    u64 exec = wave.exec(), writing = 0;
    for (int lane : ActiveLanes(wave)) {
        int other = moved_from(control, lane);
        bool has_source = other != NO_LANE && exec >> other & 1;
        for (int part = 0; part < source.count; ++part)
            wave.vectors[SPARE_REGISTER + part][lane] =
                has_source ? wave.vectors[source.first + part][other] : 0;
        if ((has_source || takes_zero_for_none) && rows >> lane / 16 & banks >> lane / 4 % 4 & 1)
            writing |= u64{1} << lane;
    }
    source.first = SPARE_REGISTER;
    wave.set_pair(EXEC, writing);
    (*moved.meaning)(wave, moved);
    wave.set_pair(EXEC, exec);
}

void define_lane_instructions() {
    define_count_of_lower_lanes("v_mbcnt_lo_u32_b32", 0);
    define_count_of_lower_lanes("v_mbcnt_hi_u32_b32", 32);
    define("v_readfirstlane_b32", [](Wave& wave, const Instruction& instruction) {
        int lane = std::countr_zero(wave.exec()) % LANES;
        write_scalar(wave, instruction[0], read<u32>(wave, instruction[1], lane));
    });
    define("v_readlane_b32", [](Wave& wave, const Instruction& instruction) {
        int lane = read<u32>(wave, instruction[2]) % LANES;
        write_scalar(wave, instruction[0], read<u32>(wave, instruction[1], lane));
    });
    define("v_writelane_b32", [](Wave& wave, const Instruction& instruction) {
        int lane = read<u32>(wave, instruction[2]) % LANES;
        write(wave, instruction, lane, read<u32>(wave, instruction[1]));
    });
    define("v_swap_b32", [](Wave& wave, const Instruction& instruction) {
        for (int lane : ActiveLanes(wave))
            std::swap(wave.vectors[instruction[0].first][lane],
                      wave.vectors[instruction[1].first][lane]);
    });
    define("ds_bpermute_b32", [](Wave& wave, const Instruction& instruction) {
        gather(wave, instruction, instruction[2],
               [&](int lane) { return addressed_lane(wave, instruction, lane); });
    });
    define("ds_permute_b32", [](Wave& wave, const Instruction& instruction) {
        u32 sent[LANES] = {};
        for (int lane : ActiveLanes(wave))
            sent[addressed_lane(wave, instruction, lane)] = read<u32>(wave, instruction[2], lane);
        for (int lane : ActiveLanes(wave)) write(wave, instruction, lane, sent[lane]);
    });
    define("ds_swizzle_b32", [](Wave& wave, const Instruction& instruction) {
        u16 pattern = instruction.words[0];
        if (pattern >= 0xc000) not_modelled("the instruction", instruction.text);
        gather(wave, instruction, instruction[1], [pattern](int lane) {
            if (pattern >> 15) return moved_from(pattern & 0xff, lane);
            return (lane & 32) | ((((lane & pattern) | pattern >> 5) ^ pattern >> 10) & 31);
        });
    });
}
