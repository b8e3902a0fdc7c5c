"""One track's forecast: written out for any time, kept until it falls due, and then judged."""

from libc.math cimport M_LOG2E, hypot
from libc.string cimport memcpy, memset

from noctule.edge.estimation._fast cimport clip, exp2_fast
from noctule.edge.estimation._space cimport add_block, add_outer, into_frame, out_of_frame, variance_along
from noctule.edge.forecasting._gate cimport interpolate
from noctule.edge.forecasting._history cimport look_back

cdef double NOISE_MEMORY = 50  # samples
cdef double THINNEST = 1e-6  # of the region's variances, as a share of the largest
cdef double LINE_PROCESS_NOISE = 0.5  # m²/s³, while a forecast is the tracker's straight line
# Adaptive conformal inference: the region grows at each miss and shrinks at each hit, so misses are as rare as stated.
cdef double MISS_RATE = 0.05, CHI_SQUARED_95 = 5.991
cdef double RATE = 0.01
cdef float LOG_SCALE_LIMIT = 1.5
# People turn and set off far more at some sites than at others, so the region begins wide until forecasts tell.
cdef double UNTRIED_LOG_SCALE = 0.5


cdef void prepare(Track* track, const State* site, const double* covariance) noexcept nogil:
    """Begins `track.latest` with the gate's forecast. `covariance` is the tracker's, or NULL."""
    cdef Pending* latest = &track.latest
    cdef Outcome* outcome = &latest.outcome
    cdef double mean[3]
    cdef double sigma[3]
    cdef double known_m2[3]
    cdef double rate = 1 / min(<double> track.bank.samples, NOISE_MEMORY)
    cdef double untried = UNTRIED_LOG_SCALE / (1 + site.judged / 2)
    cdef int check, axis, end
    outcome.t, outcome.measured, outcome.sound, outcome.used = track.bank.t, track.bank.measured, False, False
    memcpy(outcome.place, track.bank.origin, sizeof(outcome.place))
    memcpy(latest.origin, track.bank.origin, sizeof(latest.origin))
    memcpy(latest.frame, track.path.frame, sizeof(latest.frame))
    _tracker_variances(track, covariance, known_m2)
    for axis in range(2):
        track.scatter_m2[axis] += rate * (track.path.mean[axis][0] ** 2 - track.scatter_m2[axis])
    for check in range(CHECKS):
        interpolate(&track.path, site.horizon_s * (check + 1) / CHECKS, mean, sigma)
        for axis in range(3):
            latest.mean[check][axis] = mean[axis]
        if check == 0 or check == CHECKS - 1:
            end = check > 0
            latest.log_scale[end] = site.log_scale[end] + end * untried
            for axis in range(2):
                outcome.variances[end][axis] = _beyond_tracker(track, axis, sigma[axis], known_m2[axis])
                outcome.others[end][axis] = known_m2[axis] + track.scatter_m2[axis]
    outcome.spread_m = clip(hypot(sigma[0], sigma[1]), 0.02, 50)


cdef int keep(Track* track, double spacing_s) noexcept nogil:
    """Queues `track.latest` if the last was long enough ago, and returns its place in the queue, or else -1."""
    if track.waiting == PENDING or track.bank.samples < 2 or track.bank.t - track.kept_s < spacing_s:
        return -1
    cdef int place = (track.oldest + track.waiting) % PENDING
    track.pending[place], track.waiting, track.kept_s = track.latest, track.waiting + 1, track.bank.t
    return place


cdef int settle(Track* track, State* site) noexcept nogil:
    """Finds the errors of the oldest forecast if its horizon has passed, and returns its place, or else -1."""
    cdef int place = track.oldest, check, axis, end
    cdef Pending* due = &track.pending[place]
    cdef Outcome* outcome = &due.outcome
    cdef double position[3]
    cdef double local[3]
    cdef double distance2, error, scale, surprise
    if not track.waiting or track.bank.t < outcome.t + 0.999 * site.horizon_s:
        return -1
    track.oldest, track.waiting = (place + 1) % PENDING, track.waiting - 1
    for check in range(CHECKS):
        look_back(&track.history, outcome.t + site.horizon_s * (check + 1) / CHECKS, position)
        into_frame(due.frame, position, due.origin, local)
        for axis in range(2):
            outcome.errors_m[check][axis] = local[axis] - due.mean[check][axis]
    for end in range(2 if outcome.measured else 0):
        check, distance2 = end * (CHECKS - 1), 0
        for axis in range(2):
            error, scale = outcome.errors_m[check][axis], due.log_scale[end]
            if outcome.used:
                error -= outcome.outputs[2 * check + axis]
                scale += outcome.outputs[2 * (CHECKS + end) + axis]
            distance2 += error * error / (outcome.variances[end][axis] * _exp(2 * scale) + outcome.others[end][axis])
        surprise = (distance2 > CHI_SQUARED_95) - MISS_RATE
        site.log_scale[end] = clip(site.log_scale[end] + RATE * surprise, -LOG_SCALE_LIMIT, LOG_SCALE_LIMIT)
    site.judged += 1
    return place


