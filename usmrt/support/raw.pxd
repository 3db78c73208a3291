cimport cython
from cpython.pythread cimport PyThread_type_lock

ctypedef Py_ssize_t word

cpdef word small(value) noexcept
cpdef bytearray new_bytes(word nbytes)
cpdef void put_integer(bytearray data, word at, word size, word value) noexcept
cpdef put_real(bytearray data, word at, word size, double value)
cpdef word get_word(bytearray data, word at) noexcept
cpdef word address_of_bytes(bytearray data) noexcept
cpdef word address_of(array) noexcept
cpdef bint is_contiguous(array) noexcept
cpdef void copy_memory(word destination, word source, word nbytes) noexcept
cpdef void zero_memory(word address, word nbytes) noexcept
cpdef tuple exchanged_tensor(table, value)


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
