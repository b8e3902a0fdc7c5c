"""One source with its forecaster, giving predictions under the node's own track ids."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from noctule.edge.forecasting.forecaster import TrackForecaster
from noctule.edge.predictions import Prediction
from noctule.edge.sources.base import Source
from noctule.edge.tracks import Forecasts, TrackTable


class Lane:
    def __init__(self, source: Source[Any], fresh_ids: Iterator[int]) -> None:
        self.source = source
        self.forecaster = TrackForecaster(source.settings.forecast, source.settings.inference)
        self._fresh_ids = fresh_ids
        self._ids: dict[int, int] = {}  # the node's, by the source's, in the latest table's order
        self._latest: tuple[TrackTable, Forecasts] | None = None

    def forecast(self, t: float, table: TrackTable) -> Prediction:
        """Takes the source's newest table."""
        self._ids = {own: self._ids.get(own) or next(self._fresh_ids) for own in table.ids.tolist()}
        forecasts = self.forecaster.step(t, table)
        if self._ids and (own_m := self.source.ahead(forecasts.step_s[0], forecasts.positions.shape[1])) is not None:
            # The two err in different ways, so their mean does about as well as the better.
            forecasts.positions[..., :2] = (forecasts.positions[..., :2] + own_m) / 2
        self._latest = table, forecasts
        return self._predict(t, table, forecasts)

    def carry(self, t: float) -> Prediction | None:
        """The latest tracks and forecasts carried on to `t`. Nothing is learnt, so a replay need not repeat it."""
        if self._latest is None:
            return None
        (before, forecasts), now = self._latest, self.source.coast(t)
        _, rows, rows_before = np.intersect1d(now.ids, before.ids, assume_unique=True, return_indices=True)
        table = TrackTable(*(getattr(now, column.name)[rows] for column in dataclasses.fields(now)))
        moved_m = table.states[:, :3] - before.states[rows_before, :3]
        grown_m2 = np.einsum("nii->ni", (table.covariances - before.covariances[rows_before])[:, :3, :3]).clip(min=0)
        carried = Forecasts(
            forecasts.step_s[rows_before],
            forecasts.positions[rows_before] + moved_m[:, None],
            forecasts.covariances[rows_before] + grown_m2[:, None, None] * np.eye(3),
        )
        return self._predict(t, table, carried)

    def _predict(self, t: float, table: TrackTable, forecasts: Forecasts) -> Prediction:
        source, ids, covariances = self.source, table.ids.tolist(), table.covariances
        if source.placement.flying and source.measures_from_vehicle:
            steady = source.placement.steady_error(table.states[:, :3])
            covariances = covariances.copy()
            covariances[:, :3, :3] += steady
            forecasts = Forecasts(forecasts.step_s, forecasts.positions, forecasts.covariances + steady[:, None])
        node_ids = np.array([self._ids[own] for own in ids], dtype=np.int64)
        table = TrackTable(node_ids, table.states, covariances, table.measured_m, table.coasting_s)
        names = {self._ids[own]: source.names[own] for own in ids if own in source.names}
        return Prediction(t, table, forecasts, source.placement.world, names, source.smoothed())
