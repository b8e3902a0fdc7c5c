"""One receiver's track: a monitor sizes each fix's error, two filters follow, and the network refines."""

import math
from collections.abc import Sequence

from noctule.edge.gnss import noise
from noctule.edge.gnss._filter import UNKNOWN, FixEstimate, FixFilter
from noctule.edge.gnss._integrity import IntegrityMonitor
from noctule.edge.gnss.refiner import FixRefiner, load_lstm
from noctule.edge.gnss.settings import GnssSettings
from noctule.edge.inference.settings import InferenceSettings
from noctule.firmware_bridge.frames import Fix

PLAIN_FIX = Fix(math.nan, math.nan)


class FixTracker:
    def __init__(self, settings: GnssSettings, inference: InferenceSettings | None = None) -> None:
        self.settings = settings
        self.horizontal = FixFilter(2, noise.colours(settings.noise), settings.jump_hold_s)
        self.height = FixFilter(1, noise.colours(settings.noise), settings.jump_hold_s)
        self._monitor = IntegrityMonitor()
        self.refiner = FixRefiner(load_lstm(settings.model, inference)) if settings.network else None

    def add(self, t: float, position_m: Sequence[float], fix: Fix = PLAIN_FIX) -> None:
        """Takes east, north and up (NaN if unknown), later than the last. `fix` says how good they are."""
        east_m, north_m, up_m = position_m
        horizontal_m = complex(east_m, north_m)
        stated_m, hdop = noise.stated_error(self.settings.noise, fix)
        error_m = self._monitor.error_m(t, horizontal_m, stated_m)
        horizontal = self.horizontal.step(t, horizontal_m, hdop, error_m)
        self._monitor.compare_velocity(horizontal.position, fix.speed_mps, fix.course_deg)
        if not math.isnan(up_m):
            self.height.step(t, up_m, hdop, noise.vertical_factor(fix) * error_m)
        if self.refiner:
            self.refiner.step(self.horizontal)

    def horizontal_at(self, t: float) -> FixEstimate:
        estimate = self.horizontal.at(t)
        if self.refiner and self.refiner.correction:
            return estimate.moved_to(estimate.position + self.refiner.correction)
        return estimate

    def height_at(self, t: float) -> FixEstimate:
        if self.horizontal.t - self.height.t <= self.settings.max_coast_s:
            return self.height.at(t)
        return UNKNOWN.moved_to(self.height.bank.position)
