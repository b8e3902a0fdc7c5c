"""The TCN-ResGRU-MHA paper's radar: its network beside the bound and the classical filters, on the same plots."""

import itertools

import numpy as np

from benchmarks import plots
from benchmarks.harness import judged, table
from benchmarks.pages import on_front, verdict
from noctule.edge.inference.model import load_model
from noctule.edge.inference.settings import RefinerSettings
from noctule.edge.sim import surveillance
from noctule.edge.tracking.filter import TargetFilter
from noctule.edge.tracking.presets import PRESETS
from noctule.export.models import make_recipe
from noctule.export.recipe import Job
from noctule.export.track_filter.scenes import aircraft

PAPER_M = 165.3
WINDOW, LAG = 7, 3
TARGETS_M = {0: 110, LAG: 82}  # for the preset, by lag
AIRCRAFT, SEED = 1000, 100
TUNING_AIRCRAFT, TUNING_SEED = 40, 1
PRESET = PRESETS["surveillance"]["filter"]
GRIDS = {
    "cv": {"velocity_walk_mps": [30, 100, 300, 1000, 3000]},
    "ca": {"acceleration_walk_mps2": [30, 100, 300, 1000, 3000]},
    "singer": {"acceleration_mps2": [100, 300, 1000, 3000], "memory_s": [2, 20]},
    "cs": {"acceleration_mps2": [100, 300, 1000, 3000], "memory_s": [2, 20]},
    "ct": {"velocity_walk_mps": [10, 30, 100, 300], "turn_walk_radps": [0.003, 0.01, 0.03, 0.1]},
}
SINGLE_MODELS = [
    PRESET | {"models": [{"kind": kind, **dict(zip(grid, values, strict=True))}]}
    for kind, grid in GRIDS.items()
    for values in itertools.product(*grid.values())
]

# Each function of a lag gives mean distances in m by scan: entry n is for scan n, estimated at scan n + lag.


def mean_distances(errors_m):
    return np.linalg.norm(errors_m, axis=-1).mean(axis=0)


def filtered(scene, settings, lag):
    estimates_m = np.empty_like(scene.truth_m[:, lag:])
    for found_m, ranges_m, azimuths in zip(estimates_m, scene.range_m, np.radians(scene.azimuth_deg), strict=True):
        target = TargetFilter(**settings, lag=lag)
        for scan, plot in enumerate(zip(scene.t, ranges_m, azimuths, strict=True)):
            newest = target.update_plot(*plot)
            if scan >= lag:
                found_m[scan - lag] = (target.lagged()[1] if lag else newest).states[0, :2]
    return mean_distances(estimates_m - scene.truth_m[:, : len(scene.t) - lag])


def best_single_model(lag):
    scene = surveillance.simulate(TUNING_AIRCRAFT, TUNING_SEED)
    return min(SINGLE_MODELS, key=lambda settings: filtered(scene, settings, lag).mean())


def network_by_lag():
    """It has no answer until its window is full."""
    recipe = make_recipe(Job("tcn-resgru-mha"))
    errors_m = recipe.windows(aircraft(AIRCRAFT, SEED, recipe.radar)).errors_m(load_model("tcn-resgru-mha"))
    by_output = mean_distances(errors_m.reshape(AIRCRAFT, -1, WINDOW, 2)).T
    return [np.pad(each, (output, 0), constant_values=np.nan) for output, each in enumerate(by_output)][::-1]


