"""Classical trackers for the real recordings, on each second's mean levels."""

import itertools

import numpy as np

from noctule.calibration.rssi.path_loss import loss_db

PARTICLES = 3000
PARTICLE_GRID = list(itertools.product((0.03, 0.045, 0.07), (4, 6, 9)))  # step in diagonals, and noise in dB
EKF_GRID = list(itertools.product((0.002, 0.01, 0.05), (3, 6)))  # acceleration density, and noise in dB


def _means(site, run):
    sums = np.zeros((2, len(run.times), len(site.anchors)))
    for t, anchor, dbm in run.packets:
        sums[:, np.searchsorted(run.times, t), site.map.anchors.index(anchor)] += dbm, 1
    return sums[0] / np.where(sums[1] > 0, sums[1], np.nan)


def _laws(site, ground_m):
    places_m = np.insert(ground_m, 2, site.settings.height_m or np.nan, axis=-1)
    levels = [fit.law.dbm(loss_db(fit.hearing.position_m, places_m, site.settings.near_m)) for fit in site.anchors]
    return np.stack(levels, axis=-1)


def _grid(site):
    north, east = np.indices(site.map.cells.shape[1:3])
    return (np.stack([east, north], axis=-1) + 0.5) * site.map.cell_m + site.map.corner_m


def _result(found_m, run):
    """Errors, and NaN for the 95% region, which these do not report."""
    return np.column_stack([np.linalg.norm(found_m - run.truth_m, axis=1), np.full(len(found_m), np.nan)])


def particles(site, run, step, noise_db):
    """A random walk with a Gaussian likelihood, on Noctule's radio map."""
    rng, (low_m, high_m) = np.random.default_rng(0), np.reshape(site.settings.area_m, (2, 2))
    levels = _laws(site, _grid(site)) + np.moveaxis(site.map.cells[..., 0], 0, 2)
    cloud_m, found_m = rng.uniform(low_m, high_m, (PARTICLES, 2)), []
    for dbm in _means(site, run):
        cloud_m = np.clip(rng.normal(cloud_m, step * np.hypot(*(high_m - low_m))), low_m, high_m)
        east, north = ((cloud_m - site.map.corner_m) // site.map.cell_m).astype(int).T
        costs = np.nansum((dbm - levels[north, east]) ** 2, axis=1) / (2 * noise_db**2)
        weights = np.cumsum(np.exp(costs.min() - costs))
        cloud_m = cloud_m[np.searchsorted(weights, (np.arange(PARTICLES) + rng.random()) * weights[-1] / PARTICLES)]
        found_m.append(cloud_m.mean(axis=0))
    return _result(found_m, run)


def ekf(site, run, density, noise_db):
    """Constant velocity on the path-loss laws, from the best cell for the first second."""
    means, grid_m = _means(site, run), _grid(site).reshape(-1, 2)
    x = np.append(grid_m[np.nansum((means[0] - _laws(site, grid_m)) ** 2, axis=1).argmin()], [0, 0])
    covariance, found_m = np.diag([9, 9, 0.25, 0.25]), []
    step, process = np.kron([[1, 1], [0, 1]], np.eye(2)), density * np.kron([[1 / 3, 1 / 2], [1 / 2, 1]], np.eye(2))
    for dbm in means:
        heard = np.isfinite(dbm)
        here, *nearby = _laws(site, x[:2] + 1e-3 * np.eye(3, 2, -1))[:, heard]
        slopes = np.pad((nearby - here).T / 1e-3, ((0, 0), (0, 2))) / noise_db
        covariance = np.linalg.inv(np.linalg.inv(covariance) + slopes.T @ slopes)
        x = x + covariance @ slopes.T @ (dbm[heard] - here) / noise_db
        x[:2] = np.clip(x[:2], site.settings.area_m[:2], site.settings.area_m[2:])
        found_m.append(x[:2])
        x, covariance = step @ x, step @ covariance @ step.T + process
    return _result(found_m, run)
