"""Tracks and forecasts as whole arrays, so that every stage serves all targets in one call."""

from typing import NamedTuple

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


class Forecasts(msgspec.Struct, eq=False, gc=False):
    """Where the tracks of a table will be, row for row. Step k lies (k + 1) * step_s ahead."""

    step_s: Floats  # (N,)
    positions: Floats  # (N, steps, 3)
    covariances: Floats  # (N, steps, 3, 3)


class Track(NamedTuple):
    """A confirmed track, in the world frame."""

    id: int
    position: Floats  # (3,) in m
    velocity: Floats  # (3,) in m/s
    covariance: Floats  # (6, 6) of position and velocity
    coasting_s: float  # since it was last measured
