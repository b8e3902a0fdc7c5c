"""A prediction's tracks as the objects of its line. Making lists of the arrays would outlast the tracking."""

from noctule.edge.core._rows cimport Rows, hold_rows
from noctule.firmware_bridge._arrays cimport as_doubles, doubles


def line_tracks(prediction, track_type, step_type):
    cdef Rows rows
    cdef list tracks = [], path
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
    cdef Py_ssize_t row, step, at
    cdef double t = prediction.t
    names, sensors = prediction.names, prediction.sensors
    for row in range(rows.count):
        path, state = [], rows.states + 6 * row
        for step in range(rows.steps):
            at = row * rows.steps + step
            path.append(step_type(t + (step + 1) * rows.step_s[row], _vector(rows.paths + 3 * at),
                                  _covariance(rows.regions + 9 * at, 3)))
        lat, lon, alt = (None, None, None) if places == NULL else _vector(places + 3 * row)
        tracks.append(
            track_type(
                rows.ids[row], names.get(rows.ids[row]), _vector(state), _vector(state + 3),
                _covariance(rows.covariances + 36 * row, 6), rows.coasting_s[row], lat, lon, alt, path,
                sensors[row] if sensors else (), 1.0 if existence == NULL else existence[row],
            )
        )
    return tracks


cdef inline tuple _vector(const double* values):
    return values[0], values[1], values[2]


cdef inline tuple _covariance(const double* values, Py_ssize_t width):
    """A covariance is symmetric, so its upper half serves twice."""
    cdef object xy = values[1], xz = values[2], yz = values[width + 2]
    return (values[0], xy, xz), (xy, values[width + 1], yz), (xz, yz, values[2 * width + 2])
