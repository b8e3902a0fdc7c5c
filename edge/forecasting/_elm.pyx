"""An extreme learning machine: a fixed random hidden layer, and output weights that are a ridge solution.

The solution is kept up sample by sample (an online sequential ELM), in Bierman's UD form, which stays sound in single
precision.
"""

cimport cython
from libc.math cimport M_PI, fabsf
from libc.string cimport memset

import numpy as np

from noctule.edge.estimation._fast cimport clip, product
from noctule.edge.inference._dense cimport MOST_INPUTS, dense, rectify

cdef enum:
    LANES = 24
    MOST_OUTPUTS = 16
    PANEL = 4  # columns of the triangle that share one pass

UNITS_STEP, MAX_UNITS = LANES, MOST_UNITS
cdef double RIDGE_ROUNDS = 2  # within one memory, each unit gets its ridge back in so many parts


@cython.final
cdef class HiddenLayer:
    """What a bundle's graph computes, without a runtime: cosine units that see the place, then rectified ones."""

    cdef float[:, ::1] features, hidden, waves, ramps
    cdef int first_ramp_input

    def __init__(self, weights, int cosine_units, features, hidden):
        """`weights` (features + 1, units) ends with the biases. A call fills rows of `hidden` from `features`."""
        if weights.shape != (features.shape[1] + 1, hidden.shape[1]) or not 0 < cosine_units < hidden.shape[1]:
            raise ValueError("the hidden layer has the wrong shape")
        if len(features) != len(hidden) or len(weights) > MOST_INPUTS:
            raise ValueError("the buffers have the wrong shape")
        self.features, self.hidden = features, hidden
        waves, ramps = np.hsplit(weights, [cosine_units])
        seen = np.flatnonzero(waves.any(1))[::-1][1] + 1  # each kind of unit skips the inputs that it has no weight on
        self.waves = np.vstack([waves[:seen], waves[len(waves) - 1]]) / np.float32(2 * M_PI)
        self.first_ramp_input = np.flatnonzero(ramps.any(1))[0]
        self.ramps = ramps[self.first_ramp_input :].copy()

    def __call__(self, Py_ssize_t rows):
        cdef int waves = self.waves.shape[1], ramps = self.ramps.shape[1], unit
        cdef Py_ssize_t row
        cdef float* hidden
        for row in range(min(rows, self.features.shape[0])):
            hidden = &self.hidden[row, 0]
            dense(&self.features[row, 0], self.waves.shape[0] - 1, &self.waves[0, 0], waves, hidden, LANES)
            for unit in range(waves):
                hidden[unit] = _cosine(hidden[unit])
            dense(&self.features[row, self.first_ramp_input], self.ramps.shape[0] - 1, &self.ramps[0, 0], ramps,
                  hidden + waves, LANES)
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
        self.triangle = np.empty(units * (units + 8) // 2, np.float32)  # by column, each padded with zeros
        self.diagonal = np.empty(units, np.float32)
        self.doubt()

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
            outputs[k] = product(&self.weights[k, 0], hidden, self.units)

    cdef float learn(self, const float* hidden, const float* errors, float noise, double memory) noexcept nogil:
        """Takes errors whose variance is `noise`, and returns that variance with the layer's own doubt added.

        Older samples fade over `memory` samples. So would the ridge, which is put back one unit at a time.
        """
        cdef float alone[MOST_UNITS]
        cdef float to_zero[MOST_OUTPUTS]
        cdef int k, unit
        cdef float variance = self._update(hidden, 0, errors, noise, 1 + 1 / memory)
        self.ridge_owed += RIDGE_ROUNDS * self.units / memory
        while self.ridge_owed >= 1:
            unit, self.next_unit = self.next_unit, (self.next_unit + 1) % self.units
            self.ridge_owed -= 1
            memset(alone, 0, self.units * sizeof(float))
            alone[unit] = 1
            for k in range(self.outputs):
                to_zero[k] = -self.weights[k, unit]
            self._update(alone, unit, to_zero, RIDGE_ROUNDS / self.ridge, 1)
        return variance

    cdef void doubt(self) noexcept nogil:
        """Keeps the weights, but as if they rested on no samples, so that new ones move them quickly."""
        cdef int unit, start = 0
        self.triangle[:] = 0
        self.diagonal[:] = 1 / self.ridge
        for unit in range(self.units):
            self.triangle[start + unit] = 1
            start += _column_length(unit)

    cdef float _update(self, const float* hidden, int first, const float* errors, float noise,
                       float fading) noexcept nogil:
        """`hidden` is zero before `first`."""
        cdef float gain[MOST_UNITS]
        cdef float moved[PANEL]
        cdef float pull[PANEL]
        cdef float* columns = &self.triangle[0]
        cdef float* diagonal = &self.diagonal[0]
        cdef float* weights
        cdef float variance = noise, seen, before, step, most = 4 / self.ridge
        cdef int panel, length, i, j
        memset(gain, 0, self.units * sizeof(float))
        for panel in range(self.units // PANEL):
            length = _column_length(panel * PANEL)
            if (panel + 1) * PANEL > first:
                for j in range(PANEL):
                    seen = product(columns + j * length, hidden, length)
                    moved[j], before = diagonal[j] * seen, variance
                    variance += seen * moved[j]
                    diagonal[j], pull[j] = min(diagonal[j] * fading * before / variance, most), -seen / before
                _sweep(columns, length, (panel + 1) * PANEL, pull, moved, gain)
            columns, diagonal = columns + PANEL * length, diagonal + PANEL
        for j in range(self.outputs):
            weights, step = &self.weights[j, 0], errors[j] / variance
            for i in range(self.units):
                weights[i] += step * gain[i]
        return variance


cdef inline int _column_length(int unit) noexcept nogil:
    return (unit // 8 + 1) * 8


cdef inline void _sweep(float* columns, Py_ssize_t length, Py_ssize_t rows, const float* pull, const float* moved,
                        float* gain) noexcept nogil:
    """Spelt out, as only then does it become vector code."""
    cdef float a, b, c, d, running
    cdef Py_ssize_t i
    for i in range(rows):
        a, b, c, d = columns[i], columns[length + i], columns[2 * length + i], columns[3 * length + i]
        running = gain[i]
        columns[i], running = a + pull[0] * running, running + moved[0] * a
        columns[length + i], running = b + pull[1] * running, running + moved[1] * b
        columns[2 * length + i], running = c + pull[2] * running, running + moved[2] * c
        columns[3 * length + i], gain[i] = d + pull[3] * running, running + moved[3] * d
