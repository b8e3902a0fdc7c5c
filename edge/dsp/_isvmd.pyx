"""The loops of ISVMD (equations 13 to 19 of the RBMO-ISVMD-ELM paper).

A mode's update only ever scales a spectrum's bins by real factors, so everything here works on magnitudes.
Frequencies are in bins; `step` is a bin's width in cycles a sample.
"""

from libc.math cimport ceil, fabs, floor, sqrt
from libc.string cimport memcpy, memset

from noctule.edge.dsp._spectra cimport SKIRT_MARGIN, hann_skirt, median

import numpy as np

cdef int MAX_ITERATIONS = 100
cdef int JOINT_SWEEPS = 3  # each one shrinks a mode's share of its neighbours some twentyfold
cdef double REACH_WIDTHS = 4.0  # beyond this, a bin's weight in the centre is under 0.4%
cdef double MAIN_LOBE_BINS = 2.0  # of the Hann taper
cdef double DYNAMIC_RANGE = 1e-4  # a mode is no weaker than this beside the strongest
cdef double TREND_RANGE = 1e-2  # a fitted line takes up to this much from the sidelobes of other modes
cdef double ROUNDING = 1e-10


cdef struct Band:
    Py_ssize_t bins
    bint circular  # a complex signal's spectrum wraps around
    double quadratic  # 4α, per bin squared
    double linear  # β, per bin
    double width  # from a mode's centre to where it passes half, in bins


cdef Band make_band(Py_ssize_t bins, bint circular, double step, double alpha, double beta) noexcept nogil:
    return Band(bins, circular, 4 * alpha * step * step, beta * step, min(0.5 / (sqrt(alpha) * step), <double>bins))


cdef inline double shrink(const Band* band, double magnitude, double distance, double peak) noexcept nogil:
    """The mode update: the L1 term's soft threshold, scaled by the mode's peak, then the Wiener division."""
    return max(magnitude - band.linear * peak * distance, 0.0) / (1 + band.quadratic * distance * distance)


cdef inline double distance_to(const Band* band, double centre, int index) noexcept nogil:
    cdef double distance = fabs(index - centre)
    return min(distance, band.bins - distance) if band.circular else distance


cdef inline Py_ssize_t fold(const Band* band, Py_ssize_t index) noexcept nogil:
    """The bin that holds `index`, which may lie up to one spectrum outside."""
    if index < 0:
        return index + band.bins if band.circular else min(-index, band.bins - 1)
    if index >= band.bins:
        return index - band.bins if band.circular else max(2 * band.bins - 2 - index, 0)
    return index


