"""The compiled form of section.py, which documents it."""

import _signal
import os
import threading

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport PyThread_get_thread_ident

from ..errors import DeviceError

cdef extern from "Python.h":
    int PyGC_Disable()
    int PyGC_Enable()
    void* PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState* state)
    ctypedef struct PyThreadState

cdef extern from "<pthread.h>" nogil:
    int pthread_mutex_init(pthread_mutex_t* mutex, void* attributes)
    int pthread_mutex_trylock(pthread_mutex_t* mutex)
    int pthread_mutex_lock(pthread_mutex_t* mutex)
    int pthread_mutex_unlock(pthread_mutex_t* mutex)

cdef extern from "section.h":
    enum: NSIG, MOST_VISITS
    ctypedef struct Visit:
        void* section
        int turns
        bint is_paused
        bint is_shielded
    ctypedef struct Visits:
        int depth
        Visit* stack
    Visits this_thread
    void divert_signal(int number)
    void restore_signals()

REENTERED = "usmrt was called from inside one of its own commands, by a handler or an adapter"

cdef long main_thread = threading.main_thread().ident
cdef int signal_holds = 0
cdef object interruption = None  # what a handler raised as a section was being shielded
cdef int collector_pauses = 0
cdef bint collector_was_enabled = False
cdef object get_handler = _signal.getsignal


cdef class Section:
    def __init__(self, calls_python):
        self._calls_python = calls_python
        pthread_mutex_init(&self._mutex, NULL)

    cpdef enter(self):
        cdef Visits* visits = &this_thread
        cdef int i
        for i in range(visits.depth):
            if visits.stack[i].section == <void*>self and not visits.stack[i].is_paused:
                raise DeviceError(REENTERED)
        if visits.depth == MOST_VISITS:
            raise DeviceError(f"handlers and finalisers nest more than {MOST_VISITS} waits")
        if self._calls_python:
            hold_signals()
        visits.stack[visits.depth] = Visit(<void*>self, 0, False, self._calls_python)
        visits.depth += 1
        pause_collector()
        self.relock()

    cpdef leave(self):
        cdef Visits* visits = &this_thread
        garbage, self._garbage = self._garbage, None
        self.unlock()
        visits.depth -= 1
        cdef bint is_shielded = visits.stack[visits.depth].is_shielded
        resume_collector()
        garbage = None
        if is_shielded:
            release_signals()

    cpdef void unlock(self) noexcept:
        self._holder = NULL
        pthread_mutex_unlock(&self._mutex)

    cpdef void relock(self) noexcept:
        cdef void* state
        if pthread_mutex_trylock(&self._mutex):
            state = release_gil()
            pthread_mutex_lock(&self._mutex)
            take_gil(state)
        self._holder = &this_thread

    cpdef pause(self):
        cdef Visit* visit = current_visit()
        self.unlock()
        if not visit.turns:
            visit.is_paused = True
            resume_collector()

    cpdef resume(self):
        cdef Visit* visit = current_visit()
        try:
            if visit.is_shielded:
                visit.is_shielded = False
                try:
                    release_signals()
                    PyErr_CheckSignals()
                finally:
                    shield_visit(visit)
            else:
                PyErr_CheckSignals()
        finally:
            if visit.is_paused:
                pause_collector()
                visit.is_paused = False
            self.relock()

    cpdef void begin_turn(self) noexcept:
        current_visit().turns += 1

    cpdef void end_turn(self) noexcept:
        current_visit().turns -= 1

    cpdef discard(self, value):
        if self._garbage is None:
            self._garbage = []
        self._garbage.append(value)

    cpdef bint is_held(self) noexcept:
        return self._holder == <void*>&this_thread

    def reset_after_fork(self):
        pthread_mutex_init(&self._mutex, NULL)

    def __enter__(self):
        self.enter()

    def __exit__(self, *exception):
        self.leave()


cpdef shield():
    if this_thread.depth and not current_visit().is_shielded:
        shield_visit(current_visit())


cpdef hold_signals():
    if divert_signals():
        try:
            PyErr_CheckSignals()  # those that came before
        except BaseException:
            release_signals()
            raise


cpdef release_signals():
    global signal_holds, interruption
    if PyThread_get_thread_ident() != main_thread:
        return
    signal_holds -= 1
    if not signal_holds:
        restore_signals()
        error, interruption = interruption, None
        if error is not None:
            raise error


cdef shield_visit(Visit* visit):
    global interruption
    visit.is_shielded = True
    if divert_signals():
        try:
            PyErr_CheckSignals()
        except BaseException as error:
            interruption = error


cdef bint divert_signals() except -1:
    """Whether this call did it. Only the main thread runs handlers."""
    global signal_holds
    cdef int number
    if PyThread_get_thread_ident() != main_thread:
        return False
    signal_holds += 1
    if signal_holds == 1:
        for number in range(1, NSIG):
            if callable(get_handler(number)):
                divert_signal(number)
    return signal_holds == 1


cdef inline Visit* current_visit() noexcept:
    return &this_thread.stack[this_thread.depth - 1]


cdef inline void pause_collector() noexcept:
    global collector_pauses, collector_was_enabled
    if not collector_pauses:
        collector_was_enabled = PyGC_Disable()
    collector_pauses += 1


cdef inline void resume_collector() noexcept:
    global collector_pauses
    collector_pauses -= 1
    if not collector_pauses and collector_was_enabled:
        PyGC_Enable()


cdef inline bint holds_collector() noexcept:
    cdef Visits* visits = &this_thread
    return visits.depth and not visits.stack[visits.depth - 1].is_paused


cdef void* release_gil() noexcept:
    """The collector has one switch for all threads, and those that run meanwhile need it."""
    if holds_collector():
        resume_collector()
    return PyEval_SaveThread()


cdef void take_gil(void* state) noexcept:
    PyEval_RestoreThread(<PyThreadState*>state)
    if holds_collector():
        pause_collector()


def _after_fork():
    """The other threads are gone, and will never leave their sections."""
    global main_thread, signal_holds, collector_pauses
    if PyThread_get_thread_ident() != main_thread:
        main_thread, signal_holds = PyThread_get_thread_ident(), 0
        restore_signals()
    if collector_pauses and not this_thread.depth:
        collector_pauses = 1
        resume_collector()


os.register_at_fork(after_in_child=_after_fork)
