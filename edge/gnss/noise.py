"""What is known of a receiver's error before its fixes are seen."""

import math
from typing import NamedTuple

from noctule.edge.gnss.settings import NoiseSettings
from noctule.firmware_bridge.frames import Fix

# One sigma along a horizontal axis at an HDOP of 1, by GGA's fix quality: differential, RTK fixed, RTK float, and
# dead reckoning. Any other counts as a single receiver's, for which data sheets give a CEP near 2 m.
TYPICAL_ERROR_M = {2: 1.4, 4: 0.03, 5: 0.7, 6: 10.0}
SINGLE_ERROR_M = 1.8
VERTICAL_FACTOR = 2.0
LEAST_HDOP = 0.8  # more satellites do not remove what the atmosphere adds to them all
MOST_HDOP = 50.0  # receivers write 99.99 for "unknown"
ACCURACY_M = (0.01, 1e5)  # the range in which a stated accuracy is believed
LEAST_WHITE_SHARE = 1e-4


class Colour(NamedTuple):
    """How a noise's variance is shared between white noise and two Gauss-Markov processes."""

    white: float
    wander: tuple[float, float]
    wander_s: tuple[float, float]


WHITE = Colour(1.0, (0.0, 0.0), (1.0, 1.0))
PINK = Colour(0.2, (0.35, 0.45), (2.0, 20.0))
QUICK_PINK = Colour(0.2, (0.35, 0.45), (0.2, 2.0))  # the same at ten fixes a second
RED = Colour(0.001, (0.049, 0.95), (5.0, 60.0))


def usable_hdop(hdop: float) -> float:
    return max(hdop, LEAST_HDOP) if 0 < hdop <= MOST_HDOP else 1.0


def typical_error_m(quality: int, hdop: float) -> float:
    return TYPICAL_ERROR_M.get(quality, SINGLE_ERROR_M) * usable_hdop(hdop)


def vertical_factor(fix: Fix) -> float:
    """How much worse the height is. As a ratio, it follows whatever the monitors add to the horizontal error."""
    if not (fix.accuracy_m > 0 and fix.vertical_accuracy_m > 0):
        return VERTICAL_FACTOR
    return believed_m(fix.vertical_accuracy_m) / believed_m(fix.accuracy_m)


def believed_m(accuracy_m: float) -> float:
    return min(max(accuracy_m, ACCURACY_M[0]), ACCURACY_M[1])


def total_error_m(noise: NoiseSettings) -> float:
    return math.hypot(noise.white_m, *noise.wander_m, noise.bias_m)


def stated_error(noise: NoiseSettings | None, fix: Fix) -> tuple[float, float]:
    """A fix's whole error along a horizontal axis, in m, and the HDOP that scales its noise."""
    typical_m = TYPICAL_ERROR_M.get(fix.quality, SINGLE_ERROR_M)
    if fix.accuracy_m > 0:  # the receiver knows best; the ratio to its usual error stands in for the HDOP
        error_m = believed_m(fix.accuracy_m)
        return error_m, usable_hdop(min(error_m / typical_m, MOST_HDOP))
    if noise and noise.quality == fix.quality:  # a calibration speaks only for the quality at which it was made
        typical_m = total_error_m(noise) / usable_hdop(noise.hdop)
    hdop = usable_hdop(fix.hdop)
    return typical_m * hdop, hdop


def colours(noise: NoiseSettings | None) -> list[Colour]:
    """The colours that the filter chooses from. Receivers smooth differently in motion, so the usual ones stay."""
    variance = noise.white_m**2 + noise.wander_m[0] ** 2 + noise.wander_m[1] ** 2 if noise else 0.0
    if noise is None or variance == 0:
        return [WHITE, PINK, QUICK_PINK, RED]
    wander = noise.wander_m[0] ** 2 / variance, noise.wander_m[1] ** 2 / variance
    return [
        WHITE,
        PINK,
        QUICK_PINK,
        RED,
        Colour(max(noise.white_m**2 / variance, LEAST_WHITE_SHARE), wander, noise.wander_s),
    ]
