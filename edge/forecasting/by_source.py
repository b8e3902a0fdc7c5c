"""The node's default forecaster. Its filters keep one rate, so each source's tracks have their own set."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from noctule.edge.config import Settings
from noctule.edge.core.tracks import Forecasts, TrackTable, carry_forecasts
from noctule.edge.forecasting.forecaster import make_forecaster
from noctule.edge.stages import Source


class SourceForecasters:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._forecasters: dict[Source[Any], Any] = {}
        self._latest: tuple[TrackTable, Forecasts] | None = None

    def step(self, t: float, table: TrackTable, reporter: Source[Any], rows: Sequence[int] | None) -> Forecasts:
        """`rows` are those that the reporting source leads, or None for all."""
        forecaster = self._forecasters.get(reporter) or self._open(reporter)
        own = forecaster.step(t, table if rows is None else table.rows(np.array(rows, int)))
        if len(own.step_s) and (path_m := reporter.ahead(forecaster.step_s, self._settings.forecast.steps)) is not None:
            # The two err in different ways, so their mean does about as well as the better.
            own.positions[..., :2] = (own.positions[..., :2] + path_m) / 2
        if rows is not None:
            forecasts = carry_forecasts(self._latest, table, own.positions.shape[1], forecaster.step_s)
            forecasts.step_s[rows], forecasts.positions[rows] = own.step_s, own.positions
            forecasts.covariances[rows], own = own.covariances, forecasts
        self._latest = table, own
        return self._latest[1]

    def _open(self, source: Source[Any]) -> Any:
        forecast = replace(self._settings.forecast, elm=self._settings.forecast.elm and source.measures_positions)
        forecaster = self._forecasters[source] = make_forecaster(forecast, self._settings.inference)
        return forecaster
