"""Forecast error and coverage beside tuned Kalman filters, what each stage adds, and the time a frame takes."""

import itertools
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from support.forecasts import WARM_UP, geometric_mean, real_trajectories, run, score, tuned_kalman_error
from support.scores import is_inside

from benchmarks import plots
from benchmarks.harness import RECORDINGS, duration, judged, race, table
from benchmarks.pages import on_front, verdict
from noctule.edge.config import Settings
from noctule.edge.core.tracks import TrackTable
from noctule.edge.forecasting.forecaster import Forecaster, TrackForecaster
from noctule.edge.forecasting.settings import ForecastSettings
from noctule.edge.inference.bundle import open_bundle
from noctule.edge.pipeline import Pipeline
from noctule.edge.sim.motion import KINDS, random_motion
from noctule.edge.sim.points import walkers
from noctule.export.exporting import export_bundle
from noctule.export.models import make_recipe
from noctule.export.recipe import Job

SEED = 2027
NOISES_M = (0.0, 0.02, 0.1)
TARGET_RATIO, TARGET_COVERAGE = 0.85, (0.92, 0.98)
HORIZONS = (1, 2, 3, 5, 10, 20)  # in steps of 0.1 s
SAME_TARGET_M = 0.5
STUDY_TRACKS = 1000  # simulated, for each ELM of the ISVMD study
# Rate in Hz, steps, noise in metres.
CONDITIONS = (
    *((10, 5, noise_m) for noise_m in (0.001, 0.05, 0.5, 3)),
    *((10, steps, 0.05) for steps in (1, 20)),
    *((rate_hz, steps, 0.05) for rate_hz, steps in ((1, 5), (5, 5), (20, 10), (50, 5), (50, 25), (100, 5))),
)


@dataclass
class Trial:
    """One noisy track, with its tuned baseline."""

    truth: np.ndarray
    measured: np.ndarray
    rate_hz: float = 10
    steps: int = 5

    @cached_property
    def baseline_m(self):
        return tuned_kalman_error(self.measured, self.truth, self.steps)

    def judge(self, **settings):
        """The error as a share of the baseline's, and the coverage."""
        paths = run(np.arange(len(self.truth)) / self.rate_hz, self.measured, steps=self.steps, **settings)
        result = score(*paths, self.truth)
        return result.error_m / self.baseline_m, result.coverage


def overall(trials, **settings):
    ratios, coverages = np.transpose([trial.judge(**settings) for trial in trials])
    return geometric_mean(ratios), coverages.mean()


