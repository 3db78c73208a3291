/* Finds the Python classes' slots, and pairs each twin with its Python method. */
#include "native.h"
#include <structmember.h>

Known known;

#define TWINS(X) \
    X(launch) X(parallel_for) X(malloc_shared) X(malloc_device) X(malloc_host) X(release)

static PyObject *call_python(PyObject *method, PyObject *self, PyObject *const *args,
                             Py_ssize_t count, PyObject *names) {
    PyObject *bound = PyMethod_New(method, self);
    PyObject *result = bound ? PyObject_Vectorcall(bound, args, count, names) : NULL;
    Py_XDECREF(bound);
    return result;
}

#define X(name)                                                                            \
    static PyObject *python_##name;                                                        \
    static PyObject *method_##name(PyObject *self, PyObject *const *args, Py_ssize_t count, \
                                   PyObject *names) {                                      \
        PyObject *result = twin_##name(self, args, count, names);                          \
        if (result != DECLINED || PyErr_Occurred())                                        \
            return result;                                                                 \
        return call_python(python_##name, self, args, count, names);                       \
    }
TWINS(X)
#undef X

static struct {
    PyMethodDef definition;
    PyObject **python;
    PyObject *documentation;
} twins[] = {
#define X(name)                                                                               \
    {{#name, (PyCFunction)(void (*)(void))method_##name, METH_FASTCALL | METH_KEYWORDS, NULL}, \
     &python_##name, NULL},
    TWINS(X)
#undef X
};

static PyTypeObject *class_named(PyObject *classes, const char *name) {
    PyObject *cls = PyDict_GetItemString(classes, name);
    if (cls && PyType_Check(cls))
        return (PyTypeObject *)cls;
    PyErr_Format(PyExc_ImportError, "usmrt._native needs the class %s: rebuild it", name);
    return NULL;
}

static Py_ssize_t slot_offset(PyObject *classes, const char *class_name, const char *slot) {
    PyTypeObject *cls = class_named(classes, class_name);
    PyObject *member = cls ? PyObject_GetAttrString((PyObject *)cls, slot) : NULL;
    Py_ssize_t offset = -1;
    if (member && Py_IS_TYPE(member, &PyMemberDescr_Type))
        offset = ((PyMemberDescrObject *)member)->d_member->offset;
    else if (member)
        PyErr_Format(PyExc_ImportError, "%s.%s is not a slot", class_name, slot);
    Py_XDECREF(member);
    return offset;
}

static PyObject *configure(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *classes, *add_access;
    if (!PyArg_ParseTuple(args, "O!On", &PyDict_Type, &classes, &add_access, &known.compute_lanes))
        return NULL;
    Py_XSETREF(known.add_access, Py_NewRef(add_access));
#define X(cls)                                      \
    if (!(known.cls = class_named(classes, #cls)))  \
        return NULL;                                \
    Py_INCREF(known.cls);
    CLASSES(X)
#undef X
#define X(cls, slot)                                                  \
    if ((known.cls##_##slot = slot_offset(classes, #cls, #slot)) < 0) \
        return NULL;
    SLOTS(X)
#undef X
#define X(name)                                                    \
    if (!(known.name_##name = PyUnicode_InternFromString(#name)))  \
        return NULL;
    NAMES(X)
#undef X
    Py_RETURN_NONE;
}

static PyObject *twin(PyObject *Py_UNUSED(module), PyObject *args) {
    PyTypeObject *cls;
    const char *name;
    PyObject *python, *documentation;
    if (!PyArg_ParseTuple(args, "O!sOU", &PyType_Type, &cls, &name, &python, &documentation))
        return NULL;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(twins); i++) {
        if (strcmp(twins[i].definition.ml_name, name) == 0) {
            Py_XSETREF(*twins[i].python, Py_NewRef(python));
            Py_XSETREF(twins[i].documentation, Py_NewRef(documentation));
            twins[i].definition.ml_doc = PyUnicode_AsUTF8(documentation);
            return PyDescr_NewMethod(cls, &twins[i].definition);
        }
    }
    return PyErr_Format(PyExc_ImportError, "usmrt._native has no twin of %s: rebuild it", name);
}

static PyMethodDef functions[] = {
    {"configure", configure, METH_VARARGS, "configure(classes, add_access, compute_lanes)"},
    {"twin", twin, METH_VARARGS, "twin(cls, name, python_method, documentation)"},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "usmrt._native", .m_size = -1, .m_methods = functions,
};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &LockType) < 0)
        Py_CLEAR(module);
    return module;
}
