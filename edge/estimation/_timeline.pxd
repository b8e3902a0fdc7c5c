"""A measurement's time, and what becomes of one that is out of sequence: older than the filter."""

from libc.math cimport isfinite


cdef enum Arrival:
    ON_TIME
    LATE  # used, for where the target was then
    TOO_LATE  # dropped
    RESTARTED  # so many were too late that the clock itself must have gone back

cdef enum:
    DROPS_BEFORE_RESTART = 10


cdef struct Timeline:
    double max_late_s
    int drops_in_a_row
    long long late, dropped


cdef inline double seconds(t) except? -1:
    cdef double time_s
    try:
        time_s = t
        if isfinite(time_s):
            return time_s
    except (TypeError, OverflowError):
        pass
    from noctule.firmware_bridge.errors import NoctuleError
    raise NoctuleError(f"a time must be a finite number of seconds, not {t!r:.60}")


cdef inline Arrival arrive(Timeline* timeline, double age_s) noexcept nogil:
    if age_s <= timeline.max_late_s:
        timeline.drops_in_a_row = 0
        timeline.late += age_s > 0
        return LATE if age_s > 0 else ON_TIME
    if timeline.drops_in_a_row == DROPS_BEFORE_RESTART:
        timeline.drops_in_a_row = 0
        return RESTARTED
    timeline.drops_in_a_row += 1
    timeline.dropped += 1
    return TOO_LATE