def simulated(rate_hz, steps, noise_m, count):
    rng, times = np.random.default_rng(SEED), np.arange(max(400, 15 * rate_hz)) / rate_hz
    paths = [random_motion(kind, times[-1], rng).at(times) for kind in list(KINDS) * (count // len(KINDS))]
    return [Trial(path, rng.normal(path, noise_m), rate_hz, steps) for path in paths]


def trained(folder, isvmd):
    torch.manual_seed(0)
    recipe = make_recipe(Job(model="elm", options={"tracks": STUDY_TRACKS, "isvmd": isvmd}))
    network = recipe.network()
    recipe.fit(network, None)
    export_bundle(recipe, network, folder, ["onnx"])
    return folder


def plot(trials):
    sets = [[replace(trial, steps=steps) for trial in trials] for steps in HORIZONS]
    baseline_m = np.array([geometric_mean([trial.baseline_m for trial in each]) for each in sets])
    curves = (
        ("Tuned Kalman filter", np.ones(len(sets)), plots.CLASSICAL),
        ("Noctule's filters alone", [overall(each, elm=False)[0] for each in sets], plots.RAW | {"zorder": 4}),
        ("Noctule, with the ELM", [overall(each)[0] for each in sets], plots.NOCTULE),
    )
    (metres, shares), ahead_s = plots.panels(2), np.divide(HORIZONS, 10)
    for label, ratios, style in curves:
        metres.plot(ahead_s, baseline_m * ratios, label=label, marker=".", **style)
        shares.plot(ahead_s, ratios, marker=".", **style)
    metres.set(xlabel="Seconds ahead", ylabel="Mean error, m", xlim=0, ylim=0)
    shares.set(xlabel="Seconds ahead", ylabel="Share of the tuned filter's", xlim=0)
    return plots.image(metres, "forecasting", "Forecast error against the horizon, on the real paths")


def front(recorded):
    made_up = [trial for noise_m in (0.001, 0.02, 0.1) for trial in simulated(10, 5, noise_m, 60)]
    with tempfile.TemporaryDirectory() as folder:
        stages = {
            "Noctule's bank of filters alone": {"elm": False},
            "With the ELM": {"learn": False},
            "**With the ELM learning online, the default**": {},
            f"An ELM from {STUDY_TRACKS:,} tracks, without ISVMD": {"model": trained(Path(folder, "a"), None)},
            "The same with ISVMD, as in the paper": {"model": trained(Path(folder, "b"), {"max_modes": 3})},
        }
        found = {name: (*overall(recorded, **each), overall(made_up, **each)[0]) for name, each in stages.items()}
    rows = [(name, f"{real:.3f}", f"{inside:.1%}", f"{made:.3f}") for name, (real, inside, made) in found.items()]
    (bank, *_), _, (default, coverage, _), (without_isvmd, *_), (with_isvmd, *_) = found.values()
    low, high = TARGET_COVERAGE
    met = judged(TARGET_RATIO, default <= TARGET_RATIO), judged(f"{low:.0%} to {high:.0%}", low <= coverage <= high)
    rows = [("Tuned Kalman filter", 1, "", 1), *rows, ("Target for the default", *met, "")]
    section = f"""
### Forecasts

**Real paths with simulated noise** of {", ".join(f"{100 * each:g}" for each in NOISES_M)} cm, at 10 Hz: drones, a
carried rig and a car, from ETH Zurich's drone tracking data (Albl et al.), EuRoC (Burri et al.), TUM VI (Schubert et
al.), UZH-FPV (Delmerico et al.) and KITTI (Geiger et al.). They are held out from fitting, but were scored eight times
while the method was chosen. The paper's track is not published, and real motion has no known bound.

The figure is the mean error 0.5 s ahead, after the first {WARM_UP} samples, as a share of the baseline's (a geometric
mean over tracks). The baseline is the best constant-velocity or constant-acceleration Kalman filter, chosen with
hindsight for each track, noise and horizon. Noctule has one setting for all.

{table(["", "Real paths", "In the 95% region", f"{len(made_up)} simulated paths"], rows)}

{plot(recorded)}"""
    return (
        on_front("forecasting", section)
        + verdict("elm", default, bank, ForecastSettings().elm)
        + verdict("isvmd", with_isvmd, without_isvmd, open_bundle("elm").manifest.properties["isvmd"])
    )


def recorded_rows(trials):
    for name, each in trials.items():
        results = [(trial.baseline_m, *trial.judge()) for trial in each]
        yield (
            name,
            *(f"{ratio * baseline_m:.3f} / {baseline_m:.3f} = **{ratio:.2f}**" for baseline_m, ratio, _ in results),
            ", ".join(f"{100 * coverage:.0f}" for *_, coverage in results),
        )


def condition_rows():
    for condition in CONDITIONS:
        ratio, coverage = overall(simulated(*condition, 24))
        yield *condition, f"{ratio:.3f}", f"{coverage:.1%}"


def node_row(name, moments, settings):
    """Each track's last step, and the tracker's own straight line, against the nearest true target."""
    pipeline, errors, inside = Pipeline(settings), [], []
    for moment, later in zip(moments, moments[settings.forecast.steps :], strict=False):
        (prediction,) = pipeline.step(moment.t, moment.frame)
        states, forecasts = prediction.tracks.states, prediction.forecasts
        for state, path, regions in zip(states, forecasts.positions, forecasts.covariances, strict=True):
            gap_m, target = min((np.linalg.norm((place - state[:3])[:2]), key) for key, place in moment.truth.items())
            if gap_m < SAME_TARGET_M and target in later.truth:
                line = state[:3] + (later.t - moment.t) * state[3:]
                miss, line_miss = (np.array([path[-1], line]) - later.truth[target])[:, :2]
                errors.append(np.linalg.norm([miss, line_miss], axis=1))
                inside.append(is_inside(miss, regions[-1, :2, :2]))
    return name, *(f"{error_m:.3f}" for error_m in np.mean(errors, axis=0)), f"{np.mean(inside):.1%}"


def node_rows():
    moments = list(walkers(60, SEED))
    return [
        node_row(f"{steps / 20:g} s", moments, Settings(forecast=ForecastSettings(steps=steps))) for steps in (5, 20)
    ]


def speed_rows():
    rng, frames = np.random.default_rng(SEED), 300
    times = (np.arange(frames) / 20 + 0.002 * rng.standard_normal(frames)).tolist()
    paths = np.stack([random_motion("walker", 15, rng).at(times) for _ in range(50)], axis=1)
    paths += 0.05 * rng.standard_normal(paths.shape)

    def player(stage, inputs):
        laps = itertools.count()

        def play():  # to and fro, so that the motion never jumps
            lap = next(laps)
            for t, each in zip(times, inputs[:: -1 if lap % 2 else 1], strict=True):
                stage.step(t + lap * frames / 20, each)

        return play

    def tables(count):
        ids, covariances = np.arange(1, count + 1), np.tile(np.eye(6), (count, 1, 1))
        return [
            TrackTable(ids, np.hstack([each, 0 * each]), covariances, each, np.zeros(count))
            for each in paths[:, :count].copy()
        ]

    contenders = {
        "`Forecaster.step`": player(Forecaster(), paths[:, 0]),
        "`TrackForecaster.step`, 5 tracks": player(TrackForecaster(), tables(5)),
        "The same with `elm = false`": player(TrackForecaster(ForecastSettings(elm=False)), tables(5)),
        "`TrackForecaster.step`, 50 tracks": player(TrackForecaster(), tables(50)),
    }
    return [(name, duration(seconds / frames)) for name, seconds in race(contenders).items()]


def report():
    rng = np.random.default_rng(SEED)
    by_name = {
        name: [Trial(truth, rng.normal(truth, noise_m)) for noise_m in NOISES_M]
        for name, truth in real_trajectories(RECORDINGS).items()
    }
    noises = [f"{100 * noise_m:g} cm" for noise_m in NOISES_M]
    return f"""{front([trial for trials in by_name.values() for trial in trials])}
# Forecasting

The front page has [the method, the sources and the overall result](README.md#forecasts). Settings are the defaults.
Coverage is how often the 95% region holds the truth.

## Each real path, 0.5 s ahead

Noctule's error over the tuned Kalman filter's, in metres, for each level of simulated noise.

{table(["Path", *noises, "Coverage, %"], recorded_rows(by_name))}

## Other rates, horizons and noise

Simulated: 24 paths a row, of all kinds. A ratio over 1 means that the tuned filter wins.

{table(["Rate, Hz", "Steps", "Noise, m", "Ratio", "Coverage"], condition_rows())}

## On the node

Simulated walkers, seen as radar points at 20 Hz and tracked by the pipeline. Level errors in metres.

{table(["Ahead", "Forecast", "The tracker's straight line", "Coverage"], node_rows())}

## Time for one frame

CPU time from Python, for simulated walkers at 20 Hz. The times have 2 ms of jitter, which is the slower case.

{table(["Call", "Time"], speed_rows())}
"""
