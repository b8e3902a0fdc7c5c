"""A prediction's tracks as the objects of its line. Making lists of the arrays would outlast the tracking."""

from libc.stdint cimport int64_t

from noctule.firmware_bridge cimport _arrays
from noctule.firmware_bridge._arrays cimport as_doubles, as_ids, doubles


def line_tracks(prediction, track_type, step_type):
    table, forecasts, world = prediction.tracks, prediction.forecasts, prediction.world
    held = (
        as_ids(table.ids), as_doubles(table.states), as_doubles(table.covariances), as_doubles(table.coasting_s),
        as_doubles(forecasts.step_s), as_doubles(forecasts.positions), as_doubles(forecasts.covariances),
        None if table.existence is None else as_doubles(table.existence),
    )
    cdef const int64_t* ids = _arrays.ids(held[0])
    cdef Py_ssize_t row, step, at, count = len(held[0]), steps = max(_arrays.length(held[5], 1), 0)
    cdef list tracks = [], path
    if not count:
        return tracks
    cdef const double* states = doubles(held[1], count, 6)
    cdef const double* covariances = doubles(held[2], count, 6, 6)
    cdef const double* coasting_s = doubles(held[3], count)
    cdef const double* step_s = doubles(held[4], count)
    cdef const double* paths = doubles(held[5], count, steps, 3)
    cdef const double* regions = doubles(held[6], count, steps, 3, 3)
    cdef const double* existence = NULL
    cdef const double* places = NULL
    if held[7] is not None:
        existence = doubles(held[7], count)
    if world is not None:
        geodetic = world.to_geodetic(held[1][:, :3])
        places = doubles(geodetic, count, 3)
    cdef double t = prediction.t
    names, sensors = prediction.names, prediction.sensors
    for row in range(count):
        path = []
        for step in range(steps):
            at = row * steps + step
            path.append(step_type(t + (step + 1) * step_s[row], _vector(paths + 3 * at), _covariance(regions + 9 * at, 3)))
        lat, lon, alt = (None, None, None) if places == NULL else _vector(places + 3 * row)
        tracks.append(
            track_type(
                ids[row], names.get(ids[row]), _vector(states + 6 * row), _vector(states + 6 * row + 3),
                _covariance(covariances + 36 * row, 6), coasting_s[row], lat, lon, alt, path,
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
