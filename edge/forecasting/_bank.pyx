"""One track's experts: nine Kalman filters from quick to slow, its tracker, standing still, and going back.

A filter's gain depends only on its time constant, so none needs to know the sensor's noise. Time constants are in units
of the track's own sampling interval, or of 0.1 s if that is shorter.
"""

from libc.math cimport copysignf, fabsf, sqrt
from libc.string cimport memcpy, memset

import numpy as np

from noctule.edge.estimation cimport _ekf
from noctule.edge.estimation._fast cimport clip, log2_fast, sqrtf
from noctule.edge.estimation._space cimport cross, dot, normalise, subtract
from noctule.edge.forecasting._clock cimport tick

cdef double[MOVING] TIME_CONSTANTS = [0.4, 1.2, 3.5, 10, 0.35, 0.8, 1.7, 3.5, 7, 2]  # the last smooths the tracker's
cdef double SHORTEST_UNIT_S = 0.1
cdef double RECENT_UNITS = 6, LASTING_UNITS = 100
cdef double TRIAL_UNITS = 5
cdef double RECENT_TRIALS = 8, LASTING_TRIALS = 120
cdef double TIGHTEST_TURN_UNITS = 3  # for a radian
cdef double RETURN_S = 8  # someone who paces comes back to their mean place over about this time
cdef double DIFFUSE = 1e4
cdef double LONGEST_SILENCE = 40  # units; after it the filters start afresh
cdef double SAME_TIME_S = 1e-6, LONGEST_INTERVAL_S = 1e6
cdef double OUTLIER_SIGMAS = 8, OUTLIER_MPS = 3
cdef int SAMPLES_TO_GATE = 8
cdef double LEVELLING = 0.05  # how strongly the frame's third axis is drawn upwards, at each sample
cdef double FLOOR_M2 = 1e-12
cdef int TYPICAL = 1  # the filter whose innovations set the scale
cdef float LOG_GAIN = 0.25, LOG_LIMIT = 4  # features are of order 1

SIZES = EXPERTS, STRAIGHT, MOVING, RECORDS, AXIS_FEATURES, SHARED_FEATURES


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
    memcpy(bank.states[STAY][0], bank.states[TYPICAL][0], sizeof(bank.origin))
    for k in range(STRAIGHT, MOVING):
        _find_jerk(bank.states[k], bank.unit_s)
    _try_experts(bank)
    _turn_frame(bank)
    return True


