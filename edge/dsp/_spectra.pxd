"""What the detectors share: noise floors, and the reach of a peak's sidelobes."""

from libc.math cimport M_PI

cdef enum:
    SKIRT_MARGIN = 2  # for a peak between two bins, and for one that is no pure tone


cdef inline double hann_skirt(double distance) noexcept nogil:
    """The envelope of the Hann taper's sidelobes, `distance` bins from a peak of 1."""
    return 1 / max(M_PI * distance * (distance * distance - 1), 1.0)


cdef inline double median(double* values, Py_ssize_t count) noexcept nogil:
    """The upper median, by Wirth's selection. Reorders `values`; `count` is at least 1."""
    cdef Py_ssize_t low = 0, high = count - 1, middle = count // 2, left, right
    cdef double pivot
    while low < high:
        pivot, left, right = values[middle], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while pivot < values[right]:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left += 1
                right -= 1
        if right < middle:
            low = left
        if middle < left:
            high = right
    return values[middle]
