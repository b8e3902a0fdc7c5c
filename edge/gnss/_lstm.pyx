"""One step of the shipped stacked LSTM, without a runtime, whose call alone would take longer than the filter."""

cimport cython
from libc.string cimport memcpy

from noctule.edge.estimation._fast cimport clip
from noctule.edge.gnss._features cimport PAST_COUNT, PRESENT_COUNT
from noctule.edge.inference._dense cimport dense

cdef enum:
    UNITS = 32

KERNEL_UNITS = UNITS


cdef struct Weights:  # the last row of each is the bias
    float predictor[PAST_COUNT + UNITS + 1][4 * UNITS]
    float prediction[UNITS + 1][4]
    float updater[PRESENT_COUNT + UNITS + 1][4 * UNITS]
    float correction[UNITS + 1][2]


@cython.final
cdef class StackedLstm:
    """A call fills rows of a model's `outputs` from its `inputs`."""

    cdef Weights weights
    cdef float[:, ::1] features, state, offsets, next_state

    def __init__(self, bytes weights, inputs, outputs):
        tensors = inputs["features"], inputs["state"], outputs["offsets"], outputs["next_state"]
        shapes = [(len(tensors[0]), width) for width in (PAST_COUNT + PRESENT_COUNT, 2 * UNITS, 6, 2 * UNITS)]
        if len(weights) != sizeof(Weights) or [each.shape for each in tensors] != shapes:
            raise ValueError(f"it is no stacked LSTM of {UNITS} units")
        memcpy(&self.weights, <const char*> weights, sizeof(Weights))
        self.features, self.state, self.offsets, self.next_state = tensors

    def __call__(self, Py_ssize_t rows):
        cdef Py_ssize_t row
        for row in range(min(rows, self.features.shape[0])):
            memcpy(&self.next_state[row, 0], &self.state[row, 0], 2 * UNITS * sizeof(float))
            _step(&self.weights, &self.features[row, 0], &self.next_state[row, 0], &self.offsets[row, 0])


cdef void _step(const Weights* weights, const float* features, float* state, float* offsets) noexcept nogil:
    cdef float present[PRESENT_COUNT]
    cdef int i
    _cell(features, PAST_COUNT, weights.predictor[0], state)
    dense(state, UNITS, weights.prediction[0], 4, offsets, 4)
    memcpy(present, features + PAST_COUNT, sizeof(present))
    for i in range(2):  # the update cell sees what its partner did not foresee
        present[i] -= offsets[i]
        present[2 + i] += offsets[2 + i]
    _cell(present, PRESENT_COUNT, weights.updater[0], state)
    dense(state, UNITS, weights.correction[0], 2, offsets + 4, 2)


cdef void _cell(const float* features, int count, const float* weights, float* state) noexcept nogil:
    """`state` holds the hidden units, and then the cell's memory."""
    cdef float joined[PRESENT_COUNT + UNITS]
    cdef float gates[4][UNITS]  # forget, input, output, and the candidate
    cdef float memory
    cdef int i
    memcpy(joined, features, count * sizeof(float))
    memcpy(joined + count, state, UNITS * sizeof(float))
    dense(joined, count + UNITS, weights, 4 * UNITS, gates[0], UNITS)
    for i in range(UNITS):
        memory = _sigmoid(gates[0][i]) * state[UNITS + i] + _sigmoid(gates[1][i]) * _tanh(gates[3][i])
        state[i], state[UNITS + i] = _sigmoid(gates[2][i]) * _tanh(memory), memory


cdef inline float _sigmoid(float value) noexcept nogil:
    return (1 + _tanh(value / 2)) / 2


cdef inline float _tanh(float value) noexcept nogil:
    """Within 1e-5, by nine terms of Lambert's continued fraction."""
    value = clip(value, -6.3, 6.3)
    cdef float x2 = value * value
    cdef float odd = <float> 34459425 + x2 * (4729725 + x2 * (135135 + x2 * (990 + x2)))
    cdef float even = <float> 34459425 + x2 * (16216200 + x2 * (945945 + x2 * (13860 + 45 * x2)))
    return value * odd / even
