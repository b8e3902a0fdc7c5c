"""Anchors and the area, in the form that the kernels read."""

from libc.math cimport INFINITY, M_LN10

import numpy as np

cdef double AVERAGING_S = 80  # a tag that crosses a shadow within this time counts as half at rest
cdef double WIDEST_STEADY = 0.2  # of the area's diagonal

MAX_SIDE = 1 << 14  # cells: so that an index fits a float's mantissa, and a flat one an int
_NO_MAP = np.zeros((1, 1, 2), np.float32)


cdef class Anchor:
    def __cinit__(self):
        self.cells = _NO_MAP

    def set_map(self, const float[:, :, ::1] cells, double west, double south, double cell_m):
        if not (0 < cells.shape[0] <= MAX_SIDE and 0 < cells.shape[1] <= MAX_SIDE and cells.shape[2] == 2):
            raise ValueError("a map has the shape (north, east, 2)")
        self.cells, self.west, self.south, self.cells_per_m = cells, west, south, 1 / cell_m

    cdef const float* cell(self, double x, double y) noexcept nogil:
        """The nearest cell's correction and variance."""
        cdef double column = (x - self.west) * self.cells_per_m, row = (y - self.south) * self.cells_per_m
        column = min(column, self.cells.shape[1] - 1.0) if column > 0 else 0
        row = min(row, self.cells.shape[0] - 1.0) if row > 0 else 0
        return &self.cells[<int>row, <int>column, 0]


cdef class Field:
    pass


cdef int admit(Audience* audience, Anchor anchor, double t) noexcept nogil:
    """The anchor's seat, taken if need be from the one that has been silent longest."""
    cdef double silent_s = INFINITY
    cdef int seat, chosen = 0
    for seat in range(audience.count):
        if audience.seats[seat].anchor == <void*>anchor:
            chosen, silent_s = seat, t - audience.seats[seat].t
            break
        if audience.seats[seat].t < audience.seats[chosen].t:
            chosen = seat
    else:
        if audience.count < SEATS:
            chosen = audience.count
            audience.count += 1
    audience.seats[chosen] = Seat(
        <void*>anchor, t, silent_s, anchor.x, anchor.y, anchor.rise2, anchor.exponent, anchor.shadow2
    )
    return chosen


cdef int check_row(double[:, ::1] states, double[:, :, ::1] covariances, Py_ssize_t row) except -1:
    if not (0 <= row < min(states.shape[0], covariances.shape[0])
            and states.shape[1] == covariances.shape[1] == covariances.shape[2] == 6):
        raise ValueError("no such row in a track table")
    return 0


cdef void add_steady_error(Field field, const Audience* audience, const double* state,
                           double* covariance) noexcept nogil:
    """Adds to a 6 x 6 covariance the error that lasting shadows give a tag at `state` (x, y, vx, vy).

    No number of packets removes it from a tag that stays put, and a filter that forgets shadows cannot see it.
    """
    cdef double diagonal2 = (field.east - field.west) ** 2 + (field.north - field.south) ** 2
    cdef double xx = 1 / (WIDEST_STEADY ** 2 * diagonal2), xy = 0, yy = xx
    cdef double dx, dy, slope, weight
    cdef int i
    cdef const Seat* seats = &audience.seats[0]
    if audience.count == 0:
        return
    for i in range(audience.count):
        dx, dy = state[0] - seats[i].x, state[1] - seats[i].y
        slope = 10 / M_LN10 * seats[i].exponent / (dx * dx + dy * dy + seats[i].rise2)
        weight = slope * slope / (seats[i].shadow2 + 1e-9)
        xx, xy, yy = xx + weight * dx * dx, xy + weight * dx * dy, yy + weight * dy * dy
    cdef double crossed2 = (state[2] ** 2 + state[3] ** 2) * (AVERAGING_S / field.shadow_m) ** 2
    cdef double scale = 1 / ((1 + crossed2) * (xx * yy - xy * xy))
    if 0 < scale < INFINITY:
        covariance[0] += scale * yy
        covariance[1] -= scale * xy
        covariance[6] -= scale * xy
        covariance[7] += scale * xx
