cimport cython
from libc.stdint cimport int64_t


cdef enum Verdict:
    USED, OUT_OF_DISTRIBUTION, LESS_ACCURATE


@cython.final
cdef class Guard:
    cdef readonly Py_ssize_t features
    cdef readonly bint trusted
    cdef double[::1] low, high
    cdef double fading, lead, lead_variance
    cdef int64_t counts[3]  # by Verdict
    cdef Verdict latest

    cdef bint rows_in_range(self, const float* values, Py_ssize_t rows) noexcept nogil
    cpdef void compare(self, double model_error2, double classical_error2) noexcept nogil
    cpdef bint accept(self, bint in_distribution) noexcept nogil
