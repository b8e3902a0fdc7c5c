"""Order statistics, for noise floors."""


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
