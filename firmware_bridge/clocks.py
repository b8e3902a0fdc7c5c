"""When the frames of a capture were measured, although it may hold no time at all."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from math import inf

from noctule.firmware_bridge.frames import Frame
from noctule.firmware_bridge.protocols.decoder import Decoded

ASSUMED_PERIOD_S = 0.1
MAX_LOST_FRAMES = 1 << 16  # a longer jump of a counter is a reset
OUT_OF_ORDER_S = 2.0  # a time stamp further back than this is a reset

# A period read from cycle counters.
MIN_INTERVALS = 2
AGREEMENT = 0.15
ROUNDING = 0.004


def frame_number(frame: Frame) -> int | None:
    return getattr(frame, "number", None)


def counter_steps(last: int | None, number: int | None) -> int:
    """By how many frames a 32-bit counter has advanced. Zero after a reset, or without a counter."""
    if last is None or number is None:
        return 0
    steps = (number - last) % (1 << 32)
    return steps if steps <= MAX_LOST_FRAMES else 0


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
