"""Least-squares fit of several tones at once, with frequencies shared by all antennas.

This is variable projection with Kaufman's Jacobian: amplitudes are solved exactly, and frequencies take Gauss-Newton
steps. Products of two tones have a closed form, so a step costs only one pass over the signal for each tone.
A few fixed tones around 0 Hz, the baseline, take up offset, drift and leakage. Frequencies are in cells (FFT bins).
"""

cimport cython
from libc.math cimport M_PI, fabs, floor
from libc.string cimport memcpy, memset

from noctule.edge.dsp._phasors cimport LANES, angle_at, phasor, project, synthesise
from noctule.edge.tracking._ekf cimport factorise, set_identity, solve

import numpy as np

cdef enum:
    MAX_TONES = 32
    BASELINE_SIDE = 3  # fixed tones on each side of 0 Hz
    MAX_ATOMS = MAX_TONES + 2 * BASELINE_SIDE + 1
    MAX_COLUMNS = 2 * MAX_ATOMS  # each tone is a cosine and a sine
    MAX_STEPS = 6
    MANY_TONES = 10  # a step's cost grows with their cube, and so many are mostly clutter: they get half the steps

cdef double BASELINE_STEP_CELLS = 0.5
cdef double SEPARATION_CELLS = 0.6  # closer tones would cancel each other with huge amplitudes
cdef double MAX_STEP_CELLS = 0.25
cdef double SETTLED_CELLS = 1e-7
cdef double SETTLED_DEVIATIONS = 0.5
cdef double NEIGHBOURHOOD_CELLS = 4.0  # within this, one missing tone shows as several peaks, and biases its neighbours
cdef double IMPURITY = 4e-4  # of a tone's power, one cell away: a moving target's tone is slightly swept
cdef double RIDGE = 1e-11


cdef struct Moments:  # sums of exp(i δ θ), and of that times θ and θ², over the kept samples
    double complex order[3]


