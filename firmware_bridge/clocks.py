"""When frames were measured: in a capture, which may hold no time at all, and live, where arrival times jitter."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from math import inf

from noctule.firmware_bridge.frames import Fix, Frame
from noctule.firmware_bridge.protocols.decoder import Decoded

ASSUMED_PERIOD_S = 0.1
MAX_LOST_FRAMES = 1 << 16  # a longer jump of a counter is a reset
OUT_OF_ORDER_S = 2.0  # a time stamp further back than this is a reset
TICK_S = 1e-6

# A period read from cycle counters.
MIN_INTERVALS = 2
AGREEMENT = 0.15
ROUNDING = 0.004

# The live clock.
LATE_GAIN = 0.05  # a frame can only be delayed, so a late one moves the clock little
RESYNC_S = 1.0
EARLY_SHARE = 0.25  # of a step: any earlier, and frames come faster than the sensor makes them, as in a fast replay
CATCH_UP = 0.01
LONGEST_EPOCH_S = 1.0


def frame_number(frame: Frame) -> int | None:
    return getattr(frame, "number", None)


def counter_steps(last: int | None, number: int | None) -> int | None:
    """How many frames on a 32-bit counter is. None after a reset, or without a counter."""
    if last is None or number is None:
        return None
    steps = (number - last) % 2**32
    return steps if 0 < steps <= MAX_LOST_FRAMES else None


def shown_period_s(first: Sequence[Decoded]) -> float | None:
    """The frame period that a radar's cycle counter shows, if most intervals agree on one."""
    intervals = [
        (later_s - earlier_s) / steps
        for (earlier, earlier_s, _), (later, later_s, _) in pairwise(first)
        if earlier_s is not None and later_s is not None
        if (steps := counter_steps(frame_number(earlier), frame_number(later)))
    ]
    median_s = sorted(intervals)[len(intervals) // 2] if intervals else 0.0
    agreeing = [interval for interval in intervals if abs(interval - median_s) < AGREEMENT * median_s]
    if len(agreeing) < max(MIN_INTERVALS, (len(first) - 1) / 2):
        return None
    period_s = sum(agreeing) / len(agreeing)
    # The counter is read after processing, so it jitters about what the user typed: whole milliseconds or hertz.
    typed_s = min(round(period_s, 3), 1 / max(1, round(1 / period_s)), key=lambda s: abs(s - period_s))
    return typed_s if abs(typed_s - period_s) < ROUNDING * period_s else period_s


def counted_times(decoded: Iterable[Decoded], period_s: float) -> Iterator[tuple[float, Frame, int]]:
    """Times from 0, a period for each frame that was sent, the lost ones too."""
    period_ms, count = period_s * 1e3, -1  # whole milliseconds give tidy decimals
    last: int | None = None
    for current, following in pairwise(chain(decoded, [None])):
        assert current
        frame, _, end = current
        number, steps = frame_number(frame), 1
        if last is not None and number != last + 1:
            if following and counter_steps(last, frame_number(following[0])) == 2:
                number = last + 1  # no checksum guards the counter, and this one was damaged
            steps = counter_steps(last, number) or 1
        count += steps
        last = number
        yield count * period_ms / 1e3, frame, end


def stamped_times(decoded: Iterable[Decoded], period_s: float) -> Iterator[tuple[float, Frame, int]]:
    """The sensor's own times, held or carried on where they would run backwards."""
    last_s, offset_s = -inf, 0.0
    for frame, time_s, end in decoded:
        if time_s is not None:
            if time_s + offset_s < last_s - OUT_OF_ORDER_S:
                offset_s = last_s + period_s - time_s
            last_s = max(last_s, time_s + offset_s)
        yield last_s, frame, end


class LiveClock:
    """Puts frames on the host's clock, in strictly rising order.

    Where the sensor counts frames or epochs, times keep its rhythm along the earliest arrivals.
    """

    def __init__(self, period_s: float | None) -> None:
        self._stated_period_s = period_s
        self._period_s = period_s or ASSUMED_PERIOD_S
        self._last_s = -inf
        self._number: int | None = None
        self._epoch_s: float | None = None
        self._count = 0
        self._origin_s: float | None = None  # when `_count` was 0

    def stamp(self, decoded: Sequence[Decoded], now_s: float, spacing_s: float) -> list[tuple[float, Frame]]:
        """Dates frames that arrived together. Those without a counter are set up to `spacing_s` apart."""
        steps = [self._step(frame, time_s, now_s) for frame, time_s, _ in decoded]
        self._learn_period(now_s)
        spacing_s = max(TICK_S, min(spacing_s, (now_s - self._last_s) / len(decoded)))
        elapsed = [count * self._period_s + seconds or spacing_s for count, seconds in steps]
        latest_s = now_s - sum(elapsed)
        stamped = []
        for (frame, _, _), (count, seconds), elapsed_s in zip(decoded, steps, elapsed, strict=True):
            latest_s += elapsed_s
            if count:
                t = self._smoothed(latest_s, elapsed_s, self._period_s, stated=bool(self._stated_period_s))
            elif seconds:
                t = self._smoothed(latest_s, elapsed_s, min(seconds, LONGEST_EPOCH_S), stated=True)
            else:
                t = latest_s
            self._last_s = max(t, self._last_s + TICK_S)
            stamped.append((self._last_s, frame))
        return stamped

    def _step(self, frame: Frame, time_s: float | None, now_s: float) -> tuple[int, float]:
        """How far the sensor has gone since its last frame, in frames or in seconds."""
        if isinstance(frame, Fix) and time_s is not None:
            last_s, self._epoch_s = self._epoch_s, time_s
            return 0, 0.0 if last_s is None else self._credible_s(max(0.0, time_s - last_s), LONGEST_EPOCH_S, now_s)
        if (number := frame_number(frame)) is None:
            return 0, 0.0
        steps, self._number = counter_steps(self._number, number), number
        if steps is None or self._credible_s(steps * self._period_s, self._period_s, now_s) < steps * self._period_s:
            steps, self._origin_s = 1, None
        self._count += steps
        return steps, 0.0

    def _credible_s(self, elapsed_s: float, usual_s: float, now_s: float) -> float:
        """A gap that the host's clock did not see is damage, or the sensor setting its time."""
        return elapsed_s if elapsed_s <= max(usual_s, now_s - self._last_s + RESYNC_S) else usual_s

    def _learn_period(self, now_s: float) -> None:
        if self._origin_s is None:
            self._origin_s, self._count = now_s, 0
        elif self._count and not self._stated_period_s and now_s > self._origin_s:
            self._period_s = (now_s - self._origin_s) / self._count

    def _smoothed(self, latest_s: float, elapsed_s: float, usual_s: float, *, stated: bool) -> float:
        expected_s = self._last_s + elapsed_s
        late_s = latest_s - expected_s
        if late_s > RESYNC_S:
            self._origin_s = None if self._last_s > -inf else self._origin_s
            return latest_s
        if late_s >= 0:
            return expected_s + LATE_GAIN * late_s
        if stated and -late_s > EARLY_SHARE * usual_s:
            return max(latest_s, expected_s - CATCH_UP * elapsed_s)
        return latest_s
