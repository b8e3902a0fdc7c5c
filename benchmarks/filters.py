"""The single-target filters: accuracy beside bounds and tuned baselines, and speed beside FilterPy."""

import itertools
import math

import numpy as np
from filterpy.kalman import ExtendedKalmanFilter, IMMEstimator, KalmanFilter

from benchmarks.harness import RECORDINGS, duration, race, table
from noctule.edge.sim import surveillance
from noctule.edge.tracking.filter import TargetFilter
from noctule.edge.tracking.presets import PRESETS

LAG = 3
TARGETS, SEED = 1000, 100
TUNING_TARGETS, TUNING_SEED = 40, 1
PRESET = PRESETS["surveillance"]["filter"]
GRIDS = {
    "Constant velocity": ("cv", {"velocity_walk_mps": [30, 100, 300, 1000, 3000]}),
    "Constant acceleration": ("ca", {"acceleration_walk_mps2": [30, 100, 300, 1000, 3000]}),
    "Singer": ("singer", {"acceleration_mps2": [100, 300, 1000, 3000], "memory_s": [2, 20]}),
    "Current statistical": ("cs", {"acceleration_mps2": [100, 300, 1000, 3000], "memory_s": [2, 20]}),
    "Coordinated turn": ("ct", {"velocity_walk_mps": [10, 30, 100], "turn_walk_radps": [0.01, 0.03, 0.1]}),
}
TRAJECTORIES = {
    "Indoor drone": "euroc/MH_04_difficult.txt",
    "Racing drone": "uzh-fpv/indoor_45_13_snapdragon_with_gt.txt",
    "Racing drone, forward": "uzh-fpv/indoor_forward_5_snapdragon_with_gt.txt",
}
SENSORS = [(50, 0.1), (10, 0.02), (10, 0.3)]  # rate in Hz, noise in m


def plot_errors(scene, settings):
    """Mean distances in m: causal, and lagged. The last scans of a track have no lagged estimate."""
    causal, lagged = [], []
    for truth, ranges_m, azimuths in zip(scene.truth_m, scene.range_m, np.radians(scene.azimuth_deg), strict=True):
        target = TargetFilter(**settings, lag=LAG)
        for scan, t in enumerate(scene.t):
            causal.append(math.dist(target.update_plot(t, ranges_m[scan], azimuths[scan]).states[0, :2], truth[scan]))
            if scan >= LAG:
                lagged.append(math.dist(target.lagged()[1].states[0, :2], truth[scan - LAG]))
    return np.mean(causal), np.mean(lagged)


def tuned(kind, grid):
    scene = surveillance.simulate(TUNING_TARGETS, TUNING_SEED)
    models = [{"kind": kind, **dict(zip(grid, values, strict=True))} for values in itertools.product(*grid.values())]
    return min(({**PRESET, "models": [model]} for model in models), key=lambda settings: plot_errors(scene, settings))


def plot_bound(scene):
    """The linearised Bayesian Cramér-Rao bound on the mean distance, for a track's seven constants."""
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
    circle = np.exp(2j * np.pi * np.arange(32) / 32)

    def mean_distance(lag):
        used = jacobians[:, : len(t) - lag]
        variances = np.linalg.eigvalsh(used @ covariances[:, lag:] @ used.swapaxes(2, 3))
        return np.sqrt(np.pi / 2 * variances @ [circle.real**2, circle.imag**2]).mean()

    return mean_distance(0), mean_distance(LAG)


def plot_rows():
    scene = surveillance.simulate(TARGETS, SEED)
    raw_m = np.linalg.norm(scene.plots_m - scene.truth_m, axis=2).mean()
    rows = {"Raw plots": (raw_m, raw_m)}
    rows |= {f"{name}, tuned": plot_errors(scene, tuned(*grid)) for name, grid in GRIDS.items()}
    rows["Default settings, which know nothing of the radar"] = plot_errors(scene, {})
    rows["**`--preset surveillance`**"] = plot_errors(scene, PRESET)
    rows |= {"Target": (110, 82), "Bound": plot_bound(scene)}
    return [[name, f"{causal:.0f}", f"{lagged:.0f}"] for name, (causal, lagged) in rows.items()]


def position_error(t, measured, truth, **settings):
    target = TargetFilter(**settings)
    estimates = [target.update_position(*sample).states[0, :3] for sample in zip(t, measured, strict=True)]
    return np.linalg.norm(estimates - truth, axis=1).mean()