@cython.final
cdef class ToneFit:
    cdef readonly int count, limit  # of tones, without the baseline
    cdef readonly double unexplained  # the residual's energy, on the scale of its periodogram's peaks
    cdef readonly Py_ssize_t kept  # samples not blanked
    cdef readonly object residual, bridged  # (antennas, samples); blanked samples hold 0, and the model
    cdef int fixed, antennas, components
    cdef Py_ssize_t samples, padded, edge_count
    cdef double energy  # of the kept samples
    cdef Moments at_zero
    cdef double cells[MAX_ATOMS]
    cdef double projected_at[MAX_ATOMS]
    cdef double power[MAX_ATOMS]  # what the residual's periodogram would show there without this tone
    cdef double spread[MAX_ATOMS]  # variance of the frequency, for unit noise
    cdef double complex half_step[MAX_ATOMS]
    cdef double* gram[3]  # products of the columns, times 1, θ and θ²
    cdef double* factor
    cdef double* work
    cdef double* coupling
    cdef double* hessian
    cdef double step[MAX_TONES]
    cdef const double[:, ::1] signal
    cdef double[:, ::1] residual_view, bridged_view, model, amplitudes, matrices
    cdef double[:, :, ::1] planes, projections  # the kept signal and θ times it; their products with each column
    cdef unsigned char[::1] blanked
    cdef double[::1] edges  # θ where each run of kept samples starts and ends
    cdef double complex[:, ::1] edge_phasors

    def __init__(self, rows, int max_tones):
        """`rows` is (antennas, samples), float64 or complex128, contiguous and scaled to about 1."""
        self.antennas, self.samples = rows.shape
        self.signal = rows.view(np.float64)
        self.components = 2 if rows.dtype.kind == "c" else 1
        if self.antennas < 1 or self.samples < LANES or self.signal.shape[1] != self.components * self.samples:
            raise ValueError("too few samples, or the wrong type")
        self.padded = (self.samples + LANES - 1) // LANES * LANES
        self.limit = min(max_tones, MAX_TONES, self.samples * self.components // 8)
        self.fixed = self.components * BASELINE_SIDE + 1
        for atom in range(self.fixed):
            self.cells[atom] = (BASELINE_SIDE - atom) * BASELINE_STEP_CELLS
        self.residual, self.bridged = np.empty_like(rows), np.empty_like(rows)
        self.residual_view, self.bridged_view = self.residual.view(np.float64), self.bridged.view(np.float64)
        self.matrices = np.empty((7, MAX_COLUMNS * MAX_COLUMNS))  # not in the object, which Python would clear
        for order in range(3):
            self.gram[order] = &self.matrices[order, 0]
        self.factor, self.work = &self.matrices[3, 0], &self.matrices[4, 0]
        self.coupling, self.hessian = &self.matrices[5, 0], &self.matrices[6, 0]
        self.model = np.empty((2, self.padded))
        self.amplitudes = np.zeros((self.antennas, MAX_COLUMNS))
        self.planes = np.zeros((self.antennas, 4, self.padded))
        self.projections = np.empty((self.antennas, 2, MAX_COLUMNS))
        self.blanked = np.zeros(self.samples, np.uint8)
        self.edges = np.empty(self.samples + 2)
        self.load()

    @property
    def noise_left(self):
        """The share of the noise that stays in the residual: each tone fits three numbers, each baseline tone two."""
        return max(1 - (3.0 * self.count + 2 * self.fixed) / (self.components * self.kept), 0.25)

    @property
    def is_large(self):
        return self.count >= MANY_TONES

    def blank(self, const unsigned char[::1] mask):
        """Leaves more samples out, unless that would leave out most. Returns whether anything changed."""
        cdef Py_ssize_t sample, kept = 0
        if mask.shape[0] != self.samples:
            raise ValueError("one flag a sample")
        for sample in range(self.samples):
            kept += not (mask[sample] or self.blanked[sample])
        if kept == self.kept or 2 * kept < self.samples:
            return False
        for sample in range(self.samples):
            self.blanked[sample] |= mask[sample]
        self.load()
        return True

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
        cdef double lowest = BASELINE_SIDE * BASELINE_STEP_CELLS + SEPARATION_CELLS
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

    cdef load(self):
        """Lays the kept samples out for the sums, and finds their runs."""
        cdef Py_ssize_t sample
        cdef int antenna, part, atom
        cdef double theta, value, weight
        cdef bint inside = False
        self.kept = self.edge_count = 0
        self.energy = 0
        memset(&self.at_zero, 0, sizeof(Moments))
        with nogil:
            for sample in range(self.samples + 1):
                if inside != (sample < self.samples and not self.blanked[sample]):
                    self.edges[self.edge_count] = angle_at(sample - 0.5, self.samples)
                    self.edge_count += 1
                    inside = not inside
                if sample == self.samples:
                    break
                theta, weight = angle_at(sample, self.samples), inside
                self.kept += inside
                self.at_zero.order[1] += weight * theta
                self.at_zero.order[2] += weight * theta * theta
                for antenna in range(self.antennas):
                    for part in range(self.components):
                        value = weight * self.signal[antenna, self.components * sample + part]
                        self.planes[antenna, part, sample] = value
                        self.planes[antenna, 2 + part, sample] = theta * value
                        self.energy += value * value
        self.at_zero.order[0] = self.kept
        self.edge_phasors = np.empty((MAX_ATOMS, self.edge_count), np.complex128)
        for atom in range(MAX_ATOMS):
            self.projected_at[atom] = self.samples  # where no tone can be

    cdef void project_atom(self, int atom) noexcept nogil:
        cdef double cell = self.cells[atom]
        cdef double complex first = phasor(-cell * angle_at(0, self.samples)), step, total
        cdef Py_ssize_t edge
        cdef int antenna, order
        self.projected_at[atom] = cell
        self.half_step[atom] = phasor(M_PI * cell / self.samples)
        step = (self.half_step[atom] * self.half_step[atom]).conjugate()
        for edge in range(self.edge_count):
            self.edge_phasors[atom, edge] = phasor(cell * self.edges[edge])
        for antenna in range(self.antennas):
            for order in range(2):
                total = first * project(
                    &self.planes[antenna, 2 * order, 0], &self.planes[antenna, 2 * order + 1, 0], self.padded, step
                )
                self.projections[antenna, order, 2 * atom] = total.real
                self.projections[antenna, order, 2 * atom + 1] = total.imag

    cdef inline Moments moments(self, int row, int column, bint summed) noexcept nogil:
        """For δ the two tones' sum or difference. Each run's geometric series depends only on its two ends."""
        cdef double complex half = self.half_step[row], end, plain = 0, once = 0, twice = 0, scale = 0, turn = 0
        cdef double spacing = 2 * M_PI / self.samples, theta
        cdef Py_ssize_t edge
        cdef Moments result
        if row == column and (not summed or self.cells[row] == 0):
            return self.at_zero
        half = self.half_step[column] * (half if summed else half.conjugate())
        for edge in range(self.edge_count):
            end, theta = self.edge_phasors[row, edge], self.edges[edge]
            end = self.edge_phasors[column, edge] * (end if summed else end.conjugate())
            end = end if edge % 2 else -end
            plain, once, twice = plain + end, once + theta * end, twice + theta * theta * end
        scale.imag = -0.5 / half.imag
        turn.imag = -2 * spacing * half.real * scale.imag
        result.order[0] = scale * plain
        result.order[1] = scale * (once + 0.5 * turn * plain)
        result.order[2] = scale * (twice + turn * once - (0.5 * turn.imag ** 2 + 0.25 * spacing ** 2) * plain)
        return result

    cdef void fill_grams(self, int size) noexcept nogil:
        cdef Moments apart, together
        cdef double complex minus, plus
        cdef double share = 0.5 * self.components
        cdef double* gram
        cdef int row, column, order, upper, lower
        memset(&together, 0, sizeof(Moments))
        for row in range(size // 2):
            for column in range(row + 1):
                apart = self.moments(row, column, False)
                if self.components == 1:
                    together = self.moments(row, column, True)
                lower, upper = 2 * (row * size + column), 2 * (column * size + row)
                for order in range(3):
                    gram, minus, plus = self.gram[order], apart.order[order], together.order[order]
                    gram[lower] = gram[upper] = share * (minus.real + plus.real)
                    gram[lower + 1] = gram[upper + size] = -share * (minus.imag + plus.imag)
                    gram[lower + size] = gram[upper + 1] = share * (minus.imag - plus.imag)
                    gram[lower + size + 1] = gram[upper + size + 1] = share * (minus.real - plus.real)
        for row in range(size):
            self.gram[0][row * size + row] += RIDGE * self.samples

    cdef void fit_amplitudes(self) noexcept nogil:
        cdef int size = 2 * (self.fixed + self.count), atom, antenna
        for atom in range(size // 2):
            if self.cells[atom] != self.projected_at[atom]:
                self.project_atom(atom)
        self.fill_grams(size)
        if not factorise(size, self.gram[0], self.factor):
            memset(self.factor, 0, size * size * sizeof(double))  # solves to zero amplitudes, which are then dropped
        for antenna in range(self.antennas):
            memcpy(&self.amplitudes[antenna, 0], &self.projections[antenna, 0, 0], size * sizeof(double))
            solve(size, 1, self.factor, &self.amplitudes[antenna, 0])

    cdef void add_normal_equations(self, int antenna) noexcept nogil:
        """One antenna's share. A tone's derivative is θ times its columns, weighted by i times its amplitude."""
        cdef int count = self.count, size = 2 * (self.fixed + count), tone, other, row, at, other_at
        cdef const double* amplitude = &self.amplitudes[antenna, 0]
        cdef const double* timed = &self.projections[antenna, 1, 0]
        cdef const double* block
        cdef double shared
        for tone in range(count):
            at = 2 * (self.fixed + tone)
            self.step[tone] += along(amplitude + at, timed + at)
            for row in range(size):
                self.coupling[row * count + tone] = along(amplitude + at, self.gram[1] + row * size + at)
                self.step[tone] -= self.coupling[row * count + tone] * amplitude[row]
            for other in range(count):
                other_at = 2 * (self.fixed + other)
                block = self.gram[2] + at * size + other_at
                self.hessian[tone * count + other] += (
                    amplitude[at] * along(amplitude + other_at, block + size)
                    - amplitude[at + 1] * along(amplitude + other_at, block)
                )
        memcpy(self.work, self.coupling, size * count * sizeof(double))
        solve(size, count, self.factor, self.work)
        for row in range(size):
            for tone in range(count):
                shared = self.coupling[row * count + tone]
                for other in range(count):
                    self.hessian[tone * count + other] -= shared * self.work[row * count + other]

    cdef bint move_tones(self) noexcept nogil:
        """One Gauss-Newton step. Returns whether it was small beside what the noise leaves uncertain."""
        cdef int count = self.count, antenna, tone, atom, row
        cdef double noise = self.energy, move
        cdef bint settled = True
        memset(self.hessian, 0, count * count * sizeof(double))
        memset(self.step, 0, count * sizeof(double))
        for antenna in range(self.antennas):
            self.add_normal_equations(antenna)
            for row in range(2 * (self.fixed + count)):
                noise -= self.amplitudes[antenna, row] * self.projections[antenna, 0, row]
        for tone in range(count):
            self.hessian[tone * count + tone] += RIDGE * self.energy
            self.spread[self.fixed + tone] = self.samples
        if not factorise(count, self.hessian, self.coupling):
            return True
        solve(count, 1, self.coupling, self.step)
        set_identity(count, self.work)
        solve(count, count, self.coupling, self.work)
        noise /= self.kept * self.antennas * self.components
        for tone in range(count):
            atom = self.fixed + tone
            self.spread[atom] = self.work[tone * count + tone]
            move = min(max(self.step[tone], -MAX_STEP_CELLS), MAX_STEP_CELLS)
            if self.has_room(self.cells[atom] + move, atom):
                self.cells[atom] += move
                settled &= move ** 2 < max(SETTLED_DEVIATIONS ** 2 * self.spread[atom] * noise, SETTLED_CELLS ** 2)
        return settled

    cdef void weigh_tones(self) noexcept nogil:
        """How much worse the fit would be without each tone."""
        cdef int size = 2 * (self.fixed + self.count), atom, antenna
        cdef const double* block
        cdef double real, imag, determinant
        set_identity(size, self.work)
        solve(size, size, self.factor, self.work)
        for atom in range(self.fixed, size // 2):
            block = self.work + 2 * atom * (size + 1)
            determinant = block[0] * block[size + 1] - block[1] ** 2
            self.power[atom] = 0
            for antenna in range(self.antennas if determinant > 0 else 0):
                real, imag = self.amplitudes[antenna, 2 * atom], self.amplitudes[antenna, 2 * atom + 1]
                self.power[atom] += 0.5 * self.components / determinant * (
                    block[size + 1] * real * real - 2 * block[1] * real * imag + block[0] * imag * imag
                )

    cdef void subtract(self) noexcept nogil:
        cdef double complex amplitude = 0
        cdef Py_ssize_t sample, at
        cdef int antenna, atom, part
        cdef double value, total = 0
        for antenna in range(self.antennas):
            memset(&self.model[0, 0], 0, 2 * self.padded * sizeof(double))
            for atom in range(self.fixed + self.count):
                amplitude.real = self.amplitudes[antenna, 2 * atom]
                amplitude.imag = self.amplitudes[antenna, 2 * atom + 1]
                synthesise(
                    &self.model[0, 0], &self.model[1, 0], self.padded,
                    amplitude * phasor(self.cells[atom] * angle_at(0, self.samples)),
                    self.half_step[atom] * self.half_step[atom],
                )
            for part in range(self.components):
                for sample in range(self.samples):
                    at = self.components * sample + part
                    value = self.model[part, sample] if self.blanked[sample] else self.signal[antenna, at]
                    self.bridged_view[antenna, at] = value
                    self.residual_view[antenna, at] = value - self.model[part, sample]
                    total += self.residual_view[antenna, at] ** 2
        self.unexplained = 0.5 * self.components * total


cdef inline double along(const double* amplitude, const double* pair) noexcept nogil:
    """The dot product of a (cosine, sine) pair with i times the amplitude."""
    return amplitude[0] * pair[1] - amplitude[1] * pair[0]
