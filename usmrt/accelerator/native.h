/* The C twins of Queue's hottest methods.
 *
 * They own no data: they read and write the Python classes' __slots__, at offsets found once
 * by configure(). Anything unusual, and every error, is left to the Python method, which is
 * the definition. */
#ifndef USMRT_NATIVE_H
#define USMRT_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>

#define CLASSES(X) X(Allocation) X(Array) X(Event) X(Kernel) X(Region)

#define SLOTS(X)                                                                               \
    X(Access, lane) X(Access, number) X(Access, start) X(Access, end) X(Access, mode)          \
    X(Allocation, block) X(Allocation, context) X(Allocation, held)                            \
    X(Array, _region)                                                                          \
    X(Block, slab) X(Block, address) X(Block, nbytes) X(Block, state) X(Block, accesses)       \
    X(Block, placement) X(Block, exposures) X(Block, owner)                                    \
    X(Event, _timeline) X(Event, _lane) X(Event, _number) X(Event, _stamps)                    \
    X(History, lanes) X(History, everything)                                                   \
    X(Kernel, _context) X(Kernel, _plans)                                                      \
    X(Lane, stream) X(Lane, submitted) X(Lane, touched) X(Lane, completed) X(Lane, newest)     \
    X(Lane, is_held) X(Lane, waited) X(Lane, failures)                                         \
    X(Layout, dtype_argument) X(Layout, shape) X(Layout, dtype) X(Layout, nbytes)              \
    X(Layout, size_class)                                                                      \
    X(Placement, readable_on) X(Placement, writable_on) X(Placement, is_fresh)                 \
    X(Plan, table) X(Plan, accepted) X(Plan, implicit_uses) X(Plan, default_block)             \
    X(Pool, layouts) X(Pool, dropped)                                                          \
    X(Queue, _context) X(Queue, _scheduler) X(Queue, _target) X(Queue, _pools)                 \
    X(Queue, _native)                                                                          \
    X(Region, allocation) X(Region, address) X(Region, shape) X(Region, strides)               \
    X(Region, dtype) X(Region, nbytes)                                                         \
    X(Scheduler, timeline) X(Scheduler, history) X(Scheduler, residency) X(Scheduler, stats)   \
    X(Scheduler, lock) X(Scheduler, device) X(Scheduler, position) X(Scheduler, check)         \
    X(Scheduler, main) X(Scheduler, lanes) X(Scheduler, compute_lanes) X(Scheduler, turn)      \
    X(Scheduler, fence) X(Scheduler, refusal)                                                  \
    X(SizeClass, unused)                                                                       \
    X(Slab, size_class) X(Slab, dropped) X(Slab, reviewed_modes) X(Slab, home)                 \
    X(Stats, launches)                                                                         \
    X(Timeline, adapter) X(Timeline, refusal)

#define NAMES(X) X(admit) X(append) X(before_kernel) X(mark) X(popleft) \
    X(any_order) X(depends_on) X(dtype) X(indirect) X(shared)

typedef struct {
#define X(cls) PyTypeObject *cls;
    CLASSES(X)
#undef X
#define X(cls, slot) Py_ssize_t cls##_##slot;
    SLOTS(X)
#undef X
#define X(name) PyObject *name_##name;
    NAMES(X)
#undef X
    PyObject *add_access;
    Py_ssize_t compute_lanes; /* how many an out-of-order queue opens */
} Known;

extern Known known;

/* The values in block.py. */
enum { UNUSED, LIVE, DROPPED };
enum { READ, WRITE, INITIALISE = 4 };

/* Of an int that is not negative. A launch reads dozens, so small ones are read in line. */
static inline uint64_t as_number(PyObject *number) {
#if PY_VERSION_HEX >= 0x030C0000
    if (PyUnstable_Long_IsCompact((PyLongObject *)number))
        return (uint64_t)PyUnstable_Long_CompactValue((PyLongObject *)number);
#else
    if (Py_SIZE(number) <= 1)
        return Py_SIZE(number) ? ((PyLongObject *)number)->ob_digit[0] : 0;
#endif
    return PyLong_AsUnsignedLong(number);
}

#define GET(object, cls, slot) (*(PyObject **)((char *)(object) + known.cls##_##slot))
#define NUMBER(object, cls, slot) as_number(GET(object, cls, slot))
#define SET(object, cls, slot, value) Py_XSETREF(GET(object, cls, slot), Py_NewRef(value))

/* A twin gives this, with no error set and nothing changed, to leave the call to Python. */
#define DECLINED NULL

typedef PyObject *Twin(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names);
Twin twin_launch, twin_parallel_for;
Twin twin_malloc_shared, twin_malloc_device, twin_malloc_host, twin_release;

extern PyTypeObject LockType;
int lock_acquire(PyObject *lock);
void lock_release(PyObject *lock);

/* Whether the queue is open and not capturing. */
static inline bool queue_is_live(PyObject *queue, PyObject *scheduler) {
    return GET(queue, Queue, _target) == scheduler &&
           GET(scheduler, Scheduler, refusal) == Py_None &&
           GET(GET(scheduler, Scheduler, timeline), Timeline, refusal) == Py_None;
}

static inline PyObject *new_instance(PyTypeObject *type) { return type->tp_alloc(type, 0); }

#endif
