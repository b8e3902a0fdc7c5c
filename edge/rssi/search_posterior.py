"""Where a still beacon may be, given the mean levels at spots along a receiver's path.

For each place, the beacon's power and the path-loss exponent are linear, and are integrated out; so are the beacon's
depth, the size of the shadowing and the distance over which it persists.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.firmware_bridge.frames import Floats

GRID = 20  # cells a side, before any is split
SPLITS, SPLIT_CELLS = 4, 48  # so many times, so many of the heaviest cells are split in four
LEAST_SPAN_M = 10.0
# The prior of the beacon's distance from the loud part of the path is a mixture of scales. None is below REACH of the
# path's span, and the wide ones are for a receiver that has not moved far yet, or whose levels say little.
REACH = 0.5
SCALES_M, SCALE_SHARES = (0.0, 60.0, 300.0, 1500.0), (0.5, 0.2, 0.2, 0.1)
# Each guess at the beacon: its depth below the receiver as a share of the path's span, and whether the antennas are
# upright whips, which hear little of what is straight below.
DEPTHS, WHIPS = (0.02, 0.1, 0.3, 0.2), (False, False, False, True)
WHIP_NULL = 0.1  # of the sideways power
SHADOW_LENGTHS = (0.03, 0.1, 0.3)  # of the path's span
EXPONENT, EXPONENT_SIGMA = 2.4, 1.2  # wide, for an antenna's pattern acts as a steeper slope
SHADOW_DB, SHADOW_DEGREES = 5.0, 4  # the prior of the noise's size, and its weight in readings
LOCAL_SHARE = 0.1  # of the shadowing's variance, which neighbouring spots do not share
CHI_SQUARED_95 = 5.991
MEDIAN_STEPS = 8
TAIL_START = 4  # times the median error

_STEPS = (np.arange(GRID) + 0.5) / GRID * 2 - 1
_CELLS = np.stack(np.meshgrid(_STEPS, _STEPS), axis=-1).reshape(-1, 2)
_QUARTERS = np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)]) / 4


class Posterior(NamedTuple):
    """Cells of the ground, of many sizes."""

    centres_m: Floats  # (N, 2)
    areas_m2: Floats
    weights: Floats  # which add up to 1

    def part(self, chosen: Floats) -> "Posterior":
        weights = self.weights * chosen
        return Posterior(self.centres_m, self.areas_m2, weights / weights.sum())

    def median_m(self) -> Floats:
        """The place of least expected error."""
        return self._reweighed_mean_m(self.weights @ self.centres_m, 0.0)

    def centre_m(self) -> Floats:
        """The mean, but that far tails do not drag it."""
        median_m = self.median_m()
        return self._reweighed_mean_m(median_m, TAIL_START * self.radius_m(median_m, 0.5))

    def radius_m(self, place_m: Floats, share: float) -> float:
        """The radius of the circle that holds this share of the weight."""
        return math.sqrt(self._quantile(((self.centres_m - place_m) ** 2).sum(axis=1) + self.areas_m2 / 6, share))

    def covariance(self, place_m: Floats) -> Floats:
        """Of the Gaussian about `place_m` whose 95% ellipse holds 95% of the weight."""
        offsets_m = self.centres_m - place_m
        lengths2 = (offsets_m**2).sum(axis=1) + self.areas_m2 / 6
        limit2 = self._quantile(lengths2, 0.95)
        weights = self.weights * np.minimum(limit2 / lengths2, 1)  # or the far tails alone would set its shape
        shape = (offsets_m.T * weights) @ offsets_m + weights @ self.areas_m2 / 12 * np.eye(2)
        precision = np.linalg.inv(shape)
        distances2 = ((offsets_m @ precision) * offsets_m).sum(axis=1) + self.areas_m2 / 12 * precision.trace()
        covariance: Floats = shape * max(self._quantile(distances2, 0.95) / CHI_SQUARED_95, 1)
        return covariance

    def _reweighed_mean_m(self, place_m: Floats, near_m: float) -> Floats:
        """Weiszfeld's steps, for a loss that is the squared distance within `near_m` and the distance beyond."""
        floor_m2 = self.areas_m2 / 6 + near_m**2
        east_m, north_m = self.centres_m.T
        for _ in range(MEDIAN_STEPS):
            pulls = self.weights / np.sqrt((east_m - place_m[0]) ** 2 + (north_m - place_m[1]) ** 2 + floor_m2)
            place_m = pulls @ self.centres_m / pulls.sum()
        return place_m

    def _quantile(self, values: Floats, share: float) -> float:
        order = values.argsort()
        return float(values[order[self.weights[order].cumsum().searchsorted(share)]])


