"""The products of small networks, written so that a compiler makes vector code of them."""

cdef enum:
    MOST_LANES = 32
    MOST_INPUTS = 128


cdef inline void dense(const float* inputs, int count, const float* weights, int width, float* outputs,
                       int lanes) noexcept nogil:
    """A layer whose `weights` are (count + 1, width), with the biases last.

    `lanes` sums stay in registers at a time. It must be a constant, and divide `width`.
    """
    cdef const float* rows[MOST_INPUTS + 1]
    cdef const float* row
    cdef float active[MOST_INPUTS]
    cdef float sums[MOST_LANES]
    cdef Py_ssize_t i, lane, block, held = 0
    for i in range(count):  # about half of a rectified layer is zero
        active[held], rows[held] = inputs[i], weights
        held += inputs[i] != 0
        weights += width
    rows[held] = NULL  # given a count instead, GCC interleaves the rows and makes scalar code
    for block in range(width // lanes):
        for lane in range(lanes):
            sums[lane] = weights[block * lanes + lane]
        i = 0
        while rows[i] != NULL:
            row = rows[i] + block * lanes
            for lane in range(lanes):
                sums[lane] += active[i] * row[lane]
            i += 1
        for lane in range(lanes):
            outputs[block * lanes + lane] = sums[lane]


cdef inline void rectify(float* values, int count) noexcept nogil:
    cdef int i
    for i in range(count):
        values[i] = values[i] if values[i] > 0 else 0
