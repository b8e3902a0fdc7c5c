"""Anchors and the area, in the form that the kernels read."""

import numpy as np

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


cdef class Field:
    pass
