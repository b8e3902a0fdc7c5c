"""A tag's latest scans, as the Conv-BiLSTM takes them."""

from libc.math cimport INFINITY
from libc.string cimport memmove, memset

import numpy as np

cdef double SCAN_SHARE = 0.6  # of the survey's period: a packet that much later than a scan's first begins the next


cdef class ScanWindow:
    """`levels` has a row for each scan, oldest first, and a column for each anchor, with 0 for silence."""

    cdef readonly object levels
    cdef public bint pending  # a scan has begun since the network last ran
    cdef float[:, ::1] rows
    cdef double period_s, floor_dbm, scale_db, begun_s

    def __cinit__(self, int scans, int anchors, double period_s, double floor_dbm, double scale_db):
        self.levels = self.rows = np.zeros((max(scans, 1), max(anchors, 1)), np.float32)
        self.period_s, self.floor_dbm, self.scale_db, self.begun_s = period_s, floor_dbm, scale_db, -INFINITY

    def add(self, double t, Py_ssize_t column, double dbm):
        cdef Py_ssize_t last = self.rows.shape[0] - 1, row_bytes = self.rows.shape[1] * sizeof(float)
        if not 0 <= column < self.rows.shape[1]:
            raise IndexError("no such anchor")
        if t > self.begun_s + (last + 1) * self.period_s:
            memset(&self.rows[0, 0], 0, (last + 1) * row_bytes)
        if t > self.begun_s + SCAN_SHARE * self.period_s:
            memmove(&self.rows[0, 0], <char*>&self.rows[0, 0] + row_bytes, last * row_bytes)
            memset(&self.rows[last, 0], 0, row_bytes)
            self.begun_s, self.pending = t, True
        self.rows[last, column] = max(dbm - self.floor_dbm, 1) / self.scale_db