cdef double settle(const Band* band, const double* residual, Py_ssize_t start, double tolerance) noexcept nogil:
    """Alternates the mode's update with that of its centre, until the centre rests."""
    cdef Py_ssize_t reach = min(<Py_ssize_t>ceil(REACH_WIDTHS * band.width), (band.bins - 1) // 2), index
    cdef Py_ssize_t first = start - reach, last = start + reach
    cdef double centre = start, power, total, moment
    if not band.circular:
        first, last = max(first, 0), min(last, band.bins - 1)
    for _ in range(MAX_ITERATIONS):
        total = moment = 0
        for index in range(first, last + 1):
            power = shrink(band, residual[fold(band, index)], fabs(index - centre), residual[start])
            power *= power
            total += power
            moment += power * (index - centre)
        if not total > 0:
            break
        centre += moment / total
        if fabs(moment) < tolerance * total:
            break
    return centre - band.bins * floor(centre / band.bins)


cdef void withdraw(const Band* band, double* residual, double* bar, double centre, double peak) noexcept nogil:
    """Takes a mode out of the residual. Later modes keep off its band, and must clear its skirt."""
    cdef double claimed = max(band.width, MAIN_LOBE_BINS), distance, spread, left
    cdef int index
    for index in range(<int>band.bins):
        distance = distance_to(band, centre, index)
        spread = SKIRT_MARGIN * peak * hann_skirt(distance)
        left = residual[index] - shrink(band, residual[index], distance, peak)
        residual[index] = left if (distance > claimed) & (left > spread) else 0.0
        bar[index] += spread


cdef Py_ssize_t strongest_peak(
    const Band* band, const double* magnitude, const double* residual, const double* bar
) noexcept nogil:
    """The peak of the spectrum of which most is left, or -1 if none clears the bar."""
    cdef Py_ssize_t index, best = -1
    for index in range(band.bins):
        if residual[index] > bar[index] and (best < 0 or residual[index] > residual[best]):
            if magnitude[index] >= max(magnitude[fold(band, index - 1)], magnitude[fold(band, index + 1)]):
                best = index
    return best


cdef double peak_near(const Band* band, const double* magnitude, double centre) noexcept nogil:
    cdef Py_ssize_t reach = min(<Py_ssize_t>ceil(band.width), band.bins // 2), index
    cdef double peak = 0
    if 0 <= centre < band.bins:
        for index in range(<Py_ssize_t>centre - reach, <Py_ssize_t>centre + reach + 1):
            peak = max(peak, magnitude[fold(band, index)])
    return peak


cdef Py_ssize_t extract(
    const Band* band, const double* magnitude, double trend, double threshold, double tolerance,
    double* residual, double* bar, double* centres, Py_ssize_t limit,
) noexcept nogil:
    """Takes modes out one at a time, until what is left is noise."""
    cdef Py_ssize_t count = 0, index, start
    cdef double level, peak = 0
    for index in range(band.bins):
        peak = max(peak, magnitude[index])
    memcpy(residual, magnitude, band.bins * sizeof(double))
    level = max(threshold * median(residual, band.bins), DYNAMIC_RANGE * peak, ROUNDING)
    for index in range(band.bins):
        residual[index] = magnitude[index]
        bar[index] = level + SKIRT_MARGIN * min(trend, TREND_RANGE * peak) * hann_skirt(distance_to(band, 0, index))
    if trend > max(level, TREND_RANGE * peak, peak_near(band, magnitude, 0)):
        withdraw(band, residual, bar, 0, peak_near(band, magnitude, 0))
        centres[0], count = 0, 1
    while count < limit:
        start = strongest_peak(band, magnitude, residual, bar)
        if start < 0:
            break
        centres[count] = settle(band, residual, start, tolerance)
        withdraw(band, residual, bar, centres[count], residual[start])
        residual[start] = 0
        count += 1
    return count


cdef void sort_ascending(double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t placed, index
    for placed in range(1, count):
        index = placed
        while index and values[index] < values[index - 1]:
            values[index], values[index - 1] = values[index - 1], values[index]
            index -= 1


def find_centres(
    const double[:, ::1] magnitudes, const double[::1] trends, Py_ssize_t samples,
    double alpha, double beta, double threshold, double tolerance, Py_ssize_t max_modes,
):
    """Each row's mode centres in cycles a sample, ascending, and padded with NaN to the longest row.

    A row is the spectrum of a Hann-tapered series scaled to about 1. It gets a mode at 0 if its entry in `trends`
    clears the bar, which is `threshold` times the median bin, and outweighs what else lies near 0.
    """
    cdef Py_ssize_t rows = magnitudes.shape[0], bins = magnitudes.shape[1], row, mode, count, longest = 0
    if trends.shape[0] != rows or bins < 2 or max_modes < 1 or samples < bins or not alpha > 0:
        raise ValueError("inconsistent arguments")
    cdef Band band = make_band(bins, bins == samples, 1.0 / samples, alpha, beta)
    found = np.full((rows, max_modes), np.nan)
    cdef double[:, ::1] centres = found
    cdef double[::1] work = np.empty(2 * bins)
    with nogil:
        for row in range(rows):
            count = extract(
                &band, &magnitudes[row, 0], trends[row], threshold, tolerance * samples,
                &work[0], &work[bins], &centres[row, 0], max_modes,
            )
            for mode in range(count):
                centres[row, mode] = centres[row, mode] / samples - (band.circular and 2 * centres[row, mode] > bins)
            sort_ascending(&centres[row, 0], count)
            longest = max(longest, count)
    return found[:, :longest]


cdef void update_mode(const Band* band, double* mode, double* residual, double centre, double peak) noexcept nogil:
    cdef double available
    cdef int index
    for index in range(<int>band.bins):
        available = residual[index] + mode[index]
        mode[index] = shrink(band, available, distance_to(band, centre, index), peak)
        residual[index] = available - mode[index]


def share_spectra(
    const double complex[:, ::1] spectra, const double[:, :] centres, Py_ssize_t samples, double alpha, double beta
):
    """Splits each spectrum among modes at the given centres, all updated together: (rows, modes, bins)."""
    cdef Py_ssize_t rows = spectra.shape[0], bins = spectra.shape[1], modes = centres.shape[1], row, mode, index
    if centres.shape[0] != rows or bins < 2 or samples < bins or not alpha > 0:
        raise ValueError("inconsistent arguments")
    cdef Band band = make_band(bins, bins == samples, 1.0 / samples, alpha, beta)
    result = np.empty((rows, modes, bins), np.complex128)
    cdef double complex[:, :, ::1] shared = result
    cdef double[:, ::1] work = np.empty((modes + 2, bins))
    cdef double* magnitude = &work[modes, 0]
    cdef double* residual = &work[modes + 1, 0]
    cdef double centre, gain
    cdef double complex value
    with nogil:
        for row in range(rows):
            memset(&work[0, 0], 0, modes * bins * sizeof(double))
            for index in range(bins):
                value = spectra[row, index]
                magnitude[index] = residual[index] = sqrt(value.real * value.real + value.imag * value.imag)
            for _ in range(JOINT_SWEEPS):
                for mode in range(modes):
                    centre = (centres[row, mode] + (centres[row, mode] < 0)) * samples
                    if centre == centre:
                        update_mode(&band, &work[mode, 0], residual, centre, peak_near(&band, magnitude, centre))
            for index in range(bins):
                magnitude[index] = 1 / max(magnitude[index], ROUNDING)
            for mode in range(modes):
                for index in range(bins):
                    gain = work[mode, index] * magnitude[index]
                    shared[row, mode, index].real = gain * spectra[row, index].real
                    shared[row, mode, index].imag = gain * spectra[row, index].imag
    return result


def restore_modes(
    const double[:, :, ::1] modes, const double[:, ::1] lines, const double[:, :] centres, const double[:, ::1] scales,
    double alpha,
):
    """Cuts the modes to length, adds each row's line to its mode whose band holds 0 Hz, and undoes the scaling."""
    cdef Py_ssize_t rows = modes.shape[0], count = modes.shape[1], length = lines.shape[1], row, mode, lowest, index
    cdef double nearest, share, scale
    if not (rows == lines.shape[0] == centres.shape[0] == scales.shape[0] and count == centres.shape[1]
            and length <= modes.shape[2] and scales.shape[1] == 1):
        raise ValueError("inconsistent arguments")
    result = np.empty((rows, count, length))
    cdef double[:, :, ::1] restored = result
    with nogil:
        for row in range(rows):
            lowest, nearest, scale = -1, 0.5 / sqrt(alpha), scales[row, 0]
            for mode in range(count):
                if fabs(centres[row, mode]) < nearest:
                    lowest, nearest = mode, fabs(centres[row, mode])
            for mode in range(count):
                share = mode == lowest
                for index in range(length):
                    restored[row, mode, index] = scale * (modes[row, mode, index] + share * lines[row, index])
    return result
