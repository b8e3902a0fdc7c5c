"""Forecast error and coverage beside tuned Kalman filters, what the site memory adds, and the time a frame takes."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from support.forecasts import WARM_UP, geometric_mean, real_trajectories, run, score, tuned_kalman_error
from support.sites import SITES, RealSite, radar_errors_m

from benchmarks.harness import RECORDINGS, duration, judged, race, race_release, table
from benchmarks.pages import on_front, verdict
from noctule.edge.core.tracks import TrackTable
from noctule.edge.forecasting.forecaster import Forecaster, TrackForecaster
from noctule.edge.forecasting.settings import ForecastSettings
from noctule.edge.sim.motion import KINDS, random_motion

SEED = 2027
NOISES_M = (0.0, 0.02, 0.1)
TARGET_RATIO, TARGET_COVERAGE = 0.85, (0.92, 0.98)
TARGET_ALONE, TARGET_LEARNING, WORST_ALONE, WORST_LEARNING = 0.98, 0.78, 1.05, 0.95
RADAR_SOURCES = (
    "millieye",
    "dense-outdoor",
    "roadside",
    "two-walkers",
    "mmgait-77",
    "mmgait-pairs",
    "still-marks",
    "radhar",
)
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


def pair(values, form=".2f"):
    return " / ".join(format(value, form) for value in values)


def front(trials):
    sites = {name: RealSite(RECORDINGS, name) for name in SITES}
    found = np.array([(*site.alone(), *site.on_node()) for site in sites.values()])  # site, figure, lead
    means, forms = np.exp(np.log(found).mean(0)), (".2f", ".0%") * 2
    rows = [
        (name, pair(site.kalman_m), *map(pair, figures, forms))
        for (name, site), figures in zip(sites.items(), found, strict=True)
    ]
    rows.append(("**Geometric mean**", "", *map(pair, means, (".3f", ".0%") * 2)))
    (low, high), (ratio, coverage) = TARGET_COVERAGE, overall(trials)
    covers = [judged(f"{low:.0%} to {high:.0%}", low <= min(each) and max(each) <= high) for each in means[1::2]]
    alone = judged(
        f"{TARGET_ALONE}, none above {WORST_ALONE}", max(means[0]) <= TARGET_ALONE and found[:, 0].max() <= WORST_ALONE
    )
    learning = judged(
        f"{TARGET_LEARNING} at 3.2 s, none above {WORST_LEARNING}",
        means[2, 1] <= TARGET_LEARNING and found[:, 2, 1].max() <= WORST_LEARNING,
    )
    rows.append(("Target", "", alone, covers[0], learning, covers[1]))
    heads = [
        "0.8 / 3.2 s ahead",
        "Kalman, m",
        "Each track alone",
        "In the 95% region",
        "Learning the site",
        "In the 95% region",
    ]
    section = f"""
### Forecasts

**Real people at fixed sites:** a crossing (VRU Trajectory Dataset, TH Aschaffenburg), a university's entrance
(Pellegrini et al.), a forum (Majecka), a station (Yi, Li and Wang) and a square (Lerner et al.). The later half of each
site's tracks is scored against its own later positions. A figure is the mean error as a share of a constant-velocity
Kalman filter's, whose noise is chosen with hindsight for each site and lead. Alone, each track gets a new `Forecaster`.
Learning, the node sees the whole table once, in the order of time.

{table(heads, rows)}

All weights come from simulation or from the run itself. The sites were in view while the gating network,
its simulation, and the ELM's features and default scales were chosen, so expect a little less elsewhere.

**Real paths with simulated noise** of {", ".join(f"{100 * each:g}" for each in NOISES_M)} cm, at 10 Hz: drones, a
carried rig and a car, from ETH Zurich's drone tracking data (Albl et al.), EuRoC (Burri et al.), TUM VI (Schubert et
al.), UZH-FPV (Delmerico et al.) and KITTI (Geiger et al.). They too were in view while the filters were chosen. After
the first {WARM_UP} samples, the mean error 0.5 s ahead is **{ratio:.3f}** of the baseline's (target
{judged(TARGET_RATIO, ratio <= TARGET_RATIO)}), and the 95% region holds {coverage:.1%}. That is a geometric mean over
tracks. The baseline is the best constant-velocity or constant-acceleration Kalman filter, chosen with hindsight for
each track and noise."""
    return on_front("forecasting", section) + verdict("elm", means[2, 1], means[0, 1], ForecastSettings().elm)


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
        ratio, coverage = overall(simulated(*condition, len(KINDS)))
        yield *condition, f"{ratio:.3f}", f"{coverage:.1%}"


def radar_rows():
    for source in RADAR_SOURCES:
        paths = sorted((RECORDINGS / "radar-scenes" / source).glob("*.points.csv.gz"))
        errors_m = np.concatenate([radar_errors_m(path) for path in paths])
        yield source, len(errors_m), *(f"{error_m:.3f}" for error_m in errors_m.mean(0))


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
        "`TrackForecaster.step`, 5 tracks": player(TrackForecaster(on_node=True), tables(5)),
        "The same with `elm = false`": player(TrackForecaster(ForecastSettings(elm=False), on_node=True), tables(5)),
        "`TrackForecaster.step`, 50 tracks": player(TrackForecaster(on_node=True), tables(50)),
    }
    return [(name, duration(seconds / frames)) for name, seconds in race(contenders).items()]


def release_rows():
    def frames(rate_hz, count=5):
        rng, times_s = np.random.default_rng(SEED), np.arange(1000) / rate_hz
        paths = np.stack([random_motion("walker", times_s[-1], rng).at(times_s) for _ in range(count)], axis=1)
        states = np.concatenate([paths, np.gradient(paths, times_s, axis=0)], axis=2)
        ids, covariances = np.arange(1, count + 1), np.tile(0.01 * np.eye(6), (count, 1, 1))
        columns = ((ids, each, covariances, rng.normal(each[:, :3], 0.05), np.zeros(count)) for each in states)
        return list(zip(times_s.tolist(), columns, strict=True))

    cases = {f"{rate_hz} Hz": frames(rate_hz) for rate_hz in (10, 20)}
    for name, before_s, now_s in race_release("forecaster", cases):
        yield name, duration(before_s), duration(now_s), f"{now_s / before_s:.2f}", judged(1, now_s <= before_s)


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

Simulated: a path of each of {len(KINDS)} kinds in a row. A ratio over 1 means that the tuned filter wins.

{table(["Rate, Hz", "Steps", "Noise, m", "Ratio", "Coverage"], condition_rows())}

## People tracked by radar, 1 s ahead

Real point clouds through the default node. Mean horizontal errors in metres, against the track's own later position.

{table(["Recordings", "Forecasts", "Noctule", "Holding still", "Straight line"], radar_rows())}

## Time for one frame

CPU time from Python, for simulated walkers at 20 Hz. Learning is included, at the node's horizon of 3 s.

{table(["Call", "Time"], speed_rows())}

The node's forecaster with five such tracks, each version with its defaults: the best of interleaved rounds.

{table(["Rate", "Release 0.1.0", "Now", "Ratio", "Target"], release_rows())}
"""
