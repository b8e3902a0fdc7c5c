"""What the ELM sees of a track. It is the same wherever the target is, wherever it heads, and at any scale."""

from libc.math cimport logf, sqrt
from libc.string cimport memcpy

from noctule.edge.estimation._space cimport dot, into_frame, total
from noctule.edge.forecasting._bank cimport average, disagreement

COUNT = FEATURES
WINDOW_LENGTH = WINDOW

cdef enum:
    LAGS = 9

cdef int[LAGS] LAG_UNITS = [1, 2, 3, 4, 6, 8, 11, 15, 20]
cdef double SPACING = 0.75  # units
cdef double SOFT_LIMIT = 3  # on the length of a vector of features
cdef double FAINTEST = 0.02  # a ratio of errors is told apart from zero down to this
cdef double LEAST_SCALE_M = 1e-9


cdef bint remember(History* history, const Models* models, double t, const double* position) noexcept nogil:
    """False if the sample is too close to the last to be kept."""
    if history.count and t - history.times_s[history.newest] < SPACING * models.unit_s:
        return False
    history.count = min(history.count + 1, KEPT)
    history.newest = (history.newest + 1) % KEPT
    history.times_s[history.newest] = t
    memcpy(history.positions[history.newest], position, 3 * sizeof(double))
    return True


cdef void describe(const Bank* bank, const History* history, const Models* models, const Blend* forecast, double t,
                   float* features, double[WINDOW]* window, double* scales) noexcept nogil:
    """Fills `features`, and `window` (3, WINDOW) with the path so far, oldest first, less the line of the forecast.

    `scales` gets the size of the bank's errors on each axis, which is the unit of the ELM's answer.
    """
    cdef double path[WINDOW][3]
    cdef const double* weights = &bank.weight[0][0]
    cdef double squares[3]
    cdef double second_opinion[3]
    cdef double lead = models.lead_s / models.unit_s
    cdef double scale, reach
    cdef int axis, lag
    average(weights, &bank.last_step.recent[0][0], squares)
    scale = sqrt(total(squares)) + LEAST_SCALE_M
    for axis in range(3):
        scales[axis] = sqrt(squares[axis]) + LEAST_SCALE_M
    reach = sqrt(dot(forecast.mean, forecast.mean)) + scale
    _resample(bank, history, models.unit_s, t, path)
    for lag in range(WINDOW):
        for axis in range(3):
            window[axis][WINDOW - 1 - lag] = (path[lag][axis] + forecast.mean[axis] * lag / lead) / scale

    features = _put_bends(features, window, lead)
    features = _put_vector(features, forecast.mean, 1 / scale)
    average(&bank.near_weight[0][0], &forecast.each[0][0], second_opinion)
    for axis in range(3):
        second_opinion[axis] -= forecast.mean[axis]
    features = _put_vector(features, second_opinion, SOFT_LIMIT / scale)
    for lag in range(2, LAGS, 3):
        features = _put_vector(features, path[LAG_UNITS[lag]], lead / (LAG_UNITS[lag] * reach))
    features = _put_ratios(features, squares, scale)
    disagreement(forecast, weights, squares)
    features = _put_ratios(features, squares, scale)
    average(weights, &bank.next_sample.recent[0][0], squares)
    features = _put_ratios(features, squares, scale)
    average(weights, &bank.noise[0][0], squares)
    features = _put_ratios(features, squares, scale)
    features[0] = logf(reach / scale) / 2
    features[1] = logf(lead) - 1.5
    features[2] = logf(models.unit_s / models.interval_s)


cdef void _resample(const Bank* bank, const History* history, double unit_s, double t, double[3]* path) noexcept nogil:
    """The measured path 0, 1, 2... units ago, in the bank's frame. Before its start it rests."""
    cdef const double* later = &bank.origin[0]
    cdef double later_s = t, wanted_s, share
    cdef double between[3]
    cdef int index = history.newest, left = history.count - 1, lag, axis
    for lag in range(WINDOW):
        wanted_s = t - lag * unit_s
        while left > 0 and history.times_s[index] >= wanted_s:
            later = &history.positions[index][0]
            later_s = history.times_s[index]
            index, left = (index + KEPT - 1) % KEPT, left - 1
        share = 1
        if history.times_s[index] < wanted_s:
            share = (later_s - wanted_s) / (later_s - history.times_s[index])
        for axis in range(3):
            between[axis] = later[axis] + share * (history.positions[index][axis] - later[axis])
        into_frame(bank.frame, between, bank.origin, path[lag])


cdef float* _put_bends(float* features, double[WINDOW]* window, double lead) noexcept nogil:
    """How the curvature that is seen over each lag differs from that over the lag before."""
    cdef double bend[3]
    cdef double last[3]
    cdef double leads, curvature
    cdef int i, axis
    last = [0, 0, 0]
    for i in range(LAGS):
        leads = LAG_UNITS[i] / lead
        for axis in range(3):
            curvature = window[axis][WINDOW - 1 - LAG_UNITS[i]] / (leads * (1 + leads))
            bend[axis], last[axis] = curvature - last[axis], curvature
        features = _put_vector(features, bend, 1)
    return features


cdef float* _put_vector(float* features, const double* vector, double factor) noexcept nogil:
    cdef int axis
    factor /= sqrt(1 + dot(vector, vector) * (factor / SOFT_LIMIT) ** 2)
    for axis in range(3):
        features[axis] = factor * vector[axis]
    return features + 3


cdef float* _put_ratios(float* features, const double* squares, double scale) noexcept nogil:
    cdef int axis
    for axis in range(3):
        features[axis] = logf(min(sqrt(squares[axis]) / scale + FAINTEST, 1 / FAINTEST)) / 2 + 0.5
    return features + 3
