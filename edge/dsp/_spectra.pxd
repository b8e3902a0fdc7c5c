"""What the detectors share: noise floors, and the reach of a peak's sidelobes."""

from libc.math cimport M_PI

cdef enum:
    SKIRT_MARGIN = 2  # for a peak between two bins, and for one that is no pure tone


cdef inline double hann_skirt(double distance) noexcept nogil:
    """The envelope of the Hann taper's sidelobes, `distance` bins from a peak of 1."""
    return 1 / max(M_PI * distance * (distance * distance - 1), 1.0)


cdef inline double median(double* values, Py_ssize_t count) noexcept nogil:
    """The upper median, by quickselect. Reorders `values`; `count` is at least 1."""
    cdef Py_ssize_t middle = count // 2, split
    cdef double first, last, pivot
    while count > 1:
        first, last = values[0], values[count - 1]
        pivot = max(min(first, last), min(max(first, last), values[count // 2]))
        split = _gather_below(values, count, pivot, False)
        if middle < split:
            count = split
            continue
        if not split:  # the pivot is the least, and may have many equals
            split = _gather_below(values, count, pivot, True)
            if middle < split:
                return pivot
        values, count, middle = values + split, count - split, middle - split
    return values[0]


cdef inline Py_ssize_t _gather_below(double* values, Py_ssize_t count, double pivot, bint or_equal) noexcept nogil:
    """Moves the lesser values to the front, and counts them. It has no branch, which noise would make unpredictable."""
    cdef Py_ssize_t index, split = 0
    cdef double value
    for index in range(count):
        value, values[index] = values[index], values[split]
        values[split] = value
        split += not value > pivot if or_equal else value < pivot
    return split
