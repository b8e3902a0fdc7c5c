"""Finds a still beacon of unknown power from a receiver that moves.

Readings are pooled into spots along the receiver's path. For each place on a grid, the beacon's power and the path-loss
exponent are linear, and are integrated out; so are the size of the shadowing and the distance over which it persists.
"""

import math

import numpy as np

from noctule.edge.rssi.site import EXPONENT
from noctule.firmware_bridge.frames import Floats

MAX_SPOTS = 64  # past this, spots grow and merge
FIRST_SPOT_M = 0.25
RENEWAL = 1.1  # the estimate is renewed at each new spot, or once the readings have grown by this factor
GRID = 24  # places a side
ZOOMS = 3
LEAST_SPAN_M = 10.0
REACH = 1.0  # of the path's span: the prior's scale for the beacon's distance from the strongest spots
DEPTHS = (0.02, 0.1, 0.3)  # of the path's span: how far below the receiver the beacon may lie
SHADOW_LENGTHS = (0.03, 0.1, 0.3)  # likewise
EXPONENT_SIGMA = 1.2  # wide, for an antenna's pattern acts as a steeper slope
SHADOW_DB, SHADOW_DEGREES = 5.0, 4  # the prior of the noise's size, and its weight in readings
LOCAL_SHARE = 0.2  # of the shadowing's variance, which neighbouring spots do not share
OUTLIER_DB = 25.0  # a reading counts for no more than this beyond its neighbours in time
STILL_MPS = 0.01


