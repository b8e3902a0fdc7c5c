"""Packs tracks into TUNNEL payloads. payload.py holds the same layout for reading."""

from libc.float cimport FLT_MAX
from libc.math cimport M_PI, atan2, ceil, fabs, fmax, fmin, frexp, hypot, ldexp, log2, lround
from libc.stdint cimport UINT32_MAX, int16_t, uint8_t, uint32_t

from noctule.edge.core._rows cimport Rows, hold_rows

cdef enum:
    VERSION = 1
    MANTISSA_BITS = 15
    MIN_EXPONENT = -30
    CODES_PER_OCTAVE = 9

cdef double SMALLEST_VARIANCE_M2 = 1e-6


def pack_tracks(prediction, uint32_t run_id):
    cdef Rows rows
    held = hold_rows(prediction, &rows)  # for its pointers
    cdef Py_ssize_t row, steps = rows.steps, stride = stride_for(steps)
    cdef const double* state
    cdef Payload payload
    payload.version, payload.steps, payload.run_id, payload.t = VERSION, steps // stride, run_id, prediction.t
    cdef Py_ssize_t size = sizeof(Payload) - (MAX_STEPS - payload.steps) * sizeof(PackedStep)
    payloads = {}
    for row in range(rows.count):
        if not (0 <= rows.ids[row] <= UINT32_MAX and fabs(rows.step_s[row] * stride) <= FLT_MAX):
            continue
        payload.track_id, payload.step_s = rows.ids[row], rows.step_s[row] * stride
        payload.coasting_cs = saturated(ceil(100 * rows.coasting_s[row]), 65535)
        state = rows.states + 6 * row
        if put_state(&payload, state, rows.covariances + 36 * row) and (
            steps == 0 or put_path(&payload, state, rows.paths + 3 * steps * row, rows.regions + 9 * steps * row, stride)
        ):
            payloads[rows.ids[row]] = (<char*>&payload)[:size]
    return payloads


cdef Py_ssize_t stride_for(Py_ssize_t steps) noexcept nogil:
    """Thins a long forecast evenly, so that its last step is still sent."""
    cdef Py_ssize_t sent = min(steps, MAX_STEPS)
    while sent and steps % sent:
        sent -= 1
    return steps // sent if sent else 1


cdef bint put_state(Payload* payload, const double* state, const double* covariance) noexcept nogil:
    cdef int axis
    for axis in range(6):
        if not fabs(state[axis]) <= FLT_MAX:
            return False
    payload.velocity_exponent = exponent_for(fmax(fabs(state[3]), fmax(fabs(state[4]), fabs(state[5]))))
    for axis in range(3):
        payload.position[axis] = state[axis]
        payload.velocity[axis] = mantissa(state[3 + axis], payload.velocity_exponent)
    payload.spread = spread_of(covariance, 6)
    payload.offset_exponent = 0
    return True


cdef bint put_path(
    Payload* payload, const double* start, const double* path, const double* covariances, Py_ssize_t stride
) noexcept nogil:
    cdef double offsets[MAX_STEPS][3]
    cdef double largest = 0
    cdef Py_ssize_t step, axis, source
    for step in range(payload.steps):
        source = (step + 1) * stride - 1
        payload.path[step].spread = spread_of(covariances + 9 * source, 3)
        for axis in range(3):
            offsets[step][axis] = path[3 * source + axis] - start[axis]
            if not fabs(offsets[step][axis]) <= FLT_MAX:
                return False
            largest = fmax(largest, fabs(offsets[step][axis]))
    payload.offset_exponent = exponent_for(largest)
    for step in range(payload.steps):
        for axis in range(3):
            payload.path[step].offset[axis] = mantissa(offsets[step][axis], payload.offset_exponent)
    return True


cdef inline int exponent_for(double largest) noexcept nogil:
    """The power of two that brings a group's largest value just inside an int16."""
    cdef int exponent
    frexp(largest, &exponent)
    return max(exponent - MANTISSA_BITS, MIN_EXPONENT)


cdef inline int16_t mantissa(double value, int exponent) noexcept nogil:
    return max(-32767, min(32767, lround(ldexp(value, -exponent))))


cdef inline int saturated(double value, int highest) noexcept nogil:
    """NaN becomes the highest code."""
    return <int>fmax(0, fmin(value, highest))


cdef inline uint8_t sigma_code(double variance) noexcept nogil:
    """Rounded up, so that the ground never shows more certainty than the node has."""
    if variance <= SMALLEST_VARIANCE_M2:
        return 0
    return saturated(ceil(CODES_PER_OCTAVE / 2.0 * log2(variance / SMALLEST_VARIANCE_M2)), 255)


cdef Spread spread_of(const double* covariance, Py_ssize_t width) noexcept nogil:
    cdef double east = covariance[0], north = covariance[width + 1], both = covariance[1]
    cdef double mean = (east + north) / 2, excess = hypot((east - north) / 2, both)
    cdef double half_turns = atan2(2 * both, east - north) / (2 * M_PI)
    return Spread(
        sigma_code(mean + excess),
        sigma_code(mean - excess),
        saturated(256 * (half_turns + 1) + 0.5, 511) % 256,  # an axis repeats every half turn
        sigma_code(covariance[2 * width + 2]),
    )