def bound(scene, lag):
    """The linearised Bayesian Cramér-Rao bound, for a track's seven constants."""
    t, (speed, heading, acceleration, turn, turn_change) = scene.t, scene.motion.T[..., None]
    lengths = np.diff(speed * t + acceleration * t**2 / 2)
    directions = np.exp(1j * (heading + turn * t + turn_change * t**2 / 2))[:, :-1]
    turned, before = 1j * lengths * directions, t[:-1]
    legs = [np.diff(t) * directions, np.diff(t**2 / 2) * directions, turned, turned * before, turned * before**2 / 2]
    by_motion = np.pad(np.stack(legs, axis=-1).cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
    slopes = np.concatenate([np.broadcast_to([1, 1j], (*by_motion.shape[:2], 2)), by_motion], axis=-1)
    places = scene.truth_m @ [1, 1j]
    polar = slopes * (abs(places) / places)[..., None]  # along and across the beam
    jacobians = np.stack([polar.real, polar.imag], axis=2)

    sigmas = np.broadcast_arrays(surveillance.RANGE_SIGMA_M, abs(places) * np.radians(surveillance.AZIMUTH_SIGMA_DEG))
    white = jacobians / np.stack(sigmas, axis=2)[..., None]
    angular = np.radians([(0, 360), surveillance.TURN_RATE_DPS, surveillance.TURN_ACCELERATION_DPS2])
    spans = np.ptp([surveillance.SPEED_MPS, surveillance.ACCELERATION_MPS2, *angular], axis=1)
    covariances = np.linalg.inv(np.diag([0, 0, *(12 / spans**2)]) + (white.swapaxes(2, 3) @ white).cumsum(axis=1))

    used, circle = jacobians[:, : len(t) - lag], np.exp(2j * np.pi * np.arange(32) / 32)
    variances = np.linalg.eigvalsh(used @ covariances[:, lag:] @ used.swapaxes(2, 3))
    return np.sqrt(np.pi / 2 * variances @ [circle.real**2, circle.imag**2]).mean(axis=(0, 2))  # a Gaussian's mean norm


def with_full_windows(by_lag):
    """The mean for each lag, over the scans that the network answers."""
    return np.array([each[WINDOW - 1 - lag :].mean() for lag, each in enumerate(by_lag)])


def row(name, by_lag):
    means_m = with_full_windows(by_lag)
    return name, *(f"{each:.0f}" for each in (means_m.mean(), means_m[0], means_m[LAG]))


def plot(*curves):
    axes = plots.panels()
    for label, by_lag, style in curves:
        axes.plot(np.arange(len(by_lag[0])) + 1, by_lag[0], label=label, **style)
    axes.set(xlabel="Scan", ylabel="Mean causal error, m", ylim=0)
    return plots.image(axes, "surveillance", "Causal error against a track's age, for each method and the bound")


def report():
    scene, lags = surveillance.simulate(AIRCRAFT, SEED), range(WINDOW)
    raw = [mean_distances(scene.plots_m - scene.truth_m)[: len(scene.t) - lag] for lag in lags]
    single = [filtered(scene, best_single_model(lag), lag) for lag in lags]
    default, preset = ([filtered(scene, settings, lag) for lag in lags] for settings in ({}, PRESET))
    network, least = network_by_lag(), [bound(scene, lag) for lag in lags]
    rows = [
        ("The paper's claim", PAPER_M, "", ""),
        row("Bound", least),
        row("Raw plots", raw),
        row("Tuned Kalman filter", single),
        row("TCN-ResGRU-MHA, as shipped", network),
        row("Noctule's IMM, told nothing of the radar", default),
        row("**Noctule's IMM, `--preset surveillance`**", preset),
    ]
    picture = plot(
        ("Raw plots", raw, plots.RAW),
        ("Bound", least, plots.BOUND),
        ("Tuned Kalman filter", single, plots.CLASSICAL),
        ("TCN-ResGRU-MHA", network, plots.LEARNED),
        ("Noctule's preset", preset, plots.NOCTULE),
    )
    causal, lagged = (
        f"{preset[lag].mean():.0f} m (target {judged(f'{target_m} m', preset[lag].mean() <= target_m)})"
        for lag, target_m in TARGETS_M.items()
    )
    section = f"""
**Simulated:** {AIRCRAFT:,} aircraft that nothing was tuned on, starting within ±100 km. (At the printed ±1,000 km,
the plots' noise is far too large for the paper's own figures.) Mean distance in metres, once a track fills the
network's window of {WINDOW} plots. The paper scores all of a window's outputs, and all but one see later plots, so the
first column is the mean over lags of 0 to {WINDOW - 1} scans.

{table(["", "Scored as the paper does", "Causal", f"Lag of {LAG} scans"], rows)}

{picture}

Counted from a track's first scan, the preset has {causal} causal, and {lagged} with the lag.
The Kalman filter is told the radar's noise, and is for each lag the best of {len(SINGLE_MODELS)} on other aircraft:
constant velocity, constant acceleration, Singer, current statistical and coordinated turn. The bound is the Bayesian
Cramér-Rao bound, linearised along the true tracks. It and the filters use a track's whole past, the network its window.
[The paper's variants and learned baselines](networks.md) have their own page."""
    causal_m = (with_full_windows(each)[0] for each in (network, preset))
    return on_front("surveillance", section) + verdict("tcn", *causal_m, RefinerSettings().enabled)
