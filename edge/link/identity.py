"""Whether a track still has its target, judged by where all tracks were heading a moment ago.

Only the velocities' covariances count. Those of the positions hold the errors of a vehicle's GPS and compass, which
all tracks share, and which say nothing of who is who.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from noctule.edge.core.tracks import TrackTable
from noctule.firmware_bridge.frames import Floats

LOOK_BACK_S = 1.5
# Faster targets are larger, and manoeuvre harder. Each pair is a sigma at rest, and what the speed adds to it.
BODY_M, BODY_S = 0.2, 0.06
PROCESS_NOISE_MPS, PROCESS_NOISE_SHARE = 0.6, 0.15  # in one second
FILTER_LAG_S = 0.3  # turns the error of a velocity into that of its position
SEEN_S = 0.15
ONE_SIDED_ODDS = 0.1  # that a track takes another's target while that other goes on undisturbed
MAX_LOG_ODDS = 50.0

_T, _ID, _VARIANCE, _COASTING = range(4)
_POSITION, _VELOCITY = slice(4, 6), slice(6, 8)


class Doubt(NamedTuple):
    exchange_odds: float  # that the track has taken the target of another, which may have ended since
    distance2: float  # squared Mahalanobis distance from its own past, with four degrees of freedom


class RecentTracks:
    def __init__(self) -> None:
        self._snapshots: deque[tuple[float, Floats]] = deque()

    def add(self, t: float, table: TrackTable) -> None:
        while len(self._snapshots) > 1 and self._snapshots[0][0] < t - LOOK_BACK_S:
            self._snapshots.popleft()
        variances = (table.covariances[:, 3, 3] + table.covariances[:, 4, 4]) / 2
        columns = np.full(len(variances), t), table.ids, variances, table.coasting_s, table.states[:, [0, 1, 3, 4]]
        self._snapshots.append((t, np.column_stack(columns)))

    def doubt(self, row: int) -> Doubt:
        """For a row of the latest table: the worst against any one earlier time."""
        now = self._snapshots[-1][1]
        track_id = now[row, _ID]
        known = [rows for _, rows in self._snapshots if track_id in rows[:, _ID]]
        past, snapshot = np.concatenate(known), np.repeat(np.arange(len(known)), [len(rows) for rows in known])
        own = past[:, _ID] == track_id
        distance2, taken = _fit(now[row], past)
        odds = _odds(taken, taken[own][snapshot])

        # If the other track is still seen, an exchange also needs it to have gone this one's way.
        seen = now[now[:, _COASTING] < SEEN_S]
        others, earlier = np.nonzero(seen[:, _ID, None] == past[:, _ID])
        given, kept = (_fit(seen[others], rows)[1] for rows in (past[own][snapshot[earlier]], past[earlier]))
        odds[earlier] *= np.minimum(_odds(given, kept) + ONE_SIDED_ODDS, 1)
        return Doubt(np.bincount(snapshot, np.nan_to_num(odds) * ~own).max(), np.nan_to_num(distance2[own]).max())


def _odds(log_likelihood: Floats, against: Floats) -> Floats:
    return np.exp(np.minimum(log_likelihood - against, MAX_LOG_ODDS))


def _fit(now: Floats, then: Floats) -> tuple[Floats, Floats]:
    """Squared distances and log-likelihoods of states, given earlier ones and a nearly constant velocity."""
    dt, speed_mps = now[..., _T] - then[:, _T], np.hypot(*then[:, _VELOCITY].T)
    noise = (PROCESS_NOISE_MPS + PROCESS_NOISE_SHARE * speed_mps) ** 2 * dt
    before, after = then[:, _VARIANCE], now[..., _VARIANCE]
    position_variance = (BODY_M + BODY_S * speed_mps) ** 2 + (before + noise / 3) * dt**2
    position_variance += before * (FILTER_LAG_S + then[:, _COASTING]) ** 2
    position_variance += after * (FILTER_LAG_S + now[..., _COASTING]) ** 2
    covariance, velocity_variance = (before + noise / 2) * dt, before + after + noise + 1e-6
    miss_m = now[..., _POSITION] - then[:, _POSITION] - dt[:, None] * then[:, _VELOCITY]
    miss_mps = now[..., _VELOCITY] - then[:, _VELOCITY]
    unexplained_m = miss_m - (covariance / velocity_variance)[:, None] * miss_mps
    unexplained_variance = position_variance - covariance**2 / velocity_variance
    distance2 = (unexplained_m**2).sum(axis=1) / unexplained_variance + (miss_mps**2).sum(axis=1) / velocity_variance
    return distance2, -distance2 / 2 - np.log(unexplained_variance * velocity_variance)
