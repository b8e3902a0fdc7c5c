"""What a record holds besides tones: its noise floor, and bursts from other radars."""

from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport fabs, pow
from libc.string cimport memset

from noctule.edge.dsp._spectra cimport median
from noctule.firmware_bridge._arrays cimport as_doubles, doubles, length, new_doubles

import numpy as np

cdef enum:
    # A local noise estimate spans an eighth of the spectrum, within these limits.
    WINDOW_SHARE = 8
    MIN_WINDOW_CELLS = 32
    MAX_WINDOW_CELLS = 64
    BURST_REACH = 2  # samples to each side over which power is averaged; a burst widens as much

cdef double COLOURED = 1.6  # white noise seldom lifts a window's median this far above the whole spectrum's
cdef double BURST_START = 10.0  # times the median power
cdef double BURST_END = 3.0
cdef double QUIET = 1e-14  # of the power of a record scaled to 1: below it there is only rounding


def finite_peaks(rows):
    """Each row's largest magnitude, never 0; or None if a value is NaN or infinite."""
    rows = as_doubles(rows)
    cdef Py_ssize_t count = len(rows), width = length(rows, 1), row, index
    cdef const double* values = doubles(rows, count, width)
    cdef double* peaks
    cdef double peak
    result = new_doubles(&peaks, count)
    for row in range(count):
        peak = DBL_MIN
        for index in range(row * width, (row + 1) * width):
            if not fabs(values[index]) <= peak:
                peak = fabs(values[index])
                if not peak <= DBL_MAX:
                    return None
        peaks[row] = peak
    return result


def total_power(const double complex[:, ::1] spectra, double scale):
    """`scale` times each bin's power, summed over the rows."""
    result = np.zeros(spectra.shape[1])
    cdef double[::1] power = result
    cdef Py_ssize_t row, index
    with nogil:
        for row in range(spectra.shape[0]):
            for index in range(spectra.shape[1]):
                power[index] += scale * (spectra[row, index].real ** 2 + spectra[row, index].imag ** 2)
    return result


cdef double median_of_cells(const double* periodogram, Py_ssize_t cells, double* work) noexcept nogil:
    cdef Py_ssize_t cell
    for cell in range(cells):
        work[cell] = periodogram[2 * cell]
    return median(work, cells)


def noise_floor(const double[::1] periodogram, double median_to_mean):
    """The mean noise in each bin of a periodogram with two bins a cell: one level, unless it is higher locally."""
    cdef Py_ssize_t bins = periodogram.shape[0], cells = (bins + 1) // 2
    cdef Py_ssize_t window = min(max(cells // WINDOW_SHARE, MIN_WINDOW_CELLS), MAX_WINDOW_CELLS, cells)
    cdef Py_ssize_t hop = window, knot, index  # in bins, so half a window
    cdef double white, before = 0, after, growth
    if not bins:
        raise ValueError("an empty spectrum")
    result = np.empty(bins)
    cdef double[::1] noise = result
    cdef double[::1] work = np.empty(cells)
    with nogil:
        white = max(median_of_cells(&periodogram[0], cells, &work[0]), QUIET)
        for knot in range((bins - 1) // hop + 2):
            index = min(max((knot - 1) * window // 2, 0), cells - window)
            after = median_of_cells(&periodogram[2 * index], window, &work[0])
            after = median_to_mean * (after if after > COLOURED * white else white)
            growth = pow(after / before, 1.0 / hop) if knot and after != before else 1.0
            for index in range(max(knot - 1, 0) * hop, min(knot * hop, bins)):
                noise[index] = before
                before *= growth
            before = after
    return result


cdef void flag_runs(const double* power, double usual, unsigned char* flags, Py_ssize_t samples) noexcept nogil:
    """Flags each run of raised power that holds a strong sample."""
    cdef Py_ssize_t sample, first = 0, last_end = 0, last_length = 0
    cdef bint strong = False
    for sample in range(samples + 1):
        if sample < samples and power[sample] > BURST_END * usual:
            strong |= power[sample] > BURST_START * usual
            continue
        if strong:
            # A chirp has no curvature as it passes 0 Hz, which leaves a short hole in its middle.
            if first - last_end < min(last_length, sample - first):
                memset(flags + last_end, 1, first - last_end)
            memset(flags + first, 1, sample - first)
            last_end, last_length = sample, sample - first
        first, strong = sample + 1, False


def find_bursts(const double[:, ::1] rows, Py_ssize_t samples):
    """Flags the samples of short wideband bursts. `rows` may hold interleaved real and imaginary parts.

    It looks at the second difference, in which leakage all but vanishes. Stretches of zeros count as missing.
    """
    if samples < 3 or rows.shape[1] % samples:
        raise ValueError("inconsistent arguments")
    cdef Py_ssize_t parts = rows.shape[1] // samples, row, part, sample, present = 0
    cdef const double* values
    result = np.zeros(samples, np.uint8)
    cdef unsigned char[::1] flags = result
    cdef double[:, ::1] work = np.zeros((2, samples + 2 * BURST_REACH))
    cdef double* power = &work[0, BURST_REACH]
    cdef double* smooth = &work[1, 0]
    with nogil:
        for row in range(rows.shape[0]):
            for part in range(parts):
                for sample in range(1, samples - 1):
                    values = &rows[row, sample * parts + part]
                    power[sample] += (values[-parts] - 2 * values[0] + values[parts]) ** 2
        for sample in range(samples):
            for part in range(-BURST_REACH, BURST_REACH + 1):
                smooth[sample] += power[sample + part]
        for sample in range(samples):
            power[present] = smooth[sample]
            present += smooth[sample] > 0
        if present:
            flag_runs(smooth, max(median(power, present), QUIET), &flags[0], samples)
    return result
