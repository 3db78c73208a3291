// Loading code objects, which are ELF shared objects.
#include <elf.h>
#include <sys/mman.h>

#include <map>
#include <string>

#include "../isa/code.h"
#include "../isa/dispatch.h"
#include "../system/address_space.h"
#include "hsa.h"

namespace {

// From LLVM's "User Guide for AMDGPU Backend".
constexpr u32 MACHINE_MASK = 0xff, MACHINE_GFX90A = 0x3f;
constexpr u32 RELOCATION_ABSOLUTE = 3, RELOCATION_RELATIVE = 13;

struct Symbol {
    u64 address, size;
    bool is_kernel;
};

struct Executable {
    std::map<std::string, Symbol> symbols;
    std::map<std::string, u64> externals;
    std::vector<u64> images;
};

Executable& executable(hsa_executable_t handle) { return *(Executable*)handle.handle; }

struct ElfFile {
    const char* bytes;

    const Elf64_Ehdr& header() const { return *(const Elf64_Ehdr*)bytes; }
    std::span<const Elf64_Phdr> segments() const {
        return {(const Elf64_Phdr*)(bytes + header().e_phoff), header().e_phnum};
    }
    std::span<const Elf64_Shdr> sections() const {
        return {(const Elf64_Shdr*)(bytes + header().e_shoff), header().e_shnum};
    }
    template <class Entry> std::span<const Entry> entries(const Elf64_Shdr& section) const {
        return {(const Entry*)(bytes + section.sh_offset), section.sh_size / sizeof(Entry)};
    }
    std::string name(const Elf64_Shdr& table, const Elf64_Sym& symbol) const {
        return bytes + sections()[table.sh_link].sh_offset + symbol.st_name;
    }
};

void export_symbols(Executable& into, ElfFile file, const Elf64_Shdr& table, u64 base) {
    for (const Elf64_Sym& symbol : file.entries<Elf64_Sym>(table)) {
        if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT) continue;
        std::string name = file.name(table, symbol);
        into.symbols[name] = {base + symbol.st_value, symbol.st_size, name.ends_with(".kd")};
    }
}

hsa_status_t relocate(Executable& into, ElfFile file, const Elf64_Shdr& section, u64 base) {
    const Elf64_Shdr& table = file.sections()[section.sh_link];
    for (const Elf64_Rela& relocation : file.entries<Elf64_Rela>(section)) {
        u32 type = ELF64_R_TYPE(relocation.r_info);
        if (type != RELOCATION_ABSOLUTE && type != RELOCATION_RELATIVE)
            not_modelled("a type of relocation");
        const Elf64_Sym& symbol = file.entries<Elf64_Sym>(table)[ELF64_R_SYM(relocation.r_info)];
        bool is_own = type == RELOCATION_RELATIVE || symbol.st_shndx != SHN_UNDEF;
        u64 target = is_own ? base + symbol.st_value : into.externals[file.name(table, symbol)];
        if (!target) return HSA_STATUS_ERROR_VARIABLE_UNDEFINED;
        answer<u64>((void*)(base + relocation.r_offset), target + relocation.r_addend);
    }
    return OK;
}

u64 map_image(ElfFile file, Agent gpu) {
    u64 size = 0, text_end = 0;
    for (const Elf64_Phdr& segment : file.segments()) {
        if (segment.p_type != PT_LOAD) continue;
        size = std::max(size, round_up(segment.p_vaddr + segment.p_memsz, PAGE));
        if (segment.p_flags & PF_X) text_end = segment.p_vaddr + segment.p_memsz;
    }
    u8* image = address_space::map_anonymous(size, PROT_READ | PROT_WRITE);
    for (const Elf64_Phdr& segment : file.segments())
        if (segment.p_type == PT_LOAD)
            memcpy(image + segment.p_vaddr, file.bytes + segment.p_offset, segment.p_filesz);
    auto guard = address_space::lock();
    address_space::add({
        .kind = Range::CODE,
        .address = (u64)image,
        .size = size,
        .memory = image,
        .owner = gpu,
        .is_coarse_grained = true,
        .keeps = address_space::unmap_later(image, size),
        .code = std::make_shared<Code>((u64)image, text_end),
    });
    return (u64)image;
}

}  // namespace

