"""Describes a window of measurements so that neither its place on the map nor its heading matters.

A fast target's legs are a hundred times its noise, which a small network cannot subtract exactly. So each measurement
is given as its residual from three ever freer curves through the window, and the network learns which to believe.
"""

import numpy as np

from libc.math cimport asinh, atan2, cos, hypot, log, sin, sqrt

cdef enum:
    FITS = 3  # a steady turn, then with a linear and a quadratic change of velocity

FEATURE_COUNT, MIN_WINDOW, MAX_WINDOW = FEATURES, MIN_LENGTH, MAX_LENGTH
cdef double STRAIGHT_PRIOR = 20.0  # in noise variances: legs lost in the noise are taken to run straight
cdef double LINEAR_SIGMAS = 4.0  # larger features are compressed
cdef double LINEAR_LEG_SIGMAS = 0.5  # only the rough size of a leg matters
cdef double INDEPENDENT = 1e-12  # the least share of a basis vector's energy that counts as a new direction


cdef Scale read_scale(properties) except *:
    return Scale(
        properties.period_s,
        properties.range_sigma_m,
        np.radians(properties.azimuth_sigma_deg),
        properties.extent_m,
        properties.sees_filter,
    )


cdef inline Vector minus(Vector a, Vector b) noexcept nogil:
    return Vector(a.x - b.x, a.y - b.y)


cdef Frame frame_of(const Sample* sample, const Scale* scale) noexcept nogil:
    cdef Vector sight = minus(sample.measured, sample.sensor)
    cdef double range_m = hypot(sight.x, sight.y)
    return Frame(
        Vector(sight.x / range_m, sight.y / range_m) if range_m > 0 else Vector(0, 1),
        hypot(scale.range_sigma_m, scale.extent_m),
        hypot(range_m * scale.azimuth_sigma_rad, scale.extent_m),
    )


cdef inline Vector to_local(const Frame* frame, Vector world) noexcept nogil:
    return Vector(
        (world.x * frame.outward.x + world.y * frame.outward.y) / frame.along_m,
        (world.y * frame.outward.x - world.x * frame.outward.y) / frame.across_m,
    )


cdef Vector to_world(const Frame* frame, Vector local) noexcept nogil:
    cdef double along = local.x * frame.along_m, across = local.y * frame.across_m
    return Vector(
        along * frame.outward.x - across * frame.outward.y, along * frame.outward.y + across * frame.outward.x
    )


cdef double mean_turn(const Sample* samples, int length, const Frame* frame) noexcept nogil:
    """The angle from one leg to the next, in radians."""
    cdef double along = STRAIGHT_PRIOR * (frame.along_m ** 2 + frame.across_m ** 2), across = 0
    cdef Vector before, after
    cdef int i
    for i in range(2, length):
        before = minus(samples[i - 1].measured, samples[i - 2].measured)
        after = minus(samples[i].measured, samples[i - 1].measured)
        along += before.x * after.x + before.y * after.y
        across += before.x * after.y - before.y * after.x
    return atan2(across, along)


cdef inline double dot(const Vector* a, const Vector* b, int length) noexcept nogil:
    cdef double total = 0
    cdef int i
    for i in range(length):
        total += a[i].x * b[i].x + a[i].y * b[i].y
    return total


cdef inline void remove(Vector* vector, const Vector* unit, int length) noexcept nogil:
    cdef double share = dot(vector, unit, length)
    cdef int i
    for i in range(length):
        vector[i].x -= share * unit[i].x
        vector[i].y -= share * unit[i].y


cdef struct Fit:
    # Weighted least squares by Gram-Schmidt, so that each freer curve builds on the one before.
    int length, rank
    Frame frames[MAX_LENGTH]
    Vector residuals[MAX_LENGTH]
    Vector basis[2 * (FITS + 1)][MAX_LENGTH]


cdef void allow(Fit* fit, const Vector* shape) noexcept nogil:
    """Frees the curve to add `shape`, at any size and rotation."""
    cdef Vector* unit
    cdef double energy, left, gain
    cdef int turned, i
    for turned in range(2):
        unit = fit.basis[fit.rank]
        for i in range(fit.length):
            unit[i] = to_local(&fit.frames[i], Vector(-shape[i].y, shape[i].x) if turned else shape[i])
        energy = dot(unit, unit, fit.length)
        for i in range(fit.rank):
            remove(unit, fit.basis[i], fit.length)
        left = dot(unit, unit, fit.length)
        if left > INDEPENDENT * energy:
            gain = 1 / sqrt(left)
            for i in range(fit.length):
                unit[i] = Vector(gain * unit[i].x, gain * unit[i].y)
            remove(fit.residuals, unit, fit.length)
            fit.rank += 1


