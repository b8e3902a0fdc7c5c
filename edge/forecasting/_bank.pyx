"""One track's experts: nine Kalman filters from quick to slow, its tracker, standing still, and going back.

A filter's gain depends only on its time constant, so none needs to know the sensor's noise. Time constants are in units
of the track's own sampling interval, or of 0.1 s if that is shorter.
"""

from libc.math cimport copysignf, fabsf, sqrt
from libc.string cimport memcpy, memset

import numpy as np

from noctule.edge.estimation cimport _ekf
from noctule.edge.estimation._fast cimport clip, log2_fast
from noctule.edge.estimation._space cimport dot, normalise, subtract
from noctule.edge.forecasting._clock cimport tick

cdef double[MOVING] TIME_CONSTANTS = [0.4, 1.2, 3.5, 10, 0.35, 0.8, 1.7, 3.5, 7, 2]  # the last smooths the tracker's
cdef int[EXPERTS] SLOWER = [1, 2, 3, 3, 5, 6, 7, 8, 3, 2, STAY, RETURN]
cdef double SHORTEST_UNIT_S = 0.1
cdef double RECENT_UNITS = 6, LASTING_UNITS = 100
cdef double GATE_UNITS = 0.75  # at least, between the gate's steps
cdef double TIGHTEST_TURN_UNITS = 3  # for a radian
cdef double RETURN_S = 8  # someone who paces comes back to their mean place over about this time
cdef double DIFFUSE = 1e8
cdef double LONGEST_SILENCE = 40  # units; after it the filters start afresh
cdef double SAME_TIME_S = 1e-6, LONGEST_INTERVAL_S = 1e6
cdef double OUTLIER_SIGMAS = 8, OUTLIER_MPS = 3
cdef int SAMPLES_TO_SETTLE = 8  # until then none is an outlier, and the gate looks at each
cdef double TRAIL_M = 0.05  # the frame swings round like a caster, so it holds still while the target does
cdef double FLOOR_M2 = 1e-12
cdef int TYPICAL = 1  # the filter whose innovations set the scale
cdef float LOG_GAIN = 0.25, LOG_LIMIT = 4  # features are of order 1

SIZES = EXPERTS, TERMS, MOVING, AXIS_FEATURES, FEATURES


cdef bint update(Bank* bank, double t, const double* position, const double* state, bint measured) noexcept nogil:
    """Takes a sample, with a tracker's `state` or NULL, unless it is a lone outlier. Two in a row are a jump."""
    cdef int k
    cdef double elapsed_s = t - bank.t
    cdef double longest_s = min(LONGEST_SILENCE * bank.unit_s, LONGEST_INTERVAL_S)
    if bank.samples == 0 or not 0 <= elapsed_s <= (longest_s if bank.clock.count else LONGEST_INTERVAL_S):
        _start(bank, t, position)
    elif _is_outlier(bank, elapsed_s, position):
        if not bank.doubted:
            bank.doubted = True
            return False
        _start(bank, t, position)
    else:
        _advance(bank, elapsed_s, position, state)
    bank.t, bank.doubted, bank.tracked, bank.measured = t, False, state != NULL, measured
    bank.flat = bank.flat and position[2] == bank.states[RETURN][0][2] and (state == NULL or state[5] == 0)
    memcpy(bank.origin, position, sizeof(bank.origin))
    if state == NULL:
        memcpy(bank.states[TRACKER], bank.states[TYPICAL], sizeof(bank.states[0]))
    else:
        memcpy(bank.states[TRACKER], state, 6 * sizeof(double))
    memcpy(bank.states[STAY][0], bank.states[TRACKER][0], sizeof(bank.origin))
    for k in range(STRAIGHT, MOVING):
        _find_jerk(bank.states[k], bank.unit_s)
    _turn_frame(bank, elapsed_s)
    bank.due = bank.samples < SAMPLES_TO_SETTLE or t >= bank.due_s
    if bank.due:
        bank.due_s = t + GATE_UNITS * bank.unit_s
    return True


