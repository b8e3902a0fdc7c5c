"""Builds a TrackTable, and splits one into tracks."""

from noctule.edge.core.tracks import Track, TrackTable

from libc.math cimport NAN
from libc.string cimport memcpy, memset

from noctule.firmware_bridge._arrays cimport doubles, new_doubles, new_ids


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


def split_table(table):
    """Copies cost less than views of the table's rows."""
    cdef Py_ssize_t row, count = len(table.ids)
    held = table.states, table.covariances
    cdef const double* states = doubles(held[0], count, 6)
    cdef const double* covariances = doubles(held[1], count, 6, 6)
    cdef double* data
    existence = [1.0] * count if table.existence is None else table.existence.tolist()
    tracks = []
    for row, (track_id, coasting_s) in enumerate(zip(table.ids.tolist(), table.coasting_s.tolist())):
        position, velocity = _vector(states + 6 * row), _vector(states + 6 * row + 3)
        covariance = new_doubles(&data, 6, 6)
        memcpy(data, covariances + 36 * row, 36 * sizeof(double))
        tracks.append(tuple.__new__(Track, (track_id, position, velocity, covariance, coasting_s, existence[row])))
    return tracks


cdef object _vector(const double* values):
    cdef double* data
    vector = new_doubles(&data, 3)
    memcpy(data, values, 3 * sizeof(double))
    return vector
