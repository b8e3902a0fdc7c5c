"""A small multilayer perceptron: the log odds that a track with these features is a target, and no ghost."""

from noctule.edge.tracking._evidence cimport FEATURE_COUNT

cdef enum:
    WIDTH = 32


cdef struct Classifier:
    # Floats alone, in the order of `Weights.packed`
    float low[FEATURE_COUNT]
    float high[FEATURE_COUNT]
    float knee[FEATURE_COUNT]
    float first[FEATURE_COUNT + 1][WIDTH]  # the last row is the bias
    float second[WIDTH + 1][WIDTH]
    float third[WIDTH + 1]


cdef inline double classify(const Classifier* classifier, const float* features) noexcept nogil:
    cdef float inputs[FEATURE_COUNT]
    cdef float first[WIDTH]
    cdef float second[WIDTH]
    cdef float value, total = classifier.third[<int> WIDTH]
    cdef int i
    for i in range(FEATURE_COUNT):  # nothing is extrapolated beyond the training data
        value = min(max(features[i], classifier.low[i]), classifier.high[i]) - classifier.low[i]
        inputs[i] = value / (value + classifier.knee[i])
    _layer(FEATURE_COUNT, inputs, &classifier.first[0][0], first)
    _layer(WIDTH, first, &classifier.second[0][0], second)
    for i in range(WIDTH):
        total += classifier.third[i] * second[i]
    return total


cdef inline void _layer(int size, const float* inputs, const float* weights, float* outputs) noexcept nogil:
    cdef float sums[WIDTH]
    cdef int i, j
    for j in range(WIDTH):
        sums[j] = weights[size * WIDTH + j]
    for i in range(size):
        for j in range(WIDTH):
            sums[j] += inputs[i] * weights[i * WIDTH + j]
    for j in range(WIDTH):
        outputs[j] = max(sums[j], <float> 0)