cdef void describe(const Bank* bank, Experts* experts, float* features) noexcept nogil:
    """The experts' states, and the gating network's input: a block for each axis, then one that they share."""
    cdef double offset[3]
    cdef float totals[MOVING]
    cdef float mean[3]
    cdef const double* direction
    cdef float* shared = features + 3 * AXIS_FEATURES
    cdef float* out = features
    cdef int k, axis
    for k in range(EXPERTS):
        subtract(bank.states[k][0], bank.origin, offset)
        for axis in range(3):
            direction = bank.frame + 3 * axis
            experts.offset[axis][k] = dot(direction, offset)
            experts.velocity[axis][k] = dot(direction, bank.states[k][1]) * bank.unit_s
            experts.acceleration[axis][k] = dot(direction, bank.states[k][2]) * bank.unit_s * bank.unit_s
            experts.jerk[axis][k] = dot(direction, bank.states[k][3]) * bank.unit_s * bank.unit_s * bank.unit_s
    for k in range(MOVING):
        totals[k] = bank.recent[0][k] + bank.recent[1][k] + bank.recent[2][k] + FLOOR_M2
    experts.speed = sqrt(dot(bank.velocity, bank.velocity)) * bank.unit_s
    experts.scale = sqrtf(totals[TYPICAL]) + (1e-4 if bank.samples > 2 else 0.3) * experts.speed
    cdef float inverse = 1 / experts.scale, inverse2 = inverse * inverse

    for axis in range(3):
        mean[axis] = dot(bank.frame + 3 * axis, bank.velocity) * bank.unit_s
        for k in range(MOVING):
            out[k] = _log(bank.recent[axis][k] * inverse2)
            out[MOVING + k] = _log(bank.lasting[axis][k] * inverse2)
            out[2 * MOVING + k] = _log(bank.records[axis][k].trial_recent * inverse2 / 16) if bank.trials_judged else 0
            out[3 * MOVING + k] = _log(bank.records[axis][k].trial_lasting * inverse2 / 16) if bank.trials_judged else 0
            out[4 * MOVING + k] = _best_gain(&bank.records[axis][k], bank.trials_judged)
            out[MOTION + k] = _squash((experts.velocity[axis][k] - mean[axis]) * TIME_CONSTANTS[k] * inverse)
        out += MOTION + MOVING
        for k in range(STRAIGHT, MOVING):
            out[k - STRAIGHT] = _squash(experts.acceleration[axis][k] * TIME_CONSTANTS[k] ** 2 * inverse)
        out += MOVING - STRAIGHT
        for k in range(EXPERTS):
            out[k] = _squash(experts.offset[axis][k] * inverse)
        out += EXPERTS

    for k in range(MOVING):
        shared[k] = _log(totals[k] * inverse2)
    memcpy(shared + MOVING, features + MOTION, (2 * MOVING - STRAIGHT) * sizeof(float))  # the changes of speed
    shared += 3 * MOVING - STRAIGHT
    for k in range(MOVING - STRAIGHT):  # and how hard the path bends
        shared[k] = max(fabsf(features[AXIS_FEATURES + MOTION + MOVING + k]),
                        fabsf(features[2 * AXIS_FEATURES + MOTION + MOVING + k]))
    shared += MOVING - STRAIGHT
    shared[0] = 2 * _log(experts.speed / bank.unit_s + 0.02)
    shared[1] = _log(experts.speed * inverse)
    shared[2] = _log(experts.scale * 20)
    shared[3] = clip(2 * _log(bank.unit_s / SHORTEST_UNIT_S), 0, 2.5)
    shared[4] = clip(_log(bank.clock.interval_s / bank.unit_s), -1, 0) if bank.samples > 1 else 0
    shared[5] = 2 * _log(min(1 + (bank.t - bank.started_s) / bank.unit_s, 2 * LASTING_UNITS)) - 2
    shared[6], shared[7] = bank.tracked, bank.measured


