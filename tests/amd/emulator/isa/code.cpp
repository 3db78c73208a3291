// Decoding. AMD's comgr library disassembles an instruction, and this file reads the text.
#include "code.h"

#include <amd_comgr/amd_comgr.h>
#include <dlfcn.h>

#include <map>
#include <mutex>

namespace {

using std::string;
using Modifiers = std::map<string, string>;

auto& mutex = immortal<std::mutex>();
auto& meanings = immortal<std::map<string, Meaning>>();

// HIP has loaded comgr already. Linking against it would load LLVM into every child process.
void* comgr_function(const char* name) {
    for (auto file : {"libamd_comgr.so.2", "libamd_comgr.so.3"})
        if (void* library = dlopen(file, RTLD_NOW | RTLD_NOLOAD)) return dlsym(library, name);
    not_modelled("a HIP without", "libamd_comgr");
}
#define COMGR(name) ((decltype(&name))comgr_function(#name))

// Gives the instruction's size.
u32 disassemble(u64 pc, string& text) {
    static const auto disassemble_one = COMGR(amd_comgr_disassemble_instruction);
    static const auto disassembler = [] {
        auto read = [](u64 from, char* to, u64 size, void*) {
            memcpy(to, (void*)from, size);
            return size;
        };
        auto print = [](const char* line, void* text) { *(string*)text = line; };
        amd_comgr_disassembly_info_t made;
        COMGR(amd_comgr_create_disassembly_info)
        ("amdgcn-amd-amdhsa--gfx90a", read, print, [](u64, void*) {}, &made);
        return made;
    }();
    u64 size;
    if (disassemble_one(disassembler, pc, &text, &size)) memory_fault("instruction", pc);
    text.erase(0, text.find_first_not_of(" \t"));
    return size;
}

// Splits at the separator, except within brackets, and drops empty pieces.
std::vector<string> split(const string& text, char separator) {
    std::vector<string> pieces(1);
    int depth = 0;
    for (char letter : text) {
        depth += (letter == '[' || letter == '(') - (letter == ']' || letter == ')');
        if (letter == separator && !depth)
            pieces.emplace_back();
        else
            pieces.back() += letter;
    }
    std::erase(pieces, "");
    return pieces;
}

// Takes off `opening` and the one letter that closes it.
bool unwrap(string& text, const string& opening) {
    if (!text.starts_with(opening)) return false;
    text = text.substr(opening.size(), text.size() - opening.size() - 1);
    return true;
}

Operand parse_operand(string text, const char* instruction) {
    static const auto& named = *new std::map<string, int>{
        {"vcc", VCC},
        {"vcc_lo", VCC},
        {"vcc_hi", VCC + 1},
        {"exec", EXEC},
        {"exec_lo", EXEC},
        {"exec_hi", EXEC + 1},
        {"m0", M0},
        {"src_scc", SCC},
        {"flat_scratch", FLAT_SCRATCH},
        {"flat_scratch_lo", FLAT_SCRATCH},
        {"flat_scratch_hi", FLAT_SCRATCH + 1},
        {"src_shared_base", SHARED_BASE},
        {"src_private_base", PRIVATE_BASE},
    };
    Operand operand;
    if (text[0] == '-' && !isdigit(text[1])) {
        operand.negates = true;
        text.erase(0, 1);
    }
    operand.negates |= unwrap(text, "neg(");
    operand.takes_absolute = unwrap(text, "|");
    operand.extends_sign = unwrap(text, "sext(");

    const char* letters = text.c_str();
    if (auto found = named.find(text); found != named.end()) {
        operand.kind = Operand::SCALAR;
        operand.first = found->second;
    } else if (strchr("sva", text[0]) && (isdigit(text[1]) || text[1] == '[')) {
        operand.kind = text[0] == 's' ? Operand::SCALAR : Operand::VECTOR;
        if (int last; sscanf(letters + 1, "[%d:%d]", &operand.first, &last) == 2)
            operand.count = last - operand.first + 1;
        else
            operand.first = atoi(letters + 1);
        if (text[0] == 'a') operand.first += FIRST_ACCUMULATOR;
    } else if (text.back() == ')' || text == "off") {
        operand.kind = Operand::NONE;  // such as hwreg(...), which is read from the encoding
    } else if (!isdigit(text[text[0] == '-'])) {
        not_modelled("an operand of", instruction);
    } else if (text.find('.') != string::npos) {
        operand.kind = Operand::REAL;
        operand.real = text.starts_with("0.159") ? 0.15915494309189532 : atof(letters);  // 1 / 2 pi
    } else {
        operand.kind = text.find("0x") != string::npos ? Operand::LITERAL : Operand::INTEGER;
        operand.integer = strtoull(letters, nullptr, 0);
    }
    return operand;
}

i64 number(const Modifiers& modifiers, const string& name, i64 otherwise = 0) {
    auto found = modifiers.find(name);
    return found == modifiers.end() ? otherwise : strtoll(found->second.c_str(), nullptr, 0);
}

// A list such as "[0,1,1]", as a mask.
u8 flags(const Modifiers& modifiers, const string& name, u8 otherwise = 0) {
    auto found = modifiers.find(name);
    if (found == modifiers.end()) return otherwise;
    u8 mask = 0;
    for (size_t at = 1; at < found->second.size(); at += 2)
        mask |= (found->second[at] == '1') << at / 2;
    return mask;
}

// A selector such as "BYTE_2", "WORD_1" or "DWORD".
Part part(const Modifiers& modifiers, const string& name) {
    auto found = modifiers.find(name);
    if (found == modifiers.end() || found->second == "DWORD") return {};
    u8 width = found->second.starts_with("WORD") ? 16 : 8;
    return {u8(width * (found->second.back() - '0')), width};
}

void apply(const Modifiers& modifiers, const string& mnemonic, Instruction& instruction) {
    instruction.offset = number(modifiers, "offset", number(modifiers, "offset0"));
    instruction.second_offset = number(modifiers, "offset1");
    instruction.output_scale = (float)number(modifiers, "mul", 1) / number(modifiers, "div", 1);
    instruction.clamps = modifiers.contains("clamp");
    instruction.has_glc = modifiers.contains("glc");

    Operand* operands = instruction.operands;
    operands[0].part = part(modifiers, "dst_sel");
    operands[instruction.first_source].part = part(modifiers, "src0_sel");
    operands[instruction.first_source + 1].part = part(modifiers, "src1_sel");
    if (auto unused = modifiers.find("dst_unused"); unused != modifiers.end()) {
        if (unused->second == "UNUSED_SEXT") not_modelled("the instruction", instruction.text);
        instruction.keeps_rest_of_result = unused->second == "UNUSED_PRESERVE";
    }

    u8 high_halves = flags(modifiers, "op_sel");
    bool is_packed = mnemonic.starts_with("v_pk_");
    if (is_packed || mnemonic.starts_with("v_fma_mix")) {
        instruction.takes_high_half[0] = high_halves;
        instruction.takes_high_half[1] = flags(modifiers, "op_sel_hi", is_packed ? 0xff : 0);
        instruction.negates_half[0] = flags(modifiers, "neg_lo");
        instruction.negates_half[1] = flags(modifiers, "neg_hi");
        return;
    }
    // In any other instruction, op_sel lists the sources and then the result.
    for (int index = 0; index < instruction.count; ++index)
        if (high_halves >> index & 1) operands[(index + 1) % instruction.count].part = HIGH_HALF;
    if (high_halves && !operands[0].part.is_whole()) instruction.keeps_rest_of_result = true;
}

// The text is a mnemonic, operands between commas, and then modifiers between spaces.
void parse(const string& text, Instruction& instruction) {
    instruction.text = text.c_str();
    string mnemonic = text.substr(0, text.find(' '));
    Modifiers modifiers;
    for (const string& piece : split(text.substr(mnemonic.size()), ',')) {
        std::vector<string> words = split(piece, ' ');
        if (words.empty()) continue;
        instruction.operands[instruction.count++] = parse_operand(words[0], instruction.text);
        for (const string& word : std::span(words).subspan(1))
            modifiers[word.substr(0, word.find(':'))] = word.substr(word.find(':') + 1);
    }
    instruction.moves_lanes = mnemonic.ends_with("_dpp");
    for (string encoding : {"_e32", "_e64", "_sdwa", "_dpp"})
        if (mnemonic.ends_with(encoding)) mnemonic.resize(mnemonic.size() - encoding.size());
    auto meaning = meanings.find(mnemonic);
    if (meaning == meanings.end()) not_modelled("the instruction", instruction.text);
    instruction.meaning = &meaning->second;
    instruction.is_vector = mnemonic.starts_with("v_");
    instruction.is_single_precision = mnemonic.starts_with("v_cvt_")
                                          ? mnemonic.starts_with("v_cvt_f32")
                                          : mnemonic.ends_with("_f32");
    if (mnemonic.ends_with("_co_u32")) instruction.first_source = 2;
    apply(modifiers, mnemonic, instruction);
}

}  // namespace

void define(const string& mnemonic, Meaning meaning) { meanings[mnemonic] = std::move(meaning); }

const Instruction& Code::decode(u64 pc) {
    std::lock_guard guard(mutex);
    if (meanings.empty()) {
        define_scalar_instructions();
        define_integer_instructions();
        define_float_instructions();
        define_packed_instructions();
        define_lane_instructions();
        define_memory_instructions();
    }
    auto& [text, instruction] = decoded.emplace_back();
    instruction.size = disassemble(pc, text);
    memcpy(instruction.words, (void*)pc, std::min<u32>(instruction.size, sizeof instruction.words));
    parse(text, instruction);
    by_word[(pc - base) / 4].store(&instruction, std::memory_order_release);
    return instruction;
}
