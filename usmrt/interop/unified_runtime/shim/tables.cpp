// The dispatch tables that the loader asks for. generated.h lists their slots.
#include <stddef.h>
#include <stdio.h>

#include <type_traits>

#include "generated.h"
#include "interface.h"
#include "shim.h"

#define FIELD(type, field, offset, size)                                            \
    static_assert(offsetof(type, field) == offset && sizeof(type::field) == size, \
                  #type "::" #field " is not where structs.py has it");
#define SIZE(type, size) static_assert(sizeof(type) == size, #type " has another size");
USMRT_LAYOUTS

namespace {

ur_dditable_t tables;

// A struct that is passed by value goes on by its address.
template <typename Argument>
uint64_t word_of(const Argument& argument) {
    if constexpr (std::is_class_v<Argument>) return (uint64_t)&argument;
    else return (uint64_t)argument;
}

template <int index, bool is_cleanup, typename... Arguments>
ur_result_t serve(Arguments... arguments) {
    const uint64_t words[] = {word_of(arguments)...};
    return static_cast<ur_result_t>(call_python(&tables, index, words, is_cleanup));
}

template <typename... Arguments>
ur_result_t refuse(Arguments...) {
    return UR_RESULT_ERROR_UNSUPPORTED_FEATURE;
}

__attribute__((constructor)) void fill_tables() {
#define SERVED(table, field, index, is_cleanup) tables.table.field = serve<index, is_cleanup>;
#define UNSUPPORTED(table, field) tables.table.field = refuse;
    USMRT_SLOTS
    static const auto refuse_handle = tables.Device.pfnGetNativeHandle;
    tables.Device.pfnGetNativeHandle = [](ur_device_handle_t device, ur_native_handle_t* out) {
        keep_onemkl_from_spinning();
        return refuse_handle(device, out);
    };
    share_handles_with_dpctl(&tables);
}

template <typename Table>
ur_result_t hand_over(ur_api_version_t version, const Table& table, Table* destination) {
    if (!destination) return UR_RESULT_ERROR_INVALID_NULL_POINTER;
    if (version != UR_API_VERSION_CURRENT) {
        fprintf(stderr, "usmrt: the loader is Unified Runtime %d.%d, and this adapter is %d.%d\n",
                UR_MAJOR_VERSION(version), UR_MINOR_VERSION(version),
                UR_MAJOR_VERSION(UR_API_VERSION_CURRENT), UR_MINOR_VERSION(UR_API_VERSION_CURRENT));
        return UR_RESULT_ERROR_UNSUPPORTED_VERSION;
    }
    *destination = table;
    return UR_RESULT_SUCCESS;
}

}  // namespace

#define TABLE(name, type)                                                            \
    ur_result_t urGet##name##ProcAddrTable(ur_api_version_t version, type* table) { \
        return hand_over(version, tables.name, table);                               \
    }
USMRT_TABLES
