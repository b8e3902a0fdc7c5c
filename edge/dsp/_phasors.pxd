"""Sums over one complex tone exp(i f θ), with f in cells (FFT bins) and θ running from -π to π over the record.

Signals are held as separate real and imaginary rows, padded with zeros to a multiple of LANES, so that each loop
runs LANES independent recurrences that the compiler can vectorise.
"""

from libc.math cimport M_PI, cos, sin

cdef enum:
    LANES = 8


cdef inline double complex phasor(double angle) noexcept nogil:
    cdef double complex value = 0
    value.real, value.imag = cos(angle), sin(angle)
    return value


cdef inline double angle_at(double sample, Py_ssize_t samples) noexcept nogil:
    return M_PI * (2 * sample + 1 - samples) / samples


cdef inline double complex project(
    const double* real, const double* imag, Py_ssize_t padded, double complex step
) noexcept nogil:
    """The sum of signal[n] step^n, by Horner's rule."""
    cdef double lane_real[LANES]
    cdef double lane_imag[LANES]
    cdef double complex stride = 1, total = 0
    cdef double turned
    cdef Py_ssize_t block, start, lane
    for lane in range(LANES):
        lane_real[lane] = lane_imag[lane] = 0
        stride *= step
    for block in range(padded // LANES - 1, -1, -1):
        start = block * LANES
        for lane in range(LANES):
            turned = lane_real[lane] * stride.real - lane_imag[lane] * stride.imag + real[start + lane]
            lane_imag[lane] = lane_real[lane] * stride.imag + lane_imag[lane] * stride.real + imag[start + lane]
            lane_real[lane] = turned
    for lane in range(LANES - 1, -1, -1):
        total *= step
        total.real += lane_real[lane]
        total.imag += lane_imag[lane]
    return total


cdef inline void synthesise(
    double* real, double* imag, Py_ssize_t padded, double complex first, double complex step
) noexcept nogil:
    """Adds first · step^n to signal[n]."""
    cdef double lane_real[LANES]
    cdef double lane_imag[LANES]
    cdef double complex stride = 1
    cdef double turned
    cdef Py_ssize_t block, lane
    for lane in range(LANES):
        lane_real[lane], lane_imag[lane] = (first * stride).real, (first * stride).imag
        stride *= step
    for block in range(padded // LANES):
        for lane in range(LANES):
            real[block * LANES + lane] += lane_real[lane]
        for lane in range(LANES):
            imag[block * LANES + lane] += lane_imag[lane]
        for lane in range(LANES):
            turned = lane_real[lane] * stride.real - lane_imag[lane] * stride.imag
            lane_imag[lane] = lane_real[lane] * stride.imag + lane_imag[lane] * stride.real
            lane_real[lane] = turned
