"""The products of small networks, written so that a compiler makes vector code of them."""

cdef enum:
    LANES = 16


cdef inline void add_product(const float* inputs, int count, const float* weights, int width,
                             float* outputs) noexcept nogil:
    """outputs += inputs @ weights, for weights (count, width). Inputs that are zero cost nothing."""
    cdef const float* rows[4]
    cdef float x[4]
    cdef int i, j, held = 0
    for i in range(count):
        x[held], rows[held] = inputs[i], weights + i * width
        held += inputs[i] != 0
        if held == 4:
            for j in range(width):
                outputs[j] += (x[0] * rows[0][j] + x[1] * rows[1][j]) + (x[2] * rows[2][j] + x[3] * rows[3][j])
            held = 0
    for i in range(held):
        for j in range(width):
            outputs[j] += x[i] * rows[i][j]


cdef inline void rectify(float* values, int count) noexcept nogil:
    cdef int i
    for i in range(count):
        values[i] = values[i] if values[i] > 0 else 0


cdef inline float inner_product(const float* a, const float* b, int count) noexcept nogil:
    """`count` is a multiple of LANES."""
    cdef float parts[LANES]
    cdef int i, lane
    for lane in range(LANES):
        parts[lane] = 0
    for i in range(count // LANES):
        for lane in range(LANES):
            parts[lane] += a[lane] * b[lane]
        a, b = a + LANES, b + LANES
    for lane in range(4):
        parts[lane] = (parts[lane] + parts[lane + 4]) + (parts[lane + 8] + parts[lane + 12])
    return (parts[0] + parts[2]) + (parts[1] + parts[3])
