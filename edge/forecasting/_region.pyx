"""A forecast's covariance: what the filters expect, calibrated by the errors that were then seen.

Those errors are against measurements, while the covariance is the true position's, so the sensor's noise is taken out.
"""

from libc.math cimport exp, log, pow

from noctule.edge.estimation._space cimport dot, into_frame, total
from noctule.edge.forecasting._bank cimport disagreement, expect_errors
from noctule.edge.forecasting._fading cimport clip, fading_rate
from noctule.edge.forecasting._features cimport KEPT

cdef double START_SPEED_MPS = 10  # the doubt in a forecast before any error has been seen
cdef double START_NOISE_M = 0.1
cdef double FEW_ERRORS = 4  # a variance that rests on so few is doubled
cdef double LEAST_VARIANCE_M2 = 1e-12
cdef double THINNEST = 1e-6  # of the region's axes, as a share of its total variance

cdef enum:
    NOISE_SAMPLES = 5  # their divided difference cancels any cubic path
cdef double NOISE_MEMORY = 100
cdef double WORST_SURPRISE = 8  # a square counts as at most this many expected ones

cdef double LEVEL_MEMORY = 80
cdef double LEVEL_TRUST = 20  # errors that the filters' own opinion is worth
cdef double LOG_LEVEL_LIMIT = log(1000)
cdef double EARLY_POWER = 0.2  # only the last step is checked, and its calibration holds less for earlier ones

# The reach grows at each miss and shrinks at each hit, so it rests where misses are as rare as promised.
cdef double MISS_RATE = 0.046  # of measurements, whose noise hides a few misses of the truth
cdef double[4] CHI_SQUARED_95 = [0, 3.841, 5.991, 7.815]
cdef double REACH_RATE = 0.15
cdef double TYPICAL_REACH = 1.4
cdef double LOG_REACH_LIMIT = log(4)


cdef void measure_noise(Region* region, const History* history, const double* frame) noexcept nogil:
    """Call it when `history` has gained a sample."""
    cdef double difference[3]
    cdef double local[3]
    cdef double weight, weights2 = 0, square
    cdef int i, j, axis, sample
    if history.count < NOISE_SAMPLES:
        return
    difference = [0, 0, 0]
    for i in range(NOISE_SAMPLES):
        sample, weight = (history.newest + KEPT - i) % KEPT, 1
        for j in range(NOISE_SAMPLES):
            if j != i:
                weight *= history.times_s[sample] - history.times_s[(history.newest + KEPT - j) % KEPT]
        weight = 1 / weight
        weights2 += weight * weight
        into_frame(frame, &history.positions[sample][0], &history.positions[history.newest][0], local)
        for axis in range(3):
            difference[axis] += weight * local[axis]
    region.differences += 1
    for axis in range(3):
        square = difference[axis] ** 2 / weights2
        if region.differences > WORST_SURPRISE:
            square = min(square, WORST_SURPRISE * total(region.noise) + LEAST_VARIANCE_M2)
        region.noise[axis] += fading_rate(region.differences, NOISE_MEMORY) * (square - region.noise[axis])


cdef void expect(const Region* region, const Bank* bank, const Models* models, int ahead, const double* weights,
                 const Blend* forecast, Doubt* doubt) noexcept nogil:
    """The doubt in `forecast`, which lies `ahead` steps from now."""
    cdef double seen = bank.next_sample.count, pooled
    cdef double share = pow(<double> ahead / models.steps, EARLY_POWER)
    cdef double* variances = doubt.variances
    cdef double spread[3]
    cdef int axis
    doubt.reach = TYPICAL_REACH * exp(share * region.log_reach)
    if not seen:
        pooled = START_NOISE_M**2 + (START_SPEED_MPS * ahead * models.step_s) ** 2 + dot(forecast.mean, forecast.mean)
        doubt.variances = [pooled, pooled, pooled]
        return
    expect_errors(bank, models, ahead, weights, variances)
    disagreement(forecast, weights, spread)
    for axis in range(3):
        variances[axis] = (1 + FEW_ERRORS / seen) * variances[axis] + spread[axis]
        variances[axis] *= exp(share * region.log_level[axis])
    pooled = total(variances) * (FEW_ERRORS / (seen * seen) + THINNEST) + LEAST_VARIANCE_M2
    for axis in range(3):
        variances[axis] += pooled


cdef void write(const Doubt* doubt, const double* frame, double* covariance) noexcept nogil:
    cdef double summed
    cdef int axis, i, j
    for i in range(3):
        for j in range(3):
            summed = 0
            for axis in range(3):
                summed += frame[3 * axis + i] * frame[3 * axis + j] * doubt.variances[axis]
            covariance[3 * i + j] = doubt.reach * summed


cdef void calibrate(Region* region, const Doubt* doubt, const double* errors, int dimensions) noexcept nogil:
    """Learns from the measured `errors` of a forecast that was made with this `doubt`."""
    cdef double distance2 = 0, measured, surprise, rate
    cdef int axis
    region.errors += 1
    rate = fading_rate(region.errors + LEVEL_TRUST, LEVEL_MEMORY)
    for axis in range(3):
        distance2 += errors[axis] ** 2 / (doubt.reach * doubt.variances[axis] + region.noise[axis])
        measured = doubt.variances[axis] + region.noise[axis]
        surprise = min(errors[axis] ** 2 / measured, WORST_SURPRISE)
        region.log_level[axis] += rate * (surprise - 1) * doubt.variances[axis] / measured
        region.log_level[axis] = clip(region.log_level[axis], -LOG_LEVEL_LIMIT, LOG_LEVEL_LIMIT)
    region.log_reach += REACH_RATE * ((distance2 > CHI_SQUARED_95[dimensions]) - MISS_RATE)
    region.log_reach = clip(region.log_reach, -LOG_REACH_LIMIT, LOG_REACH_LIMIT)
