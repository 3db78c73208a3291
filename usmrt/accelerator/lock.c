/* A re-entrant lock that costs two stores when nobody else wants it: the GIL guards its state.
 *
 * A launch gives up the GIL only while it holds this lock, so a waiter that merely tried again
 * would never find it free. It is handed over instead. */
#include "native.h"

#define SIGNAL_CHECK_MICROSECONDS 50000

typedef struct {
    PyObject_HEAD
    unsigned long owner; /* 0 while it is being handed over */
    unsigned long depth;
    unsigned long waiters;
    PyThread_type_lock gate; /* opened once for each handover */
} Lock;

static int wait_for_handover(Lock *self) {
    int status = 0;
    PyLockStatus passed = PY_LOCK_FAILURE;
    while (passed != PY_LOCK_ACQUIRED && self->depth && status == 0) {
        self->waiters++;
        Py_BEGIN_ALLOW_THREADS
        passed = PyThread_acquire_lock_timed(self->gate, SIGNAL_CHECK_MICROSECONDS, 1);
        Py_END_ALLOW_THREADS
        self->waiters--;
        if (passed != PY_LOCK_ACQUIRED) /* it may have been handed over since */
            passed = PyThread_acquire_lock_timed(self->gate, 0, 0);
        if (passed != PY_LOCK_ACQUIRED)
            status = PyErr_CheckSignals();
    }
    return status;
}

int lock_acquire(PyObject *lock) {
    Lock *self = (Lock *)lock;
    unsigned long caller = PyThread_get_thread_ident();
    if (self->depth && self->owner == caller) {
        self->depth++;
        return 0;
    }
    if (self->depth && wait_for_handover(self) < 0)
        return -1;
    self->owner = caller;
    self->depth = 1;
    return 0;
}

void lock_release(PyObject *lock) {
    Lock *self = (Lock *)lock;
    if (self->depth == 1 && self->waiters) {
        self->owner = 0;
        PyThread_release_lock(self->gate);
    } else if (self->depth) {
        self->depth--;
    }
}

/* In a forked child the old gate is abandoned: its state there is unknown. */
static PyObject *reset(PyObject *lock, PyObject *Py_UNUSED(ignored)) {
    Lock *self = (Lock *)lock;
    self->owner = self->depth = self->waiters = 0;
    self->gate = PyThread_allocate_lock();
    if (!self->gate)
        return PyErr_NoMemory();
    PyThread_acquire_lock(self->gate, NOWAIT_LOCK);
    Py_RETURN_NONE;
}

static PyObject *create(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(kw)) {
    PyObject *lock = new_instance(type);
    PyObject *result = lock ? reset(lock, NULL) : NULL;
    if (!result)
        Py_CLEAR(lock);
    Py_XDECREF(result);
    return lock;
}

static void destroy(PyObject *lock) {
    if (((Lock *)lock)->gate)
        PyThread_free_lock(((Lock *)lock)->gate);
    Py_TYPE(lock)->tp_free(lock);
}

static PyObject *enter(PyObject *lock, PyObject *Py_UNUSED(ignored)) {
    return lock_acquire(lock) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *leave(PyObject *lock, PyObject *const *Py_UNUSED(args), Py_ssize_t Py_UNUSED(n)) {
    lock_release(lock);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"__enter__", enter, METH_NOARGS, NULL},
    {"__exit__", (PyCFunction)(void (*)(void))leave, METH_FASTCALL, NULL},
    {"_at_fork_reinit", reset, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

PyTypeObject LockType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "usmrt._native.Lock",
    .tp_basicsize = sizeof(Lock),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = destroy,
    .tp_methods = methods,
};
