"""Running figures that forget, and stay within bounds."""


cdef inline double clip(double value, double low, double high) noexcept nogil:
    return min(max(value, low), high)


cdef inline double fading_rate(double count, double memory) noexcept nogil:
    """The weight of the newest of `count` values in a mean that is plain at first, then forgets over `memory`."""
    return 1 / min(count, memory)
