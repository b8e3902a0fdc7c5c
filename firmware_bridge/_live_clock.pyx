"""When a live sensor's frames were measured, although their arrival times jitter."""

from noctule.firmware_bridge.frames import Fix

from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport int64_t, uint32_t

ASSUMED_PERIOD_S = 0.1
cdef uint32_t MAX_LOST_FRAMES = 1 << 16  # a longer jump of a counter is a reset
cdef double TICK_S = 1e-6  # the least interval between two frames
cdef double LATE_GAIN = 0.05  # a frame can only be delayed, so a late one moves the clock little
cdef double RESYNC_S = 1.0  # a frame later than this resets the clock
# A frame early by more than this share of a period comes faster than the sensor makes them, as in a fast replay.
cdef double EARLY_SHARE = 0.25
cdef double CATCH_UP = 0.01  # the share by which such a frame's interval may shrink
cdef double LONGEST_EPOCH_S = 1.0


cpdef uint32_t counter_steps(last, number) except? 0:
    """By how many frames a 32-bit counter has advanced. Zero after a reset, or without a counter."""
    if last is None or number is None:
        return 0
    cdef uint32_t steps = <int64_t> number - <int64_t> last
    return steps if steps <= MAX_LOST_FRAMES else 0


cdef class LiveClock:
    """Puts frames on the host's clock, in strictly rising order.

    Where the sensor counts frames or epochs, times keep its period and follow the earliest arrivals.
    """

    cdef bint period_is_known  # from the settings or the profile; otherwise it is estimated
    cdef double period_s, last_s
    cdef double epoch_s, origin_s  # NaN if unknown; the origin is when `count` was 0
    cdef double epoch_step_s  # the last credible interval between epochs
    cdef int64_t count
    cdef object number

    def __init__(self, period_s):
        self.period_is_known, self.period_s = bool(period_s), period_s or ASSUMED_PERIOD_S
        self.last_s, self.epoch_s, self.origin_s = -INFINITY, NAN, NAN
        self.epoch_step_s = LONGEST_EPOCH_S

    def stamp(self, list decoded, double now_s, double spacing_s):
        """Dates frames that arrived together. Those without a counter are set up to `spacing_s` apart."""
        cdef list steps = [self._step(frame, time_s, now_s) for frame, time_s, _ in decoded], stamped = []
        cdef double count, seconds, elapsed_s, t, span_s = 0
        self._learn_period(now_s)
        spacing_s = max(TICK_S, min(spacing_s, (now_s - self.last_s) / len(steps)))
        for _, count, seconds in steps:
            span_s += count * self.period_s + seconds or spacing_s
        cdef double latest_s = now_s - span_s
        for frame, count, seconds in steps:
            elapsed_s = count * self.period_s + seconds or spacing_s
            t = latest_s = latest_s + elapsed_s
            if count:
                t = self._smoothed(latest_s, elapsed_s, self.period_s, self.period_is_known)
            elif seconds:
                t = self._smoothed(latest_s, elapsed_s, min(seconds, LONGEST_EPOCH_S), True)
            self.last_s = max(t, self.last_s + TICK_S)
            stamped.append((self.last_s, frame))
        return stamped

    cdef tuple _step(self, frame, time_s, double now_s):
        """The frame, and how far the sensor has gone since its last, in frames or in seconds."""
        cdef double seconds
        if time_s is not None and isinstance(frame, Fix):
            seconds, self.epoch_s = time_s - self.epoch_s, time_s
            if not seconds > 0:
                return frame, 0, 0
            if self._credible_s(seconds, LONGEST_EPOCH_S, now_s) < seconds:
                return frame, 0, self.epoch_step_s
            self.epoch_step_s = min(seconds, LONGEST_EPOCH_S)
            return frame, 0, seconds
        number = getattr(frame, "number", None)
        if number is None:
            return frame, 0, 0
        cdef uint32_t steps = counter_steps(self.number, number)
        self.number = number
        if not steps or self._credible_s(steps * self.period_s, self.period_s, now_s) < steps * self.period_s:
            steps, self.origin_s = 1, NAN
        self.count += steps
        return frame, steps, 0

    cdef double _credible_s(self, double elapsed_s, double usual_s, double now_s) noexcept:
        """A gap that the host's clock did not see is damage, or the sensor setting its time."""
        return elapsed_s if elapsed_s <= max(usual_s, now_s - self.last_s + RESYNC_S) else usual_s

    cdef void _learn_period(self, double now_s) noexcept:
        if isnan(self.origin_s):
            self.origin_s, self.count = now_s, 0
        elif self.count and not self.period_is_known and now_s > self.origin_s:
            self.period_s = (now_s - self.origin_s) / self.count

    cdef double _smoothed(self, double latest_s, double elapsed_s, double usual_s, bint period_is_known) noexcept:
        cdef double expected_s = self.last_s + elapsed_s
        cdef double late_s = latest_s - expected_s
        if late_s > RESYNC_S:
            if self.last_s > -INFINITY:
                self.origin_s = NAN
            return latest_s
        if late_s >= 0:
            return expected_s + LATE_GAIN * late_s
        if period_is_known and -late_s > EARLY_SHARE * usual_s:
            return max(latest_s, expected_s - CATCH_UP * elapsed_s)
        return latest_s
