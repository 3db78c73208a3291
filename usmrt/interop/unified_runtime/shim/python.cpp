// Finds the host's Python or starts one, and passes calls to server.py.
#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <atomic>

#include "generated.h"
#include "interface.h"
#include "shim.h"

PythonApi python;

namespace {

constexpr int interrupted = -1;
constexpr char lacks_function[] = "this version of libpython lacks a function that it needs";

using Dispatch = int (*)(int index, const uint64_t* words);

pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
bool has_tried_to_start;
PyObject* server;
std::atomic<Dispatch> dispatch;
std::atomic<bool> is_bound;
std::atomic<bool> has_been_called;
std::atomic<bool> has_finished;
std::atomic<bool> is_exiting;
std::atomic<int> calls_running;
thread_local bool is_exiting_thread;

struct RunningCall {
    RunningCall() { ++calls_running; }
    ~RunningCall() { --calls_running; }
};

// Python is about to end any other thread that takes the GIL, by unwinding its stack. SYCL's
// workers catch everything, and to catch that aborts the process.
void shut_out_other_threads() {
    constexpr int most_milliseconds = 2000;  // a daemon thread may be in a wait that never ends
    is_exiting_thread = true;
    is_exiting = true;
    for (int waited = 0; calls_running && waited < most_milliseconds; ++waited) usleep(1000);
}

template <typename Pointer>
bool bind(Pointer& pointer, const char* name) {
    pointer = reinterpret_cast<Pointer>(dlsym(RTLD_DEFAULT, name));
    return pointer != nullptr;
}

bool bind_python() {
    is_bound = bind(python.is_initialized, "Py_IsInitialized") &&
               bind(python.ensure_gil, "PyGILState_Ensure") &&
               bind(python.release_gil, "PyGILState_Release") &&
               bind(python.save_thread, "PyEval_SaveThread") &&
               bind(python.restore_thread, "PyEval_RestoreThread") &&
               bind(python.own_thread_state, "PyGILState_GetThisThreadState") &&
               (bind(python.running_thread_state, "PyThreadState_GetUnchecked") ||
                bind(python.running_thread_state, "_PyThreadState_UncheckedGet")) &&
               bind(python.import_module, "PyImport_ImportModule") &&
               bind(python.call_method, "PyObject_CallMethod") &&
               bind(python.as_address, "PyLong_AsVoidPtr") &&
               bind(python.drop, "Py_DecRef") &&
               bind(python.print_error, "PyErr_PrintEx") &&
               bind(python.fetch_error, "PyErr_Fetch") &&
               bind(python.restore_error, "PyErr_Restore") &&
               bind(python.interrupt, "PyErr_SetInterrupt");
    return is_bound;
}

__attribute__((constructor)) void look_for_the_hosts_python() { bind_python(); }

bool fail(const char* reason) {
    fprintf(stderr, "usmrt: the Unified Runtime adapter cannot start: %s\n", reason);
    return false;
}

bool load_python() {
    if (is_bound || bind_python()) return true;
    if (!*USMRT_LIBPYTHON) return fail(USMRT_PYTHON " has no shared libpython");
    // The loader opens an adapter with RTLD_LOCAL, which would hide a linked libpython from
    // extension modules such as NumPy's.
    if (!dlopen(USMRT_LIBPYTHON, RTLD_NOW | RTLD_GLOBAL)) return fail(dlerror());
    return bind_python() || fail(lacks_function);
}

bool embed_python() {
    wchar_t* (*decode)(const char*, size_t*);
    void (*set_program_name)(const wchar_t*);
    void (*initialize)(int handle_signals);
    int* utf8_mode;
    if (!bind(decode, "Py_DecodeLocale") || !bind(utf8_mode, "Py_UTF8Mode") ||
        !bind(set_program_name, "Py_SetProgramName") || !bind(initialize, "Py_InitializeEx")) {
        return fail(lacks_function);
    }
    char* hosts_locale = strdup(setlocale(LC_CTYPE, nullptr));
    *utf8_mode = 1;
    set_program_name(decode(USMRT_PYTHON, nullptr));  // by which Python finds its environment
    initialize(0);
    setlocale(LC_CTYPE, hosts_locale);
    free(hosts_locale);
    python.save_thread();
    return true;
}

void finish() {
    int gil = python.ensure_gil();
    PyObject* result = python.call_method(server, "finish", nullptr);
    if (!result) python.print_error(0);
    python.drop(result);
    python.release_gil(gil);
    has_finished = true;
}

// A Python program may run in another environment than usmrt's.
PyObject* import_server() {
    PyObject* builtins = python.import_module("builtins");
    if (!builtins) return nullptr;
    PyObject* result = python.call_method(builtins, "eval", "s{}", USMRT_FIND_PACKAGE);
    python.drop(builtins);
    python.drop(result);
    return result ? python.import_module("usmrt.interop.unified_runtime.server") : nullptr;
}

void start(const void* tables) {
    if (!load_python()) return;
    const bool is_embedded = !python.is_initialized();
    if (is_embedded && !embed_python()) return;
    int gil = python.ensure_gil();
    server = import_server();
    PyObject* address = nullptr;
    if (server) {
        address = python.call_method(server, "start", "KsiK", (unsigned long long)tables,
                                     USMRT_DESCRIPTION, int(is_embedded),
                                     (unsigned long long)shut_out_other_threads);
    }
    if (address) {
        dispatch = reinterpret_cast<Dispatch>(python.as_address(address));
        python.drop(address);
        // Registered after the drivers were loaded, so it runs before their destructors.
        if (is_embedded && dispatch) atexit(finish);
    } else {
        fail("Python raised this");
        python.print_error(0);
    }
    python.release_gil(gil);
}

Dispatch start_once(const void* tables) {
    // Before the GIL is first let go, while no other Python thread can be inside SYCL.
    const bool is_first = !has_been_called.exchange(true);
    if (is_first && is_bound && python.is_initialized()) {
        make_sycl_locks_release_gil();
        stand_in_for_dpctls_opencl();
    }
    WithoutGil others_may_run;
    pthread_mutex_lock(&start_lock);
    if (!has_tried_to_start) {
        has_tried_to_start = true;
        start(tables);
    }
    pthread_mutex_unlock(&start_lock);
    return dispatch;
}

}  // namespace

bool holds_gil() {
    if (!is_bound || !python.is_initialized()) return false;
    void* running = python.running_thread_state();
    return running && running == python.own_thread_state();
}

int call_python(const void* tables, int index, const uint64_t* words, bool is_cleanup) {
    Dispatch run = dispatch;
    if (!run && !(run = start_once(tables))) return UR_RESULT_ERROR_UNINITIALIZED;
    // SYCL releases its objects from static destructors, after Python is gone.
    RunningCall counted;
    if (has_finished || (is_exiting && !is_exiting_thread) || !python.is_initialized()) {
        return is_cleanup ? UR_RESULT_SUCCESS : UR_RESULT_ERROR_UNINITIALIZED;
    }
    // A client's destructor may call while one of the client's own exceptions is in flight.
    PyObject *type = nullptr, *value = nullptr, *traceback = nullptr;
    if (holds_gil()) python.fetch_error(&type, &value, &traceback);
    const int result = run(index, words);
    if (type) python.restore_error(type, value, traceback);
    if (result != interrupted) return result;
    python.interrupt();
    return UR_RESULT_ERROR_UNKNOWN;
}
