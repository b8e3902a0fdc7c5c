"""One target's track from the fixes of one or more receivers."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING

from noctule.edge.gnss import noise
from noctule.edge.gnss.filter import UPGRADE_RATIO, FixEstimate, FixFilter
from noctule.edge.gnss.integrity import ReacquisitionMonitor, StaticHoldMonitor, VelocityConsistencyMonitor
from noctule.edge.gnss.refiner import INTERVAL_S, ROLE, FixRefiner
from noctule.edge.gnss.settings import GnssSettings
from noctule.edge.inference.settings import InferenceSettings
from noctule.firmware_bridge.frames import Fix, Floats

if TYPE_CHECKING:
    from noctule.edge.inference.model import Model

SHARED_ERROR = 0.3  # the correlation of two receivers' errors: they see one sky, and miss the same manoeuvres
UNKNOWN = FixEstimate(0j, 0j, 100.0**2, 0.0, 1.0)
PLAIN_FIX = Fix(math.nan, math.nan)


class Receiver:
    def __init__(self, settings: GnssSettings, first: bool) -> None:
        self.noise = settings.noise if first else None
        self.horizontal = FixFilter(2, noise.colours(self.noise), settings.jump_hold_s)
        self.height = FixFilter(1, noise.colours(self.noise), settings.jump_hold_s)
        self._reacquisition, self._hold = ReacquisitionMonitor(), StaticHoldMonitor()
        self._consistency = VelocityConsistencyMonitor()
        self._typical_m = 0.0  # the error of the latest fix's quality

    def add(self, t: float, position_m: Sequence[float], fix: Fix) -> None:
        horizontal_m, up_m = complex(*position_m[:2]), position_m[2]
        typical_m, hdop = noise.typical_error_m(fix.quality, 1.0), noise.usable_hdop(fix.hdop)
        if typical_m < UPGRADE_RATIO * self._typical_m:  # the drift seen so far was the poorer solution's
            self._consistency = VelocityConsistencyMonitor()
        self._typical_m = typical_m
        expected_m = noise.expected_error_m(self.noise, fix.quality, hdop)
        if fix.accuracy_m > 0:  # the receiver knows best; the ratio to its usual error stands in for the HDOP
            expected_m = min(max(fix.accuracy_m, noise.ACCURACY_M[0]), noise.ACCURACY_M[1])
            hdop = noise.usable_hdop(min(expected_m / typical_m, noise.MOST_HDOP))
        expected_m = self._reacquisition.error_m(t, expected_m)
        error_m = self._hold.error_m(t, horizontal_m, max(expected_m, self._consistency.error_m))
        horizontal = self.horizontal.step(t, horizontal_m, hdop, error_m)
        self._consistency.update(t, horizontal.position, fix.speed_mps, fix.course_deg)
        if not math.isnan(up_m):
            self.height.step(t, complex(up_m), hdop, noise.VERTICAL_FACTOR * error_m)


class FixTracker:
    """Each receiver has its own filter, and so its own noise, rate and jumps. Their estimates are averaged."""

    def __init__(self, settings: GnssSettings, inference: InferenceSettings | None = None) -> None:
        self.settings = settings
        self.receivers: dict[int, Receiver] = {}
        self._t = -math.inf  # of the newest fix
        self._newest: Receiver
        self.refiner = FixRefiner(partial(_load, settings.model or "slstm", inference)) if settings.network else None
        if self.refiner and settings.model:
            self.refiner.prepare()  # a user's bundle fails at once

    @property
    def second(self) -> FixFilter | None:
        return next((one.horizontal for number, one in self.receivers.items() if number), None)

    def add(self, t: float, position_m: Sequence[float], fix: Fix = PLAIN_FIX, receiver: int = 0) -> Receiver:
        """Takes east, north and up (NaN if unknown), later than this receiver's last. `fix` says how good they are."""
        if receiver not in self.receivers:
            self.receivers[receiver] = Receiver(self.settings, first=receiver == 0)
        one = self.receivers[receiver]
        if t >= self._t:
            self._t, self._newest = t, one
        one.add(t, position_m, fix)
        if self.refiner and receiver == 0:
            self.refiner.step(one.horizontal, self.second, self._horizontal_at(t))
        return one

    def horizontal_at(self, t: float) -> FixEstimate:
        horizontal = self._horizontal_at(t)
        if self.refiner and self.refiner.correction and self._t - self.receivers[0].horizontal.t < INTERVAL_S[1]:
            return horizontal.moved_to(horizontal.position + self.refiner.correction)
        return horizontal

    def path(self, step_s: float, steps: int) -> Floats:
        """East and north (steps, 2) after the newest fix, if the track were to coast."""
        return self._newest.horizontal.dead_reckoner.path(self.horizontal_at(self._t).position, step_s, steps)

    def _horizontal_at(self, t: float) -> FixEstimate:
        return self._fused([one.horizontal for one in self.receivers.values()], t)

    def height_at(self, t: float) -> FixEstimate:
        return self._fused([one.height for one in self.receivers.values()], t)

    def _fused(self, filters: list[FixFilter], t: float) -> FixEstimate:
        if len(filters) == 1 and filters[0].t == self._t:
            return filters[0].at(t)
        if estimates := [each.at(t) for each in filters if self._t - each.t <= self.settings.max_coast_s]:
            return reduce(_fuse, estimates)
        return UNKNOWN.moved_to(max(filters, key=lambda each: each.t).bank.position)


def _load(bundle: Path | str, inference: InferenceSettings | None) -> "Model":
    from noctule.edge.inference.model import load_model

    return load_model(bundle, ROLE, inference, max_rows=1)


def _fuse(a: FixEstimate, b: FixEstimate) -> FixEstimate:
    position, position_variance = _average(a.position, a.position_variance, b.position, b.position_variance)
    velocity, velocity_variance = _average(a.velocity, a.velocity_variance, b.velocity, b.velocity_variance)
    return FixEstimate(position, velocity, position_variance, 0.0, velocity_variance)


def _average(a: complex, a_variance: float, b: complex, b_variance: float) -> tuple[complex, float]:
    share = a_variance / (a_variance + b_variance)
    a_part, b_part = (1 - share) * math.sqrt(a_variance), share * math.sqrt(b_variance)
    return a + share * (b - a), a_part**2 + b_part**2 + 2 * SHARED_ERROR * a_part * b_part
