"""A prediction's arrays as pointers, for the kernels that write it out."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from noctule.firmware_bridge cimport _arrays
from noctule.firmware_bridge._arrays cimport as_doubles, as_ids, doubles


cdef struct Rows:
    Py_ssize_t count, steps
    const int64_t* ids
    const double* states
    const double* covariances
    const double* coasting_s
    const double* step_s
    const double* paths
    const double* regions


cdef inline tuple hold_rows(prediction, Rows* rows):
    """The pointers are good for as long as the caller keeps the result."""
    memset(rows, 0, sizeof(Rows))
    table, forecasts = prediction.tracks, prediction.forecasts
    cdef tuple held = (
        as_ids(table.ids), as_doubles(table.states), as_doubles(table.covariances), as_doubles(table.coasting_s),
        as_doubles(forecasts.step_s), as_doubles(forecasts.positions), as_doubles(forecasts.covariances),
    )
    cdef Py_ssize_t count = len(held[0]), steps = max(_arrays.length(held[5], 1), 0)
    rows.count, rows.steps, rows.ids = count, steps, _arrays.ids(held[0])
    if count:
        rows.states, rows.covariances = doubles(held[1], count, 6), doubles(held[2], count, 6, 6)
        rows.coasting_s, rows.step_s = doubles(held[3], count), doubles(held[4], count)
        rows.paths, rows.regions = doubles(held[5], count, steps, 3), doubles(held[6], count, steps, 3, 3)
    return held
