"""The compiled form of raw.py, which documents it."""

import os

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.pythread cimport (
    PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock, PyThread_get_thread_ident,
    PyThread_release_lock,
)
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove, memset
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, nanosleep, timespec

from .section cimport release_gil, take_gil

cdef extern from "Python.h":
    PyObject* PyTuple_GET_ITEM(object items, Py_ssize_t at)
    int PyFloat_Pack2(double value, char* to, int is_little_endian) except -1
    int PyFloat_Pack4(double value, char* to, int is_little_endian) except -1
    int PyThread_acquire_lock_timed(PyThread_type_lock lock, long long microseconds, int) nogil

cdef extern from "copying.h":
    void copy_on_cores(char* destination, const char* source, size_t nbytes, int cores)
    void forget_helpers()
    int pthread_atfork(void*, void*, void (*in_child)() noexcept)

cdef extern from "<alloca.h>":
    void* alloca(size_t nbytes)

NOT_SMALL = -(2**63) + 1

cdef int cores = len(os.sched_getaffinity(0))
pthread_atfork(NULL, NULL, forget_helpers)

cdef enum:
    LONG_COPY = 65536  # bytes, from which other threads may as well run

# Integers and pointers travel in the same registers, and a callee ignores those it has no use for.
ctypedef int (*Call)(word, word, word, word, word) noexcept
ctypedef int (*Launch)(
    word, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, word, void**, void**
) noexcept
ctypedef int (*Wait)(word, double) noexcept

ctypedef struct Tensor:
    word data
    int32_t device_type, device_index, ndim
    uint8_t code, bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides
    uint64_t byte_offset

ctypedef struct ExchangeTable:
    uint32_t major, minor
    void* older
    void* unused[3]
    int (*describe)(object, Tensor*) except -1
    int (*current_stream)(int, int32_t, word*) except -1


cpdef bytearray new_bytes(word nbytes):
    cdef bytearray data = PyByteArray_FromStringAndSize(NULL, nbytes)
    memset(PyByteArray_AS_STRING(data), 0, nbytes)
    return data


cpdef put_real(bytearray data, word at, word size, double value):
    cdef char* to = PyByteArray_AS_STRING(data) + at
    if size == 8:
        memcpy(to, &value, 8)
    elif size == 4:
        PyFloat_Pack4(value, to, 1)
    else:
        PyFloat_Pack2(value, to, 1)


cpdef void copy_memory(word destination, word source, word nbytes) noexcept:
    if nbytes < LONG_COPY:
        memmove(<void*>destination, <void*>source, nbytes)
        return
    cdef void* state = release_gil()
    copy_on_cores(<char*>destination, <char*>source, nbytes, cores)
    take_gil(state)


cpdef void zero_memory(word address, word nbytes) noexcept:
    memset(<void*>address, 0, nbytes)


cpdef tuple exchanged_tensor(table, value):
    cdef ExchangeTable* api = <ExchangeTable*>PyCapsule_GetPointer(table, "dlpack_exchange_api")
    cdef Tensor tensor
    cdef word count = 1, stream = 0
    cdef int axis
    if api.major != 1 or not api.describe:
        return None
    api.describe(value, &tensor)
    for axis in range(tensor.ndim - 1, -1, -1):
        if tensor.strides and tensor.shape[axis] > 1 and tensor.strides[axis] != count:
            return None
        count *= tensor.shape[axis]
    if tensor.lanes != 1:
        return None
    if tensor.device_type != 1:  # the CPU has no streams
        api.current_stream(tensor.device_type, tensor.device_index, &stream)
    return (
        tensor.data + tensor.byte_offset, count, tensor.code * 256 + tensor.bits,
        tensor.device_type, tensor.device_index, stream,
    )


cdef class RecursiveLock:
    def __cinit__(self):
        self._lock = PyThread_allocate_lock()

    def __dealloc__(self):
        PyThread_free_lock(self._lock)

    cpdef acquire(self):
        cdef long thread = PyThread_get_thread_ident()
        cdef bint has_it = self._holder == thread or PyThread_acquire_lock(self._lock, 0)
        while not has_it:
            PyErr_CheckSignals()
            with nogil:
                has_it = PyThread_acquire_lock_timed(self._lock, 50000, 0) == 1
        self._holder = thread
        self._depth += 1

    cpdef void release(self) noexcept:
        self._depth -= 1
        if not self._depth:
            self._holder = 0
            PyThread_release_lock(self._lock)

    def __enter__(self):
        self.acquire()

    def __exit__(self, *exception):
        self.release()


cdef class Caller:
    def __init__(self, activate, activate_argument):
        self._activate, self._activate_argument = activate, activate_argument

    cdef int activate(self) noexcept:
        return (<Call>self._activate)(self._activate_argument, 0, 0, 0, 0)

    cpdef word call(self, word function, word a, word b, word c, word d, word e) noexcept:
        cdef void* state = release_gil()  # a driver blocks when its queue is full
        cdef int status = self.activate() or (<Call>function)(a, b, c, d, e)
        take_gil(state)
        return status

    cpdef tuple ask(self, word function, word argument, bint result_is_first):
        cdef word result = 0, status
        if result_is_first:
            status = self.call(function, <word>&result, argument, 0, 0, 0)
        else:
            status = self.call(function, argument, <word>&result, 0, 0, 0)
        return status, result

    cpdef word launch(
        self, word function, word kernel, word x, word y, word z,
        word block_x, word block_y, word block_z, word shared, word stream,
        bytearray arguments, tuple offsets,
    ) except? -1:
        cdef Py_ssize_t i, count = len(offsets)
        cdef void** pointers = <void**>alloca((count + 1) * sizeof(void*))
        pointers[0] = NULL
        for i in range(count):
            pointers[i] = PyByteArray_AS_STRING(arguments) + small(<object>PyTuple_GET_ITEM(offsets, i))
        cdef void* state = release_gil()
        cdef int status = self.activate() or (<Launch>function)(
            kernel, x, y, z, block_x, block_y, block_z, shared, stream, pointers, NULL
        )
        take_gil(state)
        return status

    cpdef word wait(self, word function, word handle, double seconds) noexcept:
        cdef void* state = release_gil()
        cdef int status = self.activate() or (<Wait>function)(handle, seconds)
        take_gil(state)
        return status

    cpdef word poll(
        self, word function, word handle, word not_ready, double seconds, double nap
    ) noexcept:
        cdef void* state = release_gil()
        cdef double end = now() + seconds
        cdef timespec pause = timespec(0, <long>(nap * 1e9))
        cdef int status = self.activate()
        if not status:
            status = (<Call>function)(handle, 0, 0, 0, 0)
        while status == not_ready and now() < end:
            if nap:
                nanosleep(&pause, NULL)
            status = (<Call>function)(handle, 0, 0, 0, 0)
        take_gil(state)
        return status


cdef inline double now() noexcept:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + time.tv_nsec * 1e-9
