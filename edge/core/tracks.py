"""Tracks and forecasts as whole arrays, so that every stage serves all targets in one call."""

from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from noctule.firmware_bridge.frames import Floats


class TrackTable(msgspec.Struct, eq=False, gc=False):
    """The confirmed tracks at one time, in the east, north, up world frame. The arrays are the caller's to keep."""

    ids: NDArray[np.int64]  # (N,), from 1, never reused
    states: Floats  # (N, 6): position in m, velocity in m/s
    covariances: Floats  # (N, 6, 6)
    measured_m: Floats  # (N, 3): the position measured at this time, NaN if there was none
    coasting_s: Floats  # (N,): time since the last measurement
    existence: Floats | None = None  # (N,): the probability that each target exists; None if they all do

    def rows(self, indices: NDArray[np.intp]) -> "TrackTable":
        columns: list[Any] = [column if column is None else column[indices] for column in msgspec.structs.astuple(self)]
        return TrackTable(*columns)


class Forecasts(msgspec.Struct, eq=False, gc=False):
    """Where the tracks of a table will be, row for row. Step k lies (k + 1) * step_s ahead."""

    step_s: Floats  # (N,)
    positions: Floats  # (N, steps, 3)
    covariances: Floats  # (N, steps, 3, 3)


def carry_forecasts(
    before: tuple[TrackTable, Forecasts] | None, table: TrackTable, steps: int, step_s: float = 0.0
) -> Forecasts:
    """Earlier forecasts, moved along with their tracks and widened as those have been. A new track goes straight on."""
    ahead_s = step_s * np.arange(1, steps + 1)[:, None]
    carried = Forecasts(
        np.full(len(table.ids), step_s),
        table.states[:, None, :3] + ahead_s * table.states[:, None, 3:],
        table.covariances[:, None, :3, :3] + ahead_s[..., None] ** 2 * table.covariances[:, None, 3:, 3:],
    )
    if before is not None:
        earlier, forecasts = before
        _, rows, old = np.intersect1d(table.ids, earlier.ids, assume_unique=True, return_indices=True)
        moved_m = table.states[rows, :3] - earlier.states[old, :3]
        grown_m2 = np.einsum("nii->ni", (table.covariances[rows] - earlier.covariances[old])[:, :3, :3]).clip(min=0)
        carried.step_s[rows] = forecasts.step_s[old]
        carried.positions[rows] = forecasts.positions[old] + moved_m[:, None]
        carried.covariances[rows] = forecasts.covariances[old] + grown_m2[:, None, None] * np.eye(3)
    return carried


class Track(NamedTuple):
    """A confirmed track, in the world frame."""

    id: int
    position: Floats  # (3,) in m
    velocity: Floats  # (3,) in m/s
    covariance: Floats  # (6, 6) of position and velocity
    coasting_s: float  # since it was last measured
    existence: float = 1.0  # the probability that its target exists
