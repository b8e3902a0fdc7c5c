"""The one policy by which every learned stage falls back to its classical estimate."""

cimport cython
from libc.math cimport isfinite, sqrt

import numpy as np

from noctule.edge.inference.guard import Fallback, GuardHealth

cdef double RANGE_MARGIN = 0.1  # of a feature's training range plus one; features are of order 1
cdef double HYSTERESIS_SIGMAS = 1.0  # trust changes once the model leads or trails by this many standard errors

_FALLBACKS = (None, Fallback.OUT_OF_DISTRIBUTION, Fallback.LESS_ACCURATE)  # by Verdict


@cython.final
cdef class Guard:
    """A stage runs its model on inputs that are `in_range`, and uses each output that the guard will `accept`.

    It lets the guard `compare` the used and the unused outputs alike, so that a model can regain trust.
    """

    def __init__(self, low, high, bint trusted=True, double memory=200):
        """`low` and `high` bound each feature in training. About the last `memory` comparisons count.

        A model that is not `trusted` at the start must first show that it beats the classical estimate.
        """
        low, high = np.asarray(low, float), np.asarray(high, float)
        if low.ndim != 1 or low.shape != high.shape or not low.size or not memory >= 1:
            raise ValueError("a guard needs a low and a high for each feature, and a memory of at least 1")
        margin = RANGE_MARGIN * (1 + high - low)
        self.features, self.low, self.high = low.size, low - margin, high + margin
        self.trusted, self.fading = trusted, 1 - 1 / memory
        self.lead_variance = 1  # the prior: a few slight differences are not significant

    def in_range(self, const float[:, ::1] rows):
        """Whether all of (rows, features) lies within the training range and its margin. NaN does not."""
        if rows.shape[1] != self.features:
            raise ValueError(f"a row must have {self.features} features")
        return rows.shape[0] == 0 or self.rows_in_range(&rows[0, 0], rows.shape[0])

    cdef bint rows_in_range(self, const float* values, Py_ssize_t rows) noexcept nogil:
        cdef bint inside = True
        cdef Py_ssize_t row, i
        for row in range(rows):
            for i in range(self.features):
                inside &= (self.low[i] <= values[i]) & (values[i] <= self.high[i])
            values += self.features
        return inside

    cpdef void compare(self, double model_error2, double classical_error2) noexcept nogil:
        """Takes the two estimates' squared errors against a measurement that neither has seen.

        A paired test on their relative difference. That lies within ±1, so no outlier decides alone.
        """
        if not isfinite(classical_error2) or model_error2 + classical_error2 == 0:
            return
        cdef double gain = -1
        if isfinite(model_error2):
            gain = (classical_error2 - model_error2) / (classical_error2 + model_error2)
        self.lead = self.fading * self.lead + gain
        self.lead_variance = self.fading * self.fading * self.lead_variance + gain * gain
        cdef double threshold = HYSTERESIS_SIGMAS * sqrt(self.lead_variance)
        self.trusted = self.lead > (-threshold if self.trusted else threshold)

    cpdef bint accept(self, bint in_distribution) noexcept nogil:
        """Whether to use an output, which is counted. One that is not finite is not `in_distribution`."""
        self.latest = OUT_OF_DISTRIBUTION if not in_distribution else USED if self.trusted else LESS_ACCURATE
        self.counts[<int> self.latest] += 1
        return self.latest == USED

    @property
    def health(self):
        return GuardHealth(*self.counts, _FALLBACKS[self.latest])
