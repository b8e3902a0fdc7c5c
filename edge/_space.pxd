"""Vectors of three, and row-major 3 x 3 matrices."""


cdef inline double dot(const double* a, const double* b) noexcept nogil:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


cdef inline void subtract(const double* a, const double* b, double* difference) noexcept nogil:
    cdef int i
    for i in range(3):
        difference[i] = a[i] - b[i]


cdef inline void add_outer(double* matrix, const double* vector, double scale) noexcept nogil:
    cdef int i, j
    for i in range(3):
        for j in range(3):
            matrix[3 * i + j] += scale * vector[i] * vector[j]


cdef inline void add_block(double* matrix, const double* block, int stride, double scale) noexcept nogil:
    """Adds a 3 x 3 block of a matrix whose rows are `stride` long."""
    cdef int i, j
    for i in range(3):
        for j in range(3):
            matrix[3 * i + j] += scale * block[stride * i + j]


cdef inline double variance_along(const double* block, int stride, const double* direction) noexcept nogil:
    return (direction[0] * dot(block, direction) + direction[1] * dot(block + stride, direction)
            + direction[2] * dot(block + 2 * stride, direction))
