"""Anchors and the area, in the form that the kernels read."""

from libc.math cimport M_LN10

import numpy as np

cdef double AVERAGING_S = 30  # a filter's memory: the shadows that a tag crosses within it average out
cdef double WIDEST_STEADY = 0.2  # of the area's diagonal

_NO_MAP = np.zeros((1, 1, 2), np.float32)


cdef class Anchor:
    def __cinit__(self):
        self.cells = _NO_MAP

    def set_map(self, const float[:, :, ::1] cells, double west, double south, double cell_m):
        if cells.shape[0] < 1 or cells.shape[1] < 1 or cells.shape[2] != 2:
            raise ValueError("a map has the shape (north, east, 2)")
        self.cells, self.west, self.south, self.cells_per_m = cells, west, south, 1 / cell_m

    cdef const float* cell(self, double x, double y) noexcept nogil:
        """The nearest cell's correction and variance."""
        cdef double column = (x - self.west) * self.cells_per_m, row = (y - self.south) * self.cells_per_m
        column = min(column, self.cells.shape[1] - 1.0) if column > 0 else 0
        row = min(row, self.cells.shape[0] - 1.0) if row > 0 else 0
        return &self.cells[<int>row, <int>column, 0]

    cdef Sighting sighting(self) noexcept nogil:
        return Sighting(self.x, self.y, self.rise2, self.exponent, self.shadow2)


cdef class Field:
    pass


cdef void add_steady_error(Field field, const Sighting* sightings, int count, const double* state,
                           double* covariance) noexcept nogil:
    """Adds to a 6 x 6 covariance the error that lasting shadows give a tag at `state` (x, y, vx, vy).

    No number of packets removes it from a tag that stays put, and a filter that forgets shadows cannot see it.
    """
    cdef double diagonal2 = (field.east - field.west) ** 2 + (field.north - field.south) ** 2
    cdef double xx = 1 / (WIDEST_STEADY ** 2 * diagonal2), xy = 0, yy = xx
    cdef double dx, dy, slope, weight
    cdef int i
    if count == 0:
        return
    for i in range(count):
        dx, dy = state[0] - sightings[i].x, state[1] - sightings[i].y
        slope = 10 / M_LN10 * sightings[i].exponent / (dx * dx + dy * dy + sightings[i].rise2)
        weight = slope * slope / (sightings[i].shadow2 + 1e-9)
        xx, xy, yy = xx + weight * dx * dx, xy + weight * dx * dy, yy + weight * dy * dy
    cdef double crossed2 = (state[2] ** 2 + state[3] ** 2) * (AVERAGING_S / field.shadow_m) ** 2
    cdef double scale = 1 / ((1 + crossed2) * (xx * yy - xy * xy))
    if 0 < scale < 1e300:
        covariance[0] += scale * yy
        covariance[1] -= scale * xy
        covariance[6] -= scale * xy
        covariance[7] += scale * xx
