from libc.stdint cimport int64_t

from noctule.edge.tracking._motion cimport Estimate


cdef class TableWriter:
    cdef int64_t[::1] ids
    cdef double[:, ::1] states
    cdef double[:, :, ::1] covariances
    cdef double[:, ::1] measured_m
    cdef double[::1] coasting_s
    cdef tuple arrays, filled
    cdef int filled_rows

    cdef void put(self, int row, int64_t track_id, int axes, const Estimate* motion, double coasting_s) noexcept nogil
    cdef void put_measured(self, int row, const double* position_m) noexcept nogil
    cdef object take(self, int rows)
