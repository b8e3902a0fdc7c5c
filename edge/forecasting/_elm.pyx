"""An extreme learning machine: a fixed random hidden layer, and output weights that are a ridge solution.

The solution is kept up sample by sample (an online sequential ELM), in Bierman's UD form, which stays sound in single
precision.
"""

cimport cython
from libc.math cimport M_PI, fabsf
from libc.string cimport memcpy, memset

import numpy as np

from noctule.edge.estimation._fast cimport clip
from noctule.edge.forecasting._dense cimport LANES, add_product, inner_product, rectify

UNITS_STEP, MAX_UNITS = LANES, MOST_UNITS
cdef double RIDGE_ROUNDS = 2  # within one memory, each unit gets its ridge back in so many parts

cdef enum:
    MOST_OUTPUTS = 16


@cython.final
cdef class HiddenLayer:
    """What a bundle's graph computes, without a runtime: cosine units that see the place, then rectified ones."""

    cdef float[:, ::1] features, hidden, waves, ramps
    cdef int wave_inputs, first_ramp_input

    def __init__(self, weights, int cosine_units, features, hidden):
        """`weights` (features + 1, units) ends with the biases. A call fills rows of `hidden` from `features`."""
        if weights.shape != (features.shape[1] + 1, hidden.shape[1]) or not 0 < cosine_units < hidden.shape[1]:
            raise ValueError("the hidden layer has the wrong shape")
        if len(features) != len(hidden):
            raise ValueError("the buffers differ in length")
        self.features, self.hidden = features, hidden
        self.waves = np.ascontiguousarray(weights[:, :cosine_units] / np.float32(2 * M_PI))
        self.ramps = weights[:, cosine_units:].copy()
        self.wave_inputs = np.flatnonzero(weights[: len(weights) - 1, :cosine_units].any(1)).max() + 1
        self.first_ramp_input = np.flatnonzero(weights[: len(weights) - 1, cosine_units:].any(1)).min()

    def __call__(self, Py_ssize_t rows):
        cdef int count = self.features.shape[1], waves = self.waves.shape[1], ramps = self.ramps.shape[1]
        cdef int first = self.first_ramp_input, unit
        cdef Py_ssize_t row
        cdef float* hidden
        for row in range(min(rows, self.features.shape[0])):
            hidden = &self.hidden[row, 0]
            memcpy(hidden, &self.waves[count, 0], waves * sizeof(float))
            add_product(&self.features[row, 0], self.wave_inputs, &self.waves[0, 0], waves, hidden)
            for unit in range(waves):
                hidden[unit] = _cosine(hidden[unit])
            memcpy(hidden + waves, &self.ramps[count, 0], ramps * sizeof(float))
            add_product(&self.features[row, first], count - first, &self.ramps[first, 0], ramps, hidden + waves)
            rectify(hidden + waves, ramps)


cdef inline float _cosine(float turns) noexcept nogil:
    """Within 1e-4."""
    turns = clip(fabsf(turns), 0, 1e6)
    cdef float x = fabsf(turns - <int> turns - <float> 0.5) - <float> 0.25, x2 = x * x
    return x * (<float> 6.281280 + x2 * (<float> -41.09527 + x2 * <float> 73.58567))


@cython.final
cdef class OutputLayer:
    def __init__(self, int units, int outputs, double ridge):
        if not (0 < units <= MOST_UNITS and units % LANES == 0 and 0 < outputs <= MOST_OUTPUTS and ridge > 0):
            raise ValueError(f"an ELM has up to {MOST_UNITS} hidden units, in steps of {LANES}, and a positive ridge")
        self.units, self.outputs, self.ridge = units, outputs, ridge
        self.weights = np.zeros((outputs, units), np.float32)
        self.triangle = np.zeros(units * (units + LANES) // 2, np.float32)  # by column, each padded with zeros
        self.diagonal = np.full(units, 1 / ridge, np.float32)

    @property
    def arrays(self):
        """Views of all that it has learnt."""
        return {name: np.asarray(view) for name, view in
                (("weights", self.weights), ("triangle", self.triangle), ("diagonal", self.diagonal))}

    def teach(self, const float[:, ::1] hidden, const float[:, ::1] wanted, double memory):
        """Learns from rows of equal weight."""
        cdef float errors[MOST_OUTPUTS]
        cdef Py_ssize_t row, k
        if (hidden.shape[1], wanted.shape[0], wanted.shape[1]) != (self.units, hidden.shape[0], self.outputs):
            raise ValueError("the rows have the wrong shape")
        for row in range(hidden.shape[0]):
            self.predict(&hidden[row, 0], errors)
            for k in range(self.outputs):
                errors[k] = wanted[row, k] - errors[k]
            self.learn(&hidden[row, 0], errors, 1, memory)

    cdef void predict(self, const float* hidden, float* outputs) noexcept nogil:
        cdef int k
        for k in range(self.outputs):
            outputs[k] = inner_product(&self.weights[k, 0], hidden, self.units)

    cdef void learn(self, const float* hidden, const float* errors, float weight, double memory) noexcept nogil:
        """Older samples fade over `memory` samples. So would the ridge, which is put back one unit at a time."""
        cdef float alone[MOST_UNITS]
        cdef float to_zero[MOST_OUTPUTS]
        cdef int k, unit
        self._update(hidden, 0, errors, weight, 1 + 1 / memory)
        self.ridge_owed += RIDGE_ROUNDS * self.units / memory
        while self.ridge_owed >= 1:
            unit, self.next_unit = self.next_unit, (self.next_unit + 1) % self.units
            self.ridge_owed -= 1
            memset(alone, 0, self.units * sizeof(float))
            alone[unit] = 1
            for k in range(self.outputs):
                to_zero[k] = -self.weights[k, unit]
            self._update(alone, unit, to_zero, self.ridge / RIDGE_ROUNDS, 1)

    cdef void doubt(self) noexcept nogil:
        """Keeps the weights, but as if they rested on no samples, so that new ones move them quickly."""
        self.triangle[:] = 0
        self.diagonal[:] = 1 / self.ridge

    cdef void _update(self, const float* hidden, int first, const float* errors, float weight,
                      float fading) noexcept nogil:
        """`hidden` is zero before `first`."""
        cdef float gain[MOST_UNITS]
        cdef float* column = &self.triangle[0]
        cdef float* weights
        cdef float variance = 1 / weight, before, seen, moved, pull, entry
        cdef int i, j, length
        memset(gain, 0, self.units * sizeof(float))
        for j in range(self.units):
            length = (j // LANES + 1) * LANES
            if j >= first:
                seen = hidden[j] + inner_product(column, hidden, length)
                moved, before = self.diagonal[j] * seen, variance
                variance += seen * moved
                self.diagonal[j] = min(self.diagonal[j] * fading * before / variance, 4 / self.ridge)
                pull = -seen / before
                for i in range(length):
                    entry = column[i]
                    column[i] = entry + pull * gain[i]
                    gain[i] += moved * entry
                gain[j] = moved
            column += length
        for j in range(self.outputs):
            weights, pull = &self.weights[j, 0], errors[j] / variance
            for i in range(self.units):
                weights[i] += pull * gain[i]
