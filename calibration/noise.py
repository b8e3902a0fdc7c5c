"""Fits a receiver's coloured noise to a log made while it stood still.

The fit is to the variogram, half the mean square of the change over a lag. Unlike a spectrum or an autocorrelation,
it needs neither even spacing nor the true position.
"""

import itertools
import logging
import math
from array import array
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from noctule.edge.core.geodesy import WorldFrame
from noctule.edge.gnss.noise import MOST_HDOP, typical_error_m
from noctule.edge.gnss.settings import NoiseSettings
from noctule.edge.measurements import Input, Position
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Fix, Floats, of_one_sensor

log = logging.getLogger(__name__)

LEAST_FIXES, LEAST_DURATION_S = 50, 30.0
LAGS, TIMES = 40, 16  # on logarithmic grids
LONGEST_LAG_SHARE = 0.25  # of the log's duration
REWEIGHTINGS, LEAST_SCALE = 5, 1e-6
LAG_TOLERANCE = 0.2
LEAST_PAIRS = 10
WILD_SPREADS = 10.0  # a fix is left out if it is this many times further from the median than nine tenths of them
BIAS_MEMORY_S = 6 * 3600.0  # satellites and ionosphere change over hours, so a shorter log hides their bias
FROZEN_SHARE = 0.8
# A random walk's variogram grows as the lag, and a moving thing's as its square.
MOTION_LAGS, MOTION_GROWTH, MOTION_MPS = (5, 25), 15.0, 0.25
MAX_ERROR_M = 300.0


@dataclass(frozen=True, slots=True)
class NoiseFit:
    noise: NoiseSettings
    fixes: int
    duration_s: float
    lags_s: Floats
    observed_m: Floats  # the root of the variogram
    fitted_m: Floats


def fit_noise(frames: Iterable[tuple[float, Input]]) -> NoiseFit:
    """Takes fixes or positions in time order. Only the first receiver's commonest fix quality is used."""
    times_s, positions_m, quality, hdop = _static_log(frames)
    interval_s, duration_s = float(np.median(np.diff(times_s))), float(times_s[-1] - times_s[0])
    counts = np.unique(np.geomspace(1, LONGEST_LAG_SHARE * duration_s / interval_s, LAGS).round())
    lags_s, observed = _variogram(times_s, positions_m, interval_s * counts)
    if len(lags_s) < 3:
        raise NoctuleError("the fixes are too unevenly spaced; record without gaps")
    _check_still(times_s, positions_m, max(interval_s, 1.0))
    variances, wander_s, fitted = _fit(lags_s, observed)
    hidden = max(typical_error_m(quality, hdop) ** 2 - variances.sum(), 0) * math.exp(-duration_s / BIAS_MEMORY_S)
    white_m, quick_m, slow_m, bias_m = (_rounded(math.sqrt(variance)) for variance in (*variances, hidden))
    quick_s, slow_s = (_rounded(min(max(time_s, 0.01), 1e6)) for time_s in wander_s)
    noise = NoiseSettings(white_m, (quick_m, slow_m), (quick_s, slow_s), bias_m, quality, _rounded(hdop))
    return NoiseFit(noise, len(times_s), duration_s, lags_s, np.sqrt(observed), np.sqrt(fitted))


def _static_log(frames: Iterable[tuple[float, Input]]) -> tuple[Floats, Floats, int, float]:
    """The times, the horizontal positions about their median, the fix quality and the median HDOP."""
    values, world = array("d"), None
    for t, frame in of_one_sensor(frames, Position, Fix):
        if isinstance(frame, Position):
            values.extend((t, *frame.position_m[:2], 1, math.nan))
        elif isinstance(frame, Fix):
            world = world or WorldFrame((frame.lat, frame.lon, 0.0))
            values.extend((t, *world.to_local(frame.lat, frame.lon, 0.0)[:2], frame.quality, frame.hdop))
    rows = np.array(values).reshape(-1, 5)
    rows = rows[np.isfinite(rows[:, :3]).all(1)]
    if not len(rows):
        raise NoctuleError("there are no fixes; give a receiver's NMEA log, or a table of t, lat, lon or t, x, y")
    rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
    qualities, counts = np.unique(rows[:, 3], return_counts=True)
    quality = int(qualities[counts.argmax()])
    if len(qualities) > 1:
        log.info("using the %d of %d fixes that have the quality %d", counts.max(), len(rows), quality)
    rows = rows[rows[:, 3] == quality]
    rows[:, 1:3] -= np.median(rows[:, 1:3], axis=0)
    distances_m = np.hypot(rows[:, 1], rows[:, 2])
    if spread_m := np.quantile(distances_m, 0.9):
        rows = rows[distances_m <= WILD_SPREADS * spread_m]
    if len(rows) < LEAST_FIXES or rows[-1, 0] - rows[0, 0] < LEAST_DURATION_S:
        raise NoctuleError(
            f"{len(rows)} fixes over {rows[-1, 0] - rows[0, 0]:.0f} s are too few; "
            f"record at least {LEAST_FIXES} over {LEAST_DURATION_S:.0f} s, and better an hour"
        )
    hdops = rows[(rows[:, 4] > 0) & (rows[:, 4] <= MOST_HDOP), 4]
    return rows[:, 0], rows[:, 1:3], quality, float(np.median(hdops)) if len(hdops) else 1.0