class Search:
    def __init__(self, height_m: float | None) -> None:
        self._height_m = height_m
        self._spot_m = FIRST_SPOT_M
        self._spots: dict[tuple[int, ...], list[float]] = {}  # the count, and the sums of east, north, up and dBm
        self._recent_dbm: list[float] = []
        self._readings = self._renew_at = 0.0
        self._mean_m, self._covariance = np.zeros(3), np.zeros((3, 3))

    def add(self, position_m: tuple[float, float, float], dbm: float) -> None:
        east, north, up = position_m
        self._recent_dbm = [*self._recent_dbm[-2:], dbm]
        usual_dbm = sorted(self._recent_dbm)[len(self._recent_dbm) // 2]
        dbm = min(max(dbm, usual_dbm - OUTLIER_DB), usual_dbm + OUTLIER_DB)
        self._pool([1.0, east, north, (self._height_m or 0.0) if math.isnan(up) else up, dbm])
        self._readings += 1
        while len(self._spots) > MAX_SPOTS:
            spots, self._spots, self._spot_m = self._spots, {}, self._spot_m * math.sqrt(2)
            for spot in spots.values():
                self._pool(spot)

    def settle(self) -> None:
        if self._readings >= self._renew_at:
            sums = np.array(list(self._spots.values()))
            self._mean_m, self._covariance = _locate(
                sums[:, 1:4] / sums[:, :1], sums[:, 4] / sums[:, 0], sums[:, 0], self._height_m
            )
            self._renew_at = self._readings * RENEWAL

    def report(self, states: Floats, covariances: Floats, row: int) -> None:
        states[row, :3] = self._mean_m
        covariances[row] = STILL_MPS**2 * np.eye(6)
        covariances[row, :3, :3] = self._covariance

    def _pool(self, sums: list[float]) -> None:
        key = tuple(round(total / sums[0] / self._spot_m) for total in sums[1:4])
        if key not in self._spots:
            self._spots[key], self._renew_at = [0.0] * len(sums), 0.0
        self._spots[key] = [old + new for old, new in zip(self._spots[key], sums, strict=True)]


def _locate(spots_m: Floats, dbm: Floats, counts: Floats, height_m: float | None) -> tuple[Floats, Floats]:
    """The posterior's mean and covariance, on grids that close in on it."""
    span_m = max(math.hypot(*np.ptp(spots_m, axis=0)), LEAST_SPAN_M)
    loudest_m = np.average(spots_m[:, :2], axis=0, weights=10 ** ((dbm - dbm.max()) / 10))
    heights_m = spots_m[:, 2].min() - span_m * np.array(DEPTHS) if height_m is None else np.array([height_m])
    evidence = _Evidence(spots_m, dbm, counts, span_m)
    # Even steps of sinh are fine at the centre and coarse far out, so that one grid holds a peak and its tails.
    steps = np.linspace(-3, 3, GRID)
    unit = np.stack(np.meshgrid(np.sinh(steps), np.sinh(steps)), axis=-1).reshape(-1, 2)
    log_areas = np.log(np.outer(np.cosh(steps), np.cosh(steps))).ravel()
    centre_m, axes_m = loudest_m, 0.3 * span_m * np.eye(2)
    for _ in range(ZOOMS):
        ground_m = centre_m + unit @ axes_m.T
        log_prior = log_areas - 3 * np.log1p(((ground_m - loudest_m) ** 2).sum(axis=1) / (REACH * span_m) ** 2)
        log_weights = evidence(ground_m, heights_m) + log_prior
        weights = np.exp(log_weights - log_weights.max())
        weights /= weights.sum()
        centre_m = weights.sum(axis=0) @ ground_m
        offsets_m = ground_m - centre_m
        cell = axes_m @ axes_m.T * (steps[1] - steps[0]) ** 2 / 12
        spread = (offsets_m.T * weights.sum(axis=0)) @ offsets_m + cell
        axes_m = 0.7 * np.linalg.cholesky(spread + 4 * cell)
    up_m = weights.sum(axis=1) @ heights_m
    covariance = np.zeros((3, 3))
    covariance[:2, :2] = spread
    covariance[2, 2] = weights.sum(axis=1) @ (heights_m - up_m) ** 2 + (DEPTHS[0] * span_m) ** 2
    return np.append(centre_m, up_m), covariance


class _Evidence:
    """The log likelihood of the spots' levels for a beacon at each place."""

    def __init__(self, spots_m: Floats, dbm: Floats, counts: Floats, span_m: float) -> None:
        self._spots_m, self._near2 = spots_m, (DEPTHS[0] * span_m / 2) ** 2
        apart = np.linalg.norm(spots_m[:, None] - spots_m, axis=2) / span_m
        shared = (1 - LOCAL_SHARE) * np.exp(-apart / np.array(SHADOW_LENGTHS)[:, None, None])
        correlations = shared + np.diag(LOCAL_SHARE + LOCAL_SHARE / counts)
        inverses = np.linalg.inv(correlations)
        sums = inverses.sum(axis=2)
        totals = sums.sum(axis=1)
        # With any power equally likely, only differences between spots count.
        self._precisions = inverses - sums[:, :, None] * sums[:, None, :] / totals[:, None, None]
        self._log_scales = -0.5 * (np.linalg.slogdet(correlations)[1] + np.log(totals))
        self._dbm = dbm - dbm.mean()

    def __call__(self, ground_m: Floats, heights_m: Floats) -> Floats:
        """(heights, places)"""
        east, north, up = self._spots_m.T
        flat2 = (ground_m[:, :1] - east) ** 2 + (ground_m[:, 1:] - north) ** 2
        rise2 = (heights_m[:, None, None] - up) ** 2 + self._near2
        gains = -5 * np.log10((flat2 + rise2).astype(np.float32)).reshape(-1, len(up))
        gains -= gains[:, :1].copy()
        gg = np.einsum("lps,ps->lp", gains @ self._precisions.astype(np.float32), gains).astype(float)
        pulls = self._precisions @ self._dbm
        gz, zz = pulls @ gains.T, (pulls @ self._dbm)[:, None]
        stiffness = (SHADOW_DB / EXPONENT_SIGMA) ** 2
        exponents = np.maximum((gz + stiffness * EXPONENT) / (gg + stiffness), 1.0)
        misfit = zz - 2 * exponents * gz + exponents**2 * gg + stiffness * (exponents - EXPONENT) ** 2
        degrees = SHADOW_DEGREES + len(up) - 1
        logs = self._log_scales[:, None] - 0.5 * np.log(gg + stiffness)
        logs -= degrees / 2 * np.log(SHADOW_DEGREES * SHADOW_DB**2 + np.maximum(misfit, 0))
        peak = logs.max(axis=0)
        total: Floats = peak + np.log(np.exp(logs - peak).sum(axis=0))
        return total.reshape(len(heights_m), -1)
