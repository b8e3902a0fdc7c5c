"""Forecasts by a model of the role "path", which maps past positions to future ones."""

import logging
import math
from collections import deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.edge.core.tracks import Forecasts, TrackTable
from noctule.edge.forecasting.history import SAME_TIME_S, Histories, History
from noctule.edge.inference._guard import Guard
from noctule.edge.inference.model import Model
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats
from noctule.firmware_bridge.settings import Positive, Section

if TYPE_CHECKING:
    from noctule.edge.forecasting.forecaster import TrackForecaster
    from noctule.edge.forecasting.settings import ForecastSettings

log = logging.getLogger(__name__)

PAST, FUTURE = "past", "future"  # the tensors' names in a bundle
COVERAGE = 0.95
REGION_CHI2 = {2: 5.991, 3: 7.815}  # of the 95% region, by dimensions
KEPT_ERRORS = 300  # of each step
LEAST_SCALE = 1e-6
LEAST_VARIANCE_M2 = 1e-9
# The guard weighs each comparison alike, so a standing target's millimetres would count as much as a missed turn.
POOLED_FORECASTS = 16


class PathProperties(Section, frozen=True):
    step_s: Positive


class _Issued(NamedTuple):
    """A forecast that waits for its truth."""

    times_s: Floats
    model_m: Floats
    default_m: Floats
    shapes_m2: Floats  # its covariances before scaling


@dataclass(slots=True)
class _Track:
    path_m: Floats | None = None  # the newest sample, then the model's steps; None without a sound answer
    accepted: bool = False
    issued_s: float = -math.inf
    waiting: deque[_Issued] = field(default_factory=deque)


