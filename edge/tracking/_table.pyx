"""Builds a TrackTable. Copying from kept arrays costs less than taking hold of new ones."""

import numpy as np

from noctule.edge.tracks import TrackTable

from libc.math cimport NAN
from libc.string cimport memcpy, memset


cdef class TableWriter:
    def __init__(self, int capacity):
        self.arrays = (np.zeros(capacity, np.int64), np.zeros((capacity, 6)), np.zeros((capacity, 6, 6)),
                       np.zeros((capacity, 3)), np.zeros(capacity))
        self.ids, self.states, self.covariances, self.measured_m, self.coasting_s = self.arrays
        self.filled, self.filled_rows = self.arrays, capacity

    cdef void put(self, int row, int64_t track_id, int axes, const Estimate* motion, double coasting_s) noexcept nogil:
        """A track on two axes lies at height zero."""
        cdef int places[6]
        cdef int i, j, n = 2 * axes
        self.ids[row], self.coasting_s[row] = track_id, coasting_s
        memset(&self.states[row, 0], 0, 6 * sizeof(double))
        memset(&self.covariances[row, 0, 0], 0, 36 * sizeof(double))
        for i in range(n):
            places[i] = i if i < axes else i - axes + 3
        for i in range(n):
            self.states[row, places[i]] = motion.x[i]
            for j in range(i + 1):
                self.covariances[row, places[i], places[j]] = motion.P[i * n + j]
                self.covariances[row, places[j], places[i]] = motion.P[i * n + j]
        for i in range(3):
            self.measured_m[row, i] = NAN

    cdef void put_measured(self, int row, const double* position_m) noexcept nogil:
        memcpy(&self.measured_m[row, 0], position_m, 3 * sizeof(double))

    cdef object take(self, int rows):
        if rows != self.filled_rows:
            self.filled, self.filled_rows = tuple([array[:rows] for array in self.arrays]), rows
        ids, states, covariances, measured_m, coasting_s = self.filled
        return TrackTable(ids.copy(), states.copy(), covariances.copy(), measured_m.copy(), coasting_s.copy())
