cimport cython

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutex_t:
        pass


@cython.final
cdef class Section:
    cdef pthread_mutex_t _mutex
    cdef void* _holder
    cdef bint _calls_python
    cdef list _garbage

    cpdef enter(self)
    cpdef leave(self)
    cpdef void unlock(self) noexcept
    cpdef void relock(self) noexcept
    cpdef pause(self)
    cpdef resume(self)
    cpdef void begin_turn(self) noexcept
    cpdef void end_turn(self) noexcept
    cpdef discard(self, value)
    cpdef bint is_held(self) noexcept


cpdef shield()
cpdef hold_signals()
cpdef release_signals()
cdef void* release_gil() noexcept
cdef void take_gil(void* state) noexcept
