"""A satellite receiver's fixes to the track of whatever carries it."""

import math

import numpy as np

from noctule.edge.config import Settings
from noctule.edge.gnss.filter import Estimate
from noctule.edge.gnss.tracker import FixTracker
from noctule.edge.pose.placement import Placement
from noctule.edge.sources.base import Source
from noctule.edge.tracks import TrackTable
from noctule.firmware_bridge.frames import Fix

LEAST_INTERVAL_S = 1e-3
MAX_ALTITUDE_M = 1e6
_NOWHERE = (math.nan, math.nan, math.nan)


class GnssSource(Source[Fix]):
    def __init__(self, settings: Settings, placement: Placement) -> None:
        super().__init__(settings, placement)
        self._tracker = FixTracker(settings.gnss)
        self._fixed_at = -math.inf
        self._alt = math.nan
        self._dropped = 0

    def step(self, t: float, frame: Fix) -> TrackTable | None:
        if not (abs(frame.lat) <= 90 and abs(frame.lon) <= 360 and t >= self._fixed_at + LEAST_INTERVAL_S):
            self._dropped += 1
            return None
        has_alt = abs(frame.alt) <= MAX_ALTITUDE_M
        self._alt = frame.alt if has_alt else self._alt
        east_m, north_m, up_m = self.placement.to_local(frame.lat, frame.lon, self._alt).tolist()
        receiver = self._tracker.add(t, (east_m, north_m, up_m if has_alt else math.nan), frame.quality, frame.hdop)
        self._fixed_at = t
        level, height = self._tracker.level_at(t), self._tracker.height_at(t)
        fix, up = receiver.level.measured, receiver.height.measured if has_alt else None
        measured = _NOWHERE if fix is None else (fix.real, fix.imag, (height.position if up is None else up).real)
        return _table(level, height, measured, 0.0)

    def coast(self, t: float) -> TrackTable:
        coasting_s = max(t - self._fixed_at, 0.0)
        if coasting_s > self.settings.gnss.max_coast_s:
            return TrackTable(
                np.zeros(0, np.int64), np.zeros((0, 6)), np.zeros((0, 6, 6)), np.zeros((0, 3)), np.zeros(0)
            )
        return _table(self._tracker.level_at(t), self._tracker.height_at(t), _NOWHERE, coasting_s)

    @property
    def dropped_frames(self) -> int:
        return self._dropped


def _table(level: Estimate, height: Estimate, measured_m: tuple[float, float, float], coasting_s: float) -> TrackTable:
    covariance = np.zeros((1, 6, 6))
    for axis, each in enumerate((level, level, height)):
        covariance[0, axis, axis] = each.position_variance
        covariance[0, axis, axis + 3] = covariance[0, axis + 3, axis] = each.cross_covariance
        covariance[0, axis + 3, axis + 3] = each.velocity_variance
    position = level.position.real, level.position.imag, height.position.real
    velocity = level.velocity.real, level.velocity.imag, height.velocity.real
    return TrackTable(
        np.array([1], np.int64),
        np.array([position + velocity]),
        covariance,
        np.array([measured_m]),
        np.array([coasting_s]),
    )
