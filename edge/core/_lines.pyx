"""A prediction's tracks as the objects of its line. Making lists of the arrays would outlast the tracking."""

from msgspec import Raw

from libc.math cimport fabs, frexp

from noctule.edge.core._rows cimport Rows, hold_rows
from noctule.edge.core._text cimport NUMBER_BYTES, decimal, end_list, is_plain, power_of_1000, unrounded, word
from noctule.firmware_bridge._arrays cimport as_doubles, doubles

# A forecast is most of a line. It is made in single precision, so its last digits are left out.
cdef enum:
    GROUPS = 3  # of three decimals, for metres and seconds
    DATE_GROUPS = 2  # for a time so large that it has no more
    VARIANCE_DIGITS = 8  # at least
    STEP_BYTES = 16 * NUMBER_BYTES

cdef double DIGITS_PER_BIT = 0.30103


def line_tracks(prediction, track_type):
    cdef Rows rows
    cdef list tracks = []
    held = hold_rows(prediction, &rows)
    if not rows.count:
        return tracks
    cdef const double* existence = NULL
    cdef const double* places = NULL
    cdef const double* state
    if (chances := prediction.tracks.existence) is not None:
        chances = as_doubles(chances)
        existence = doubles(chances, rows.count)
    if prediction.world is not None:
        geodetic = prediction.world.to_geodetic(held[1][:, :3])
        places = doubles(geodetic, rows.count, 3)
    cdef Py_ssize_t row
    cdef bytearray text = bytearray(STEP_BYTES * (rows.steps + 1))
    cdef char* start = text
    cdef double t = prediction.t
    names, sensors = prediction.names, prediction.sensors
    for row in range(rows.count):
        state, path = rows.states + 6 * row, Raw(start[: _write_forecast(start, &rows, row, t) - start])
        lat, lon, alt = (None, None, None) if places == NULL else _vector(places + 3 * row)
        tracks.append(
            track_type(
                rows.ids[row], names.get(rows.ids[row]), _vector(state), _vector(state + 3),
                _covariance(rows.covariances + 36 * row), rows.coasting_s[row], lat, lon, alt, path,
                sensors[row] if sensors else (), 1.0 if existence == NULL else existence[row],
            )
        )
    return tracks


cdef char* _write_forecast(char* at, const Rows* rows, Py_ssize_t row, double t) noexcept:
    cdef Py_ssize_t step, index, axis
    at = word(at, "[")
    for step in range(rows.steps):
        index = row * rows.steps + step
        at = _number(word(at, '{"t":'), t + (step + 1) * rows.step_s[row], GROUPS if fabs(t) < 1e6 else DATE_GROUPS)
        at = word(at, '"position":[')
        for axis in range(3):
            at = _number(at, rows.paths[3 * index + axis], GROUPS)
        at = _write_covariance(word(end_list(at), '"covariance":['), rows.regions + 9 * index)
        at = word(end_list(at) - 1, "},")
    return end_list(at) - 1


cdef char* _write_covariance(char* at, const double* matrix) noexcept:
    """Each term is as fine as the variances of its two axes, so that correlations keep their precision too."""
    cdef int exponents[3]
    cdef int i, j, decimals
    for i in range(3):
        frexp(matrix[4 * i], exponents + i)
    for i in range(3):
        at = word(at, "[")
        for j in range(3):
            decimals = VARIANCE_DIGITS - <int> ((exponents[i] + exponents[j]) * DIGITS_PER_BIT / 2)
            at = _number(at, matrix[3 * min(i, j) + max(i, j)], max((decimals + 2) // 3, 1))
        at = end_list(at)
    return at


cdef inline char* _number(char* at, double value, int groups) noexcept:
    """Without trailing zeros."""
    if not is_plain(value, groups):
        return unrounded(at, value)
    if fabs(value) * power_of_1000(groups) < 0.5:
        return word(at, "0.0,")
    cdef char* last = decimal(at, value, groups) - 2
    while last[0] == b"0" and (last - 1)[0] != b".":
        last -= 1
    return word(last + 1, ",")


cdef inline tuple _vector(const double* values):
    return values[0], values[1], values[2]


cdef inline tuple _covariance(const double* values):
    """The position's part of a state's covariance. It is symmetric, so its upper half serves twice."""
    cdef object xy = values[1], xz = values[2], yz = values[8]
    return (values[0], xy, xz), (xy, values[7], yz), (xz, yz, values[14])