def locate(spots_m: Floats, dbm: Floats, counts: Floats, height_m: float | None) -> tuple[Posterior, float, float]:
    """The posterior on the ground, and the mean and variance of the beacon's height."""
    span_m = max(math.hypot(*np.ptp(spots_m, axis=0)), LEAST_SPAN_M)
    loudest_m = np.average(spots_m[:, :2], axis=0, weights=10 ** ((dbm - dbm.max()) / 20))
    heights_m, whips = spots_m[:, 2].min() - span_m * np.array(DEPTHS), np.array(WHIPS)
    if height_m is not None:
        heights_m, whips = np.full(2, height_m), np.array([False, True])
    evidence = _Evidence(spots_m - [*loudest_m, 0], dbm, counts, span_m, heights_m, whips)
    scales2 = np.maximum(SCALES_M, REACH * span_m) ** 2
    # Even steps of sinh are fine at the centre and coarse far out, so that one grid holds a peak and its tails.
    core_m = 0.2 * span_m
    stretch = math.asinh(4 * math.sqrt(scales2[-1]) / core_m)

    def weighed(cells: Floats, sides: Floats) -> Floats:
        """For each cell: its place and side on the even grid, its centre and area, and each guess's log weight."""
        centres_m = core_m * np.sinh(stretch * cells)
        areas_m2 = (core_m * stretch * sides) ** 2 * np.cosh(stretch * cells).prod(axis=1)
        prior = (1 + (centres_m**2).sum(axis=1)[:, None] / scales2) ** -3 @ (SCALE_SHARES / scales2)
        logs = evidence(centres_m) + np.log(prior * areas_m2)
        return np.column_stack([cells, sides, centres_m, areas_m2, logs.T])

    rows = weighed(_CELLS, np.full(len(_CELLS), 2 / GRID))
    for _ in range(SPLITS):
        rows = rows[rows[:, 6:].max(axis=1).argpartition(-SPLIT_CELLS)]
        split = rows[-SPLIT_CELLS:]
        quarters = (split[:, None, :2] + split[:, None, 2:3] * _QUARTERS).reshape(-1, 2)
        rows = np.concatenate([rows[:-SPLIT_CELLS], weighed(quarters, split[:, 2].repeat(4) / 2)])
    weights = np.exp(rows[:, 6:] - rows[:, 6:].max())
    weights /= weights.sum()
    up_m = weights.sum(axis=0) @ heights_m
    up_m2 = weights.sum(axis=0) @ (heights_m - up_m) ** 2 + (DEPTHS[0] * span_m) ** 2
    return Posterior(rows[:, 3:5] + loudest_m, rows[:, 5], weights.sum(axis=1)), up_m, up_m2


class _Evidence:
    """The log likelihood of the spots' levels for a beacon at each place."""

    def __init__(
        self, spots_m: Floats, dbm: Floats, counts: Floats, span_m: float, heights_m: Floats, whips: NDArray[np.bool_]
    ) -> None:
        self._spots_m, self._whips = spots_m[:, :2].astype(np.float32), whips
        self._rises2 = ((heights_m[:, None, None] - spots_m[:, 2]) ** 2 + (DEPTHS[0] * span_m / 2) ** 2).astype(
            np.float32
        )
        apart = np.linalg.norm(spots_m[:, None] - spots_m, axis=2)
        lengths_m = span_m * np.array(SHADOW_LENGTHS)
        shared = (1 - LOCAL_SHARE) * np.exp(-apart / lengths_m[:, None, None])
        correlations = shared + np.diag(LOCAL_SHARE + LOCAL_SHARE / counts)
        inverses = np.linalg.inv(correlations)
        sums = inverses.sum(axis=2)
        totals = sums.sum(axis=1)
        # With any power equally likely, only differences between spots count.
        self._precisions = inverses - sums[:, :, None] * sums[:, None, :] / totals[:, None, None]
        self._log_scales = -0.5 * (np.linalg.slogdet(correlations)[1] + np.log(totals))
        self._dbm = dbm - dbm.mean()

    def __call__(self, ground_m: Floats) -> Floats:
        """(guesses, places)"""
        (east, north), places_m = self._spots_m.T, ground_m.astype(np.float32)
        flat2 = (places_m[:, :1] - east) ** 2 + (places_m[:, 1:] - north) ** 2
        losses = flat2 + self._rises2
        losses[self._whips] *= losses[self._whips] / (flat2 + WHIP_NULL * self._rises2[self._whips])
        gains = -5 * np.log10(losses).reshape(-1, len(east))
        gains -= gains[:, :1].copy()
        gg = np.einsum("lps,ps->lp", gains @ self._precisions.astype(np.float32), gains).astype(float)
        pulls = self._precisions @ self._dbm
        gz, zz = pulls @ gains.T, (pulls @ self._dbm)[:, None]
        stiffness = (SHADOW_DB / EXPONENT_SIGMA) ** 2
        exponents = np.maximum((gz + stiffness * EXPONENT) / (gg + stiffness), 1.0)
        misfit = zz - 2 * exponents * gz + exponents**2 * gg + stiffness * (exponents - EXPONENT) ** 2
        degrees = SHADOW_DEGREES + len(east) - 1
        logs = self._log_scales[:, None] - 0.5 * np.log(gg + stiffness)
        logs -= degrees / 2 * np.log(SHADOW_DEGREES * SHADOW_DB**2 + np.maximum(misfit, 0))
        peak = logs.max(axis=0)
        total: Floats = peak + np.log(np.exp(logs - peak).sum(axis=0))
        return total.reshape(len(self._whips), -1)