cdef void project(const Bank* bank, Experts* experts) noexcept nogil:
    cdef double offset[3]
    cdef const double* direction
    cdef float[EXPERTS]* terms
    cdef double unit_s = bank.unit_s
    cdef int k, axis
    for axis in range(3):
        direction = bank.frame + 3 * axis
        terms = experts.terms[axis]
        for k in range(EXPERTS):
            subtract(bank.states[k][0], bank.origin, offset)
            terms[OFFSET][k] = dot(direction, offset)
            terms[VELOCITY][k] = dot(direction, bank.states[k][1]) * unit_s
            terms[ACCELERATION][k] = dot(direction, bank.states[k][2]) * (unit_s * unit_s)
            terms[JERK][k] = dot(direction, bank.states[k][3]) * (unit_s * unit_s * unit_s)
        for k in range(EXPERTS):
            terms[VELOCITY_LEAD][k] = terms[VELOCITY][k] - terms[VELOCITY][SLOWER[k]]
            terms[ACCELERATION_LEAD][k] = terms[ACCELERATION][k] - terms[ACCELERATION][SLOWER[k]]
    experts.speed = sqrt(dot(bank.velocity, bank.velocity)) * unit_s
    experts.scale = sqrt(_recent(bank, TYPICAL)) + (1e-6 if bank.samples > 2 else 0.3) * experts.speed


cdef void describe(const Bank* bank, const Experts* experts, float* features) noexcept nogil:
    """The gate's input, in units of the recent innovations: a block for each axis, and then the track's traits."""
    cdef float inverse = 1 / experts.scale, mean
    cdef int k, axis
    for axis in range(3):
        mean = dot(bank.frame + 3 * axis, bank.velocity) * bank.unit_s
        for k in range(MOVING):
            features[k] = _log(bank.recent[axis][k] * inverse * inverse)
            features[MOVING + k] = (experts.terms[axis][VELOCITY][k] - mean) * TIME_CONSTANTS[k]
        for k in range(STRAIGHT, MOVING):
            features[2 * MOVING + k - STRAIGHT] = experts.terms[axis][ACCELERATION][k] * TIME_CONSTANTS[k] ** 2
        memcpy(features + 2 * MOVING + BENDING, experts.terms[axis][OFFSET], EXPERTS * sizeof(float))
        for k in range(MOVING, AXIS_FEATURES):
            features[k] = _squash(features[k] * inverse)
        if axis == 2 and bank.flat:
            memset(features, 0, AXIS_FEATURES * sizeof(float))
        features += AXIS_FEATURES
    features[0] = 2 * _log(experts.speed / bank.unit_s + 0.02)
    features[1] = _log(experts.speed * inverse)
    features[2] = _log(experts.scale * 20)
    features[3] = clip(2 * _log(bank.unit_s / SHORTEST_UNIT_S), 0, 2.5)
    features[4] = clip(_log(bank.clock.interval_s / bank.unit_s), -1, 0) if bank.samples > 1 else 0
    features[5] = 2 * _log(min(1 + (bank.t - bank.started_s) / bank.unit_s, LASTING_UNITS)) - 2
    features[6], features[7], features[8] = bank.tracked, bank.measured, bank.flat


