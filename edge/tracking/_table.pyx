"""Builds a TrackTable."""

from noctule.edge.tracks import TrackTable

from libc.math cimport NAN
from libc.string cimport memset

from noctule.firmware_bridge._arrays cimport new_doubles, new_ids


cdef object new_table(Columns* columns, int rows):
    """The caller must `put` every row."""
    return TrackTable(
        new_ids(&columns.ids, rows),
        new_doubles(&columns.states, rows, 6),
        new_doubles(&columns.covariances, rows, 6, 6),
        new_doubles(&columns.measured_m, rows, 3),
        new_doubles(&columns.coasting_s, rows),
    )


cdef void put(Columns* columns, int row, int64_t track_id, int axes, const Estimate* motion, double coasting_s,
              const double* measured_m) noexcept nogil:
    """A track on two axes lies at height zero. `measured_m` may be NULL."""
    cdef double* state = columns.states + 6 * row
    cdef double* covariance = columns.covariances + 36 * row
    cdef int places[6]
    cdef int i, j, n = 2 * axes
    columns.ids[row], columns.coasting_s[row] = track_id, coasting_s
    memset(state, 0, 6 * sizeof(double))
    memset(covariance, 0, 36 * sizeof(double))
    for i in range(n):
        places[i] = i if i < axes else i - axes + 3
    for i in range(n):
        state[places[i]] = motion.x[i]
        for j in range(i + 1):
            covariance[6 * places[i] + places[j]] = covariance[6 * places[j] + places[i]] = motion.P[i * n + j]
    for i in range(3):
        columns.measured_m[3 * row + i] = NAN if measured_m == NULL else measured_m[i]