hsa_status_t hsa_code_object_reader_create_from_memory(const void* bytes, size_t size,
                                                       hsa_code_object_reader_t* reader) {
    reader->handle = (u64) new std::string((const char*)bytes, size);
    return OK;
}

hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t reader) {
    delete (std::string*)reader.handle;
    return OK;
}

hsa_status_t hsa_executable_create_alt(hsa_profile_t, hsa_default_float_rounding_mode_t,
                                       const char*, hsa_executable_t* handle) {
    handle->handle = (u64) new Executable;
    return OK;
}

hsa_status_t hsa_executable_destroy(hsa_executable_t handle) {
    auto guard = address_space::lock();
    for (u64 image : executable(handle).images) address_space::remove(*address_space::find(image));
    delete &executable(handle);
    return OK;
}

hsa_status_t hsa_executable_agent_global_variable_define(hsa_executable_t handle, hsa_agent_t,
                                                         const char* name, void* address) {
    executable(handle).externals[name] = (u64)address;
    return OK;
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t handle, hsa_agent_t gpu,
                                                   hsa_code_object_reader_t reader, const char*,
                                                   hsa_loaded_code_object_t*) {
    ElfFile file{((std::string*)reader.handle)->data()};
    if (memcmp(file.bytes, ELFMAG, SELFMAG) || file.header().e_machine != EM_AMDGPU)
        return HSA_STATUS_ERROR_INVALID_CODE_OBJECT;
    if ((file.header().e_flags & MACHINE_MASK) != MACHINE_GFX90A)
        return HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS;
    Executable& into = executable(handle);
    u64 base = into.images.emplace_back(map_image(file, gpu.handle));
    for (const Elf64_Shdr& section : file.sections()) {
        if (section.sh_type == SHT_DYNSYM) export_symbols(into, file, section, base);
        if (section.sh_type == SHT_RELA)
            if (hsa_status_t status = relocate(into, file, section, base)) return status;
    }
    return OK;
}

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t handle, const char* name,
                                               const hsa_agent_t*,
                                               hsa_executable_symbol_t* symbol) {
    auto found = executable(handle).symbols.find(name);
    if (found == executable(handle).symbols.end()) return HSA_STATUS_ERROR_INVALID_SYMBOL_NAME;
    symbol->handle = (u64)&found->second;
    return OK;
}

hsa_status_t hsa_executable_iterate_symbols(hsa_executable_t handle,
                                            hsa_status_t (*visit)(hsa_executable_t,
                                                                  hsa_executable_symbol_t, void*),
                                            void* data) {
    for (auto& [name, symbol] : executable(handle).symbols)
        if (hsa_status_t status = visit(handle, {(u64)&symbol}, data)) return status;
    return OK;
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t handle,
                                            hsa_executable_symbol_info_t attribute, void* result) {
    const Symbol& symbol = *(Symbol*)handle.handle;
    switch (attribute) {
        case HSA_EXECUTABLE_SYMBOL_INFO_TYPE:
            return answer<u32>(
                result, symbol.is_kernel ? HSA_SYMBOL_KIND_KERNEL : HSA_SYMBOL_KIND_VARIABLE);
        case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE: return answer<u32>(result, symbol.size);
        case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_IS_CONST: return answer<bool>(result, false);
        case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS:
        case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT: return answer<u64>(result, symbol.address);
        case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK:
            return answer<bool>(result, ((KernelDescriptor*)symbol.address)->has_dynamic_stack());
        default: return BAD_ARGUMENT;
    }
}
