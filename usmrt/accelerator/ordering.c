/* History.conflicts, Scheduler._choose and History.record, for a launch that needs no event. */
#include "launch.h"

#define MAX_NEEDS 16

typedef struct {
    PyObject *lane;
    uint64_t number;
    bool is_overwritten; /* the launch writes bytes that this lane still uses */
} Need;

typedef struct {
    PyObject *own_lane; /* an in-order queue's, which needs no looking at */
    bool is_too_hard;
    int count;
    Need each[MAX_NEEDS];
} Needs;

static Need *find(Needs *needs, PyObject *lane) {
    for (int i = 0; i < needs->count; i++)
        if (needs->each[i].lane == lane)
            return &needs->each[i];
    return NULL;
}

static void require(Needs *needs, PyObject *lane, uint64_t number, bool is_overwritten) {
    if (PyList_GET_SIZE(GET(lane, Lane, failures)))
        needs->is_too_hard = true; /* the launch must inherit them */
    if (number <= NUMBER(lane, Lane, completed))
        return;
    Need *need = find(needs, lane);
    if (!need && needs->count == MAX_NEEDS) {
        needs->is_too_hard = true;
    } else if (!need) {
        needs->each[needs->count++] = (Need){lane, number, is_overwritten};
    } else {
        need->number = number > need->number ? number : need->number;
        need->is_overwritten |= is_overwritten;
    }
}

static void find_conflicts(Needs *needs, PyObject *block, const Use *use) {
    PyObject *accesses = GET(block, Block, accesses);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(accesses); i++) {
        PyObject *access = PyTuple_GET_ITEM(accesses, i);
        PyObject *lane = GET(access, Access, lane);
        if (lane != needs->own_lane && (use->mode || NUMBER(access, Access, mode)) &&
            NUMBER(access, Access, start) < use->end && use->start < NUMBER(access, Access, end))
            require(needs, lane, NUMBER(access, Access, number), use->mode != READ);
    }
}

static void find_needs(Needs *needs, const Launch *launch) {
    if (launch->is_indirect) {
        PyObject *lanes = GET(GET(launch->scheduler, Scheduler, history), History, lanes);
        for (Py_ssize_t i = 0; i < PyList_GET_SIZE(lanes); i++) {
            PyObject *lane = PyList_GET_ITEM(lanes, i);
            if (lane != needs->own_lane)
                require(needs, lane, NUMBER(lane, Lane, touched), true);
        }
        return;
    }
    for (int i = 0; i < launch->use_count; i++) {
        find_conflicts(needs, launch->uses[i].block, &launch->uses[i]);
        find_conflicts(needs, launch->everything, &launch->uses[i]);
    }
}

static PyObject *spread(Launch *launch, Needs *needs) {
    PyObject *own = GET(launch->scheduler, Scheduler, lanes);
    PyObject *group = GET(launch->scheduler, Scheduler, compute_lanes);
    PyObject *overwritten = NULL;
    for (Py_ssize_t i = 0; needs->count && i < PyList_GET_SIZE(own); i++) {
        PyObject *lane = PyList_GET_ITEM(own, i);
        Need *need = find(needs, lane);
        if (need && !launch->is_any_order && need->number == NUMBER(lane, Lane, submitted))
            return lane;
        if (need && need->is_overwritten && !overwritten)
            overwritten = lane;
    }
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(group); i++) {
        PyObject *lane = PyList_GET_ITEM(group, i);
        if (GET(lane, Lane, is_held) == Py_True)
            return NULL;
        if (NUMBER(lane, Lane, completed) == NUMBER(lane, Lane, submitted))
            return lane;
    }
    if (PyList_GET_SIZE(group) < known.compute_lanes)
        return NULL;
    if (overwritten)
        return overwritten;
    launch->takes_turn = true;
    uint64_t turn = NUMBER(launch->scheduler, Scheduler, turn) + 1;
    return PyList_GET_ITEM(group, turn % PyList_GET_SIZE(group));
}

static bool is_after(PyObject *lane, const Need *need) {
    if (need->lane == lane)
        return true;
    PyObject *waited = PyDict_GetItem(GET(lane, Lane, waited), need->lane);
    return waited && need->number <= as_number(waited);
}

/* Whether an any-order launch has anything at all to follow. */
static bool may_have_initialisers(const Launch *launch) {
    for (int i = 0; i < launch->use_count; i++) {
        PyObject *accesses = GET(launch->uses[i].block, Block, accesses);
        for (Py_ssize_t j = 0; j < PyTuple_GET_SIZE(accesses); j++) {
            PyObject *access = PyTuple_GET_ITEM(accesses, j), *lane = GET(access, Access, lane);
            if (NUMBER(access, Access, mode) & INITIALISE &&
                NUMBER(access, Access, number) > NUMBER(lane, Lane, completed))
                return true;
        }
    }
    return launch->is_indirect;
}

PyObject *choose_lane(Launch *launch) {
    PyObject *fence = GET(launch->scheduler, Scheduler, fence);
    PyObject *lane = GET(launch->scheduler, Scheduler, main);
    Needs needs;
    needs.own_lane = lane;
    needs.is_too_hard = launch->is_any_order ? may_have_initialisers(launch)
                                             : lane != Py_None && PyDict_GET_SIZE(fence);
    needs.count = 0;
    find_needs(&needs, launch);
    if (launch->is_any_order) {
        lane = spread(launch, &needs);
        needs.count = 0;
    } else if (lane == Py_None) {
        lane = spread(launch, &needs);
        PyObject *other, *number;
        for (Py_ssize_t at = 0; PyDict_Next(fence, &at, &other, &number);)
            require(&needs, other, as_number(number), false);
    }
    if (!lane || needs.is_too_hard || GET(lane, Lane, is_held) == Py_True)
        return NULL;
    for (int i = 0; i < needs.count; i++)
        if (!is_after(lane, &needs.each[i]))
            return NULL;
    return lane;
}

static PyObject *same_access(const Use *use, PyObject *lane) {
    PyObject *accesses = GET(use->block, Block, accesses);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(accesses); i++) {
        PyObject *access = PyTuple_GET_ITEM(accesses, i);
        if (GET(access, Access, lane) == lane && NUMBER(access, Access, start) == use->start &&
            NUMBER(access, Access, end) == use->end && NUMBER(access, Access, mode) == use->mode)
            return access;
    }
    return NULL;
}

int record_uses(const Launch *launch, PyObject *lane, PyObject *number) {
    if (launch->use_count)
        SET(lane, Lane, touched, number);
    for (int i = 0; i < launch->use_count; i++) {
        const Use *use = &launch->uses[i];
        PyObject *access = same_access(use, lane);
        if (access) {
            SET(access, Access, number, number);
            continue;
        }
        PyObject *result = PyObject_CallFunction(known.add_access, "OOOkkk", use->block, lane,
                                                 number, use->start, use->end, use->mode);
        if (!result)
            return -1;
        Py_DECREF(result);
    }
    return 0;
}
