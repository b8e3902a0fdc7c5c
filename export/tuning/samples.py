"""What a site's ELM learns from: the gate's forecasts of a recording's tracks, and how each of them missed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from noctule.edge.config import Settings
from noctule.edge.core.memory import Arrays, SiteMemory
from noctule.edge.core.tracks import Forecasts, TrackTable
from noctule.edge.dsp.settings import IsvmdSettings
from noctule.edge.forecasting._elm import UNITS_STEP
from noctule.edge.forecasting._engine import Engine
from noctule.edge.forecasting._features import WINDOW_SAMPLES
from noctule.edge.forecasting._gate import Gate
from noctule.edge.forecasting._site import Site
from noctule.edge.forecasting.elm import FEATURE_COUNT, ROWS_PER_RUN, Singles, new_guard
from noctule.edge.forecasting.forecaster import NODE_HORIZON_S, TrackForecaster
from noctule.edge.forecasting.modes import mode_features
from noctule.edge.forecasting.settings import ForecastSettings
from noctule.edge.pipeline import Pipeline
from noctule.edge.readers.inputs import read_inputs
from noctule.edge.stages import ForecastStage, Source
from noctule.export.tuning.simulation import simulate
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats

FEWEST_SAMPLES = 40
SPLITS = (0.6, 0.8)
LEAST_ERROR_M = 1e-4

OwnForecast = tuple[int, Callable[[float, int], Floats]]  # a track's id, and its source's `ahead`
Reports = list[tuple[float, TrackTable, OwnForecast | None]]


@dataclass(frozen=True, slots=True)
class Samples:
    """One row a forecast, in the order of time."""

    times_s: Floats
    features: Singles
    windows: Floats  # (N, 2, WINDOW_SAMPLES), for ISVMD
    spreads_m: Singles  # the gate's standard deviation at the horizon
    errors_m: Singles  # (N, 8): along and across the path, at each quarter of the horizon
    weights: Singles  # larger where samples were taken less often
    trained: Singles  # (N, any): for a search, the activations of trained units that it may add

    def __len__(self) -> int:
        return len(self.times_s)

    def __getitem__(self, rows: Any) -> "Samples":
        return Samples(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def facing(self) -> NDArray[np.complex64]:
        """(N, 1): the direction "along", as east + i north."""
        return self.features[:, -2:].copy().view(np.complex64)

    def inputs(self, isvmd: IsvmdSettings | None) -> Singles:
        if isvmd is None:
            return self.features
        return np.hstack([self.features, mode_features(self.windows, isvmd)], dtype=np.float32)

    def mean_error_m(self, corrections_m: Singles | float = 0.0) -> float:
        """At the horizon."""
        return float(np.linalg.norm((self.errors_m - corrections_m)[:, -2:], axis=1).mean())


def join(parts: Sequence[Samples]) -> Samples:
    return Samples(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Samples)))


class _Listener(ForecastStage):
    """Keeps what the node's forecaster would get."""

    def __init__(self, settings: Settings) -> None:
        self.reports: Reports = []
        self._own: OwnForecast | None = None
        self._plain = TrackForecaster(replace(settings.forecast, elm=False), on_node=True)

    def defer_to(self, track_id: int, source: Source[Any]) -> None:
        self._own = track_id, cache(source.ahead)

    def step(self, t: float, tracks: TrackTable) -> Forecasts:
        self.reports.append((t, tracks, self._own))
        if self._own:  # asks the source now what each replay will ask
            self._plain.defer_to(*self._own)
        self._own = None
        return self._plain.step(t, tracks)

    def remember(self) -> Arrays:
        return {"reports": np.array(len(self.reports))}


def read_reports(path: Path, settings: Settings, site: SiteMemory | None = None) -> tuple[Reports, SiteMemory | None]:
    """A recording's tracks, in the frame of `site`; and an empty memory of that site, or None on a vehicle."""
    pipeline = Pipeline(settings, forecaster=(listener := _Listener(settings)))
    if site:
        pipeline.step(0.0, site)
    for _ in pipeline.run(read_inputs(path, settings)):
        pass
    memory = pipeline.memory()
    return listener.reports, memory and SiteMemory({}, memory.extrinsics, memory.origin)


