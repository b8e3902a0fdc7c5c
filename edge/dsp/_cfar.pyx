"""Detection in a range-Doppler map, at a constant false-alarm rate.

A peak is judged against the median of its neighbours along range, and along Doppler, and of the whole map. Unlike a
mean, a median is not raised by other targets, and it is only ever needed at the few peaks.
"""

from libc.math cimport sqrt
from libc.string cimport memset

from noctule.edge.dsp._spectra cimport SKIRT_MARGIN, hann_skirt, median

import numpy as np

cdef enum:
    GUARD_CELLS = 2
    TRAINING_CELLS = 16  # on each side
    SAMPLED_CELLS = 1021  # for the whole map's median; a prime, so that no row or column is favoured

cdef double ROUNDING = 1e-12  # of the strongest cell's power, in a float32 FFT

REFERENCE_CELLS = 2 * TRAINING_CELLS  # what the largest of the three medians is worth, as cells in a mean


def sum_power(const float[:, :, :] spectra, float[:, ::1] power):
    """Sums over antennas. `spectra` is (Doppler, antennas, 2 x range) with real and imaginary parts interleaved."""
    cdef Py_ssize_t row, antenna, cell, cells = power.shape[1]
    cdef const float* parts
    cdef float* total
    if spectra.shape[0] != power.shape[0] or spectra.shape[2] != 2 * cells or spectra.strides[2] != sizeof(float):
        raise ValueError("inconsistent arguments")
    with nogil:
        for row in range(power.shape[0] if cells else 0):
            total = &power[row, 0]
            memset(total, 0, cells * sizeof(float))
            for antenna in range(spectra.shape[1]):
                parts = &spectra[row, antenna, 0]
                for cell in range(cells):
                    total[cell] += parts[2 * cell] * parts[2 * cell] + parts[2 * cell + 1] * parts[2 * cell + 1]


cdef double map_median(const float* power, Py_ssize_t size) noexcept nogil:
    cdef double values[SAMPLED_CELLS]
    cdef Py_ssize_t count = min(size, SAMPLED_CELLS), index
    cdef float strongest = 0
    for index in range(count):
        values[index] = power[index * size // count]
    for index in range(size):
        if power[index] > strongest:
            strongest = power[index]
    return max(median(values, count), ROUNDING * strongest)


cdef double line_median(const float* line, Py_ssize_t length, Py_ssize_t stride, Py_ssize_t centre) noexcept nogil:
    """Of the training cells around `centre`, on a line that wraps around; 0 if the line is too short to tell."""
    cdef double values[2 * TRAINING_CELLS]
    cdef Py_ssize_t side = min(TRAINING_CELLS, (length - 1) // 2 - GUARD_CELLS), index, offset
    if side < GUARD_CELLS:
        return 0
    for index in range(side):
        offset = GUARD_CELLS + 1 + index
        values[2 * index] = line[(centre + offset) % length * stride]
        values[2 * index + 1] = line[(centre - offset + length) % length * stride]
    return median(values, 2 * side)


cdef bint is_peak(const float[:, ::1] power, Py_ssize_t row, Py_ssize_t cell) noexcept nogil:
    """Of two equal neighbours, the first counts."""
    cdef Py_ssize_t rows = power.shape[0], other_row, other_cell, step
    cdef const float* own = &power[row, cell]
    cdef const float* other
    for step in range(-1, 2):
        other_row = (row + step + rows) % rows
        for other_cell in range(cell - 1, cell + 2):
            other = &power[other_row, other_cell]
            if other[0] > own[0] or (other[0] == own[0] and other < own):
                return False
    return True


def find_peaks(const float[:, ::1] power, Py_ssize_t first_cell, Py_ssize_t end_cell, double threshold):
    """The peaks over `threshold` times the median noise: rows of Doppler bin, range bin, power and that median."""
    cdef Py_ssize_t rows = power.shape[0], cells = power.shape[1], row, cell, count = 0
    cdef double floor, noise
    found = np.empty((rows * cells // 2 + 1, 4))
    cdef double[:, ::1] peaks = found
    with nogil:
        floor = map_median(&power[0, 0], rows * cells) if rows and cells else 0
        for row in range(rows):
            for cell in range(max(first_cell, 1), min(end_cell, cells - 1)):
                if power[row, cell] > threshold * floor and is_peak(power, row, cell):
                    noise = max(floor, line_median(&power[row, 0], cells, 1, cell))
                    noise = max(noise, line_median(&power[0, cell], rows, cells, row))
                    if power[row, cell] > threshold * noise and count < peaks.shape[0]:
                        peaks[count, 0], peaks[count, 1] = row, cell
                        peaks[count, 2], peaks[count, 3] = power[row, cell], noise
                        count += 1
    return found[:count]


cdef inline double hann_offset(double before, double peak, double after) noexcept nogil:
    """Where between bins a tone lies, from three magnitudes under a Hann taper. Exact for a lone tone."""
    return 2 * (after - before) / (before + 2 * peak + after)


def locate_peaks(const float[:, ::1] power, const double[:, ::1] peaks, double threshold):
    """For peaks in falling order: Doppler and range between bins, and how much wider than a tone each is in range.

    Those that may be sidelobes of stronger ones get NaN.
    """
    cdef Py_ssize_t rows = power.shape[0], cells = power.shape[1], index, other, row, cell
    cdef double limit, peak, before, after, offset, apart
    result = np.full((peaks.shape[0], 3), np.nan)
    cdef double[:, ::1] located = result
    with nogil:
        for index in range(peaks.shape[0]):
            if not (0 <= peaks[index, 0] < rows and 1 <= peaks[index, 1] < cells - 1):
                continue
            row, cell, peak = <Py_ssize_t>peaks[index, 0], <Py_ssize_t>peaks[index, 1], sqrt(peaks[index, 2])
            limit = sqrt(threshold * peaks[index, 3])
            for other in range(index):
                apart = abs(row - peaks[other, 0])
                limit += SKIRT_MARGIN * sqrt(peaks[other, 2]) * (
                    hann_skirt(min(apart, rows - apart)) * hann_skirt(abs(cell - peaks[other, 1]))
                )
            if peak > limit:
                before, after = sqrt(power[(row - 1 + rows) % rows, cell]), sqrt(power[(row + 1) % rows, cell])
                located[index, 0] = row + hann_offset(before, peak, after)
                before, after = sqrt(power[row, cell - 1]), sqrt(power[row, cell + 1])
                offset = hann_offset(before, peak, after)
                located[index, 1] = cell + offset
                located[index, 2] = (before + after) / peak - (4 + 2 * offset ** 2) / (4 - offset ** 2)
    return result
