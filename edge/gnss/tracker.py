"""One target's track from the fixes of one or more receivers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING

from noctule.edge.gnss import noise
from noctule.edge.gnss.filter import Estimate, FixFilter
from noctule.edge.gnss.refiner import INTERVAL_S, ROLE, Refiner
from noctule.edge.gnss.settings import GnssSettings
from noctule.edge.inference.settings import InferenceSettings

if TYPE_CHECKING:
    from noctule.edge.inference.model import Model

SHARED_ERROR = 0.3  # the correlation of two receivers' errors: they see one sky, and miss the same manoeuvres
UNKNOWN = Estimate(0j, 0j, 100.0**2, 0.0, 1.0)


class Receiver:
    def __init__(self, settings: GnssSettings, first: bool) -> None:
        self.noise = settings.noise if first else None
        self.level = FixFilter(2, noise.colours(self.noise), settings.jump_hold_s)
        self.height = FixFilter(1, noise.colours(self.noise), settings.jump_hold_s)


class FixTracker:
    """Each receiver has its own filter, and so its own noise, rate and jumps. Their estimates are averaged."""

    def __init__(self, settings: GnssSettings, inference: InferenceSettings | None = None) -> None:
        self.settings = settings
        self.receivers: dict[int, Receiver] = {}
        self._t = -math.inf  # of the newest fix
        self.refiner = Refiner(partial(_load, settings.model or "slstm", inference)) if settings.network else None
        if self.refiner and settings.model:
            self.refiner.prepare()  # a user's bundle fails at once

    @property
    def second(self) -> FixFilter | None:
        return next((one.level for number, one in self.receivers.items() if number), None)

    def add(
        self, t: float, position_m: Sequence[float], quality: int = 1, hdop: float = math.nan, receiver: int = 0
    ) -> Receiver:
        """Takes east, north and up (NaN if unknown), later than this receiver's last."""
        if receiver not in self.receivers:
            self.receivers[receiver] = Receiver(self.settings, first=receiver == 0)
        one, self._t = self.receivers[receiver], max(self._t, t)
        east_m, north_m, up_m = position_m
        error_m, hdop = noise.expected_error_m(one.noise, quality, hdop), noise.usable_hdop(hdop)
        one.level.step(t, complex(east_m, north_m), hdop, error_m)
        if not math.isnan(up_m):
            one.height.step(t, complex(up_m), hdop, noise.VERTICAL_FACTOR * error_m)
        if self.refiner and receiver == 0:
            self.refiner.step(one.level, self.second, self._level_at(t))
        return one

    def level_at(self, t: float) -> Estimate:
        level = self._level_at(t)
        if self.refiner and self.refiner.correction and self._t - self.receivers[0].level.t < INTERVAL_S[1]:
            return replace(level, position=level.position + self.refiner.correction)
        return level

    def _level_at(self, t: float) -> Estimate:
        return self._fused([one.level for one in self.receivers.values()], t)

    def height_at(self, t: float) -> Estimate:
        return self._fused([one.height for one in self.receivers.values()], t)

    def _fused(self, filters: list[FixFilter], t: float) -> Estimate:
        if estimates := [each.at(t) for each in filters if self._t - each.t <= self.settings.max_coast_s]:
            return reduce(_fuse, estimates)
        return replace(UNKNOWN, position=max(filters, key=lambda each: each.t).bank.position)


def _load(bundle: Path | str, inference: InferenceSettings | None) -> "Model":
    from noctule.edge.inference.model import load_model

    return load_model(bundle, ROLE, inference, max_rows=1)


def _fuse(a: Estimate, b: Estimate) -> Estimate:
    position, position_variance = _average(a.position, a.position_variance, b.position, b.position_variance)
    velocity, velocity_variance = _average(a.velocity, a.velocity_variance, b.velocity, b.velocity_variance)
    return Estimate(position, velocity, position_variance, 0.0, velocity_variance)


def _average(a: complex, a_variance: float, b: complex, b_variance: float) -> tuple[complex, float]:
    share = a_variance / (a_variance + b_variance)
    a_part, b_part = (1 - share) * math.sqrt(a_variance), share * math.sqrt(b_variance)
    return a + share * (b - a), a_part**2 + b_part**2 + 2 * SHARED_ERROR * a_part * b_part
