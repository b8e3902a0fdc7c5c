"""Builds ISVMD's modes at known centres: all that comes before, between and after the two FFTs.

A real series is mirrored, so that its modes hold to its ends. The spectrum of that is a cosine transform, which Makhoul
(1980) takes from an FFT of the series' own length: of its even samples, followed by the odd ones backwards.
Complex series come as interleaved real and imaginary parts.
"""

cimport cython
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from noctule.edge.dsp._band cimport Band, cut_at, distance_to, gain_at, make_band, peak_near

import numpy as np

cdef enum:
    MAX_MODES = 64
    BLOCK = 64  # bins that are shared out together, within the cache
    JOINT_SWEEPS = 3  # each one shrinks a mode's share of its neighbours some twentyfold

cdef double ROUNDING = 1e-10


@cython.final
cdef class Splitter:
    """Serves series of one length and kind."""

    cdef Py_ssize_t samples, parts, bins
    cdef const double[::1] taper, ramp
    cdef const double complex[::1] twiddles
    cdef double line_norms[2]  # of the offset and the slope, under the taper
    cdef double line_peaks[2]  # their heights in a spectrum

    def __cinit__(self, taper, bint is_complex):
        """`taper` is symmetric."""
        self.taper, self.samples, self.parts = taper, len(taper), 1 + is_complex
        if self.samples < 2:
            raise ValueError("too few samples")
        self.bins = self.samples if is_complex else self.samples // 2 + 1
        self.ramp = ramp = np.linspace(-1, 1, self.samples)
        self.twiddles = np.exp(-0.5j * np.pi / self.samples * np.arange(0 if is_complex else self.bins))
        self.line_norms = taper.sum(), taper @ ramp**2
        self.line_peaks = np.abs(np.fft.rfft((taper, taper * ramp))).max(axis=1)

    def prepare(self, const double[:, ::1] rows, const double[::1] scales):
        """Scales each row and takes off its line, whose ends would spread over the whole spectrum.

        Returns the rows tapered and plain (reordered if real), each part's offset and slope, and the lines' heights.
        """
        cdef Py_ssize_t count = rows.shape[0], row, part
        if rows.shape[1] != self.parts * self.samples or scales.shape[0] != count:
            raise ValueError("inconsistent arguments")
        results = np.empty((2, count, rows.shape[1])), np.zeros((count, 4)), np.empty(count)
        cdef double[:, :, ::1] series = results[0]
        cdef double[:, ::1] lines = results[1]
        cdef double[::1] heights = results[2]
        cdef double* line
        with nogil:
            for row in range(count):
                line = &lines[row, 0]
                for part in range(self.parts):
                    self.detrend(
                        &rows[row, part], 1 / scales[row], line + 2 * part, &series[0, row, part], &series[1, row, part]
                    )
                heights[row] = self.line_peaks[0] * size(line[0], line[2]) + self.line_peaks[1] * size(line[1], line[3])
        return results

    def share(self, const double complex[:, ::1] spectra, const double[:, :] centres, double alpha, double beta):
        """Splits each plain row's spectrum among modes at the given centres: (rows, modes, bins)."""
        cdef Py_ssize_t rows = spectra.shape[0], modes = centres.shape[1], row, mode
        if centres.shape[0] != rows or spectra.shape[1] != self.bins or modes > MAX_MODES or not alpha > 0:
            raise ValueError("inconsistent arguments")
        cdef bint circular = self.parts == 2
        cdef double step = (1.0 if circular else 0.5) / self.samples
        cdef Band band = make_band(self.samples + (not circular), circular, step, alpha, beta)
        result = np.empty((rows, modes, self.bins), np.complex128)
        cdef double complex[:, :, ::1] shared = result
        cdef double[:, ::1] work = np.zeros((modes + 2, band.bins + BLOCK))
        cdef double* magnitude = &work[modes, 0]
        cdef double* cosines = &work[modes + 1, 0]
        cdef double in_bins[MAX_MODES]
        with nogil:
            for row in range(rows):
                self.measure(&spectra[row, 0], magnitude, cosines)
                for mode in range(modes):
                    in_bins[mode] = (centres[row, mode] + (centres[row, mode] < 0)) / step
                find_shares(&band, magnitude, in_bins, modes, work)
                for mode in range(modes):
                    self.apportion(&spectra[row, 0], cosines, &work[mode, 0], &shared[row, mode, 0])
        return result

    def restore(
        self, const double[:, :, ::1] modes, const double[:, ::1] lines, const double[:, :] centres,
        const double[::1] scales, double alpha,
    ):
        """Undoes `prepare`. Each row's line goes to its mode whose band holds 0 Hz."""
        cdef Py_ssize_t rows = modes.shape[0], count = modes.shape[1], row, mode, lowest, part
        cdef double nearest
        cdef const double* line
        if not (rows == lines.shape[0] == centres.shape[0] == scales.shape[0] and count == centres.shape[1]
                and modes.shape[2] == self.parts * self.samples and lines.shape[1] == 4):
            raise ValueError("inconsistent arguments")
        result = np.empty((rows, count, modes.shape[2]))
        cdef double[:, :, ::1] restored = result
        with nogil:
            for row in range(rows):
                lowest, nearest = -1, 0.5 / sqrt(alpha)
                for mode in range(count):
                    if fabs(centres[row, mode]) < nearest:
                        lowest, nearest = mode, fabs(centres[row, mode])
                for mode in range(count):
                    for part in range(self.parts):
                        line = &lines[row, 2 * part] if mode == lowest else NULL
                        self.retrend(&modes[row, mode, part], scales[row], line, &restored[row, mode, part])
        return result

    cdef inline Py_ssize_t place(self, Py_ssize_t index) noexcept nogil:
        """Where a sample lies in a plain row."""
        if self.parts == 2:
            return 2 * index
        return self.samples - 1 - (index >> 1) if index & 1 else index >> 1

    cdef void detrend(
        self, const double* values, double gain, double* line, double* tapered, double* plain
    ) noexcept nogil:
        """The line is fitted by tapered least squares."""
        cdef double offset = 0, slope = 0, value
        cdef Py_ssize_t index
        for index in range(self.samples):
            value = gain * values[index * self.parts] * self.taper[index]
            offset += value
            slope += value * self.ramp[index]
        line[0] = offset = offset / self.line_norms[0]
        line[1] = slope = slope / self.line_norms[1]
        for index in range(self.samples):
            value = plain[self.place(index)] = gain * values[index * self.parts] - offset - slope * self.ramp[index]
            tapered[index * self.parts] = value * self.taper[index]

    cdef void retrend(self, const double* plain, double scale, const double* line, double* values) noexcept nogil:
        cdef Py_ssize_t index
        for index in range(self.samples):
            values[index * self.parts] = scale * plain[self.place(index)]
        for index in range(self.samples if line else 0):
            values[index * self.parts] += scale * (line[0] + line[1] * self.ramp[index])

    cdef void measure(self, const double complex* spectrum, double* magnitude, double* cosines) noexcept nogil:
        """Each bin's magnitude; for a real row, that of its cosine transform, which is kept too."""
        cdef const double complex* twiddles = &self.twiddles[0] if self.parts == 1 else NULL
        cdef Py_ssize_t k
        if self.parts == 2:
            for k in range(self.bins):
                magnitude[k] = size(spectrum[k].real, spectrum[k].imag)
            return
        for k in range(self.bins):
            cosines[self.samples - k] = -(twiddles[k].real * spectrum[k].imag + twiddles[k].imag * spectrum[k].real)
            cosines[k] = twiddles[k].real * spectrum[k].real - twiddles[k].imag * spectrum[k].imag
        for k in range(self.samples + 1):
            magnitude[k] = fabs(cosines[k])

    cdef void apportion(
        self, const double complex* spectrum, const double* cosines, const double* shares, double complex* mode
    ) noexcept nogil:
        cdef const double complex* twiddles = &self.twiddles[0] if self.parts == 1 else NULL
        cdef double low, high
        cdef Py_ssize_t k
        if self.parts == 2:
            for k in range(self.bins):
                mode[k].real, mode[k].imag = shares[k] * spectrum[k].real, shares[k] * spectrum[k].imag
            return
        for k in range(self.bins):
            low, high = shares[k] * cosines[k], shares[self.samples - k] * cosines[self.samples - k]
            mode[k].real = twiddles[k].real * low - twiddles[k].imag * high
            mode[k].imag = -twiddles[k].real * high - twiddles[k].imag * low