def describe_series(const double[::1] times_s, const double[:, ::1] positions_m, const double[:, ::1] states=None,
                    bint measured=True):
    """For training: at each of the gate's steps, its input, `Experts`, and the time, its unit, the origin and frame."""
    cdef Py_ssize_t count = times_s.shape[0], sample, row = 0
    cdef const double* state = NULL
    cdef Bank bank
    if (positions_m.shape[0], positions_m.shape[1]) != (count, 3) or (
        states is not None and (states.shape[0], states.shape[1]) != (count, 6)
    ):
        raise ValueError("each time needs a position, and a state if any has one")
    cdef float[:, ::1] features = np.empty((count, FEATURES), np.float32)
    cdef float[:, ::1] experts = np.empty((count, sizeof(Experts) // sizeof(float)), np.float32)
    cdef double[:, ::1] frames = np.empty((count, 14))
    memset(&bank, 0, sizeof(bank))
    for sample in range(count):
        if states is not None:
            state = &states[sample, 0]
        if update(&bank, times_s[sample], &positions_m[sample, 0], state, measured) and bank.due:
            project(&bank, <Experts*> &experts[row, 0])
            describe(&bank, <Experts*> &experts[row, 0], &features[row, 0])
            memcpy(&frames[row, 0], &bank.t, 14 * sizeof(double))
            row += 1
    return np.asarray(features[:row]), np.asarray(experts[:row]), np.asarray(frames[:row])


cdef inline double _recent(const Bank* bank, int k) noexcept nogil:
    return bank.recent[0][k] + bank.recent[1][k] + bank.recent[2][k] + FLOOR_M2


cdef inline float _log(float value) noexcept nogil:
    return clip(LOG_GAIN * log2_fast(value + <float> 1e-9), -LOG_LIMIT, LOG_LIMIT)


cdef inline float _squash(float value) noexcept nogil:
    return copysignf(min(<float> 0.5 * log2_fast(1 + 3 * fabsf(value)), LOG_LIMIT), value)


cdef void _start(Bank* bank, double t, const double* position) noexcept nogil:
    cdef int k
    memset(bank, 0, sizeof(Bank))
    bank.samples, bank.started_s, bank.unit_s, bank.flat = 1, t, SHORTEST_UNIT_S, True
    _ekf.set_identity(3, bank.frame)
    for k in range(EXPERTS):
        memcpy(bank.states[k][0], position, sizeof(bank.origin))


cdef bint _is_outlier(const Bank* bank, double elapsed_s, const double* position) noexcept nogil:
    cdef double moved[3]
    cdef int axis
    if bank.samples < SAMPLES_TO_SETTLE:
        return False
    for axis in range(3):
        moved[axis] = position[axis] - bank.states[TYPICAL][0][axis] - elapsed_s * bank.velocity[axis]
    cdef double scatter2 = max(_recent(bank, TYPICAL), bank.lasting)
    cdef double reach_mps = 2 * sqrt(dot(bank.velocity, bank.velocity)) + OUTLIER_MPS
    return sqrt(dot(moved, moved)) > OUTLIER_SIGMAS * sqrt(scatter2) + reach_mps * elapsed_s


cdef void _advance(Bank* bank, double dt, const double* position, const double* state) noexcept nogil:
    cdef double gain[3]
    cdef double innovation[3]
    cdef double[3]* x
    cdef int k, i, axis
    if dt > SAME_TIME_S:
        tick(&bank.clock, dt)
        bank.unit_s = max(bank.clock.interval_s, SHORTEST_UNIT_S)
    bank.samples = min(bank.samples + 1, 1 << 30)
    cdef double interval = bank.clock.interval_s / bank.unit_s, step = dt / bank.unit_s
    cdef double judged = max(bank.samples - 2, 1)  # the second sample's innovation is only the unknown velocity
    cdef double recent_rate = max(1 / judged, interval / RECENT_UNITS)
    cdef double discount = (interval / step) ** 3 if step > interval > 0 else 1  # errors grow across a gap
    cdef double square, turned
    for k in range(MOVING):
        x = bank.states[k]
        for i in range(3):
            x[0][i] += dt * x[1][i]
            if STRAIGHT <= k < FILTERS:
                turned = min(dt, TIGHTEST_TURN_UNITS * bank.unit_s) * x[3][i]
                x[0][i] += dt * dt / 2 * (x[2][i] + turned / 3)
                x[1][i] += dt * (x[2][i] + turned / 2)
                x[2][i] += turned
        subtract(position, x[0], innovation)
        if bank.samples > 2:
            for axis in range(3):
                square = discount * dot(bank.frame + 3 * axis, innovation) ** 2
                bank.recent[axis][k] += recent_rate * (square - bank.recent[axis][k])
        if k < FILTERS:
            _find_gain(bank.P[k], k, step, interval, bank.samples == 2, gain)
            for i in range(3):
                x[0][i] += gain[0] * innovation[i]
                x[1][i] += gain[1] / bank.unit_s * innovation[i]
                x[2][i] += gain[2] / (bank.unit_s * bank.unit_s) * innovation[i]
        elif state != NULL:
            for i in range(3):
                x[2][i] += (state[3 + i] - x[1][i] - dt * x[2][i]) / (dt + min(bank.unit_s * TIME_CONSTANTS[k], 0.3))
    bank.lasting += max(1 / judged, interval / LASTING_UNITS) * (_recent(bank, TYPICAL) - bank.lasting)
    for i in range(3):
        bank.states[RETURN][0][i] += max(1.0 / bank.samples, dt / (dt + RETURN_S)) * (
            position[i] - bank.states[RETURN][0][i]
        )


cdef inline void _find_gain(double* P, int k, double step, double interval, bint first, double* gain) noexcept nogil:
    """The process noise is white in the highest derivative, at the density that gives the filter its time constant."""
    cdef double F[9]
    cdef double Q[9]
    cdef double H[3]
    cdef double rate2 = 1 / (TIME_CONSTANTS[k] * TIME_CONSTANTS[k])
    cdef double q = interval * rate2 * rate2 * step, s = step, s2 = step * step
    if first:
        P[0], P[4], P[8] = 1, DIFFUSE, 0 if k < STRAIGHT else interval * rate2 * rate2
    if k < STRAIGHT:
        Q = [q * s2 / 3, q * s / 2, 0, q * s / 2, q, 0, 0, 0, 0]
    else:
        q *= rate2
        Q = [q * s2 * s2 / 20, q * s2 * s / 8, q * s2 / 6, q * s2 * s / 8, q * s2 / 3, q * s / 2,
             q * s2 / 6, q * s / 2, q]
    F, H = [1, s, s2 / 2, 0, 1, s, 0, 0, 1], [1, 0, 0]
    _ekf.propagate(3, P, F, Q)
    _ekf.update_covariance(3, P, H, 1, gain)


cdef inline void _find_jerk(double[3]* x, double unit_s) noexcept nogil:
    """That of an acceleration which turns with the velocity."""
    cdef double speed2 = dot(x[1], x[1]), push2 = dot(x[2], x[2]), along = dot(x[1], x[2])
    cdef double scale = 1 / (speed2 + push2 * (TIGHTEST_TURN_UNITS * unit_s) ** 2 + FLOOR_M2)
    cdef int i
    for i in range(3):
        x[3][i] = (x[2][i] * along - x[1][i] * push2) * scale


cdef void _turn_frame(Bank* bank, double dt) noexcept nogil:
    """Turns the level frame to the velocity of the experts with the smallest innovations."""
    cdef double ahead[3]
    cdef double weight, weights = 0, noise_m = sqrt(_recent(bank, TYPICAL))
    cdef int k, i
    bank.velocity = [0, 0, 0]
    for k in range(MOVING):
        weight = _recent(bank, k) ** 2
        weight = 1 / (weight * weight) if bank.samples > 2 or k == TRACKER else 0
        weights += weight
        for i in range(3):
            bank.velocity[i] += weight * bank.states[k][1][i]
    for i in range(3):
        bank.velocity[i] /= weights
    if bank.samples == 1:
        return
    for i in range(2):
        ahead[i] = dt * bank.velocity[i] + bank.trail_m * bank.frame[i]
    ahead[2] = 0
    # The trail grows from nothing, as the first heading is arbitrary.
    bank.trail_m = min(sqrt(dot(ahead, ahead)), TRAIL_M + noise_m)
    if normalise(ahead, 1e-7, bank.frame):
        bank.frame[3], bank.frame[4] = -bank.frame[1], bank.frame[0]
