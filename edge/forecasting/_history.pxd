"""A track's recent positions, thinned so that they span two horizons at any rate."""

from libc.string cimport memcpy

cdef enum:
    KEPT = 64
    PER_HORIZON = 30


cdef struct History:
    int count, newest
    double times_s[KEPT]
    double positions[KEPT][3]
    double first[3]  # where the track began


cdef inline void remember(History* history, double t, const double* position, double horizon_s) noexcept nogil:
    """The newest entry is always the latest sample; it stays once it lies far enough from the one before."""
    if history.count == 0:
        memcpy(history.first, position, sizeof(history.first))
    if history.count < 2 or (
        history.times_s[history.newest] - history.times_s[(history.newest + KEPT - 1) % KEPT] > horizon_s / PER_HORIZON
    ):
        history.newest, history.count = (history.newest + 1) % KEPT, min(history.count + 1, <int> KEPT)
    history.times_s[history.newest] = t
    memcpy(history.positions[history.newest], position, sizeof(history.first))


cdef inline double look_back(const History* history, double t, double* position) noexcept nogil:
    """The position at `t`, or the oldest one if that is later. Returns its time."""
    cdef int low = 0, high = history.count - 1, middle, i
    cdef int oldest = history.newest + KEPT - high
    while high - low > 1:
        middle = (low + high) // 2
        if history.times_s[(oldest + middle) % KEPT] <= t:
            low = middle
        else:
            high = middle
    low, high = (oldest + low) % KEPT, (oldest + high) % KEPT
    cdef double span_s = history.times_s[high] - history.times_s[low]
    cdef double share = min(max((t - history.times_s[low]) / span_s, 0.0), 1.0) if span_s > 0 else 1
    for i in range(3):
        position[i] = history.positions[low][i] + share * (history.positions[high][i] - history.positions[low][i])
    return history.times_s[low] + share * span_s
