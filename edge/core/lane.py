"""One source with its forecaster, giving predictions under the node's own track ids."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from noctule.edge.core.predictions import Prediction
from noctule.edge.core.tracks import Forecasts, TrackTable
from noctule.edge.forecasting.forecaster import TrackForecaster
from noctule.edge.stages import Source


class Lane:
    def __init__(self, source: Source[Any], fresh_ids: Iterator[int]) -> None:
        self.source = source
        self.forecaster = TrackForecaster(source.settings.forecast, source.settings.inference)
        self._steps = source.settings.forecast.steps
        self._fresh_ids = fresh_ids
        self._own_ids: list[int] = []  # the source's, in the latest table
        self._node_ids = np.empty(0, np.int64)  # the node's for those
        self._latest: tuple[TrackTable, Forecasts] | None = None

    def forecast(self, t: float, table: TrackTable) -> Prediction:
        """Takes the source's newest table."""
        if (own_ids := table.ids.tolist()) != self._own_ids:
            known = dict(zip(self._own_ids, self._node_ids.tolist(), strict=True))
            self._node_ids = np.array([known.get(own) or next(self._fresh_ids) for own in own_ids], np.int64)
            self._own_ids = own_ids
        forecasts = self.forecaster.step(t, table)
        if own_ids and (own_m := self.source.ahead(self.forecaster.step_s, self._steps)) is not None:
            # The two err in different ways, so their mean does about as well as the better.
            forecasts.positions[..., :2] = (forecasts.positions[..., :2] + own_m) / 2
        self._latest = table, forecasts
        return self._predict(t, table, forecasts, self._node_ids.copy())

    def carry(self, t: float) -> Prediction | None:
        """The latest tracks and forecasts carried on to `t`. Nothing is learnt, so a replay need not repeat it."""
        if self._latest is None:
            return None
        (before, forecasts), now = self._latest, self.source.coast(t)
        _, rows, rows_before = np.intersect1d(now.ids, before.ids, assume_unique=True, return_indices=True)
        table = TrackTable(*(column[rows] for column in astuple(now)))
        moved_m = table.states[:, :3] - before.states[rows_before, :3]
        grown_m2 = np.einsum("nii->ni", (table.covariances - before.covariances[rows_before])[:, :3, :3]).clip(min=0)
        carried = Forecasts(
            forecasts.step_s[rows_before],
            forecasts.positions[rows_before] + moved_m[:, None],
            forecasts.covariances[rows_before] + grown_m2[:, None, None] * np.eye(3),
        )
        return self._predict(t, table, carried, self._node_ids[rows_before])

    def _predict(self, t: float, table: TrackTable, forecasts: Forecasts, ids: NDArray[np.int64]) -> Prediction:
        source, covariances, names = self.source, table.covariances, {}
        if source.placement.flying and source.measures_from_vehicle:
            covariances, regions = source.placement.with_biases(table, forecasts)
            forecasts = Forecasts(forecasts.step_s, forecasts.positions, regions)
        if source.names:
            pairs = zip(ids.tolist(), table.ids.tolist(), strict=True)
            names = {node_id: source.names[own] for node_id, own in pairs if own in source.names}
        table = TrackTable(ids, table.states, covariances, table.measured_m, table.coasting_s)
        return Prediction(t, table, forecasts, source.placement.world, names, source.smoothed())
