"""Vectors of three, and row-major 3 x 3 matrices. A frame is a rotation whose rows are its axes."""

from libc.math cimport sqrt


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


cdef inline double total(const double* a) noexcept nogil:
    return a[0] + a[1] + a[2]


cdef inline void cross(const double* a, const double* b, double* product) noexcept nogil:
    product[0] = a[1] * b[2] - a[2] * b[1]
    product[1] = a[2] * b[0] - a[0] * b[2]
    product[2] = a[0] * b[1] - a[1] * b[0]


cdef inline bint normalise(const double* a, double shortest, double* unit) noexcept nogil:
    """Leaves `unit` alone unless `a` is longer than `shortest`."""
    cdef double length = sqrt(dot(a, a))
    if length > shortest:
        unit[0], unit[1], unit[2] = a[0] / length, a[1] / length, a[2] / length
    return length > shortest


cdef inline void into_frame(const double* frame, const double* point, const double* origin,
                            double* local) noexcept nogil:
    cdef double offset[3]
    offset[0], offset[1], offset[2] = point[0] - origin[0], point[1] - origin[1], point[2] - origin[2]
    local[0], local[1], local[2] = dot(frame, offset), dot(frame + 3, offset), dot(frame + 6, offset)


cdef inline void out_of_frame(const double* frame, const double* local, const double* origin,
                              double* point) noexcept nogil:
    cdef int i
    for i in range(3):
        point[i] = origin[i] + frame[i] * local[0] + frame[3 + i] * local[1] + frame[6 + i] * local[2]