def position_rows():
    random = np.random.default_rng(SEED)
    levels = np.geomspace(0.1, 30, 11)
    models = [{"velocity_walk_mps": a} for a in levels] + [{"kind": "singer", "acceleration_mps2": a} for a in levels]
    for name, file in TRAJECTORIES.items():
        rows = np.loadtxt(RECORDINGS / "trajectories" / file, usecols=range(4))
        for rate_hz, noise_m in SENSORS:
            kept = rows[:: round(1 / rate_hz / np.median(np.diff(rows[:, 0])))]
            run = kept[:, 0], random.normal(kept[:, 1:], noise_m), kept[:, 1:]
            best_m = min(position_error(*run, models=[model], adapt=False, noise_m=noise_m) for model in models)
            errors_m = np.linalg.norm(run[1] - run[2], axis=1).mean(), best_m, position_error(*run)
            yield [name, rate_hz, noise_m, *(f"{1e3 * error_m:.0f}" for error_m in errors_m)]


def radar(x):
    range_m = math.hypot(x[0], x[1])
    return np.array([range_m, math.atan2(x[0], x[1]), (x[0] * x[2] + x[1] * x[3]) / range_m])


def radar_jacobian(x):
    range_m = math.hypot(x[0], x[1])
    east, north = x[0] / range_m, x[1] / range_m
    sideways = (x[2] * north - x[3] * east) / range_m
    return np.array(
        [
            [east, north, 0, 0],
            [north / range_m, -east / range_m, 0, 0],
            [sideways * north, -sideways * east, east, north],
        ]
    )


def speed_rows(steps=200):
    random = np.random.default_rng(SEED)
    plots, positions = random.normal([100, 0.3, 0], [1, 0.01, 0.1], (steps, 3)), random.normal(size=(steps, 2))
    ekf = ExtendedKalmanFilter(4, 3)
    ekf.x, ekf.F, ekf.R = np.array([30.0, 95, 0, 0]), np.eye(4) + np.eye(4, k=2), np.diag([1, 1e-4, 1e-2])
    members = [KalmanFilter(6, 2) for _ in range(3)]
    for member in members:
        member.F, member.H = np.eye(6) + np.eye(6, k=2), np.eye(2, 6)
    imm = IMMEstimator(members, np.ones(3) / 3, 0.85 * np.eye(3) + 0.05)
    models = [{"kind": kind, "velocity_walk_mps": 1} for kind in ("cv", "ca", "ct")]

    def filterpy(target, samples, *functions):
        for sample in samples:
            target.predict()
            target.update(sample, *functions)

    def plotting(method):
        clock, samples = itertools.count(), plots.tolist()
        step = getattr(TargetFilter(models=models[:1], adapt=False, range_noise_m=1, azimuth_noise_rad=0.01), method)
        return lambda: [step(next(clock), range_m, azimuth, doppler) for range_m, azimuth, doppler in samples]

    def positioning(method):
        clock, samples = itertools.count(), positions.tolist()
        step = getattr(TargetFilter(models=models, adapt=False, noise_m=1), method)
        return lambda: [step(next(clock), position) for position in samples]

    contests = {
        ("EKF: range, bearing, Doppler", "30x"): (
            lambda: filterpy(ekf, plots, radar_jacobian, radar),
            plotting("add_plot"),
            plotting("update_plot"),
        ),
        ("IMM of three models", "100x"): (
            lambda: filterpy(imm, positions),
            positioning("add_position"),
            positioning("update_position"),
        ),
    }
    for names, calls in contests.items():
        theirs, *ours = (seconds / steps for seconds in race(dict(enumerate(calls))).values())
        yield [*names, duration(theirs), *(f"{duration(each)} ({theirs / each:.0f}x)" for each in ours)]


def report():
    return f"""# Single-target filters

## The surveillance radar

The simulated scene of the TCN-ResGRU-MHA paper at ±100 km, whose own figure is 165.3 m. Mean distance in m from the
first scan, over {TARGETS:,} targets that nothing was tuned on. The single models are told the radar's noise, and are
tuned on a grid. The bound is the Bayesian Cramér-Rao bound, linearised along the true tracks.

{table(["Filter", "Causal", f"Lag of {LAG} scans"], plot_rows())}

## Unknown noise and agility

Real flights (EuRoC, Burri et al.; UZH-FPV, Delmerico et al.) that were not used in development, with simulated white
noise. Mean distance in mm. The baseline is told the noise, and is the best of 22 constant-velocity and Singer filters,
chosen in hindsight for each row. `TargetFilter()` is told nothing.

{table(["Flight", "Rate, Hz", "Noise, m", "Raw", "Best in hindsight", "`TargetFilter()`"], position_rows())}

## Speed

CPU time for a prediction and an update, called from Python, with the factor over FilterPy. FilterPy's matrices are
built once, outside the timing; ours are built in each step. `add_*` changes the filter, as FilterPy's calls do, and
`update_*` also returns five new arrays.

{table(["Step", "Target", "FilterPy", "`add_*`", "`update_*`"], speed_rows())}
"""