def describe_series(const double[::1] times_s, const double[:, ::1] positions_m, const double[:, ::1] states=None,
                    bint measured=True):
    """For training: after each sample, the features, `Experts`, and the unit of time, origin and frame."""
    cdef Py_ssize_t count = times_s.shape[0], row
    cdef const double* state = NULL
    cdef Bank bank
    if (positions_m.shape[0], positions_m.shape[1]) != (count, 3) or (
        states is not None and (states.shape[0], states.shape[1]) != (count, 6)
    ):
        raise ValueError("each time needs a position, and a state if any has one")
    cdef float[:, ::1] features = np.empty((count, FEATURES), np.float32)
    cdef float[:, ::1] experts = np.empty((count, sizeof(Experts) // sizeof(float)), np.float32)
    cdef double[:, ::1] frames = np.empty((count, 13))
    memset(&bank, 0, sizeof(bank))
    for row in range(count):
        if states is not None:
            state = &states[row, 0]
        update(&bank, times_s[row], &positions_m[row, 0], state, measured)
        describe(&bank, <Experts*> &experts[row, 0], &features[row, 0])
        memcpy(&frames[row, 0], &bank.unit_s, 13 * sizeof(double))
    return np.asarray(features), np.asarray(experts), np.asarray(frames)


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
    cdef double scatter2 = 0
    cdef int axis
    if bank.samples < SAMPLES_TO_GATE:
        return False
    for axis in range(3):
        moved[axis] = position[axis] - bank.states[TYPICAL][0][axis] - elapsed_s * bank.velocity[axis]
        scatter2 += max(bank.recent[axis][TYPICAL], bank.lasting[axis][TYPICAL])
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
    cdef double lasting_rate = max(1 / judged, interval / LASTING_UNITS)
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
                bank.lasting[axis][k] += lasting_rate * (square - bank.lasting[axis][k])
        if k < FILTERS:
            _find_gain(bank.P[k], k, step, interval, bank.samples == 2, gain)
            for i in range(3):
                x[0][i] += gain[0] * innovation[i]
                x[1][i] += gain[1] / bank.unit_s * innovation[i]
                x[2][i] += gain[2] / (bank.unit_s * bank.unit_s) * innovation[i]
        elif state != NULL:
            for i in range(3):
                x[2][i] += (state[3 + i] - x[1][i] - dt * x[2][i]) / (dt + min(bank.unit_s * TIME_CONSTANTS[k], 0.3))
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


cdef void _try_experts(Bank* bank) noexcept nogil:
    """Judges the forecasts of TRIAL_UNITS ago, and finds how much of its acceleration each expert should have kept.

    For one without an acceleration, the same is found of its velocity.
    """
    cdef Trial* trial = &bank.trials[bank.trials_judged % TRIALS]
    cdef Record* record
    cdef double errors[3]
    cdef double regressors[3]
    cdef double dt = bank.t - trial.t
    cdef float error, regressor, square, recent_rate, lasting_rate
    cdef int k, i, axis
    if bank.trials_judged < bank.trials_made and dt > (TRIAL_UNITS - 0.3) * bank.unit_s:
        bank.trials_judged += 1
        recent_rate = 1 / min(<double> bank.trials_judged, RECENT_TRIALS)
        lasting_rate = 1 / min(<double> bank.trials_judged, LASTING_TRIALS)
        for k in range(MOVING):
            for i in range(3):
                regressors[i] = dt * trial.states[k][1][i]
                if k >= STRAIGHT:
                    regressors[i] = 0.4 * dt * dt * (trial.states[k][2][i] + dt / 3 * trial.states[k][3][i])
                errors[i] = bank.origin[i] - trial.states[k][0][i] - dt * trial.states[k][1][i]
                errors[i] -= 0 if k < STRAIGHT else regressors[i]
            for axis in range(3):
                record = &bank.records[axis][k]
                error, regressor = dot(bank.frame + 3 * axis, errors), dot(bank.frame + 3 * axis, regressors)
                square = (error - _best_gain(record, bank.trials_judged) * regressor) ** 2
                record.trial_recent += recent_rate * (square - record.trial_recent)
                record.trial_lasting += lasting_rate * (square - record.trial_lasting)
                record.agreement += lasting_rate * (error * regressor - record.agreement)
                record.power += lasting_rate * (regressor * regressor - record.power)
        if bank.trials_judged > TRIALS * 1000:
            bank.trials_judged, bank.trials_made = bank.trials_judged - TRIALS, bank.trials_made - TRIALS
    if bank.samples > 2 and bank.trials_made - bank.trials_judged < TRIALS and (
        not bank.trials_made or bank.t - bank.trials[(bank.trials_made - 1) % TRIALS].t > 0.8 * bank.unit_s
    ):
        trial = &bank.trials[bank.trials_made % TRIALS]
        trial.t, bank.trials_made = bank.t, bank.trials_made + 1
        memcpy(trial.states, bank.states, sizeof(trial.states))


cdef inline float _best_gain(const Record* record, int count) noexcept nogil:
    """The least-squares change to the gain, which counts for less while it rests on few trials."""
    return clip(record.agreement / (record.power + <float> FLOOR_M2), -2, 2) * count / (count + <float> 10)


cdef void _turn_frame(Bank* bank) noexcept nogil:
    """Points the frame along the velocity of the experts with the smallest innovations."""
    cdef double above[3]
    cdef double weight, weights = 0
    cdef int k, i
    bank.velocity = [0, 0, 0]
    for k in range(MOVING):
        weight = (bank.recent[0][k] + bank.recent[1][k] + bank.recent[2][k] + FLOOR_M2) ** 2
        weight = 1 / (weight * weight) if bank.samples > 2 or k == TRACKER else 0
        weights += weight
        for i in range(3):
            bank.velocity[i] += weight * bank.states[k][1][i]
    for i in range(3):
        bank.velocity[i] /= weights
    normalise(bank.velocity, 1e-7, bank.frame)
    above = [bank.frame[6], bank.frame[7], bank.frame[8] + LEVELLING]
    cross(above, bank.frame, bank.frame + 3)
    if not normalise(bank.frame + 3, 1e-6, bank.frame + 3):  # straight along the third axis
        _ekf.set_identity(3, bank.frame)
    cross(bank.frame, bank.frame + 3, bank.frame + 6)
