"""Sums over arrays with a value for each filter. Partial results side by side let them vectorise in a fixed order."""

from noctule.edge.forecasting._models cimport FILTERS, ORDER

cdef enum:
    LANES = 8  # a divisor of FILTERS


cdef inline double inner_product(const double* a, const double* b) noexcept nogil:
    cdef double products[FILTERS]
    cdef int k
    for k in range(FILTERS):
        products[k] = a[k] * b[k]
    return summed(products)


cdef inline double summed(const double* values) noexcept nogil:
    cdef double parts[LANES]
    cdef int k, lane
    for lane in range(LANES):
        parts[lane] = values[lane]
        for k in range(1, FILTERS // LANES):
            parts[lane] += values[k * LANES + lane]
    return ((parts[0] + parts[4]) + (parts[2] + parts[6])) + ((parts[1] + parts[5]) + (parts[3] + parts[7]))


cdef inline double smallest(const double* values) noexcept nogil:
    cdef double parts[LANES]
    cdef int k, lane
    for lane in range(LANES):
        parts[lane] = values[lane]
        for k in range(1, FILTERS // LANES):
            parts[lane] = min(parts[lane], values[k * LANES + lane])
    for lane in range(1, LANES):
        parts[0] = min(parts[0], parts[lane])
    return parts[0]


cdef inline void add_axes(const double* values, double* totals) noexcept nogil:
    cdef int k
    for k in range(FILTERS):
        totals[k] = values[k] + values[FILTERS + k] + values[2 * FILTERS + k]


cdef inline void project(const double* direction, const double* vectors, double* lengths) noexcept nogil:
    """Each filter's vector along a direction."""
    cdef double east = direction[0], north = direction[1], up = direction[2]
    cdef int k
    for k in range(FILTERS):
        lengths[k] = east * vectors[k] + north * vectors[FILTERS + k] + up * vectors[2 * FILTERS + k]


cdef inline void apply_row(const double* row, const double* states, double* values) noexcept nogil:
    """Each filter's row of a transition, times its state on one axis."""
    cdef double value
    cdef int k, i
    for k in range(FILTERS):
        value = row[k] * states[k]
        for i in range(1, ORDER):
            value += row[i * FILTERS + k] * states[i * FILTERS + k]
        values[k] = value
