"""A single target's position or plot, and its noise: as stated, as set, or as learned."""

from libc.math cimport cos, isnan, sin, sqrt
from libc.string cimport memcpy, memset

from noctule.edge.estimation._measurement cimport Measurement, of_plot, of_position
from noctule.edge.estimation._space cimport add_outer
from noctule.edge.tracking._adaptation cimport NoiseEstimates


cdef struct Sample:
    double t
    int axes
    double position[3]
    bint is_plot
    double plot[3]  # range, azimuth, Doppler
    bint has_covariance
    double covariance[9]


cdef struct SetNoise:
    # Variances; NaN where they are to be learned.
    double position, range, azimuth, doppler


cdef inline bint has_unknown_noise(const Sample* sample, const SetNoise* noise) noexcept nogil:
    return isnan(noise.range + noise.azimuth) if sample.is_plot else isnan(noise.position) and not sample.has_covariance


cdef inline void measure(const Sample* sample, const SetNoise* noise, const NoiseEstimates* learned, int axes,
                         const double* predicted, Measurement* measurement) noexcept nogil:
    cdef double covariance[9]
    cdef double about[6]
    if not sample.is_plot or sample.plot[0] == 0:
        position_noise(sample, noise, learned, covariance)
        of_position(measurement, min(sample.axes, axes), sample.position, covariance)
        return
    memcpy(about, predicted, sizeof(about))
    cdef double miss2 = (about[0] - sample.position[0]) ** 2 + (about[1] - sample.position[1]) ** 2
    _plot_noise(sample, noise, learned, covariance)
    # Linearised about a prediction, the range errs by up to miss² / 2 range. If that matters, the plot serves instead.
    if miss2 >= 0.5 * sample.plot[0] * min(sqrt(covariance[0]), sample.plot[0]):
        about[0], about[1] = sample.position[0], sample.position[1]
    of_plot(measurement, axes, sample.plot, covariance, about)


cdef inline void position_noise(const Sample* sample, const SetNoise* noise, const NoiseEstimates* learned,
                                double* covariance) noexcept nogil:
    """3 x 3, in the world frame."""
    cdef double variances[3]
    cdef double ray[3]
    cdef int i
    memset(covariance, 0, 9 * sizeof(double))
    if sample.has_covariance:
        memcpy(covariance, sample.covariance, sizeof(sample.covariance))
    elif sample.is_plot:
        _plot_noise(sample, noise, learned, variances)
        ray = [sin(sample.plot[1]), cos(sample.plot[1]), 0]
        covariance[0] = covariance[4] = variances[1] * (sample.plot[0] ** 2 + variances[0])
        add_outer(covariance, ray, variances[0] - covariance[0])
    else:
        for i in range(3):
            covariance[4 * i] = learned.noise * learned.shares[i] if isnan(noise.position) else noise.position


cdef inline void _plot_noise(const Sample* sample, const SetNoise* noise, const NoiseEstimates* learned,
                             double* variances) noexcept nogil:
    variances[0], variances[1], variances[2] = noise.range, noise.azimuth, noise.doppler
    if isnan(noise.range):
        variances[0] = learned.noise * learned.shares[0]
    if isnan(noise.azimuth):
        variances[1] = learned.noise * learned.shares[1] / (sample.plot[0] ** 2 + variances[0])
