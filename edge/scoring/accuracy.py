"""Errors of position and forecast, for tracks that have been paired with targets."""

from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import asdict

from noctule.edge.core.predictions import Prediction
from noctule.edge.scoring.results import Errors, ForecastErrors
from noctule.edge.scoring.statistics import ErrorHistogram
from noctule.edge.scoring.truth import Indices, Truth
from noctule.firmware_bridge.frames import Floats

BATCH_FRAMES = 128


@dataclass
class _Step:
    errors: ErrorHistogram = field(default_factory=ErrorHistogram)
    sums: Floats = field(default_factory=lambda: np.zeros(3))  # of the horizon, and of both baselines' errors


class Accuracy:
    """Works on many frames at once, as NumPy's calls cost more than a frame's arithmetic."""

    def __init__(self) -> None:
        self._position = ErrorHistogram()
        self._steps: list[_Step] = []
        self._batch: list[tuple[Floats | Indices, ...]] = []
        self._batch_of: tuple[Truth, int] | None = None

    def add(self, truth: Truth, targets: Indices, prediction: Prediction, rows: Indices) -> None:
        table, paths = prediction.tracks, prediction.forecasts
        if len(self._batch) == BATCH_FRAMES or self._batch_of != (truth, paths.positions.shape[1]):
            self._flush()
            self._batch_of = truth, paths.positions.shape[1]
        now = np.full(len(rows), prediction.t), table.states[rows], table.covariances[rows, :2, :2]
        ahead = paths.step_s[rows], paths.positions[rows, :, :2], paths.covariances[rows, :, :2, :2]
        self._batch.append((targets, *now, *ahead))

    def summary(self) -> tuple[Errors, list[ForecastErrors]]:
        self._flush()
        forecasts = []
        for step in self._steps:
            if (errors := step.errors.summary()).samples:
                ahead_s, still_m, line_m = (step.sums / errors.samples).tolist()
                forecasts.append(
                    ForecastErrors(**asdict(errors), ahead_s=ahead_s, holding_still_m=still_m, straight_line_m=line_m)
                )
        return self._position.summary(), forecasts

    def _flush(self) -> None:
        if not self._batch or not self._batch_of:
            return
        (truth, steps), columns = self._batch_of, map(np.concatenate, zip(*self._batch, strict=True))
        targets, times_s, states, covariances, step_s, paths_m, path_covariances = columns
        self._batch = []
        self._position.add(states[:, :2] - truth.places(targets, times_s)[:, :2], covariances)
        self._steps += [_Step() for _ in range(len(self._steps), steps)]
        for k, step in enumerate(self._steps[:steps]):
            ahead_s = (k + 1) * step_s
            true_m = truth.places(targets, times_s + ahead_s)[:, :2]
            known = ~np.isnan(true_m[:, 0] + paths_m[:, k, 0])
            step.errors.add((paths_m[:, k] - true_m)[known], path_covariances[known, k])
            still_m = states[:, :2] - true_m
            line_m = still_m + ahead_s[:, None] * states[:, 3:5]
            step.sums += np.array([ahead_s, np.hypot(*still_m.T), np.hypot(*line_m.T)])[:, known].sum(axis=1)