def simulated_reports(paths: Iterable[int], seed: int) -> Reports:
    """One track after another. They share no habits, so they serve only to check a model's files."""
    reports: Reports = []
    tracks = (track for index in paths for track in simulate(index, seed) if track.states is not None)
    for number, track in enumerate(tracks, 1):
        assert track.states is not None
        start_s = reports[-1][0] + 1 if reports else 0.0
        for t, position, state in zip(track.times_s - track.times_s[0], track.positions_m, track.states, strict=True):
            table = TrackTable(np.array([number]), state[None], np.zeros((1, 6, 6)), position[None], np.zeros(1))
            reports.append((start_s + t, table, None))
    return reports


def replay(reports: Reports, gate: Singles, site: Site, settings: ForecastSettings) -> None:
    engine = Engine(Gate(gate), site, settings.steps, settings.step_s or 0.0, NODE_HORIZON_S / settings.steps)
    for t, table, engine.own_forecast in reports:
        engine.follow(t, table)


def gather(recordings: Iterable[Reports], gate: Singles, settings: ForecastSettings) -> tuple[list[Samples], float]:
    """The very samples that the node would learn from, for each recording, and their horizon in seconds."""
    features, windows = np.zeros((ROWS_PER_RUN, FEATURE_COUNT), np.float32), np.zeros((ROWS_PER_RUN, 2, WINDOW_SAMPLES))
    width = FEATURE_COUNT + 2 * WINDOW_SAMPLES
    passed = np.zeros((ROWS_PER_RUN, width + -width % UNITS_STEP), np.float32)

    def pass_on(rows: int) -> None:
        passed[:rows, :FEATURE_COUNT] = features[:rows]
        passed[:rows, FEATURE_COUNT:width] = windows[:rows].reshape(rows, -1)

    recorded: list[Any] = []
    site, parts = Site(pass_on, features, passed, windows, new_guard(), UNITS_STEP, 1, 1, False, recorded), []
    for reports in recordings:
        replay(reports, gate, site, settings)
        parts.append(_as_samples(recorded, site.horizon_s))
        recorded.clear()
    return parts, site.horizon_s


def _as_samples(recorded: list[Any], horizon_s: float) -> Samples:
    if len(recorded) < FEWEST_SAMPLES:
        raise NoctuleError(
            f"the ELM learns from tracks that last longer than its horizon of {horizon_s:g} s, and this recording "
            "has too little of them; record a few hundred positions or more"
        )
    times_s, inputs, spreads_m, errors_m, weights = map(np.array, zip(*recorded, strict=True))
    samples = Samples(
        times_s,
        inputs[:, :FEATURE_COUNT],
        inputs[:, FEATURE_COUNT : FEATURE_COUNT + 2 * WINDOW_SAMPLES].reshape(len(inputs), 2, -1).astype(float),
        *(each.astype(np.float32) for each in (spreads_m, errors_m, weights, inputs[:, :0])),
    )
    if samples.mean_error_m() < LEAST_ERROR_M:
        raise NoctuleError("the forecasts of this recording are exact already, so there is nothing to learn")
    return samples[np.argsort(times_s, kind="stable")]


def split_in_time(samples: Samples, horizon_s: float) -> tuple[Samples, Samples, Samples]:
    """Training, validation and test. No forecast of one part falls due within the next."""
    t = samples.times_s
    first_s, second_s = (t[int(share * len(t))] for share in SPLITS)
    parts = (
        samples[t + horizon_s < first_s],
        samples[(t >= first_s) & (t + horizon_s < second_s)],
        samples[t >= second_s],
    )
    if not all(map(len, parts)):
        raise NoctuleError(
            f"this recording is too short to hold some of it out; record for {10 * horizon_s:g} s or more"
        )
    return parts
