"""Forecast error and coverage beside tuned Kalman filters, what each stage adds, and the time a frame takes."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import RECORDINGS, duration, race, table
from noctule.edge.config import Settings
from noctule.edge.forecasting.forecaster import Forecaster, TrackForecaster
from noctule.edge.forecasting.settings import ForecastSettings
from noctule.edge.pipeline import Pipeline
from noctule.edge.sim.motion import KINDS, random_motion
from noctule.edge.sim.points import walkers
from noctule.edge.tracks import TrackTable
from tests.support.forecasts import (
    CHI_SQUARED_95,
    WARM_UP,
    geometric_mean,
    real_trajectories,
    run,
    score,
    tuned_kalman_error,
)

SEED = 2027
NOISES_M = (0.0, 0.02, 0.1)
SAME_TARGET_M = 0.5
STUDY_TRACKS = 1000  # simulated, for each ELM of the ISVMD study
# Rate in Hz, steps, noise in metres.
CONDITIONS = (
    *((10, 5, noise_m) for noise_m in (0.001, 0.05, 0.5, 3)),
    *((10, steps, 0.05) for steps in (1, 20)),
    *((rate_hz, steps, 0.05) for rate_hz, steps in ((1, 5), (5, 5), (20, 10), (50, 5), (50, 25), (100, 5))),
)


class Trial:
    """One noisy track, with its tuned baseline."""

    def __init__(self, truth, noise_m, rng, rate_hz=10, steps=5):
        self.truth, self.steps, self.times = truth, steps, np.arange(len(truth)) / rate_hz
        self.measured = truth + noise_m * rng.standard_normal(truth.shape)
        self.baseline_m = tuned_kalman_error(self.measured, truth, steps)

    def run(self, **settings):
        return run(self.times, self.measured, steps=self.steps, **settings)

    def judge(self, **settings):
        result = score(*self.run(**settings), self.truth)
        return result.error_m / self.baseline_m, result.coverage


def overall(trials, **settings):
    ratios, coverages = np.transpose([trial.judge(**settings) for trial in trials])
    return f"{geometric_mean(ratios):.3f}", f"{coverages.mean():.1%}"


def simulated(rate_hz, steps, noise_m, count):
    rng, times = np.random.default_rng(SEED), np.arange(max(400, 15 * rate_hz)) / rate_hz
    paths = [random_motion(kind, times[-1], rng).at(times) for kind in list(KINDS) * (count // len(KINDS))]
    return [Trial(path, noise_m, rng, rate_hz, steps) for path in paths]


def recorded_rows(trials):
    for name, each in trials.items():
        results = [(trial.baseline_m, *trial.judge()) for trial in each]
        yield (
            name,
            *(f"{ratio * baseline_m:.3f} / {baseline_m:.3f} = **{ratio:.2f}**" for baseline_m, ratio, _ in results),
            ", ".join(f"{100 * coverage:.0f}" for *_, coverage in results),
        )


def step_rows(trials):
    runs = [trial.run() for trial in trials]
    for label, step, start in (*((f"Step {k}", k, WARM_UP) for k in (1, 3)), ("Step 5, from the first sample", 5, 0)):
        scores = [score(*paths, trial.truth, step, start) for paths, trial in zip(runs, trials, strict=True)]
        baselines = [tuned_kalman_error(trial.measured, trial.truth, step, start) for trial in trials]
        ratio = geometric_mean([each.error_m for each in scores]) / geometric_mean(baselines)
        yield label, f"{ratio:.3f}", f"{np.mean([each.coverage for each in scores]):.1%}"


def stage_rows(*sets):
    stages = {"Filters alone": {"elm": False}, "With the ELM": {"learn": False}, "With online learning (default)": {}}
    with tempfile.TemporaryDirectory() as folder:
        for name, isvmd in (("without", None), ("with", {"max_modes": 3})):
            stages[f"An ELM from {STUDY_TRACKS} tracks, {name} ISVMD"] = {"model": trained(Path(folder, name), isvmd)}
        return [(name, *(overall(trials, **settings)[0] for trials in sets)) for name, settings in stages.items()]


def trained(folder, isvmd):
    import torch

    from noctule.export.exporting import export_bundle
    from noctule.export.models import make_recipe
    from noctule.export.recipe import Job

    torch.manual_seed(0)
    recipe = make_recipe(Job(model="elm", options={"tracks": STUDY_TRACKS, "isvmd": isvmd}))
    network = recipe.network()
    recipe.fit(network, None)
    export_bundle(recipe, network, folder, ["onnx"])
    return folder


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
                inside.append(miss @ np.linalg.solve(regions[-1, :2, :2], miss) < CHI_SQUARED_95[2])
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
        laps = iter(range(10**9))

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
        name: [Trial(truth, noise_m, rng) for noise_m in NOISES_M]
        for name, truth in real_trajectories(RECORDINGS).items()
    }
    recorded = [trial for trials in by_name.values() for trial in trials]
    ratio, coverage = overall(recorded)
    targets = [("Ratio", "0.85 or less", f"**{ratio}**"), ("Coverage", "92 to 98%", f"**{coverage}**")]
    made_up = [trial for noise_m in (0.001, 0.02, 0.1) for trial in simulated(10, 5, noise_m, 60)]
    noises = [f"{100 * noise_m:g} cm" for noise_m in NOISES_M]
    conditions = [(*condition, *overall(simulated(*condition, 24))) for condition in CONDITIONS]
    return f"""
# Forecasting

Every figure is for one `Forecaster()` with default settings, unless its row says otherwise. The error is the mean
distance from the true position, after the first {WARM_UP} samples. A ratio divides it by the error of the best
constant-velocity or constant-acceleration Kalman filter, whose form and noise ratio are chosen with hindsight for each
track and noise level. Ratios are averaged geometrically. Coverage is how often the 95% region holds the truth.

## Recorded trajectories, 0.5 s ahead

Drones, a carried rig and a car, interpolated to 10 Hz, with simulated white noise on each axis. The paths are from
ETH Zurich's drone tracking data (Albl et al.), EuRoC (Burri et al.), TUM VI (Schubert et al.), UZH-FPV
(Delmerico et al.) and KITTI (Geiger et al.). The filters and the ELM are fitted to simulation only. These paths were
scored eight times while the method was chosen, so they are held out from fitting but not wholly unseen.

{table(["", "Target", "Noctule"], targets)}

Noctule's error over the baseline's, in metres:

{table(["Path", *noises, "Coverage, %"], list(recorded_rows(by_name)))}

The same runs at other steps, with the baseline tuned again for each:

{table(["", "Ratio", "Coverage"], list(step_rows(recorded)))}

## What each stage adds

Ratios on the recorded paths, and on {len(made_up)} simulated ones.

{table(["", "Recorded", "Simulated"], stage_rows(recorded, made_up))}

## Other rates, horizons and noise

Simulated: 24 paths a row, of all kinds. A ratio over 1 means that the tuned filter wins.

{table(["Rate, Hz", "Steps", "Noise, m", "Ratio", "Coverage"], conditions)}

## On the node

Simulated walkers, seen as radar points at 20 Hz and tracked by the pipeline. Level errors in metres.

{table(["Ahead", "Forecast", "The tracker's straight line", "Coverage"], node_rows())}

## Time for one frame

CPU time from Python, for simulated walkers at 20 Hz. The times have 2 ms of jitter, which is the slower case.

{table(["Call", "Time"], speed_rows())}
"""