cdef void write_path(const Track* track, double ahead_s, double step_s, int steps, double horizon_s,
                     const double* covariance, double* positions, double* covariances) noexcept nogil:
    """The steps from `ahead_s` after the track's latest sample."""
    cdef const Pending* latest = &track.latest
    cdef const float* outputs = &latest.outcome.outputs[0]
    cdef double mean[3]
    cdef double sigma[3]
    cdef double known_m2[3]
    cdef double variances[3]
    cdef double checks, lateness, scale, least
    cdef int step, axis, check, i, j
    _tracker_variances(track, covariance, known_m2)
    for step in range(steps):
        ahead_s += step_s
        interpolate(&track.path, ahead_s, mean, sigma)
        checks = CHECKS * ahead_s / horizon_s
        check, lateness = <int> min(checks, CHECKS - 1.0), min(max((checks - 1) / (CHECKS - 1), 0.0), 1.0)
        for axis in range(3):
            scale = latest.log_scale[0] + lateness * (latest.log_scale[1] - latest.log_scale[0])
            if latest.outcome.used and axis < 2:
                if checks > CHECKS:
                    mean[axis] += checks / CHECKS * outputs[2 * check + axis]
                else:
                    mean[axis] += (checks - check) * outputs[2 * check + axis]
                    mean[axis] += (check + 1 - checks) * outputs[2 * check - 2 + axis] if check else 0
                scale += (1 - lateness) * outputs[2 * CHECKS + axis] + lateness * outputs[2 * CHECKS + 2 + axis]
            variances[axis] = _beyond_tracker(track, axis, sigma[axis], known_m2[axis]) * _exp(2 * scale)
        out_of_frame(track.path.frame, mean, track.bank.origin, positions + 3 * step)
        least = THINNEST * max(variances[0], variances[1], variances[2])
        memset(covariances, 0, 9 * sizeof(double))
        for axis in range(3):
            add_outer(covariances, track.path.frame + 3 * axis, variances[axis] + least)
        if covariance != NULL:  # the tracker knows of errors that no run of measurements shows, such as a bias
            add_block(covariances, covariance, 6, 1)
        for i in range(3):
            for j in range(i):
                covariances[3 * j + i] = covariances[3 * i + j]
        covariances += 9


cdef void write_line(const double* state, const double* covariance, double step_s, int steps, double* positions,
                     double* covariances) noexcept nogil:
    """The tracker's own forecast, for a track that is new, coasting or seldom heard."""
    cdef double ahead_s
    cdef int step, i, j
    for step in range(steps):
        ahead_s = (step + 1) * step_s
        for i in range(3):
            positions[3 * step + i] = state[i] + ahead_s * state[3 + i]
            for j in range(3):
                covariances[9 * step + 3 * i + j] = covariance[6 * i + j] + ahead_s * (
                    covariance[6 * i + 3 + j] + covariance[6 * j + 3 + i]
                    + ahead_s * (covariance[6 * (3 + i) + 3 + j] + (i == j) * ahead_s / 3 * LINE_PROCESS_NOISE)
                )


cdef inline double _exp(double value) noexcept nogil:
    return exp2_fast(M_LOG2E * value)


cdef inline void _tracker_variances(const Track* track, const double* covariance, double* variances) noexcept nogil:
    cdef int axis
    for axis in range(3):
        variances[axis] = 0 if covariance == NULL else variance_along(covariance, 6, track.path.frame + 3 * axis)


cdef inline double _beyond_tracker(const Track* track, int axis, double sigma, double known_m2) noexcept nogil:
    """The gate's variance, less the error of the present position where the tracker's covariance counts that."""
    return sigma * sigma - min(<double> track.path.sigma[axis][0] ** 2, known_m2, 0.75 * sigma * sigma)
