/* Queue.launch and Queue.parallel_for, and Scheduler.submit beneath them. */
#include "launch.h"

typedef int Activate(uintptr_t argument);
typedef int LaunchKernel(void *function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                         unsigned shared, void *stream, void **arguments, void **extra);

static bool read_count(PyObject *object, uint64_t *count) {
    int overflows;
    long number = PyLong_CheckExact(object) ? PyLong_AsLongAndOverflow(object, &overflows) : -1;
    *count = (uint64_t)number;
    return number >= 0;
}

static bool read_extents(PyObject *object, uint64_t extents[3]) {
    extents[1] = extents[2] = 1;
    if (!PyTuple_CheckExact(object))
        return read_count(object, &extents[0]);
    Py_ssize_t count = PyTuple_GET_SIZE(object);
    for (Py_ssize_t i = 0; i < count && count <= 3; i++)
        if (!read_count(PyTuple_GET_ITEM(object, i), &extents[i]))
            return false;
    return 1 <= count && count <= 3;
}

static bool read_keywords(Launch *launch, PyObject *names, PyObject *const *values) {
    for (Py_ssize_t i = 0; names && i < PyTuple_GET_SIZE(names); i++) {
        PyObject *name = PyTuple_GET_ITEM(names, i), *value = values[i];
        bool is_plain = false;
        if (name == known.name_shared)
            is_plain = read_count(value, &launch->shared);
        else if (name == known.name_indirect)
            is_plain = (launch->is_indirect = value == Py_True) || value == Py_None;
        else if (name == known.name_any_order)
            is_plain = (launch->is_any_order = value == Py_True) || value == Py_False;
        else if (name == known.name_depends_on)
            is_plain = (PyTuple_CheckExact(value) || PyList_CheckExact(value)) && !Py_SIZE(value);
        if (!is_plain)
            return false;
    }
    return true;
}

static bool shape_fits(const Launch *launch) {
    const PlanTable *table = launch->table;
    for (int axis = 0; axis < 3; axis++) {
        uint64_t blocks = launch->grid[axis], threads = launch->block[axis];
        if (!threads || threads > table->max_block[axis] || !blocks ||
            blocks > table->max_grid[axis] || blocks * threads > table->max_grid_threads)
            return false;
    }
    return launch->block[0] * launch->block[1] * launch->block[2] <= table->max_block_size &&
           launch->shared <= table->max_shared;
}

static bool find_plan(Launch *launch, PyObject *kernel) {
    if (!Py_IS_TYPE(kernel, known.Kernel) || GET(kernel, Kernel, _context) != launch->context)
        return false;
    uint64_t position = NUMBER(launch->scheduler, Scheduler, position);
    PyObject *plan = PyList_GET_ITEM(GET(kernel, Kernel, _plans), position);
    if (plan == Py_None || GET(plan, Plan, table) == Py_None)
        return false;
    launch->plan = Py_NewRef(plan);
    launch->table = (const PlanTable *)PyBytes_AS_STRING(GET(plan, Plan, table));
    launch->is_indirect |= launch->table->is_indirect;
    return true;
}

static bool is_resident(const Launch *launch, PyObject *lane) {
    PyObject *device = GET(launch->scheduler, Scheduler, device);
    for (int i = 0; i < launch->use_count; i++) {
        PyObject *placement = GET(launch->uses[i].block, Block, placement);
        if (placement == Py_None)
            continue;
        PyObject *place = launch->uses[i].mode ? GET(placement, Placement, writable_on)
                                               : GET(placement, Placement, readable_on);
        if (place != lane && place != device)
            return false;
    }
    return true;
}

static int discard(PyObject *result) {
    Py_XDECREF(result);
    return result ? 0 : -1;
}

/* Python decides what is prefetched. */
static int make_resident(const Launch *launch, PyObject *lane) {
    PyObject *uses = PyTuple_New(launch->use_count);
    for (int i = 0; uses && i < launch->use_count; i++) {
        const Use *use = &launch->uses[i];
        PyObject *item = Py_BuildValue("Okkk", use->block, use->start, use->end, use->mode);
        if (item)
            PyTuple_SET_ITEM(uses, i, item);
        else
            Py_CLEAR(uses);
    }
    if (!uses)
        return -1;
    PyObject *residency = GET(launch->scheduler, Scheduler, residency);
    int status = discard(
        PyObject_CallMethodObjArgs(residency, known.name_before_kernel, lane, uses, NULL));
    Py_DECREF(uses);
    return status;
}

static int call_driver(Launch *launch, PyObject *native, PyObject *lane) {
    LaunchKernel *launch_kernel = (LaunchKernel *)as_number(PyTuple_GET_ITEM(native, 0));
    Activate *activate = (Activate *)as_number(PyTuple_GET_ITEM(native, 1));
    uintptr_t device = as_number(PyTuple_GET_ITEM(native, 2));
    void *stream = (void *)NUMBER(lane, Lane, stream);
    const uint64_t *grid = launch->grid, *block = launch->block;
    int status;
    Py_BEGIN_ALLOW_THREADS /* the driver blocks when its queue is full */
    status = activate(device);
    if (status == 0)
        status = launch_kernel((void *)launch->table->function, grid[0], grid[1], grid[2], block[0],
                               block[1], block[2], launch->shared, stream, launch->pointers, NULL);
    Py_END_ALLOW_THREADS
    if (status == 0)
        return 0;
    PyObject *adapter = GET(GET(launch->scheduler, Scheduler, timeline), Timeline, adapter);
    PyObject *error = PyObject_CallMethod(adapter, "launch_error", "i", status);
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return -1;
}

