// Loaded programs. image.py describes the bytes that hipModuleLoadData takes.
#pragma once

#include <atomic>
#include <map>
#include <vector>

#include "block_races.h"
#include "support.h"

namespace usmrt {

class Module;

struct Function {
    Module* module;
    const KernelEntry* entry;
    std::string name;
    unsigned static_shared;
    unsigned max_block;
    enum { never, always, unless_rows_are_whole_warps } fibres;
    std::vector<unsigned> offsets;  // of the arguments
    unsigned argument_bytes = 0;
    bool is_cooperative = false;
    std::shared_ptr<Function> cooperative;  // the same kernel, with that set
    // Nanoseconds for one block of the latest timed launch; negative before the first.
    mutable std::atomic<float> block_cost{-1};
};

// A variable of which each worker thread has a copy, or a global.
struct Symbol {
    enum Kind { builtin, shared, dynamic_shared, global };

    Kind kind;
    ptrdiff_t offset;  // from the thread's anchor; for a global, from the module's base
    size_t nbytes;
    std::string name;
};

class Module : public std::enable_shared_from_this<Module> {
public:
    Module(const void* image, int device);

    std::shared_ptr<Function> function(const std::string& symbol) const;
    VariableEntry variable(const std::string& symbol);
    // Ends the handles and addresses that the module has given out.
    void retire();

    // "file:line" for the instruction before this offset; empty if that is not known.
    std::string source_of(uint32_t site) const;

    const int device;
    const ModuleEntry* entry = nullptr;
    void (*enter_thread)(Index) = nullptr;  // sets threadIdx; null in a module with no hooks
    bool is_checked = false;
    unsigned warp_size = 32;
    uintptr_t base = 0;
    size_t mapped_bytes = 0;
    std::vector<Symbol> symbols;  // listed in check mode only
    WordUses uses;

private:
    struct Line {
        uintptr_t offset;
        unsigned file;
        unsigned number;  // 0 where the code has none
    };

    void open(const char* bytes, size_t nbytes);
    void read_record(const std::string& record);
    std::shared_ptr<Function> add_function(const char* fields, bool is_cooperative = false);

    std::unique_ptr<void, int (*)(void*)> library_;
    std::map<std::string, std::shared_ptr<Function>> functions_;
    std::vector<std::string> files_;
    std::vector<Line> lines_;
    std::mutex variables_mutex_;
    std::vector<uintptr_t> variables_;
};

}  // namespace usmrt
