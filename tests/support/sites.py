"""Forecasts of people at fixed sites, real or simulated, scored against their own later positions."""

from functools import cached_property

import numpy as np

from noctule.edge.config import load_settings
from noctule.edge.core.tracks import TrackTable
from noctule.edge.forecasting.forecaster import Forecaster, TrackForecaster
from noctule.edge.forecasting.settings import ForecastSettings
from noctule.edge.pipeline import Pipeline
from noctule.edge.readers.inputs import read_inputs
from noctule.edge.scoring import is_inside

SITES = ("crossing-pedestrians", "eth", "forum-aug", "station", "students03")
HORIZON = {"steps": 4, "step_s": 0.8}
AHEAD_S = np.array([0.8, 3.2])  # the first and the last of those steps
SETTLING_S = 1.15
PROCESS_NOISES = 10.0 ** np.arange(-1, 6)


class RealSite:
    """The later half of a site's tracks is scored, as a share of the error of a Kalman filter tuned with hindsight."""

    def __init__(self, recordings, name):
        self.path = recordings / f"paths/{name}.csv.gz"
        self.rows = np.loadtxt(self.path, delimiter=",", skiprows=1)
        by_id = self.rows[np.argsort(self.rows[:, 1], kind="stable")]
        tracks = np.split(by_id, np.flatnonzero(np.diff(by_id[:, 1])) + 1)
        self.tracks = tracks[len(tracks) // 2 :]
        period_s = np.median(np.concatenate([np.diff(track[:, 0]) for track in self.tracks]))
        self.chosen = [_scorable(track[:, 0], period_s) for track in self.tracks]
        self.truth_m = self._gathered(_later)

    @cached_property
    def kalman_m(self):
        return np.linalg.norm(self._gathered(_kalman) - self.truth_m[:, None], axis=-1).mean(0).min(0)

    def alone(self):
        """Each track by a new `Forecaster`."""

        def forecast(track):
            forecaster = Forecaster(**HORIZON)
            paths = [forecaster.step(t, position) for t, _, *position in track.tolist()]
            return np.array([np.hstack([path.positions, path.covariances.reshape(-1, 4)])[::3] for path in paths])

        return self._score(self._gathered(forecast))

    def on_node(self, config=(), from_s=-np.inf, **forecast):
        """All tracks in turn, as `noctule track` has them."""
        settings, found = load_settings(config, flags={"forecast": HORIZON | forecast}), {}
        inputs = (each for each in read_inputs(self.path, settings) if each[0] >= from_s)
        for prediction in Pipeline(settings).run(inputs):
            for row, track_id in enumerate(prediction.tracks.ids.tolist()):
                found[float(prediction.names[track_id]), round(prediction.t, 3)] = prediction.forecasts, row

        def look_up(track):
            pairs = [found[name, round(t, 3)] for t, name in track[:, :2].tolist()]
            positions = np.array([each.positions[row, ::3, :2] for each, row in pairs])
            covariances = np.array([each.covariances[row, ::3, :2, :2] for each, row in pairs])
            return np.concatenate([positions, covariances.reshape(-1, 2, 4)], axis=2)

        return self._score(self._gathered(look_up))

    def _gathered(self, of_track):
        return np.concatenate(
            [of_track(track)[rows] for track, rows in zip(self.tracks, self.chosen, strict=True) if rows.any()]
        )

    def _score(self, found):
        """For each of AHEAD_S: the error's ratio, and the share of truths in the 95% region."""
        errors_m, regions = found[..., :2] - self.truth_m, found[..., 2:].reshape(-1, 2, 2, 2)
        inside = [is_inside(errors_m[:, k], regions[:, k]).mean() for k in range(2)]
        return np.linalg.norm(errors_m, axis=-1).mean(0) / self.kalman_m, np.array(inside)


def _scorable(t, period_s):
    after = np.searchsorted(t, t + AHEAD_S[-1] - 1e-6).clip(1, len(t) - 1)
    lasts = (t + AHEAD_S[-1] <= t[-1] + 1e-6) & (t[after] - t[after - 1] < 3 * period_s)
    return lasts & (t - t[0] > SETTLING_S) & (np.arange(len(t)) > 1)


def _later(track):
    return np.stack([np.interp(track[:, :1] + AHEAD_S, track[:, 0], axis) for axis in track[:, 2:].T], axis=-1)


def _kalman(track):
    """Constant-velocity forecasts (samples, process noises, leads, 2), for a measurement noise of 1."""
    count = len(PROCESS_NOISES)
    position, velocity = np.tile(track[0, 2:], (count, 1)), np.zeros((count, 2))
    xx, xv, vv, states = np.ones(count), np.zeros(count), np.full(count, 1e4), [(position, velocity)]
    for dt, measured in zip(np.diff(track[:, 0]), track[1:, 2:], strict=True):
        q = PROCESS_NOISES * dt
        xx, xv, vv = xx + dt * (2 * xv + dt * (vv + q / 3)), xv + dt * (vv + q / 2), vv + q
        innovation = (measured - position - dt * velocity) / (xx + 1)[:, None]
        position, velocity = position + dt * velocity + xx[:, None] * innovation, velocity + xv[:, None] * innovation
        xx, xv, vv = xx / (xx + 1), xv / (xx + 1), vv - xv * xv / (xx + 1)
        states.append((position, velocity))
    states = np.array(states)[:, :, :, None]
    return states[:, 0] + AHEAD_S[:, None] * states[:, 1]


def radar_errors_m(path):
    """Errors 1 s ahead of the node, of holding still and of a straight line, against the track's own future."""
    settings, tracks = load_settings(flags={"forecast": {"steps": 3, "step_s": 1.0}}), {}
    for prediction in Pipeline(settings).run(read_inputs(path, settings)):
        table = prediction.tracks
        for row in np.flatnonzero(np.isfinite(table.measured_m[:, 0])):
            state, ahead = table.states[row], prediction.forecasts.positions[row, 0]
            tracks.setdefault(table.ids[row], []).append(
                [prediction.t, *ahead[:2], *state[:2], *(state[:2] + state[3:5])]
            )
    errors_m = [np.empty((0, 3))]
    for track in map(np.array, tracks.values()):
        t = track[:, 0]
        later_m = np.column_stack([np.interp(t + 1, t, axis) for axis in track[:, 3:5].T])
        seen = np.abs(t[np.searchsorted(t, t + 1).clip(max=len(t) - 1)] - t - 1) < 0.2
        errors_m.append(np.linalg.norm(track[:, 1:].reshape(-1, 3, 2) - later_m[:, None], axis=2)[seen])
    return np.concatenate(errors_m)


def corner_walk(rng, side=1, offset_m=0.0, rate_hz=5):
    """Times and positions (N, 3) of someone who walks 8 m east to a corner, then 6 m north or south."""
    pace = rng.uniform(1.1, 1.5)
    t = np.arange(0, 14 / pace, 1 / rate_hz)
    along_m = np.minimum(pace * t, 8)
    path_m = np.column_stack([along_m + offset_m, side * (pace * t - along_m), 0 * t])
    return t, path_m + (rng.normal(0, 0.1, 3) + rng.normal(0, 0.02, path_m.shape)) * [1, 1, 0]


class Corner:
    """A forecaster that watches people take a corner, one after another."""

    def __init__(self, forecaster=None, seed=0, measured=True):
        self.forecaster = forecaster or TrackForecaster(ForecastSettings(**HORIZON))
        self.rng, self.measured, self.t, self.id = np.random.default_rng(seed), measured, 0.0, 0

    def walk(self, count, sides=(1,), **options):
        """The mean error at the horizon, and the mean variance across the path, of forecasts made before the corner."""
        errors_m, variances = [], []
        for _ in range(count):
            t, path_m = corner_walk(self.rng, self.rng.choice(sides), **options)
            states, self.id = np.hstack([path_m, np.diff(path_m, axis=0, prepend=path_m[:1]) / t[1]]), self.id + 1
            for row, state in enumerate(states[:, None]):
                measured = state[:, :3].copy() if self.measured else np.full((1, 3), np.nan)
                table = TrackTable(np.array([self.id]), state, 1e-4 * np.eye(6)[None], measured, np.zeros(1))
                found = self.forecaster.step(self.t + t[row], table)
                if 5.5 < path_m[row, 0] - path_m[0, 0] < 7:
                    errors_m.append(np.linalg.norm(found.positions[0, -1] - path_m[row + round(3.2 / t[1])]))
                    variances.append(found.covariances[0, -1, 1, 1])
            self.t += t[-1] + 1
        return np.mean(errors_m), np.mean(variances)


def write_corner_table(path, count, seed=0):
    rng, rows = np.random.default_rng(seed), []
    for number in range(count):
        t, path_m = corner_walk(rng)
        rows.append(np.column_stack([t + 6 * number, np.full(len(t), number), path_m[:, :2]]))
    rows = np.concatenate(rows).round(3)
    np.savetxt(path, rows[np.argsort(rows[:, 0], kind="stable")], "%g", ",", header="t,id,x,y", comments="")
    return str(path)