static int increment(PyObject **slot) {
    PyObject *next = PyLong_FromUnsignedLong(as_number(*slot) + 1);
    if (next)
        Py_SETREF(*slot, next);
    return next ? 0 : -1;
}

/* Even a failed command has a number: its prefetches may have been queued. */
static int number_command(const Launch *launch, PyObject *lane, bool has_failed) {
    PyObject *type = NULL, *value = NULL, *traceback = NULL;
    if (has_failed)
        PyErr_Fetch(&type, &value, &traceback);
    int status = increment(&GET(lane, Lane, submitted));
    if (status == 0)
        status = record_uses(launch, lane, GET(lane, Lane, submitted));
    if (has_failed)
        PyErr_Restore(type, value, traceback);
    return has_failed ? -1 : status;
}

static bool is_kept_by_its_owner(PyObject *event) { return event != Py_None && Py_REFCNT(event) > 1; }

/* The lane's last event serves again if nobody else has it. */
static PyObject *new_event(const Launch *launch, PyObject *lane) {
    PyObject *event = GET(lane, Lane, newest);
    if (event == Py_None || is_kept_by_its_owner(event)) {
        if (!(event = new_instance(known.Event)))
            return NULL;
        SET(event, Event, _timeline, GET(launch->scheduler, Scheduler, timeline));
        SET(event, Event, _lane, lane);
        Py_SETREF(GET(lane, Lane, newest), event);
    }
    SET(event, Event, _number, GET(lane, Lane, submitted));
    SET(event, Event, _stamps, Py_None);
    return Py_NewRef(event);
}

static PyObject *submit(Launch *launch, PyObject *native) {
    PyObject *lane = choose_lane(launch);
    if (!lane)
        return DECLINED;
    if (launch->takes_turn && increment(&GET(launch->scheduler, Scheduler, turn)) < 0)
        return NULL;
    if (is_kept_by_its_owner(GET(lane, Lane, newest)) &&
        discard(PyObject_CallMethodNoArgs(lane, known.name_mark)) < 0)
        return NULL;
    bool has_failed = (!is_resident(launch, lane) && make_resident(launch, lane) < 0) ||
                      call_driver(launch, native, lane) < 0;
    if (number_command(launch, lane, has_failed) < 0 ||
        increment(&GET(GET(launch->scheduler, Scheduler, stats), Stats, launches)) < 0)
        return NULL;
    if (launch->is_any_order && GET(launch->scheduler, Scheduler, main) != Py_None &&
        PyDict_SetItem(GET(launch->scheduler, Scheduler, fence), lane, GET(lane, Lane, submitted)))
        return NULL;
    return new_event(launch, lane);
}

static bool read_launch_shape(Launch *launch, PyObject *const *args) {
    return read_extents(args[1], launch->grid) && read_extents(args[2], launch->block);
}

static bool read_thread_count(Launch *launch, PyObject *const *args) {
    uint64_t threads, block = NUMBER(launch->plan, Plan, default_block);
    if (!block || launch->shared || !read_count(args[1], &threads))
        return false;
    launch->grid[0] = (threads + block - 1) / block;
    launch->block[0] = block;
    launch->grid[1] = launch->grid[2] = launch->block[1] = launch->block[2] = 1;
    return true;
}

static inline PyObject *run(PyObject *queue, PyObject *const *args, Py_ssize_t count,
                            PyObject *names, Py_ssize_t first_argument,
                            bool read_shape(Launch *, PyObject *const *)) {
    PyObject *native = GET(queue, Queue, _native);
    if (!native || native == Py_None || count < first_argument)
        return DECLINED;
    Launch launch; /* not zeroed: it is large */
    launch.context = GET(queue, Queue, _context);
    launch.scheduler = GET(queue, Queue, _scheduler);
    launch.everything = GET(GET(launch.scheduler, Scheduler, history), History, everything);
    launch.plan = NULL;
    launch.shared = launch.use_count = 0;
    launch.is_indirect = launch.is_any_order = launch.takes_turn = false;

    PyObject *lock = GET(launch.scheduler, Scheduler, lock), *event = DECLINED;
    if (lock_acquire(lock) < 0)
        return NULL;
    if (queue_is_live(queue, launch.scheduler) && read_keywords(&launch, names, args + count) &&
        find_plan(&launch, args[0]) && read_shape(&launch, args) && shape_fits(&launch) &&
        bind_arguments(&launch, args + first_argument, count - first_argument))
        event = submit(&launch, native);
    lock_release(lock);

    for (int i = 0; i < launch.use_count; i++)
        Py_DECREF(launch.uses[i].block);
    Py_XDECREF(launch.plan);
    return event;
}

PyObject *twin_launch(PyObject *queue, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    return run(queue, args, count, names, 3, read_launch_shape);
}

PyObject *twin_parallel_for(PyObject *queue, PyObject *const *args, Py_ssize_t count,
                            PyObject *names) {
    return run(queue, args, count, names, 2, read_thread_count);
}
