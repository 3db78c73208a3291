// What the parts of the shim share.
#pragma once

#include <stdint.h>

struct PyObject;

// The few CPython functions that the shim calls. They are looked up at run time, because the
// interpreter may be the host program itself or a library that the shim loads.
struct PythonApi {
    int (*is_initialized)();
    int (*ensure_gil)();
    void (*release_gil)(int);
    void* (*save_thread)();
    void (*restore_thread)(void*);
    void* (*own_thread_state)();
    void* (*running_thread_state)();
    PyObject* (*import_module)(const char*);
    PyObject* (*call_method)(PyObject*, const char*, const char*, ...);
    void* (*as_address)(PyObject*);
    void (*drop)(PyObject*);
    void (*print_error)(int);
    void (*fetch_error)(PyObject**, PyObject**, PyObject**);
    void (*restore_error)(PyObject*, PyObject*, PyObject*);
    void (*interrupt)();
};

extern PythonApi python;

// False too while there is no interpreter.
bool holds_gil();

// Lets other threads run Python for a scope, if this one was.
class WithoutGil {
public:
    WithoutGil() : state_(holds_gil() ? python.save_thread() : nullptr) {}
    ~WithoutGil() noexcept(false) {  // at shutdown, Python ends a daemon thread by unwinding it
        if (state_) python.restore_thread(state_);
    }
    WithoutGil(const WithoutGil&) = delete;
    WithoutGil& operator=(const WithoutGil&) = delete;

private:
    void* state_;
};

// python.cpp. Runs one entry point, starting the adapter first if need be.
int call_python(const void* tables, int index, const uint64_t* words, bool is_cleanup);

// imports.cpp. A replacer gives the function to use for an imported name, or null to leave it.
using Replacer = void* (*)(const char* name);
void redirect_imports(const char* library_prefix, Replacer replacement_for);

// onemkl.cpp
void keep_onemkl_from_spinning();

// opencl.cpp
void share_handles_with_dpctl(void* tables);
void stand_in_for_dpctls_opencl();

// locks.cpp
void make_sycl_locks_release_gil();
