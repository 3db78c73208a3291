/* The common cases of arguments.py: contiguous arrays, None, and plain or NumPy scalars. */
#include "launch.h"
#include <math.h>

static bool is_listed(PyObject *list, PyObject *item) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(list); i++)
        if (PyList_GET_ITEM(list, i) == item)
            return true;
    return false;
}

static bool add_use(Launch *launch, PyObject *block, uint64_t start, uint64_t end, uint64_t mode) {
    PyObject *slab = GET(block, Block, slab);
    PyObject *home = GET(slab, Slab, home);
    if (home != Py_None && home != GET(launch->scheduler, Scheduler, device))
        return false;
    if ((mode && mode & NUMBER(slab, Slab, reviewed_modes)) || launch->use_count == MAX_USES)
        return false;
    launch->uses[launch->use_count++] = (Use){Py_NewRef(block), start, end, mode};
    return true;
}

static bool bind_pointer(Launch *launch, const ParamTable *param, PyObject *accepted,
                         PyObject *argument, Value *value) {
    value->u64 = 0;
    if (argument == Py_None)
        return true;
    if (!Py_IS_TYPE(argument, known.Array))
        return false;
    PyObject *region = GET(argument, Array, _region);
    if (!region || !Py_IS_TYPE(region, known.Region))
        return false;
    PyObject *allocation = GET(region, Region, allocation);
    PyObject *block = GET(allocation, Allocation, block);
    if (block == Py_None || GET(allocation, Allocation, context) != launch->context ||
        GET(region, Region, strides) != Py_None || !is_listed(accepted, GET(region, Region, dtype)))
        return false;
    uint64_t nbytes = NUMBER(region, Region, nbytes);
    value->u64 = NUMBER(region, Region, address);
    if (!nbytes || value->u64 & (param->pointee_alignment - 1))
        return false;
    return add_use(launch, block, value->u64, value->u64 + nbytes, param->mode);
}

static bool bind_integer(const ParamTable *param, PyObject *argument, Value *value) {
    if (!PyLong_CheckExact(argument) && !PyBool_Check(argument))
        return false;
    int overflows;
    int64_t number = PyLong_AsLongAndOverflow(argument, &overflows);
    bool is_signed = param->conversion == SIGNED;
    int bits = param->conversion == BOOL ? 1 : 8 * (int)param->size - is_signed;
    int64_t high = bits >= 63 ? INT64_MAX : (INT64_C(1) << bits) - 1;
    if (overflows || number > high || number < (is_signed ? -high - 1 : 0))
        return false;
    switch (param->size) {
    case 1: value->u8 = (uint8_t)number; return true;
    case 2: value->u16 = (uint16_t)number; return true;
    case 4: value->u32 = (uint32_t)number; return true;
    default: value->u64 = (uint64_t)number; return param->size == 8;
    }
}

static bool bind_float(const ParamTable *param, PyObject *argument, Value *value) {
    int overflows = 0;
    if (PyFloat_Check(argument))
        value->f64 = PyFloat_AS_DOUBLE(argument);
    else if (PyLong_CheckExact(argument))
        value->f64 = (double)PyLong_AsLongAndOverflow(argument, &overflows);
    else
        return false;
    if (param->size == 4) {
        float narrowed = (float)value->f64;
        overflows |= isinf(narrowed) && !isinf(value->f64);
        value->f32 = narrowed;
    }
    return !overflows;
}

/* A NumPy scalar of the parameter's own type is its bytes. */
static bool bind_numpy_scalar(const ParamTable *param, PyObject *argument, Value *value) {
    Py_buffer bytes;
    if (PyObject_GetBuffer(argument, &bytes, PyBUF_SIMPLE) < 0) {
        PyErr_Clear();
        return false;
    }
    bool fits = (uint64_t)bytes.len == param->size && param->size <= sizeof *value;
    if (fits)
        memcpy(value, bytes.buf, param->size);
    PyBuffer_Release(&bytes);
    return fits;
}

static bool bind(Launch *launch, Py_ssize_t index, PyObject *argument) {
    const ParamTable *param = &launch->table->params[index];
    PyObject *accepted = PyTuple_GET_ITEM(GET(launch->plan, Plan, accepted), index);
    Value *value = launch->pointers[index] = &launch->values[index];
    if (param->conversion == OTHER)
        return false;
    if (param->conversion == POINTER)
        return bind_pointer(launch, param, accepted, argument, value);
    if (is_listed(accepted, (PyObject *)Py_TYPE(argument)))
        return bind_numpy_scalar(param, argument, value);
    if (param->conversion == FLOAT)
        return bind_float(param, argument, value);
    return bind_integer(param, argument, value);
}

bool bind_arguments(Launch *launch, PyObject *const *args, Py_ssize_t count) {
    if ((uint64_t)count != launch->table->param_count || count > MAX_PARAMS)
        return false;
    for (Py_ssize_t i = 0; i < count; i++)
        if (!bind(launch, i, args[i]))
            return false;
    if (launch->is_indirect) {
        uint64_t end = NUMBER(launch->everything, Block, nbytes);
        if (!add_use(launch, launch->everything, 0, end, launch->table->write_mode))
            return false;
    }
    PyObject *implicit = GET(launch->plan, Plan, implicit_uses);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(implicit); i++) {
        PyObject **use = &PyTuple_GET_ITEM(PyTuple_GET_ITEM(implicit, i), 0);
        if (!add_use(launch, use[0], as_number(use[1]), as_number(use[2]),
                     as_number(use[3])))
            return false;
    }
    return true;
}
