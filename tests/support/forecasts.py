"""Tuned Kalman baselines and scoring for forecasts, shared with the benchmarks."""

from dataclasses import dataclass
from math import factorial

import numpy as np

from noctule.edge.forecasting.forecaster import Forecaster
from noctule.edge.scoring import is_inside

WARM_UP = 20  # samples that are not scored
NOISE_RATIOS = 10 ** np.arange(-14, 8, 0.25)  # process over measurement noise, for a step of one sample


def kalman_forecasts(measured, order, steps, continuous):
    """Forecasts (samples, ratios, D) of polynomial Kalman filters: order 2 is constant velocity, 3 acceleration."""
    F = np.array([[1 / factorial(j - i) if j >= i else 0 for j in range(order)] for i in range(order)])
    powers = np.arange(order)[::-1]
    if continuous:
        scale = np.array([1 / factorial(power) for power in powers])
        Q = np.outer(scale, scale) / (powers[:, None] + powers + 1)
    else:
        Q = np.outer(*[[0.5, 1, 1][:order]] * 2)
    Q = NOISE_RATIOS[:, None, None] * Q
    P = np.tile(np.diag([1.0, 1e8, 1e4][:order]), (len(Q), 1, 1))
    x = np.zeros((len(Q), order, measured.shape[1]))
    x[:, 0] = measured[0]
    ahead = np.linalg.matrix_power(F, steps)[0]
    forecasts = [ahead @ x]
    for z in measured[1:]:
        x, P = F @ x, F @ P @ F.T + Q
        gain = P[:, :, :1] / (P[:, :1, :1] + 1)
        x, P = x + gain * (z - x[:, :1]), P - gain * P[:, :1]
        P = (P + P.swapaxes(1, 2)) / 2
        forecasts.append(ahead @ x)
    return np.array(forecasts)


def tuned_kalman_error(measured, truth, steps=5, start=WARM_UP):
    """The least mean error of any constant-velocity or constant-acceleration filter, chosen with hindsight."""
    return min(
        np.linalg.norm(forecasts[start:-steps] - truth[start + steps :, None], axis=-1).mean(axis=0).min()
        for order in (2, 3)
        for continuous in (True, False)
        for forecasts in [kalman_forecasts(measured, order, steps, continuous)]
    )


@dataclass
class Score:
    error_m: float
    coverage: float


def run(times, measured, **settings):
    """Positions (samples, steps, D) and covariances of one `Forecaster`."""
    forecaster = Forecaster(**settings)
    paths = [forecaster.step(t, position) for t, position in zip(times, measured, strict=True)]
    return np.array([path.positions for path in paths]), np.array([path.covariances for path in paths])


def score(positions, covariances, truth, step=None, start=WARM_UP):
    """For regular samples. By default, of the last step."""
    step = step or positions.shape[1]
    errors = positions[start:-step, step - 1] - truth[start + step :]
    return Score(np.linalg.norm(errors, axis=1).mean(), is_inside(errors, covariances[start:-step, step - 1]).mean())


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def real_trajectories(recordings, rate_hz=10):
    """Recorded paths by name, interpolated linearly to a regular rate."""
    folder = recordings / "trajectories"
    tables = {
        f"{path.parent.name}/{path.stem}": np.loadtxt(path, skiprows=1, usecols=range(4))
        for source in ("eth-drone", "euroc", "tum-vi", "uzh-fpv")
        for path in sorted((folder / source).glob("*.txt"))
    }
    times, poses = (np.loadtxt(folder / f"kitti/KITTI_00_{name}.txt") for name in ("gt_times", "gt"))
    tables["kitti/KITTI_00"] = np.column_stack([times, poses[:, [3, 7, 11]]])
    return {
        name: np.column_stack([np.interp(grid, table[:, 0] - table[0, 0], axis) for axis in table[:, 1:].T])
        for name, table in tables.items()
        for grid in [np.arange(0, table[-1, 0] - table[0, 0], 1 / rate_hz)]
    }
