"""When a live sensor's frames were measured, although their arrival times jitter."""

from math import inf, isnan, nan

from noctule.firmware_bridge.clocks import ASSUMED_PERIOD_S, counter_steps, frame_number
from noctule.firmware_bridge.frames import Fix, Frame
from noctule.firmware_bridge.protocols.decoder import Decoded

TICK_S = 1e-6  # the least interval between two frames
LATE_GAIN = 0.05  # a frame can only be delayed, so a late one moves the clock little
RESYNC_S = 1.0  # a frame later than this resets the clock
# A frame early by more than this share of a period comes faster than the sensor makes them, as in a fast replay.
EARLY_SHARE = 0.25
CATCH_UP = 0.01  # the share by which such a frame's interval may shrink
LONGEST_EPOCH_S = 1.0


class LiveClock:
    """Puts frames on the host's clock, in strictly rising order.

    Where the sensor counts frames or epochs, times keep its period and follow the earliest arrivals.
    """

    def __init__(self, period_s: float | None) -> None:
        self._period_is_known = bool(period_s)  # from the settings or the profile; otherwise it is estimated
        self._period_s = period_s or ASSUMED_PERIOD_S
        self._last_s = -inf
        self._epoch_s, self._epoch_step_s = nan, LONGEST_EPOCH_S  # the latest, and the last credible interval
        self._number: int | None = None
        self._count, self._origin_s = 0, nan  # the origin is when the count was 0

    def stamp(self, decoded: list[Decoded], now_s: float, spacing_s: float) -> list[tuple[float, Frame]]:
        """Dates one or more frames that arrived together. Those without a counter are set up to `spacing_s` apart."""
        steps = [self._step(frame, time_s, now_s) for frame, time_s, _ in decoded]
        self._learn_period(now_s)
        spacing_s = max(TICK_S, min(spacing_s, (now_s - self._last_s) / len(steps)))
        gaps_s = [count * self._period_s + seconds or spacing_s for _, count, seconds in steps]
        latest_s, stamped = now_s - sum(gaps_s), []
        for (frame, count, seconds), gap_s in zip(steps, gaps_s, strict=True):
            t = latest_s = latest_s + gap_s
            if count:
                t = self._smoothed(latest_s, gap_s, self._period_s, self._period_is_known)
            elif seconds:
                t = self._smoothed(latest_s, gap_s, min(seconds, LONGEST_EPOCH_S), period_is_known=True)
            self._last_s = max(t, self._last_s + TICK_S)
            stamped.append((self._last_s, frame))
        return stamped

    def _step(self, frame: Frame, time_s: float | None, now_s: float) -> tuple[Frame, int, float]:
        """The frame, and how far the sensor has gone since its last, in frames or in seconds."""
        if time_s is not None and isinstance(frame, Fix):
            seconds, self._epoch_s = time_s - self._epoch_s, time_s
            if not seconds > 0:
                return frame, 0, 0
            if not self._is_credible(seconds, LONGEST_EPOCH_S, now_s):
                return frame, 0, self._epoch_step_s
            self._epoch_step_s = min(seconds, LONGEST_EPOCH_S)
            return frame, 0, seconds
        if (number := frame_number(frame)) is None:
            return frame, 0, 0
        steps, self._number = counter_steps(self._number, number), number
        if not (steps and self._is_credible(steps * self._period_s, self._period_s, now_s)):
            steps, self._origin_s = 1, nan
        self._count += steps
        return frame, steps, 0

    def _is_credible(self, gap_s: float, usual_s: float, now_s: float) -> bool:
        """A gap that the host's clock did not see is damage, or the sensor setting its time."""
        return gap_s <= usual_s or gap_s <= now_s - self._last_s + RESYNC_S

    def _learn_period(self, now_s: float) -> None:
        if isnan(self._origin_s):
            self._origin_s, self._count = now_s, 0
        elif self._count and not self._period_is_known and now_s > self._origin_s:
            self._period_s = (now_s - self._origin_s) / self._count

    def _smoothed(self, latest_s: float, gap_s: float, usual_s: float, period_is_known: bool) -> float:
        expected_s = self._last_s + gap_s
        late_s = latest_s - expected_s
        if late_s > RESYNC_S:
            if self._last_s > -inf:
                self._origin_s = nan
            return latest_s
        if late_s >= 0:
            return expected_s + LATE_GAIN * late_s
        if period_is_known and -late_s > EARLY_SHARE * usual_s:
            return max(latest_s, expected_s - CATCH_UP * gap_s)
        return latest_s
