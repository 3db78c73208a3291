// A loaded code object. Each instruction is decoded when it is first reached.
#pragma once

#include <atomic>
#include <deque>

#include "instruction.h"

class Code {
   public:
    Code(u64 base, u64 size) : base(base), by_word(size / 4 + 1) {}

    const Instruction& at(u64 pc) {
        u64 word = (pc - base) / 4;
        if (word >= by_word.size()) memory_fault("instruction", pc);
        const Instruction* known = by_word[word].load(std::memory_order_acquire);
        return known ? *known : decode(pc);
    }

   private:
    const Instruction& decode(u64 pc);

    u64 base;
    std::vector<std::atomic<const Instruction*>> by_word;
    std::deque<std::pair<std::string, Instruction>> decoded;  // each with its text
};
