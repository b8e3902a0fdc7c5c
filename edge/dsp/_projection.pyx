"""Least-squares fit of several tones at once, with frequencies shared by all antennas.

This is variable projection with Kaufman's Jacobian: amplitudes are solved exactly, and frequencies take Gauss-Newton
steps. Products of two tones have a closed form, so a step costs only one pass over the signal for each tone.
A few fixed tones around 0 Hz, the baseline, take up offset, drift and leakage. Frequencies are in cells (FFT bins).
"""

from libc.math cimport M_PI
from libc.string cimport memcpy, memset

from noctule.edge.dsp._phasors cimport LANES, angle_at, phasor, project, synthesise
from noctule.edge.estimation._ekf cimport factorise, set_identity, solve

import numpy as np

cdef double BASELINE_STEP_CELLS = 0.5
cdef double RIDGE = 1e-11


cdef class ToneProjection:
    def __init__(self, rows):
        """`rows` is (antennas, samples), float64 or complex128, contiguous and scaled to about 1."""
        self.antennas, self.samples = rows.shape
        self.signal = rows.view(np.float64)
        self.components = 2 if rows.dtype.kind == "c" else 1
        if self.antennas < 1 or self.samples < LANES or self.signal.shape[1] != self.components * self.samples:
            raise ValueError("too few samples, or the wrong type")
        self.padded = (self.samples + LANES - 1) // LANES * LANES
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

    cdef load(self):
        """Lays the kept samples out for the sums, and finds their runs."""
        cdef Py_ssize_t sample
        cdef int antenna, part, atom
        cdef double theta, value, weight
        cdef bint inside = False
        self.kept = self.edge_count = 0
        self.energy = 0
        memset(&self.at_zero, 0, sizeof(PhasorSums))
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

    cdef inline PhasorSums moments(self, int row, int column, bint summed) noexcept nogil:
        """For δ the two tones' sum or difference. Each run's geometric series depends only on its two ends."""
        cdef double complex half = self.half_step[row], end, plain = 0, once = 0, twice = 0, scale = 0, turn = 0
        cdef double spacing = 2 * M_PI / self.samples, theta
        cdef Py_ssize_t edge
        cdef PhasorSums result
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
        cdef PhasorSums apart, together
        cdef double complex minus, plus
        cdef double share = 0.5 * self.components
        cdef double* gram
        cdef int row, column, order, upper, lower
        memset(&together, 0, sizeof(PhasorSums))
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
        whiten(size, count, size, self.factor, self.coupling)
        for row in range(size):
            for tone in range(count):
                shared = self.coupling[row * count + tone]
                for other in range(count):
                    self.hessian[tone * count + other] -= shared * self.coupling[row * count + other]

    cdef bint find_step(self) noexcept nogil:
        """Puts the Gauss-Newton step in `step`, and renews `spread`. False if the fit is singular."""
        cdef int count = self.count, antenna, tone
        memset(self.hessian, 0, count * count * sizeof(double))
        memset(self.step, 0, count * sizeof(double))
        for antenna in range(self.antennas):
            self.add_normal_equations(antenna)
        for tone in range(count):
            self.hessian[tone * count + tone] += RIDGE * self.energy
            self.spread[self.fixed + tone] = self.samples
        if not factorise(count, self.hessian, self.coupling):
            return False
        solve(count, 1, self.coupling, self.step)
        invert_factor(count, count, self.coupling, self.work)
        for tone in range(count):
            self.spread[self.fixed + tone] = inverse_entry(count, self.work, tone, tone)
        return True

    cdef double noise_variance(self) noexcept nogil:
        cdef double left = self.energy
        cdef int antenna, column
        for antenna in range(self.antennas):
            for column in range(2 * (self.fixed + self.count)):
                left -= self.amplitudes[antenna, column] * self.projections[antenna, 0, column]
        return left / (self.kept * self.antennas * self.components)

    cdef void weigh_tones(self) noexcept nogil:
        """How much worse the fit would be without each tone. That needs only the tones' corner of the inverse."""
        cdef int size = 2 * (self.fixed + self.count), corner = 2 * self.count, tone, atom, antenna
        cdef double real, imag, cosine, sine, mixed, determinant
        invert_factor(corner, size, self.factor + (size - corner) * (size + 1), self.work)
        for tone in range(self.count):
            atom = self.fixed + tone
            cosine = inverse_entry(corner, self.work, 2 * tone, 2 * tone)
            sine = inverse_entry(corner, self.work, 2 * tone + 1, 2 * tone + 1)
            mixed = inverse_entry(corner, self.work, 2 * tone + 1, 2 * tone)
            determinant = cosine * sine - mixed * mixed
            self.power[atom] = 0
            for antenna in range(self.antennas if determinant > 0 else 0):
                real, imag = self.amplitudes[antenna, 2 * atom], self.amplitudes[antenna, 2 * atom + 1]
                self.power[atom] += 0.5 * self.components / determinant * (
                    sine * real * real - 2 * mixed * real * imag + cosine * imag * imag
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


cdef void whiten(int n, int columns, int stride, const double* L, double* B) noexcept nogil:
    """B = inverse(L) B, where L is from `factorise` and has rows `stride` apart."""
    cdef double row[2 * MAX_TONES]
    cdef int i, j, k
    for i in range(n):
        memcpy(row, B + i * columns, columns * sizeof(double))
        for k in range(i):
            for j in range(columns):
                row[j] -= L[i * stride + k] * B[k * columns + j]
        for j in range(columns):
            B[i * columns + j] = row[j] * L[i * stride + i]


cdef void invert_factor(int n, int stride, const double* L, double* inverse) noexcept nogil:
    set_identity(n, inverse)
    whiten(n, n, stride, L, inverse)


cdef inline double inverse_entry(int n, const double* inverse, int row, int column) noexcept nogil:
    """Of a matrix's inverse, on or below the diagonal, from the inverse of its Cholesky factor."""
    cdef double total = 0
    cdef int k
    for k in range(row, n):
        total += inverse[k * n + row] * inverse[k * n + column]
    return total


cdef inline double along(const double* amplitude, const double* pair) noexcept nogil:
    """The dot product of a (cosine, sine) pair with i times the amplitude."""
    return amplitude[0] * pair[1] - amplitude[1] * pair[0]
