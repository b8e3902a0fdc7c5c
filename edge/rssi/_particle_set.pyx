"""Weighted particles, in blocks that suit vector code: their weights, their moments and their resampling."""

from libc.math cimport INFINITY, M_LN2, M_PI, cos, log, sqrt
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from noctule.edge.estimation._fast cimport exp2_fast, sqrtf
from noctule.edge.estimation cimport _ekf

import numpy as np


cdef class Scratch:
    """The tables and scratch space that the filters of one tracker share."""

    def __cinit__(self, int most_particles, residuals, log_density, uint64_t seed):
        self.seed = seed
        self.reach = residuals[len(residuals) - 1]
        steps = np.linspace(-self.reach, self.reach, DENSITY_STEPS + 1)
        self.log_density = (np.interp(steps, residuals, log_density - log_density.max()) / M_LN2).astype(np.float32)
        self.row = np.empty(most_particles + 2 * LANES, np.float32)
        self.parents = np.empty(most_particles + 2 * LANES, np.intc)
        self.normals = np.empty(NORMALS + LANES, np.float32)
        cdef int i
        for i in range(NORMALS + LANES):  # Box and Muller's
            self.normals[i] = sqrt(-2 * log(1 - uniform(&seed))) * cos(2 * M_PI * uniform(&seed))


cdef class ParticleSet:
    def __cinit__(self, Scratch scratch not None, int particles, *_):
        self.scratch, self.random = scratch, scratch.seed + 1
        self.blocks = (particles + LANES - 1) // LANES
        self.count = self.blocks * LANES
        if not 0 < self.count < scratch.row.shape[0]:
            raise ValueError("the particles do not fit the scratch space")
        self.block = <Block*>calloc(self.blocks, sizeof(Block))
        if not self.block:
            raise MemoryError

    def __dealloc__(self):
        free(self.block)

    cdef double normalise(self) noexcept nogil:
        """Renews the weights from their logarithms, and returns the effective number of particles."""
        cdef float highest[LANES]
        cdef float total[LANES]
        cdef float squares[LANES]
        cdef float peak = -INFINITY
        cdef Block* p
        cdef int b, i
        for i in range(LANES):
            highest[i], total[i], squares[i] = -INFINITY, 0, 0
        for b in range(self.blocks):
            for i in range(LANES):
                highest[i] = max(highest[i], self.block[b].log_weight[i])
        for i in range(LANES):
            peak = max(peak, highest[i])
        for b in range(self.blocks):
            p = self.block + b
            for i in range(LANES):
                p.log_weight[i] -= peak
                p.weight[i] = exp2_fast(p.log_weight[i])
                total[i] += p.weight[i]
                squares[i] += p.weight[i] * p.weight[i]
        self.total_weight = lane_sum(total)
        return self.total_weight * self.total_weight / lane_sum(squares)

    cdef void resample(self, ParticleSet source) noexcept nogil:
        """Systematic resampling from `source`, which may be this set."""
        cdef int parent = 0, child, row, b, i
        cdef int* parents = &self.scratch.parents[0]
        cdef float* copy = &self.scratch.row[0]
        cdef double per_weight = self.count / source.total_weight, reached = uniform(&self.random)
        # Each parent marks its first child's place. That takes no branch, which a processor could not predict here.
        memset(parents, 0, (self.count + 1) * sizeof(int))
        for b in range(source.blocks):
            for i in range(LANES):
                parents[min(max(<int>reached, 0), self.count)] = b * LANES + i
                reached += per_weight * source.block[b].weight[i]
        for child in range(self.count):
            parent = max(parent, parents[child])
            parents[child] = parent
        for row in range(STATE_ROWS):
            for b in range(source.blocks):
                memcpy(copy + b * LANES, <float*>(source.block + b) + row * LANES, LANES * sizeof(float))
            for b in range(self.blocks):
                for i in range(LANES):
                    (<float*>(self.block + b))[row * LANES + i] = copy[parents[b * LANES + i]]
        for b in range(self.blocks):
            for i in range(LANES):
                self.block[b].log_weight[i], self.block[b].weight[i] = 0, 1
        self.total_weight = self.count

    cdef void separate(self, float bandwidth) noexcept nogil:
        """Moves copies apart by that share of the spread, keeping the mean and covariance (Liu and West's kernel)."""
        cdef float shrink = sqrt(1 - bandwidth * bandwidth)
        cdef double L[4][4]
        cdef float noise[4][LANES]
        cdef float* values
        cdef float centre, factor
        cdef int b, i, j, k
        if not _ekf.factorise(4, &self.spread[0][0], &L[0][0]):
            return
        for b in range(self.blocks):
            for j in range(4):
                memcpy(noise[j], normals(self), LANES * sizeof(float))
                values, centre = <float*>(self.block + b) + j * LANES, self.mean[j]
                for i in range(LANES):
                    values[i] = centre + shrink * (values[i] - centre)
                for k in range(j + 1):
                    factor = bandwidth * L[j][k] if k < j else bandwidth / L[j][j]
                    for i in range(LANES):
                        values[i] += factor * noise[k][i]

    cdef void sum_up(self) noexcept nogil:
        """The weighted mean and covariance of position and velocity."""
        cdef float first[4][LANES]
        cdef float second[4][4][LANES]
        cdef float offsets[4][LANES]
        cdef float others[2][LANES]
        cdef const float* values
        cdef float centre
        cdef Block* p
        cdef int b, i, j, k
        memset(first, 0, sizeof(first))
        memset(second, 0, sizeof(second))
        memset(others, 0, sizeof(others))
        for b in range(self.blocks):
            p = self.block + b
            for j in range(4):
                values = <float*>p + j * LANES
                for i in range(LANES):
                    first[j][i] += p.weight[i] * values[i]
            for i in range(LANES):
                others[0][i] += p.weight[i] * p.pace[i] * p.pace[i]
                others[1][i] += p.weight[i] * p.power[i]
        for j in range(4):
            self.mean[j] = lane_sum(first[j]) / self.total_weight
        for b in range(self.blocks):
            p = self.block + b
            for j in range(4):
                values, centre = <float*>p + j * LANES, self.mean[j]
                for i in range(LANES):
                    offsets[j][i] = values[i] - centre
                for k in range(j + 1):
                    for i in range(LANES):
                        second[j][k][i] += p.weight[i] * offsets[j][i] * offsets[k][i]
        for j in range(4):
            for k in range(j + 1):
                self.spread[j][k] = self.spread[k][j] = lane_sum(second[j][k]) / self.total_weight
            self.spread[j][j] = self.spread[j][j] * (1 + 1e-5) + 1e-9  # definite in spite of rounding
        self.pace2 = lane_sum(others[0]) / self.total_weight
        self.power = lane_sum(others[1]) / self.total_weight

    cdef void approach_median(self, double* place, double softness2) noexcept nogil:
        """A step of Weiszfeld's, towards the place whose mean distance from the particles is least."""
        cdef float sums[3][LANES]
        cdef float x = place[0], y = place[1], soft2 = softness2, dx, dy, pull
        cdef Block* p
        cdef int b, i
        memset(sums, 0, sizeof(sums))
        for b in range(self.blocks):
            p = self.block + b
            for i in range(LANES):
                dx, dy = p.x[i] - x, p.y[i] - y
                pull = p.weight[i] / sqrtf(dx * dx + dy * dy + soft2)
                sums[0][i] += pull * dx
                sums[1][i] += pull * dy
                sums[2][i] += pull
        for i in range(2):
            place[i] += lane_sum(sums[i]) / lane_sum(sums[2])
