"""What the node's own forecaster asks of an ELM along a series, beside the answers that would have been right."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noctule.edge.dsp.settings import IsvmdSettings
from noctule.edge.forecasting import _features
from noctule.edge.forecasting._corrector import Corrector
from noctule.edge.forecasting._engine import Engine
from noctule.edge.forecasting.forecaster import make_engine
from noctule.edge.forecasting.modes import mode_features
from noctule.edge.forecasting.settings import ForecastSettings
from noctule.export.tuning.series import Series
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats

LONGEST_GAP = 2.5  # intervals across which a position is interpolated
SPLIT = (0.6, 0.8)  # where validation and the test begin
FEWEST_ROWS = 10  # in each part
EXACT_M = 1e-6
DECOMPOSED_ROWS = 2048  # at a time, as their modes take far more memory than they do


@dataclass(frozen=True, slots=True)
class Lessons:
    """A row for each forecast. Errors and scales lie along, across and above the path."""

    times_s: Floats  # (N,), when it was made
    due_s: Floats  # (N,)
    features: NDArray[np.float32]  # (N, F)
    windows: NDArray[np.float32]  # (N, 3, W): the history, for ISVMD
    errors_m: Floats  # (N, 3): the truth less the filters' forecast
    scales_m: Floats  # (N, 3): the unit of the ELM's answer

    def __len__(self) -> int:
        return len(self.times_s)

    def __getitem__(self, rows: Any) -> "Lessons":
        return Lessons(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def wanted(self) -> Floats:
        return self.errors_m / self.scales_m

    def inputs(self, isvmd: IsvmdSettings | None) -> NDArray[np.float32]:
        if isvmd is None:
            return self.features
        batches = np.array_split(self.windows, 1 + len(self) // DECOMPOSED_ROWS)
        modes = np.concatenate([mode_features(windows.astype(float), isvmd) for windows in batches])
        return np.hstack((self.features, modes), dtype=np.float32)

    def mean_error_m(self, answers: NDArray[Any] | float) -> float:
        return float(np.linalg.norm(self.errors_m - self.scales_m * answers, axis=1).mean())


def join(parts: Sequence[Lessons]) -> Lessons:
    return Lessons(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Lessons)))


def split_in_time(lessons: Lessons) -> tuple[Lessons, Lessons, Lessons]:
    """Training, validation and test. A forecast that falls due in the next part belongs to none."""
    bounds_s = [-np.inf, *np.quantile(lessons.times_s if len(lessons) else 0, SPLIT), np.inf]
    training, validation, test = (
        lessons[(begin_s <= lessons.times_s) & (lessons.due_s < end_s)] for begin_s, end_s in pairwise(bounds_s)
    )
    if min(len(training), len(validation), len(test)) < FEWEST_ROWS:
        raise NoctuleError(
            f"the recording is too short: {FEWEST_ROWS} forecasts must be made and fall due in each fifth of it; "
            "record a few hundred positions, for ten times as long as a forecast or more"
        )
    if validation.mean_error_m(0.0) < EXACT_M:
        raise NoctuleError("the filters already forecast this recording exactly, so there is nothing to learn")
    return training, validation, test


def gather(series: Series, settings: ForecastSettings) -> Lessons:
    features = np.zeros((len(series), _features.COUNT), np.float32)
    windows = np.zeros((len(series), 3, _features.WINDOW_LENGTH), np.float32)
    bases = np.full((len(series), 4, 3), np.nan)
    due_s = np.full(len(series), np.nan)
    asked, silence = np.zeros((1, _features.COUNT), np.float32), np.zeros((1, 3), np.float32)
    row = 0

    def note(_: int) -> None:
        features[row], windows[row], bases[row] = asked[0], corrector.windows[0], corrector.bases[0]
        due_s[row] = series.times_s[row] + settings.steps * engine.step_s

    corrector = Corrector(note, asked, silence, silence, asked[0], asked[0])
    engine, ids = make_engine(settings, corrector), np.ones(1, np.int64)
    for row, t in enumerate(series.times_s):
        engine.step(t, ids, series.measured_m[row : row + 1])

    scales_m = np.linalg.norm(bases[:, 1:], axis=2)
    misses_m = np.einsum("nai,ni->na", bases[:, 1:], truth_at(series, due_s) - bases[:, 0]) / scales_m
    return Lessons(series.times_s, due_s, features, windows, misses_m, scales_m)[np.isfinite(misses_m).all(axis=1)]


def errors_m(engine: Engine, series: Series) -> Floats:
    """The last step's error at each sample as the node would make it, online learning and all. NaN if unknown."""
    ids = np.ones(1, np.int64)
    due_s, forecasts = np.empty(len(series)), np.empty((len(series), 3))
    for row, t in enumerate(series.times_s):
        path = engine.step(t, ids, series.measured_m[row : row + 1]).positions[0]
        due_s[row], forecasts[row] = t + len(path) * engine.step_s, path[-1]
    distances_m: Floats = np.linalg.norm(truth_at(series, due_s) - forecasts, axis=1)
    return distances_m


def truth_at(series: Series, times_s: Floats) -> Floats:
    """NaN past the series' end and inside its gaps."""
    known_s = series.times_s
    truth_m = np.column_stack([np.interp(times_s, known_s, axis, right=np.nan) for axis in series.truth_m.T])
    intervals_s = np.diff(known_s)
    if intervals_s.any():
        after = np.searchsorted(known_s, times_s).clip(1, len(series) - 1)
        nearest_s = np.minimum(times_s - known_s[after - 1], known_s[after] - times_s)
        truth_m[nearest_s > LONGEST_GAP / 2 * np.median(intervals_s[intervals_s > 0])] = np.nan
    return truth_m