cdef inline void put(float* features, Vector value, double linear) noexcept nogil:
    """Keeps the direction, and the size up to about `linear`; beyond that the size grows as its logarithm."""
    cdef double size = sqrt(value.x * value.x + value.y * value.y) / linear
    cdef double gain = asinh(size) / size if size > 0 else 1
    features[0], features[1] = gain * value.x, gain * value.y


cdef void put_residuals(Fit* fit, const Sample* samples, double turn_rad, float* features) noexcept nogil:
    cdef Vector shape[MAX_LENGTH]
    cdef Vector legs[MAX_LENGTH]
    cdef double middles[MAX_LENGTH]  # of the legs, in mean steps from the window's middle
    cdef int i, order, last = fit.length - 1
    cdef double step_s = (samples[last].t - samples[0].t) / last, steps
    for i in range(fit.length):
        fit.residuals[i] = to_local(&fit.frames[i], minus(samples[i].measured, samples[last].measured))
    for i in range(MAX_LENGTH):
        shape[i] = Vector(1, 0)
    allow(fit, shape)
    for i in range(1, fit.length):
        steps = (samples[i].t - samples[i - 1].t) / step_s
        middles[i] = (samples[i].t - samples[0].t) / step_s - (steps + last) / 2
        legs[i] = Vector(steps * cos(turn_rad * middles[i]), steps * sin(turn_rad * middles[i]))
    for order in range(FITS):
        for i in range(1, fit.length):
            shape[i] = Vector(shape[i - 1].x + legs[i].x, shape[i - 1].y + legs[i].y)
            legs[i] = Vector(legs[i].x * middles[i], legs[i].y * middles[i])
        allow(fit, shape)
        for i in range(fit.length):
            put(features + i * FEATURES + 2 * order, fit.residuals[i], LINEAR_SIGMAS)


cdef void describe(const Sample* samples, int length, const Scale* scale, float* features) noexcept nogil:
    """Fills `length` rows of `FEATURES`, which docs/models.md lists. Times must increase."""
    cdef Fit fit
    cdef const Sample* sample
    cdef Frame* frame
    cdef float* row
    cdef int i, leg
    fit.length, fit.rank = length, 0
    for i in range(length):
        fit.frames[i] = frame_of(samples + i, scale)
    cdef double turn_rad = mean_turn(samples, length, &fit.frames[length - 1])
    put_residuals(&fit, samples, turn_rad, features)
    for i in range(length):
        sample, frame, row, leg = samples + i, &fit.frames[i], features + i * FEATURES, max(i, 1)
        put(row + 6, to_local(frame, minus(samples[leg].measured, samples[leg - 1].measured)), LINEAR_LEG_SIGMAS)
        row[8], row[9] = cos(turn_rad), sin(turn_rad)
        row[10] = log(frame.across_m / frame.along_m)
        row[11] = log((samples[leg].t - samples[leg - 1].t) / scale.period_s)
        if scale.sees_filter:
            put(row + 12, to_local(frame, minus(sample.filtered, sample.measured)), LINEAR_SIGMAS)
            put(row + 14, to_local(frame, Vector(
                sample.velocity.x * scale.period_s, sample.velocity.y * scale.period_s
            )), LINEAR_SIGMAS)
        else:
            row[12] = row[13] = row[14] = row[15] = 0


def describe_windows(const double[:, :, ::1] windows, properties):
    cdef Py_ssize_t row, count = windows.shape[0]
    cdef int i, length = min(windows.shape[1], MAX_LENGTH + 1)
    if not MIN_LENGTH <= length <= MAX_LENGTH or windows.shape[2] * sizeof(double) != sizeof(Sample):
        raise ValueError("windows of the wrong shape")
    result = np.empty((count, length, FEATURES), np.float32), np.empty((count, length, 2, 2))
    cdef float[:, :, ::1] features = result[0]
    cdef double[:, :, :, ::1] axes = result[1]
    cdef Scale scale = read_scale(properties)
    cdef const Sample* samples
    cdef Frame frame
    with nogil:
        for row in range(count):
            samples = <const Sample*> &windows[row, 0, 0]
            describe(samples, length, &scale, &features[row, 0, 0])
            for i in range(length):
                frame = frame_of(samples + i, &scale)
                (<Vector*> &axes[row, i, 0, 0])[0] = to_world(&frame, Vector(1, 0))
                (<Vector*> &axes[row, i, 1, 0])[0] = to_world(&frame, Vector(0, 1))
    return result
