"""Builds ISVMD's modes at known centres: all that comes before, between and after the two FFTs.

A real series is mirrored, so that its modes hold to its ends. The spectrum of that is a cosine transform, which Makhoul
(1980) takes from an FFT of the series' own length: of its even samples, followed by the odd ones backwards.
Complex series and spectra come as interleaved real and imaginary parts.
"""

cimport cython
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from noctule.edge.dsp._band cimport Band, cut_at, distance_to, gain_at, make_band, peak_near
from noctule.firmware_bridge._arrays cimport as_doubles, doubles, length, new_doubles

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

    def prepare(self, rows, scales):
        """Scales each row and takes off its line, whose ends would spread over the whole spectrum.

        Returns the rows tapered and plain (reordered if real), each part's offset and slope, and the lines' heights.
        """
        cdef Py_ssize_t count = len(rows), width = self.parts * self.samples, row, part, first
        cdef const double* values = doubles(rows, count, width)
        cdef const double* peaks = doubles(scales, count)
        cdef double* series
        cdef double* line
        cdef double* heights
        results = new_doubles(&series, 2, count, width), new_doubles(&line, count, 4), new_doubles(&heights, count)
        with nogil:
            for row in range(count):
                line[2] = line[3] = 0
                for part in range(self.parts):
                    first = row * width + part
                    self.detrend(values + first, 1 / peaks[row], line + 2 * part, series + first,
                                 series + count * width + first)
                heights[row] = self.line_peaks[0] * size(line[0], line[2]) + self.line_peaks[1] * size(line[1], line[3])
                line += 4
        return results

    def share(self, spectra, centres, double alpha, double beta):
        """Splits each plain row's spectrum among modes at the given centres: (rows, modes, interleaved bins)."""
        centres = as_doubles(centres)
        cdef Py_ssize_t rows = len(spectra), modes = length(centres, 1), row, mode
        if not (0 <= modes <= MAX_MODES and alpha > 0):
            raise ValueError("inconsistent arguments")
        cdef const double complex* spectrum = <const double complex*> doubles(spectra, rows, 2 * self.bins)
        cdef const double* centre = doubles(centres, rows, modes)
        cdef bint circular = self.parts == 2
        cdef double step = (1.0 if circular else 0.5) / self.samples
        cdef Band band = make_band(self.samples + (not circular), circular, step, alpha, beta)
        cdef Py_ssize_t stride = band.bins + BLOCK
        cdef double* shared
        cdef double* shares
        cdef double in_bins[MAX_MODES]
        result, held = new_doubles(&shared, rows, modes, 2 * self.bins), new_doubles(&shares, modes + 2, stride)
        cdef double* cosines = shares + modes * stride
        cdef double* magnitude = cosines + stride
        with nogil:
            memset(magnitude + band.bins, 0, BLOCK * sizeof(double))
            for row in range(rows):
                self.measure(spectrum, magnitude, cosines)
                for mode in range(modes):
                    in_bins[mode] = (centre[mode] + (centre[mode] < 0)) / step
                find_shares(&band, magnitude, in_bins, modes, shares, stride)
                for mode in range(modes):
                    self.apportion(spectrum, cosines, shares + mode * stride, <double complex*> shared)
                    shared += 2 * self.bins
                spectrum, centre = spectrum + self.bins, centre + modes
        return result

    def restore(self, modes, lines, centres, scales, double alpha):
        """Undoes `prepare`, after an unscaled inverse FFT. Each row's line goes to its mode whose band holds 0 Hz."""
        modes, centres = as_doubles(modes), as_doubles(centres)
        cdef Py_ssize_t rows = len(modes), count = length(modes, 1), width = self.parts * self.samples
        cdef const double* plain = doubles(modes, rows, count, width)
        cdef const double* line = doubles(lines, rows, 4)
        cdef const double* centre = doubles(centres, rows, count)
        cdef const double* peaks = doubles(scales, rows)
        cdef Py_ssize_t row, mode, lowest, part
        cdef double nearest
        cdef double* restored
        result = new_doubles(&restored, rows, count, width)
        with nogil:
            for row in range(rows):
                lowest, nearest = -1, 0.5 / sqrt(alpha)
                for mode in range(count):
                    if fabs(centre[mode]) < nearest:
                        lowest, nearest = mode, fabs(centre[mode])
                for mode in range(count):
                    for part in range(self.parts):
                        self.retrend(plain + part, peaks[row], line + 2 * part if mode == lowest else NULL,
                                     restored + part)
                    plain, restored = plain + width, restored + width
                line, centre = line + 4, centre + count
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
        cdef double gain = scale / self.samples
        if self.parts == 2:
            for index in range(self.samples):
                values[2 * index] = gain * plain[2 * index]
        else:
            for index in range(self.samples // 2):  # in pairs, which makes it vector code
                values[2 * index], values[2 * index + 1] = gain * plain[index], gain * plain[self.samples - 1 - index]
            values[self.samples - 1] = gain * plain[self.place(self.samples - 1)]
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


cdef void find_shares(const Band* band, const double* magnitude, const double* centres, Py_ssize_t modes,
                      double* shares, Py_ssize_t stride) noexcept nogil:
    """Each mode's share of each bin, with all modes updated together. A mode whose centre is NaN gets none."""
    cdef double peaks[MAX_MODES]
    cdef double cuts[MAX_MODES][BLOCK]
    cdef double gains[MAX_MODES][BLOCK]
    cdef double held[MAX_MODES][BLOCK]
    cdef double residual[BLOCK]
    cdef int present[MAX_MODES]  # the modes whose soft threshold leaves them something of a block
    cdef double distance, available, highest
    cdef int block, first, mode, count, k, i
    for mode in range(modes):
        peaks[mode] = peak_near(band, magnitude, centres[mode])
    for block in range((band.bins + BLOCK - 1) // BLOCK):
        first, count, highest = block * BLOCK, 0, 0
        memcpy(residual, magnitude + first, sizeof(residual))
        for i in range(BLOCK):
            highest = max(residual[i], highest)
        for mode in range(modes):
            distance = distance_to(band, centres[mode], first + BLOCK // 2) - BLOCK // 2
            if highest > cut_at(band, distance, peaks[mode]):
                present[count] = mode
                count += 1
            else:
                memset(shares + mode * stride + first, 0, sizeof(residual))
        for k in range(count):
            memset(held[k], 0, sizeof(residual))
            for i in range(BLOCK):
                distance = distance_to(band, centres[present[k]], first + i)
                cuts[k][i], gains[k][i] = cut_at(band, distance, peaks[present[k]]), gain_at(band, distance)
        for _ in range(JOINT_SWEEPS if count > 1 else 1):
            for k in range(count):
                for i in range(BLOCK):
                    available = residual[i] + held[k][i]
                    held[k][i] = max(available - cuts[k][i], 0.0) * gains[k][i]
                    residual[i] = available - held[k][i]
        for i in range(BLOCK if count else 0):
            residual[i] = 1 / max(magnitude[first + i], ROUNDING)
        for k in range(count):
            for i in range(BLOCK):
                shares[present[k] * stride + first + i] = held[k][i] * residual[i]
