// Points a loaded library's imports at other functions, in this process only.
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shim.h"

namespace {

const ElfW(Phdr)* find_segment(const dl_phdr_info& library, unsigned type) {
    for (int index = 0; index < library.dlpi_phnum; ++index) {
        if (library.dlpi_phdr[index].p_type == type) return &library.dlpi_phdr[index];
    }
    return nullptr;
}

uintptr_t dynamic_entry(const dl_phdr_info& library, long tag) {
    const ElfW(Phdr)* segment = find_segment(library, PT_DYNAMIC);
    auto* entry = reinterpret_cast<const ElfW(Dyn)*>(library.dlpi_addr + segment->p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

// glibc has already relocated these addresses; other C libraries have not.
template <typename Item>
const Item* dynamic_table(const dl_phdr_info& library, long tag) {
    const uintptr_t address = dynamic_entry(library, tag);
    const uintptr_t base = address < library.dlpi_addr ? library.dlpi_addr : 0;
    return reinterpret_cast<const Item*>(base + address);
}

void store(const dl_phdr_info& library, uintptr_t slot, void* function) {
    const uintptr_t page_size = sysconf(_SC_PAGESIZE);
    const uintptr_t page = slot & -page_size;
    bool is_sealed = false;  // made read-only after relocation
    if (const ElfW(Phdr)* sealed = find_segment(library, PT_GNU_RELRO)) {
        const uintptr_t start = library.dlpi_addr + sealed->p_vaddr;
        is_sealed = (start & -page_size) <= page && page < ((start + sealed->p_memsz) & -page_size);
    }
    if (is_sealed && mprotect((void*)page, page_size, PROT_READ | PROT_WRITE) != 0) return;
    __atomic_store_n(reinterpret_cast<void**>(slot), function, __ATOMIC_RELEASE);
    if (is_sealed) mprotect((void*)page, page_size, PROT_READ);
}

void redirect(const dl_phdr_info& library, long table_tag, long size_tag, Replacer replacement_for) {
    const auto* symbols = dynamic_table<ElfW(Sym)>(library, DT_SYMTAB);
    const auto* names = dynamic_table<char>(library, DT_STRTAB);
    const auto* relocations = dynamic_table<ElfW(Rela)>(library, table_tag);
    const size_t count = dynamic_entry(library, size_tag) / sizeof(ElfW(Rela));
    for (size_t index = 0; index < count; ++index) {
        const ElfW(Rela)& relocation = relocations[index];
        const size_t symbol = ELF64_R_SYM(relocation.r_info);
        if (!symbol || relocation.r_addend) continue;
        if (void* function = replacement_for(names + symbols[symbol].st_name)) {
            store(library, library.dlpi_addr + relocation.r_offset, function);
        }
    }
}

struct Request {
    const char* prefix;
    Replacer replacement_for;
};

int visit(dl_phdr_info* library, size_t, void* data) {
    const auto& request = *static_cast<const Request*>(data);
    const char* slash = strrchr(library->dlpi_name, '/');
    const char* name = slash ? slash + 1 : library->dlpi_name;
    if (strncmp(name, request.prefix, strlen(request.prefix)) == 0) {
        redirect(*library, DT_JMPREL, DT_PLTRELSZ, request.replacement_for);
        redirect(*library, DT_RELA, DT_RELASZ, request.replacement_for);
    }
    return 0;
}

}  // namespace

void redirect_imports(const char* library_prefix, Replacer replacement_for) {
    Request request{library_prefix, replacement_for};
    dl_iterate_phdr(visit, &request);
}
