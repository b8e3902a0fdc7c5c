"""Each track's recent positions, resampled as a model of the role "path" takes them, in training and on the node."""

import math

import numpy as np

from noctule.edge.core.tracks import TrackTable
from noctule.firmware_bridge.frames import Floats

GAP_STEPS, LEAST_GAP_S = 3, 1.0  # a history begins again after a silence longer than both
SAME_TIME_S = 1e-6
FIRST_CAPACITY = 64


class History:
    """The samples of one track since its last gap."""

    def __init__(self, t: float, kept_s: float) -> None:
        self.first_s, self.newest_s = t, -math.inf
        self.measured = False  # whether any sample was a measurement
        self._kept_s = kept_s
        self._samples = np.empty((4, FIRST_CAPACITY))  # time, east, north, up
        self._count = 0

    def add(self, t: float, position_m: list[float]) -> None:
        if self._count == self._samples.shape[1]:
            oldest = max(int(np.searchsorted(self._samples[0], self.newest_s - self._kept_s)) - 1, 0)
            kept = self._samples[:, oldest:]
            self._samples, self._count = np.hstack([kept, np.empty((4, kept.shape[1]))]), kept.shape[1]
        self._samples[:, self._count] = t, *position_m
        self._count += 1
        self.newest_s = t

    def at(self, times_s: Floats, dimensions: int) -> Floats:
        """(times, dimensions), on straight lines between the samples."""
        samples = self._samples[:, : self._count]
        return np.array([np.interp(times_s, samples[0], axis) for axis in samples[1 : 1 + dimensions]]).T


class Histories:
    """Follows a tracker's tables. A window is `past` positions, `step_s` apart, that end at a track's newest sample."""

    def __init__(self, past: int, step_s: float, ahead_s: float) -> None:
        """Samples are kept for long enough to judge a forecast that reaches `ahead_s`."""
        self.offsets_s = step_s * np.arange(1.0 - past, 1)
        self.max_gap_s = max(LEAST_GAP_S, GAP_STEPS * step_s)
        self._span_s = (past - 1) * step_s
        self._kept_s = max(self._span_s, ahead_s) + self.max_gap_s
        self._by_id: dict[int, History] = {}

    def update(self, t: float, table: TrackTable) -> tuple[list[History], list[int]]:
        """The history of each row, and the rows that have a new and whole window."""
        before, self._by_id, whole = self._by_id, {}, []
        columns = table.ids.tolist(), table.measured_m.tolist(), table.coasting_s.tolist()
        for row, (track_id, measured_m, coasting_s) in enumerate(zip(*columns, strict=True)):
            history = before.get(track_id) or History(t, self._kept_s)
            measured = math.isfinite(sum(measured_m))
            # A source that measures no positions, such as RSSI, gives its estimates instead.
            if t > history.newest_s + SAME_TIME_S and (measured or not history.measured or coasting_s == 0):
                if t - history.newest_s > self.max_gap_s + SAME_TIME_S:
                    history = History(t, self._kept_s)
                history.add(t, measured_m if measured else table.states[row, :3].tolist())
                history.measured |= measured
                if t - history.first_s >= self._span_s - SAME_TIME_S:
                    whole.append(row)
            self._by_id[track_id] = history
        return list(self._by_id.values()), whole
