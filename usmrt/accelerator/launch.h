/* One launch, as it passes from arguments.c through ordering.c to launch.c. */
#ifndef USMRT_LAUNCH_H
#define USMRT_LAUNCH_H

#include "native.h"

#define MAX_PARAMS 48
#define MAX_USES 64

enum { OTHER, POINTER, SIGNED, UNSIGNED, BOOL, FLOAT };

/* Written by Plan._native_table. */
typedef struct {
    uint64_t conversion, size, mode, pointee_alignment;
} ParamTable;

typedef struct {
    uint64_t function, max_block_size, max_block[3], max_grid[3], max_grid_threads, max_shared;
    uint64_t write_mode, is_indirect, param_count;
    ParamTable params[];
} PlanTable;

typedef struct {
    PyObject *block; /* owned */
    uint64_t start, end, mode;
} Use;

typedef union {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    float f32;
    double f64;
} Value;

typedef struct {
    PyObject *context, *scheduler, *everything, *plan;
    const PlanTable *table;
    uint64_t grid[3], block[3], shared;
    bool is_indirect, is_any_order, takes_turn;
    int use_count;
    Use uses[MAX_USES];
    Value values[MAX_PARAMS];
    void *pointers[MAX_PARAMS];
} Launch;

/* False declines the launch. */
bool bind_arguments(Launch *launch, PyObject *const *args, Py_ssize_t count);

/* A lane that is already behind all that the launch depends on, or NULL. Borrowed. */
PyObject *choose_lane(Launch *launch);

int record_uses(const Launch *launch, PyObject *lane, PyObject *number);

#endif
