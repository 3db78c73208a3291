// Loads, stores and atomics, on global memory, the workgroup's LDS and each lane's scratch.
#include "arithmetic.h"
#include "dispatch.h"

namespace {

using std::string;

// How an instruction forms its address. A flat address can lie in any of the three memories.
enum Addressing { GLOBAL, FLAT, SCRATCH, LDS };

// Bytes of the LDS or of scratch, or else an address in global memory.
struct Place {
    u8* bytes;
    u64 address = 0;
};

Place in_lds(Wave& wave, u32 address, u32 size) {
    if (u64{address} + size <= wave.lds.size()) return {&wave.lds[address]};
    alignas(16) static thread_local u8 beyond[16];  // reads as zero, and keeps nothing
    return {(u8*)memset(beyond, 0, sizeof beyond)};
}

Place in_scratch(Wave& wave, int lane, u32 address, u32 size) {
    if (u64{address} + size > wave.scratch_per_lane) memory_fault("a thread's stack", address);
    return {&wave.scratch[u64{wave.scratch_per_lane} * lane + address]};
}

Place locate(Wave& wave, const Instruction& instruction, Addressing addressing, int operand,
             int lane, u32 size) {
    const Operand& last = instruction[instruction.count - 1];
    const Operand& given = instruction[addressing == SCRATCH ? 1 : operand];
    i64 offset = instruction.offset;
    if (addressing == LDS) return in_lds(wave, read<u32>(wave, given, lane) + offset, size);
    if (addressing == SCRATCH) {
        if (instruction[2].first) not_modelled("a buffer other than scratch:", instruction.text);
        u32 frame = read<u32>(wave, last) / LANES;  // the stack pointer counts a whole wave's bytes
        return in_scratch(wave, lane, frame + read<u32>(wave, given, lane) + offset, size);
    }
    if (addressing == GLOBAL && last.kind == Operand::SCALAR)
        return {nullptr, wave.pair(last.first) + lane_bits<u32>(wave, given.first, lane) + offset};
    u64 address = lane_bits<u64>(wave, given.first, lane) + offset;
    if (addressing == FLAT && address >> 32 == SHARED_APERTURE) return in_lds(wave, address, size);
    if (addressing == FLAT && address >> 32 == PRIVATE_APERTURE)
        return in_scratch(wave, lane, address, size);
    return {nullptr, address};
}

using Words = std::array<u32, 4>;

Words load(Wave& wave, Place place, u32 size) {
    Words words{};
    if (place.bytes)
        memcpy(words.data(), place.bytes, size);
    else
        wave.grid->memory.read(place.address, words.data(), size);
    return words;
}

void store(Wave& wave, Place place, const Words& words, u32 size) {
    if (place.bytes)
        memcpy(place.bytes, words.data(), size);
    else
        wave.grid->memory.write(place.address, words.data(), size);
}

void to_registers(Wave& wave, int first, int lane, const Words& words, u32 size) {
    for (u32 index = 0; 4 * index < size; ++index) wave.vectors[first + index][lane] = words[index];
}

Words from_registers(const Wave& wave, int first, int lane, u32 size) {
    Words words;
    for (u32 index = 0; 4 * index < size; ++index) words[index] = wave.vectors[first + index][lane];
    return words;
}

// The forms that move 16 bits of a register. With SRAM ECC, a load clears the other half.
struct Form {
    const char* suffix;
    Part part;
};
constexpr Form FORMS[] = {{"", {}}, {"_d16", LOW_HALF}, {"_d16_hi", HIGH_HALF}};

void define_load(const string& mnemonic, Addressing addressing, u32 size, bool is_signed = false) {
    for (auto [suffix, part] : FORMS)
        define(mnemonic + suffix, [=](Wave& wave, const Instruction& instruction) {
            wave.grid->is_polling |= instruction.has_glc;
            for (int lane : ActiveLanes(wave)) {
                Words words =
                    load(wave, locate(wave, instruction, addressing, 1, lane, size), size);
                if (is_signed) words[0] = size == 1 ? (i8)words[0] : (i16)words[0];
                words[0] = words[0] << part.shift & part.mask();
                to_registers(wave, instruction[0].first, lane, words, size);
            }
        });
}

void define_store(const string& mnemonic, Addressing addressing, u32 size) {
    for (auto [suffix, part] : FORMS)
        define(mnemonic + suffix, [=](Wave& wave, const Instruction& instruction) {
            const Operand& data = instruction[addressing == SCRATCH ? 0 : 1];
            for (int lane : ActiveLanes(wave)) {
                Words words = from_registers(wave, data.first, lane, size);
                words[0] >>= part.shift;
                store(wave, locate(wave, instruction, addressing, 0, lane, size), words, size);
            }
        });
}

void define_transfers(const string& prefix, Addressing addressing) {
    define_load(prefix + "load_ubyte", addressing, 1);
    define_load(prefix + "load_sbyte", addressing, 1, true);
    define_load(prefix + "load_ushort", addressing, 2);
    define_load(prefix + "load_short", addressing, 2);
    define_load(prefix + "load_sshort", addressing, 2, true);
    define_store(prefix + "store_byte", addressing, 1);
    define_store(prefix + "store_short", addressing, 2);
    for (u32 words = 1; words <= 4; ++words) {
        string type = words == 1 ? "dword" : "dwordx" + std::to_string(words);
        define_load(prefix + "load_" + type, addressing, 4 * words);
        define_store(prefix + "store_" + type, addressing, 4 * words);
    }
}

// Two elements of the LDS at once, each at its own multiple of `stride`.
void define_lds_pair(const string& type, u32 size, u32 stride) {
    auto place = [=](Wave& wave, const Instruction& instruction, u32 base, int which) {
        i64 offset = which ? instruction.second_offset : instruction.offset;
        return in_lds(wave, base + offset * stride, size);
    };
    define("ds_read" + type, [=](Wave& wave, const Instruction& instruction) {
        for (int lane : ActiveLanes(wave)) {
            u32 base = read<u32>(wave, instruction[1], lane);
            for (int which : {0, 1})
                to_registers(wave, instruction[0].first + which * size / 4, lane,
                             load(wave, place(wave, instruction, base, which), size), size);
        }
    });
    define("ds_write" + type, [=](Wave& wave, const Instruction& instruction) {
        for (int lane : ActiveLanes(wave)) {
            u32 base = read<u32>(wave, instruction[0], lane);
            for (int which : {0, 1})
                store(wave, place(wave, instruction, base, which),
                      from_registers(wave, instruction[1 + which].first, lane, size), size);
        }
    });
}

void define_lds_transfers() {
    for (u32 size : {1, 2}) {
        define_load("ds_read_u" + std::to_string(8 * size), LDS, size);
        define_load("ds_read_i" + std::to_string(8 * size), LDS, size, true);
    }
    for (u32 size : {1, 2, 4, 8, 12, 16}) {
        define_load("ds_read_b" + std::to_string(8 * size), LDS, size);
        define_store("ds_write_b" + std::to_string(8 * size), LDS, size);
    }
    for (u32 size : {4, 8}) {
        define_lds_pair("2_b" + std::to_string(8 * size), size, size);
        define_lds_pair("2st64_b" + std::to_string(8 * size), size, 64 * size);
    }
}

// Gives the new value from the old one, the data, and for a compare-and-swap what is expected.
template <class T> using Change = T (*)(T old, T data, T expected);

template <class T>
Meaning atomic(Addressing addressing, bool lds_returns, AtomicKind kind, Change<T> change) {
    return [=](Wave& wave, const Instruction& instruction) {
        bool returns = addressing == LDS ? lds_returns : instruction.has_glc;
        Operand data = instruction[returns + 1], expected = data;
        if (data.count > (int)sizeof(T) / 4) expected.first += sizeof(T) / 4;
        if (addressing == LDS && instruction.count > returns + 2) data = instruction[returns + 2];
        wave.grid->is_polling |= returns;
        wave.grid->memory.forget_placement();
        for (int lane : ActiveLanes(wave)) {
            T given[] = {read<T>(wave, data, lane), read<T>(wave, expected, lane)};
            auto step = [&](u64 old) {
                return bits_of(change(from_bits<T>(old), given[0], given[1]));
            };
            Place place = locate(wave, instruction, addressing, returns, lane, sizeof(T));
            u64 old = place.bytes ? update_atomically(place.bytes, sizeof(T), std::ref(step))
                                  : wave.grid->memory.update(place.address, sizeof(T), kind,
                                                             std::ref(step));
            if (returns) write(wave, instruction, lane, from_bits<T>(old));
        }
    };
}

// `in_lds` and `letter` spell the same operation for the LDS, as in "ds_min_rtn_u32".
template <class T>
void define_atomic(const string& name, const string& in_lds, const string& letter, AtomicKind kind,
                   Change<T> change) {
    string type = letter + std::to_string(BITS<T>);
    string suffix = is_real<T> ? "_" + type : sizeof(T) == 8 ? "_x2" : "";
    define("global_atomic_" + name + suffix, atomic(GLOBAL, false, kind, change));
    define("flat_atomic_" + name + suffix, atomic(FLAT, false, kind, change));
    define("ds_" + in_lds + "_" + type, atomic(LDS, false, kind, change));
    define("ds_" + in_lds + "_rtn_" + type, atomic(LDS, true, kind, change));
}

template <class U> void define_integer_atomics() {
    using I = std::make_signed_t<U>;
    constexpr auto PCIE = AtomicKind::KNOWN_TO_PCIE, OTHER = AtomicKind::OTHER_INTEGER;
    define_atomic<U>("add", "add", "u", PCIE, [](U old, U a, U) { return old + a; });
    define_atomic<U>("swap", "wrxchg", "b", PCIE, [](U, U a, U) { return a; });
    define_atomic<U>("cmpswap", "cmpst", "b", PCIE,
                     [](U old, U a, U expected) { return old == expected ? a : old; });
    define_atomic<U>("sub", "sub", "u", OTHER, [](U old, U a, U) { return old - a; });
    define_atomic<U>("and", "and", "b", OTHER, [](U old, U a, U) { return old & a; });
    define_atomic<U>("or", "or", "b", OTHER, [](U old, U a, U) { return old | a; });
    define_atomic<U>("xor", "xor", "b", OTHER, [](U old, U a, U) { return old ^ a; });
    define_atomic<U>("umin", "min", "u", OTHER, [](U old, U a, U) { return std::min(old, a); });
    define_atomic<U>("umax", "max", "u", OTHER, [](U old, U a, U) { return std::max(old, a); });
    define_atomic<I>("smin", "min", "i", OTHER, [](I old, I a, I) { return std::min(old, a); });
    define_atomic<I>("smax", "max", "i", OTHER, [](I old, I a, I) { return std::max(old, a); });
    define_atomic<U>("inc", "inc", "u", OTHER,
                     [](U old, U a, U) { return old >= a ? 0 : old + 1; });
    define_atomic<U>("dec", "dec", "u", OTHER,
                     [](U old, U a, U) { return old == 0 || old > a ? a : old - 1; });
}

template <class T> void define_float_atomics() {
    constexpr auto FLOATING = AtomicKind::FLOATING;
    define_atomic<T>("add", "add", "f", FLOATING, [](T old, T a, T) { return old + a; });
    define_atomic<T>("min", "min", "f", FLOATING, [](T old, T a, T) { return lesser(old, a); });
    define_atomic<T>("max", "max", "f", FLOATING, [](T old, T a, T) { return greater(old, a); });
}

u32 add_pairs_of_halves(u32 old, u32 data, u32) {
    auto sum = [&](int shift) -> f16 {
        return from_bits<f16>(old >> shift) + from_bits<f16>(data >> shift);
    };
    return bits_of(sum(0)) | bits_of(sum(16)) << 16;
}

void load_scalars(Wave& wave, const Instruction& instruction) {
    const Operand& extra = instruction[2];
    i64 offset = extra.kind == Operand::SCALAR ? wave.scalars[extra.first] : extra.integer;
    u64 address = round_down(wave.pair(instruction[1].first) + offset + instruction.offset, 4);
    for (int index = 0; index < instruction[0].count; ++index)
        wave.grid->memory.read(address + 4 * index, &wave.scalars[instruction[0].first + index], 4);
}

// The barrier of a cooperative launch. Its operand is one less than the waves that take part.
void arrive_at_grid_barrier(Wave& wave, const Instruction& instruction) {
    Grid& grid = *wave.grid;
    wave.state = Wave::AT_GRID_BARRIER;
    wave.grid_barrier = grid.barriers_passed;
    if (grid.barrier_arrivals++ == read<u32>(wave, instruction[0], *ActiveLanes(wave) % LANES)) {
        grid.barrier_arrivals = 0;
        ++grid.barriers_passed;
    }
}

}  // namespace

void define_memory_instructions() {
    define_transfers("global_", GLOBAL);
    define_transfers("flat_", FLAT);
    define_transfers("buffer_", SCRATCH);
    define_lds_transfers();
    for (string width : {"", "x2", "x4", "x8", "x16"}) define("s_load_dword" + width, load_scalars);
    define_integer_atomics<u32>();
    define_integer_atomics<u64>();
    define_float_atomics<float>();
    define_float_atomics<double>();
    define("global_atomic_pk_add_f16",
           atomic<u32>(GLOBAL, false, AtomicKind::FLOATING, add_pairs_of_halves));
    define("ds_gws_init", [](Wave&, const Instruction&) {});
    define("ds_gws_barrier", arrive_at_grid_barrier);
}