def _check_still(times_s: Floats, positions_m: Floats, step_s: float) -> None:
    repeats = np.mean(~np.diff(positions_m, axis=0).any(1))
    if not np.quantile(np.abs(positions_m), 0.99):
        raise NoctuleError("the position never changes; switch off the receiver's static hold, and record again")
    lags_s, halves = _variogram(times_s, positions_m, step_s * np.array(MOTION_LAGS))
    travels = (
        len(lags_s) == 2 and halves[1] > MOTION_GROWTH * halves[0] and 4 * halves[1] > (MOTION_MPS * lags_s[1]) ** 2
    )
    if travels or positions_m.std() > MAX_ERROR_M:
        span_m = np.hypot(*np.ptp(positions_m, axis=0))
        raise NoctuleError(f"the receiver seems to move, over {span_m:.0f} m; record it standing still")
    if repeats > FROZEN_SHARE:
        log.warning(
            "%.0f%% of the fixes repeat the one before: in motion this receiver's noise will differ", 100 * repeats
        )


def _variogram(times_s: Floats, positions_m: Floats, lags_s: Floats) -> tuple[Floats, Floats]:
    """The lags that enough pairs of fixes span, and an axis's variogram there."""
    found = []
    for lag_s in lags_s:
        later = np.interp(times_s + lag_s, times_s, np.arange(len(times_s))).round().astype(int)
        spans_s = times_s[later] - times_s
        paired = (np.abs(spans_s - lag_s) <= LAG_TOLERANCE * lag_s) & (times_s + lag_s <= times_s[-1])
        if paired.sum() >= LEAST_PAIRS:
            found.append((spans_s[paired].mean(), np.mean((positions_m[later] - positions_m)[paired] ** 2) / 2))
    spans_s, halves = np.reshape(found, (-1, 2)).T
    return spans_s, halves


def _fit(lags_s: Floats, observed: Floats) -> tuple[Floats, tuple[float, float], Floats]:
    """The white and the two wandering variances, the two correlation times, and the variogram that they give."""
    # Errors count relative to the fit: relative to the observations, they would favour a fit that is too low.
    # Long lags count less, since the log holds fewer of them.
    scale = np.maximum(observed, LEAST_SCALE * observed.max())
    for _ in range(REWEIGHTINGS):
        variances, times_s, fitted = _weighted_fit(lags_s, observed, lags_s**-0.25 / scale)
        scale = np.sqrt(scale * fitted)
    return variances, times_s, fitted


def _weighted_fit(lags_s: Floats, observed: Floats, weights: Floats) -> tuple[Floats, tuple[float, float], Floats]:
    trials = []
    for times_s in itertools.combinations(np.geomspace(lags_s[0], lags_s[-1], TIMES).tolist(), 2):
        shapes = np.column_stack([np.ones(len(lags_s)), *(-np.expm1(-lags_s / time_s) for time_s in times_s)])
        for used in itertools.product((1, 0), repeat=3):  # the best fit with no negative term is among these
            variances = np.linalg.lstsq(shapes * used * weights[:, None], observed * weights, rcond=None)[0] * used
            if (variances >= 0).all():
                fitted = shapes @ variances
                trials.append((np.linalg.norm((fitted - observed) * weights), (np.abs(variances), times_s, fitted)))
    return min(trials, key=lambda trial: trial[0])[1]


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
