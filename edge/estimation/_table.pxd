from libc.stdint cimport int64_t

from noctule.edge.estimation._motion cimport Estimate


cdef struct Columns:
    int64_t* ids
    double* states
    double* covariances
    double* measured_m
    double* coasting_s


cdef object new_table(Columns* columns, int rows)
cdef void put(Columns* columns, int row, int64_t track_id, int axes, const Estimate* motion, double coasting_s,
              const double* measured_m) noexcept nogil
