"""Brings predictions onto the truth's clock and ground, and says where the two do not meet."""

import math
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from noctule.edge.core.predictions import Prediction
from noctule.edge.scoring.truth import SAME_TIME_S, Truth
from noctule.edge.scoring.truth_table import DAY_S, TruthTable
from noctule.edge.tables.frames import EARTH_RADIUS_M
from noctule.edge.tables.times import UNIX_2000_S
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats

FAR_MATCHES = 100  # matching distances, beyond which tracks and truth are not of one place


class Dated(Protocol):
    """A prediction, or any other moment on the data's clock."""

    @property
    def t(self) -> float: ...
    @property
    def unix_s(self) -> float | None: ...


class TruthClock:
    """Gives a prediction's time as the truth counts it. `offset_s` is what the truth's clock lacks."""

    def __init__(self, table: TruthTable, offset_s: float) -> None:
        self._table, self._offset_s = table, offset_s
        self._first_s = table.span_s[0] + offset_s
        self._dated = self._first_s > UNIX_2000_S and table.span_s[0] > UNIX_2000_S
        self._shift_s = 0.0
        self._midnight_s: float | None = None  # once the data has given its UTC
        self._data_s = math.inf, -math.inf

    def start_run(self, first: Sequence[Prediction]) -> None:
        """The first predictions of a run may come before its UTC is known."""
        # Without a date of their own, the data's times can only be those of the truth's day.
        self._shift_s = self._first_s // DAY_S * DAY_S if self._dated else 0.0
        for prediction in reversed(first):
            self._learn(prediction)

    def __call__(self, prediction: Dated) -> float:
        self._learn(prediction)
        t = prediction.t + self._shift_s
        self._data_s = min(self._data_s[0], t), max(self._data_s[1], t)
        return t - self._offset_s

    def require_overlap(self) -> None:
        table, (first_s, last_s) = self._table, self._data_s
        if first_s - SAME_TIME_S <= table.span_s[1] + self._offset_s and last_s + SAME_TIME_S >= self._first_s:
            return
        if self._midnight_s is None:
            first_s, last_s = first_s - self._shift_s, last_s - self._shift_s
        truth, data = _span(table.span_s, table.time_of_day), _span((first_s, last_s), self._midnight_s is not None)
        raise NoctuleError(
            f"{table.path} does not overlap the data in time: the truth runs {truth}, and the data {data}; "
            f"if they began together, give --offset={round(first_s - table.span_s[0], 3):.15g}"
        )

    def _learn(self, prediction: Dated) -> None:
        unix_s = prediction.t if prediction.t > UNIX_2000_S else prediction.unix_s  # older lines have no UTC
        if unix_s is not None and (self._dated or self._table.time_of_day):
            if self._midnight_s is None:
                self._midnight_s = 0.0 if self._dated else round((unix_s - self._first_s) / DAY_S) * DAY_S
            self._shift_s = unix_s - self._midnight_s - prediction.t


def on_the_ground(prediction: Prediction) -> Prediction:
    """For truth in latitude and longitude: far from the origin, height alone would move x and y."""
    states = prediction.tracks.states.copy()
    states[:, :3] = lowered(states[:, :3])
    paths = replace(prediction.forecasts, positions=lowered(prediction.forecasts.positions))
    return replace(prediction, tracks=replace(prediction.tracks, states=states), forecasts=paths)


def lowered(positions_m: Floats) -> Floats:
    """(..., 3), with the x and y of the points below them at the origin's altitude."""
    radii_m = np.linalg.norm(positions_m + np.array([0, 0, EARTH_RADIUS_M]), axis=-1, keepdims=True)
    return np.asarray(positions_m * (EARTH_RADIUS_M / radii_m))


class Extent:
    """The least and greatest of what it is shown."""

    def __init__(self, dimensions: int) -> None:
        self.low, self.high = np.full(dimensions, np.inf), np.full(dimensions, -np.inf)

    def __bool__(self) -> bool:
        return bool((self.low <= self.high).all())

    def add(self, values: Floats) -> "Extent":
        if len(values):
            self.low, self.high = np.fmin(self.low, np.fmin.reduce(values)), np.fmax(self.high, np.fmax.reduce(values))
        return self

    def __str__(self) -> str:
        return f"x {self.low[0]:.1f} to {self.high[0]:.1f} m, y {self.low[1]:.1f} to {self.high[1]:.1f} m"


def require_common_place(table: TruthTable, truth: Truth, tracks: Extent, match_m: float) -> None:
    targets = Extent(2).add(truth.positions_m[:, :2])
    if tracks and targets:
        apart_m = math.hypot(*np.maximum(targets.low - tracks.high, tracks.low - targets.high).clip(0))
        if apart_m > FAR_MATCHES * match_m:
            advice = "whether lat and lon are swapped" if table.geodetic else "that it is in metres, from one origin"
            where = f"the truth lies at {targets}, and the tracks at {tracks}"
            raise NoctuleError(f"{table.path} does not overlap the data in place: {where}; check {advice}")


def _span(span_s: tuple[float, float], time_of_day: bool) -> str:
    def shown(t: float) -> str:
        if not (t > UNIX_2000_S or time_of_day):
            return f"{round(t, 3):.12g} s"
        form = "%Y-%m-%d %H:%M:%S UTC" if t > UNIX_2000_S else "%H:%M:%S"
        return datetime.fromtimestamp(t, timezone.utc).strftime(form)

    return f"from {shown(span_s[0])} to {shown(span_s[1])}"
