from libc.stdint cimport int64_t

cdef enum:
    RADAR, TAG, RECEIVER  # as in SensorKind


cdef class LocalTrack:
    # What grouping reads of every track comes first, to share the processor's cache lines.
    cdef list group
    cdef object group_reports, group_tag  # of the group that it is first in: a bit for each report, and the tag
    cdef int64_t group_id
    cdef int64_t system_id  # 0 while it has none
    cdef int64_t serial  # in order of birth
    cdef int64_t source
    cdef Py_ssize_t first_pair, pair_count  # of those in which it was the western one
    cdef int kind
    cdef bint orphaned, hidden
    cdef object name, local_id, path_tests
    # From the latest report.
    cdef Py_ssize_t report, row
    cdef double coasting_s, existence, bias_m2
    cdef double variance_m2  # along a horizontal axis, on average
    cdef double speed2  # the squared horizontal speed, less what its noise adds
    cdef double reach_m  # beyond which it gates with nothing
    cdef double west_m  # of that reach
    cdef double state[6]
    cdef double covariance[36]
    cdef double measured_m[3]
    # From its past.
    cdef double ghost_s, corroborated_s

    cdef void read(self, const double* state, const double* covariance, const double* measured_m) noexcept
    cdef bint coasts(self) noexcept
