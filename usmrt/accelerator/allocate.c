/* Queue.malloc_* for a request seen before, when the pool has a block; and Allocation.release. */
#include "native.h"

enum { SHARED, DEVICE, HOST }; /* KINDS in block.py */

static bool is_plain_shape(PyObject *shape) {
    if (!PyTuple_CheckExact(shape))
        return PyLong_CheckExact(shape);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(shape); i++)
        if (!PyLong_CheckExact(PyTuple_GET_ITEM(shape, i)))
            return false;
    return true;
}

static PyObject *find_layout(PyObject *pool, PyObject *shape, PyObject *dtype) {
    PyObject *layouts = is_plain_shape(shape) ? PyDict_GetItem(GET(pool, Pool, layouts), shape) : NULL;
    for (Py_ssize_t i = 0; layouts && i < PyList_GET_SIZE(layouts); i++)
        if (GET(PyList_GET_ITEM(layouts, i), Layout, dtype_argument) == dtype)
            return PyList_GET_ITEM(layouts, i);
    return NULL;
}

static bool has_queued_work(PyObject *block) {
    PyObject *accesses = GET(block, Block, accesses);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(accesses); i++) {
        PyObject *access = PyTuple_GET_ITEM(accesses, i);
        if (NUMBER(access, Access, number) > NUMBER(GET(access, Access, lane), Lane, completed))
            return true;
    }
    return false;
}

static void set_state(PyObject *block, long state) {
    Py_SETREF(GET(block, Block, state), PyLong_FromLong(state)); /* small, so it cannot fail */
}

/* Heap.collect. False as soon as a block has to wait for something. */
static bool recycle_dropped(PyObject *dropped, PyObject *everything) {
    while (PyObject_Size(dropped) > 0) {
        PyObject *block = PySequence_GetItem(dropped, 0);
        if (!block)
            return false;
        PyObject *size_class = GET(GET(block, Block, slab), Slab, size_class);
        bool is_free = size_class != Py_None && GET(block, Block, exposures) == Py_None &&
                       !has_queued_work(block) && !has_queued_work(everything) &&
                       PyList_Append(GET(size_class, SizeClass, unused), block) == 0;
        if (is_free) {
            Py_XDECREF(PyObject_CallMethodNoArgs(dropped, known.name_popleft));
            Py_SETREF(GET(block, Block, accesses), PyTuple_New(0));
            SET(block, Block, owner, Py_None);
            set_state(block, UNUSED);
        }
        Py_DECREF(block);
        if (!is_free)
            return false;
    }
    return true;
}

static PyObject *new_array(PyObject *context, PyObject *layout) {
    PyObject *allocation = new_instance(known.Allocation);
    PyObject *region = new_instance(known.Region);
    PyObject *array = allocation && region ? new_instance(known.Array) : NULL;
    if (allocation) {
        SET(allocation, Allocation, block, Py_None);
        SET(allocation, Allocation, context, context);
        SET(allocation, Allocation, held, Py_None);
    }
    if (array) {
        SET(region, Region, allocation, allocation);
        SET(region, Region, shape, GET(layout, Layout, shape));
        SET(region, Region, strides, Py_None);
        SET(region, Region, dtype, GET(layout, Layout, dtype));
        SET(region, Region, nbytes, GET(layout, Layout, nbytes));
        SET(array, Array, _region, region);
    }
    Py_XDECREF(allocation);
    Py_XDECREF(region);
    return array;
}

/* Heap.allocate. The array is made first, since making objects can run finalisers. */
static bool give_block(PyObject *array, PyObject *layout, PyObject *scheduler) {
    PyObject *unused = GET(GET(layout, Layout, size_class), SizeClass, unused);
    Py_ssize_t count = PyList_GET_SIZE(unused);
    if (!count)
        return false;
    PyObject *region = GET(array, Array, _region), *block = PyList_GET_ITEM(unused, count - 1);
    Py_SET_SIZE(unused, count - 1); /* the list's reference goes to the allocation */
    Py_SETREF(GET(GET(region, Region, allocation), Allocation, block), block);
    SET(region, Region, address, GET(block, Block, address));
    SET(block, Block, nbytes, GET(layout, Layout, nbytes));
    set_state(block, LIVE);
    PyObject *placement = GET(block, Block, placement);
    if (placement == Py_None || GET(placement, Placement, is_fresh) == Py_True)
        return true;
    PyObject *residency = GET(scheduler, Scheduler, residency);
    PyObject *result = PyObject_CallMethodOneArg(residency, known.name_admit, block);
    Py_XDECREF(result);
    return result != NULL;
}

static PyObject *allocate(PyObject *queue, int kind, PyObject *const *args, Py_ssize_t count,
                          PyObject *names) {
    bool names_dtype = names && PyTuple_GET_SIZE(names) == 1 &&
                       PyTuple_GET_ITEM(names, 0) == known.name_dtype;
    PyObject *pools = GET(queue, Queue, _pools), *scheduler = GET(queue, Queue, _scheduler);
    if (!pools || (names ? !names_dtype || count != 1 : count != 2) ||
        GET(scheduler, Scheduler, check) != Py_False)
        return DECLINED;
    PyObject *pool = PyTuple_GET_ITEM(pools, kind), *lock = GET(scheduler, Scheduler, lock);
    PyObject *everything = GET(GET(scheduler, Scheduler, history), History, everything);
    if (lock_acquire(lock) < 0)
        return NULL;
    PyObject *layout = Py_XNewRef(find_layout(pool, args[0], args[1])), *array = DECLINED;
    if (layout && queue_is_live(queue, scheduler) &&
        recycle_dropped(GET(pool, Pool, dropped), everything))
        array = new_array(GET(queue, Queue, _context), layout);
    if (array && !give_block(array, layout, scheduler))
        Py_CLEAR(array);
    lock_release(lock);
    Py_XDECREF(layout);
    return array;
}

PyObject *twin_malloc_shared(PyObject *queue, PyObject *const *args, Py_ssize_t count,
                             PyObject *names) {
    return allocate(queue, SHARED, args, count, names);
}

PyObject *twin_malloc_device(PyObject *queue, PyObject *const *args, Py_ssize_t count,
                             PyObject *names) {
    return allocate(queue, DEVICE, args, count, names);
}

PyObject *twin_malloc_host(PyObject *queue, PyObject *const *args, Py_ssize_t count,
                           PyObject *names) {
    return allocate(queue, HOST, args, count, names);
}

PyObject *twin_release(PyObject *allocation, PyObject *const *Py_UNUSED(args), Py_ssize_t count,
                       PyObject *names) {
    PyObject *block = GET(allocation, Allocation, block);
    if (count || names)
        return DECLINED;
    if (!block || block == Py_None)
        Py_RETURN_NONE;
    GET(allocation, Allocation, block) = Py_NewRef(Py_None);
    set_state(block, DROPPED);
    PyObject *dropped = GET(GET(block, Block, slab), Slab, dropped);
    PyObject *result = PyObject_CallMethodOneArg(dropped, known.name_append, block);
    Py_DECREF(block);
    return result;
}