cdef inline double size(double real, double imag) noexcept nogil:
    return sqrt(real * real + imag * imag)


cdef void find_shares(
    const Band* band, const double* magnitude, const double* centres, Py_ssize_t modes, double[:, ::1] shares
) noexcept nogil:
    """Each mode's share of each bin, with all modes updated together. A mode whose centre is NaN gets none."""
    cdef double peaks[MAX_MODES]
    cdef double cuts[MAX_MODES][BLOCK]
    cdef double gains[MAX_MODES][BLOCK]
    cdef double held[MAX_MODES][BLOCK]
    cdef double residual[BLOCK]
    cdef double distance, available
    cdef int block, first, mode, i
    for mode in range(modes):
        peaks[mode] = peak_near(band, magnitude, centres[mode])
    for block in range((band.bins + BLOCK - 1) // BLOCK):
        first = block * BLOCK
        memcpy(residual, magnitude + first, sizeof(residual))
        for mode in range(modes):
            memset(held[mode], 0, sizeof(residual))
            for i in range(BLOCK):
                distance = distance_to(band, centres[mode], first + i)
                cuts[mode][i], gains[mode][i] = cut_at(band, distance, peaks[mode]), gain_at(band, distance)
        for _ in range(JOINT_SWEEPS):
            for mode in range(modes):
                if centres[mode] == centres[mode]:
                    for i in range(BLOCK):
                        available = residual[i] + held[mode][i]
                        held[mode][i] = max(available - cuts[mode][i], 0.0) * gains[mode][i]
                        residual[i] = available - held[mode][i]
        for i in range(BLOCK):
            residual[i] = 1 / max(magnitude[first + i], ROUNDING)
        for mode in range(modes):
            for i in range(BLOCK):
                shares[mode, first + i] = held[mode][i] * residual[i]