class PathForecaster:
    """Replaces the default's forecasts for the tracks and steps where the model may be trusted.

    A region's shape is the default's second moment about the model's position. Its scale, for each step, follows the
    95th percentile of the model's own errors.
    """

    def __init__(self, model: Model, default: "TrackForecaster", settings: "ForecastSettings") -> None:
        properties, name = model.properties(PathProperties), model.manifest.name
        model.require({PAST: (None, None)}, {FUTURE: (None, None)})
        past, self._dimensions = model.manifest.inputs[PAST].shape
        self._steps, dimensions = model.manifest.outputs[FUTURE].shape
        if dimensions != self._dimensions or dimensions not in REGION_CHI2:
            raise NoctuleError(f"{name} must take and give positions of 2 coordinates, or of 3")
        self._model, self._default, self._step_s = model, default, properties.step_s
        self._horizon_s = self._steps * self._step_s
        self._histories = Histories(past, self._step_s, self._horizon_s)
        self._max_age_s = min(self._histories.max_gap_s, self._horizon_s) + SAME_TIME_S
        self._tracks: dict[History, _Track] = {}
        self._judged = 0
        self._distances2 = np.full((settings.steps, KEPT_ERRORS), np.nan)  # rings of squared Mahalanobis distances
        self._stretch = np.ones((settings.steps, 3))  # of the regions, along each axis
        self._pooled_m = np.zeros(2)  # the model's errors and the default's
        self.guard = Guard(*model.input_range(PAST), trusted=model.manifest.beats_default)
        if settings.steps * (settings.step_s or 0) > self._horizon_s + SAME_TIME_S:
            log.warning("%s reaches %g s ahead; later steps are the default forecaster's", name, self._horizon_s)

    def __getattr__(self, name: str) -> Any:
        """The site's memory and all else are the default's."""
        return getattr(self._default, name)

    def step(self, t: float, table: TrackTable) -> Forecasts:
        forecasts = self._default.step(t, table)
        histories, whole = self._histories.update(t, table)
        self._tracks = {history: self._tracks.get(history) or _Track() for history in histories}
        if whole:
            self._run(t, [histories[row] for row in whole])
        rows = [
            row
            for row, (history, track) in enumerate(self._tracks.items())
            if track.path_m is not None and t - history.newest_s <= self._max_age_s
        ]
        return self._overwritten(t, forecasts, np.array(rows), [histories[row] for row in rows]) if rows else forecasts

    def _run(self, t: float, histories: list[History]) -> None:
        times_s = t + self._histories.offsets_s
        windows_m = np.array([history.at(times_s, self._dimensions) for history in histories])
        newest_m = windows_m[:, -1:]
        past_m = np.ascontiguousarray(windows_m - newest_m, np.float32)
        paths_m = np.concatenate([newest_m, newest_m + self._model(**{PAST: past_m})[FUTURE]], axis=1)
        finite = np.isfinite(paths_m).all(axis=(1, 2)).tolist()
        for history, window_m, path_m, is_finite in zip(histories, past_m, paths_m, finite, strict=True):
            track = self._tracks[history]
            while track.waiting and track.waiting[0].times_s[-1] <= t + SAME_TIME_S:
                self._judge(track.waiting.popleft(), history)
            sound = is_finite and self.guard.in_range(window_m)
            track.path_m, track.accepted = path_m if sound else None, self.guard.accept(sound)

    def _overwritten(
        self, t: float, forecasts: Forecasts, rows: NDArray[np.intp], histories: list[History]
    ) -> Forecasts:
        size, tracks = self._dimensions, [self._tracks[history] for history in histories]
        ahead_s = forecasts.step_s[rows, None] * np.arange(1, len(self._stretch) + 1)
        reached = ahead_s <= self._horizon_s + SAME_TIME_S
        ages_s = np.array([t - history.newest_s for history in histories])
        model_m = _along(np.array([track.path_m for track in tracks]), (ages_s[:, None] + ahead_s) / self._step_s)
        default_m, shapes_m2 = forecasts.positions[rows, :, :size], forecasts.covariances[rows]
        apart_m = model_m - default_m
        shapes_m2[..., :size, :size] += apart_m[..., None] * apart_m[..., None, :] + LEAST_VARIANCE_M2 * np.eye(size)
        for i, (track, count) in enumerate(zip(tracks, reached.sum(axis=1).tolist(), strict=True)):
            if count and ages_s[i] == 0 and t >= track.issued_s + self._step_s - SAME_TIME_S:
                parts = t + ahead_s[i], model_m[i], default_m[i], shapes_m2[i, :, :size, :size]
                track.waiting.append(_Issued(*(part[:count].copy() for part in parts)))
                track.issued_s = t
        n, k = np.nonzero(reached & np.array([track.accepted for track in tracks])[:, None])
        positions_m, covariances = forecasts.positions.copy(), forecasts.covariances.copy()
        positions_m[rows[n], k, :size] = model_m[n, k]
        covariances[rows[n], k] = shapes_m2[n, k] * self._stretch[k, :, None] * self._stretch[k, None]
        return Forecasts(forecasts.step_s, positions_m, covariances)

    def _judge(self, issued: _Issued, history: History) -> None:
        truth_m = history.at(issued.times_s, self._dimensions)
        errors_m, default_errors_m = issued.model_m - truth_m, issued.default_m - truth_m
        self._pooled_m += np.linalg.norm([errors_m, default_errors_m], axis=2).sum(axis=1)
        distances2 = self._distances2[:, self._judged % KEPT_ERRORS]
        distances2[:] = np.nan
        weighted = np.linalg.solve(issued.shapes_m2, errors_m[..., None])[..., 0]
        distances2[: len(errors_m)] = (errors_m * weighted).sum(axis=1)
        self._judged += 1
        if self._judged % POOLED_FORECASTS == 0:
            self.guard.compare(*self._pooled_m**2)
            self._pooled_m[:] = 0
            self._rescale()

    def _rescale(self) -> None:
        """Split conformal prediction: a step keeps its scale until it has errors enough for the rank."""
        counts = np.isfinite(self._distances2).sum(axis=1)
        ranks = np.ceil(COVERAGE * (counts + 1)).astype(np.intp)
        steps = np.flatnonzero(ranks <= counts)
        scales = np.sort(self._distances2)[steps, ranks[steps] - 1] / REGION_CHI2[self._dimensions]
        self._stretch[steps, : self._dimensions] = np.sqrt(np.maximum(scales, LEAST_SCALE))[:, None]


def _along(paths_m: Floats, places: Floats) -> Floats:
    """(N, K, D) positions at fractional indices (N, K) of paths (N, steps, D). The last segment goes on straight."""
    rows, first = np.arange(len(paths_m))[:, None], np.minimum(places, paths_m.shape[1] - 2).astype(np.intp)
    start_m = paths_m[rows, first]
    positions_m: Floats = start_m + (places - first)[..., None] * (paths_m[rows, first + 1] - start_m)
    return positions_m
