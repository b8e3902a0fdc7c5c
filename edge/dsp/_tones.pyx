"""Which tones a fit holds, and where they may move. Frequencies are in cells (FFT bins)."""

from libc.math cimport fabs, floor

from noctule.edge.dsp._projection cimport MAX_TONES, ToneProjection

import numpy as np

cdef enum:
    MAX_STEPS = 6
    MANY_TONES = 10  # a step's cost grows with their cube, and so many are mostly clutter: they get half the steps

cdef double SEPARATION_CELLS = 0.6  # closer tones would cancel each other with huge amplitudes
cdef double MAX_STEP_CELLS = 0.25
cdef double SETTLED_CELLS = 1e-7
cdef double SETTLED_DEVIATIONS = 0.5
cdef double NEIGHBOURHOOD_CELLS = 4.0  # within this, one missing tone shows as several peaks, and biases its neighbours
cdef double IMPURITY = 4e-4  # of a tone's power, one cell away: a moving target's tone is slightly swept


cdef class ToneFit(ToneProjection):
    cdef readonly int limit  # of tones

    def __init__(self, rows, int max_tones):
        ToneProjection.__init__(self, rows)
        self.limit = min(max_tones, MAX_TONES, self.samples * self.components // 8)

    @property
    def is_large(self):
        return self.count >= MANY_TONES

    def seed(self, const double[::1] cells):
        """Adds tones at those of the frequencies that have room."""
        for index in range(cells.shape[0]):
            self.add(cells[index])

    def restart(self, const double[::1] cells):
        """Fits afresh from these frequencies."""
        self.count = 0
        self.seed(cells)
        self.refine()

    def frequencies(self):
        return np.array([self.cells[self.fixed + tone] for tone in range(self.count)], np.float64)

    def crowded(self, double distance):
        """The tones that have another within `distance` cells, the least needed last."""
        cdef int atom
        return [atom - self.fixed for _, atom in sorted([
            (-self.power[atom], atom) for atom in range(self.fixed, self.fixed + self.count)
            if self.clearance(self.cells[atom], self.fixed, atom) < distance
        ])]

    def revise(self, const double[::1] periodogram, const double[::1] noise, double near, double far):
        """Drops the tones that noise explains, and adds the residual's peaks. Returns whether anything changed.

        Both spectra have two bins a cell. A tone must exceed the noise by the factor `near` if it has a neighbour,
        and by `far` otherwise.
        """
        cdef Py_ssize_t bins = self.check_bins(noise), index
        cdef int atom, before = self.count, first_new
        if periodogram.shape[0] != bins:
            raise ValueError("the spectra differ in length")
        with nogil:
            for atom in range(self.fixed + self.count - 1, self.fixed - 1, -1):
                if self.power[atom] < near * noise[self.bin_of(self.cells[atom], bins)]:
                    self.count -= 1
                    self.cells[atom] = self.cells[self.fixed + self.count]
                    self.power[atom] = self.power[self.fixed + self.count]
            first_new = self.fixed + self.count
            while self.count < self.limit:
                index = self.best_peak(&periodogram[0], &noise[0], bins, near, far, first_new)
                if index < 0 or not self.add(0.5 * index):
                    break
        return self.count != before or first_new != self.fixed + before

    def refine(self):
        """Moves all tones to the best fit, and renews `residual` and `bridged`."""
        cdef bint settled = False
        cdef int steps, most = MAX_STEPS if self.count < MANY_TONES else MAX_STEPS // 2
        with nogil:
            for steps in range(most + 1):
                self.fit_amplitudes()
                if settled or steps == most or not self.count:
                    break
                settled = self.move_tones()
            self.weigh_tones()
            self.subtract()

    def tones(self, const double[::1] noise):
        """Rows of frequency, its variance, power and SNR, a column a tone; and the amplitudes (tones, antennas)."""
        cdef Py_ssize_t bins = self.check_bins(noise)
        cdef int tone, atom, antenna
        cdef double level
        figures, amplitudes = np.empty((4, self.count)), np.empty((self.count, self.antennas), np.complex128)
        cdef double[:, ::1] out = figures
        cdef double complex[:, ::1] values = amplitudes
        for tone in range(self.count):
            atom, level = self.fixed + tone, noise[self.bin_of(self.cells[self.fixed + tone], bins)]
            out[0, tone] = self.cells[atom]
            out[1, tone] = self.spread[atom] * level / (self.antennas * self.components)
            out[2, tone] = 0
            out[3, tone] = self.power[atom] / level
            for antenna in range(self.antennas):
                values[tone, antenna].real = self.amplitudes[antenna, 2 * atom]
                values[tone, antenna].imag = self.amplitudes[antenna, 2 * atom + 1]
                out[2, tone] += self.amplitudes[antenna, 2 * atom] ** 2 + self.amplitudes[antenna, 2 * atom + 1] ** 2
        return figures, amplitudes

    cdef Py_ssize_t check_bins(self, const double[::1] spectrum) except -1:
        if spectrum.shape[0] != (2 * self.samples if self.components == 2 else self.samples + 1):
            raise ValueError("a spectrum must have two bins a cell")
        return spectrum.shape[0]

    cdef inline Py_ssize_t bin_of(self, double cell, Py_ssize_t bins) noexcept nogil:
        return <Py_ssize_t>(2 * cell + 0.5) % bins

    cdef inline double wrap(self, double cell) noexcept nogil:
        return cell - self.samples * floor(cell / self.samples)

    cdef double clearance(self, double cell, int first, int skipped) noexcept nogil:
        """The distance to the nearest tone from `first` on."""
        cdef double nearest = self.samples, distance
        cdef int atom
        for atom in range(first, self.fixed + self.count):
            if atom != skipped:
                distance = fabs(cell - self.cells[atom])
                nearest = min(nearest, distance, fabs(self.samples - distance))
        return nearest

    cdef bint has_room(self, double cell, int skipped) noexcept nogil:
        cdef double lowest = self.cells[0] + SEPARATION_CELLS  # above the baseline
        cdef double highest = self.samples - lowest if self.components == 2 else (self.samples - SEPARATION_CELLS) / 2
        return lowest <= cell <= highest and self.clearance(cell, self.fixed, skipped) >= SEPARATION_CELLS

    cdef double impurity(self, double cell, int end) noexcept nogil:
        """What the tones before `end` may leave at `cell`. A further tone there would only drag them aside."""
        cdef double total = 0
        cdef int atom
        for atom in range(self.fixed, end):
            total += IMPURITY * self.power[atom] / max((cell - self.cells[atom]) ** 2, 1.0)
        return total

    cdef bint add(self, double cell) noexcept nogil:
        cell = self.wrap(cell)
        if self.count >= self.limit or not self.has_room(cell, -1):
            return False
        self.cells[self.fixed + self.count] = cell
        self.count += 1
        return True

    cdef Py_ssize_t best_peak(
        self, const double* periodogram, const double* noise, Py_ssize_t bins, double near, double far, int first_new
    ) noexcept nogil:
        cdef Py_ssize_t index, best = -1
        cdef double cell
        for index in range(bins):
            if periodogram[index] > near * noise[index] and (best < 0 or periodogram[index] > periodogram[best]):
                cell = 0.5 * index
                if self.has_room(cell, -1) and self.clearance(cell, first_new, -1) > NEIGHBOURHOOD_CELLS and (
                    periodogram[index] > far * noise[index]
                    or self.clearance(cell, self.fixed, -1) < NEIGHBOURHOOD_CELLS
                ) and periodogram[index] > self.impurity(cell, first_new):
                    best = index
        return best

    cdef bint move_tones(self) noexcept nogil:
        """One Gauss-Newton step. Returns whether it was small beside what the noise leaves uncertain."""
        cdef double noise = self.noise_variance(), move
        cdef bint settled = True
        cdef int tone, atom
        for tone in range(self.count if self.find_step() else 0):
            atom, move = self.fixed + tone, min(max(self.step[tone], -MAX_STEP_CELLS), MAX_STEP_CELLS)
            if self.has_room(self.cells[atom] + move, atom):
                self.cells[atom] += move
                settled &= move ** 2 < max(SETTLED_DEVIATIONS ** 2 * self.spread[atom] * noise, SETTLED_CELLS ** 2)
        return settled
