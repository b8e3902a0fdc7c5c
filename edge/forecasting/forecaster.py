"""Forecasts for one measured target, or for all of a tracker's."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from noctule.edge.core.schema import convert
from noctule.edge.core.tracks import Forecasts, TrackTable
from noctule.edge.forecasting._corrector import Corrector
from noctule.edge.forecasting._engine import Engine
from noctule.edge.forecasting.bank_table import FILTERS
from noctule.edge.forecasting.settings import ForecastSettings
from noctule.edge.inference.settings import InferenceSettings
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats

if TYPE_CHECKING:
    from noctule.edge.forecasting.path_model import PathForecaster

ROWS_PER_RUN = 64
FARTHEST_M = 1e11
MOSTLY = 0.5


@dataclass(frozen=True, slots=True)
class ForecastHealth:
    elm_share: float  # how much of the ELM's correction is used, from 0 to 1
    yielded: str | None = None  # why the filters forecast alone, although the ELM is on


@dataclass(slots=True)
class ForecastPath:
    """Step k lies (k + 1) * step_s after `t`."""

    t: float
    step_s: float
    positions: Floats  # (steps, D)
    covariances: Floats  # (steps, D, D), of the true position

    @property
    def times(self) -> Floats:
        return self.t + self.step_s * np.arange(1, len(self.positions) + 1)


def make_engine(settings: ForecastSettings, corrector: Corrector | None) -> Engine:
    return Engine(np.array(FILTERS), settings.steps, settings.step_s or 0.0, corrector)


class _Stage:
    def __init__(self, settings: ForecastSettings, inference: InferenceSettings | None) -> None:
        self._corrector = None
        if settings.elm:
            from noctule.edge.forecasting.elm import make_corrector
            from noctule.edge.inference.model import load_model

            model = load_model(settings.model or "elm", "forecaster", inference, ROWS_PER_RUN)
            self._corrector = make_corrector(model, settings.learn)
        self._engine = make_engine(settings, self._corrector)

    @property
    def step_s(self) -> float:
        return self._engine.step_s

    @property
    def health(self) -> ForecastHealth:
        if self._corrector is None:
            return ForecastHealth(0.0)
        if self._corrector.unfamiliar > MOSTLY:
            return ForecastHealth(0.0, "its input is unlike its training data")
        share = self._corrector.share()
        return ForecastHealth(share, None if share else "its recent errors are worse than the filters'")


class TrackForecaster(_Stage):
    """Forecasts a tracker's tracks. It keeps a track's history for as long as its id stays in the table."""

    def __init__(self, settings: ForecastSettings | None = None, inference: InferenceSettings | None = None) -> None:
        super().__init__(settings or ForecastSettings(), inference)

    def step(self, t: float, table: TrackTable) -> Forecasts:
        return self._engine.follow(t, table)


class Forecaster(_Stage):
    """Forecasts one target from its measured positions. `settings` are those of `ForecastSettings`."""

    def __init__(self, steps: int = 5, *, inference: InferenceSettings | None = None, **settings: Any) -> None:
        super().__init__(convert({"steps": steps, **settings}, ForecastSettings), inference)
        self._id = np.ones(1, np.int64)
        self._measured = np.zeros((1, 3))
        self._dimensions = 0
        self._t = -math.inf

    def step(self, t: float, position: ArrayLike) -> ForecastPath:
        """Takes a 2-D or 3-D position in metres, measured at `t` seconds. A refused one changes nothing."""
        t, values = self._checked(t, position)
        self._t, self._dimensions = t, (size := len(values))
        self._measured[0, :size] = values
        found = self._engine.step(t, self._id, self._measured, size)
        return ForecastPath(t, self._engine.step_s, found.positions[0, :, :size], found.covariances[0, :, :size, :size])

    def _checked(self, t: float, position: ArrayLike) -> tuple[float, Floats]:
        try:
            t, values = float(t), np.asarray(position, np.float64)
        except (TypeError, ValueError):
            raise NoctuleError(f"a time and a position must be numbers, not {t!r} and {position!r}") from None
        if values.shape not in ((2,), (3,)):
            raise NoctuleError(f"a position has 2 or 3 coordinates, and this has the shape {values.shape}")
        if self._dimensions not in (0, len(values)):
            raise NoctuleError(f"this position has {len(values)} coordinates, and earlier ones had {self._dimensions}")
        if not (math.isfinite(t) and math.hypot(*values.tolist()) < FARTHEST_M):
            raise NoctuleError(f"a time must be finite and a position within {FARTHEST_M:g} m, not {t} and {values}")
        if t < self._t:
            raise NoctuleError(f"time runs backwards, from {self._t} to {t} s")
        return t, values


def make_forecaster(
    settings: ForecastSettings, inference: InferenceSettings | None = None
) -> "TrackForecaster | PathForecaster":
    """The node's forecaster: the default, under a model of the role "path" if `settings.model` is one."""
    if settings.model:
        from noctule.edge.inference.bundle import open_bundle

        if open_bundle(settings.model).manifest.role == "path":
            from noctule.edge.forecasting.path_model import PathForecaster
            from noctule.edge.inference.model import load_model

            default = TrackForecaster(replace(settings, model=None), inference)
            return PathForecaster(load_model(settings.model, "path", inference), default, settings)
    return TrackForecaster(settings, inference)
