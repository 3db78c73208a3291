cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_type_lock
from libc.string cimport memcpy

ctypedef Py_ssize_t word

cpdef bytearray new_bytes(word nbytes)
cpdef put_real(bytearray data, word at, word size, double value)
cpdef void copy_memory(word destination, word source, word nbytes) noexcept
cpdef void zero_memory(word address, word nbytes) noexcept
cpdef tuple exchanged_tensor(table, value)


# These cost less than a call, so they are compiled into their callers. Python cannot import them.
cdef inline word small(value) noexcept:
    cdef int overflows = 1
    cdef word number = 0
    if type(value) is int:
        number = PyLong_AsLongLongAndOverflow(value, &overflows)
    return -0x7FFFFFFFFFFFFFFFLL if overflows or number < -0x7FFFFFFFFFFFFFFFLL else number


cdef inline void put_integer(bytearray data, word at, word size, word value) noexcept:
    cdef char* to = PyByteArray_AS_STRING(data) + at
    if size == 8:  # a constant size is one store
        memcpy(to, &value, 8)
    elif size == 4:
        memcpy(to, &value, 4)
    else:
        memcpy(to, &value, size)


cdef inline word get_word(bytearray data, word at) noexcept:
    cdef word value
    memcpy(&value, PyByteArray_AS_STRING(data) + at, 8)
    return value


cdef inline word address_of_bytes(bytearray data) noexcept:
    return <word>PyByteArray_AS_STRING(data)


cdef inline word address_of(array) noexcept:
    # NumPy's ABI puts the pointer right behind the object's header.
    return (<word*>(<char*><void*>array + sizeof(PyObject)))[0]


cdef inline bint is_contiguous(array) noexcept:
    # The flags are six words further on.
    return (<int*>(<char*><void*>array + sizeof(PyObject) + 6 * sizeof(word)))[0] & 1


@cython.final
cdef class RecursiveLock:
    cdef PyThread_type_lock _lock
    cdef long _holder, _depth

    cpdef acquire(self)
    cpdef void release(self) noexcept


@cython.final
cdef class Caller:
    cdef word _activate, _activate_argument

    cdef int activate(self) noexcept
    cpdef word call(self, word function, word a, word b, word c, word d, word e) noexcept
    cpdef tuple ask(self, word function, word argument, bint result_is_first)
    cpdef word launch(
        self, word function, word kernel, word x, word y, word z,
        word block_x, word block_y, word block_z, word shared, word stream,
        bytearray arguments, tuple offsets,
    ) except? -1
    cpdef word wait(self, word function, word handle, double seconds) noexcept
    cpdef word poll(
        self, word function, word handle, word not_ready, double seconds, double nap
    ) noexcept
