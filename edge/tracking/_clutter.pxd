from libc.stdint cimport uint32_t

from noctule.edge.tracking._sensor cimport Sensor

cdef enum:
    CELL_BITS = 14


cdef struct Cell:
    uint32_t key
    float weight
    float marked_at  # the weight of the last frame that did


cdef struct Background:
    # Weighted sums over the scattered points of one kind, still or moving.
    double count, range_m, speed_mps


cdef struct Clutter:
    Cell cells[1 << CELL_BITS]
    Background backgrounds[2]
    double frames  # the weights of all frames so far
    double weight  # of the present frame; growing it fades all that came before, at no cost


cdef void rate(const Clutter* clutter, Sensor* sensor, double interval_s) noexcept nogil
cdef void learn(Clutter* clutter, const Sensor* sensor, double dt) noexcept nogil
cdef bint fills_view(const Clutter* clutter) noexcept nogil
