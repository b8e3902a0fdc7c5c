"""Tracks many targets through a radar's points or echoes."""

from functools import partial
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from noctule.edge.measurements import SensorPose
from noctule.edge.tracking._tracker import TrackerKernel
from noctule.edge.tracking.settings import TrackerSettings, with_keywords
from noctule.firmware_bridge.frames import Floats


class Track(NamedTuple):
    """A confirmed track, in the world frame."""

    id: int
    position: Floats  # (3,) in m
    velocity: Floats  # (3,) in m/s
    covariance: Floats  # (6, 6) of position and velocity
    coasting_s: float  # since it was last measured


_make_track = partial(tuple.__new__, Track)  # `Track._make` without its call into Python


class Tracker(TrackerKernel):
    """Takes a `TrackerSettings`, any of its fields as keywords, or both."""

    def __init__(self, settings: TrackerSettings | None = None, /, **keywords: Any) -> None:
        super().__init__(with_keywords(settings or TrackerSettings(), keywords))

    def step(self, t: float, points: ArrayLike, pose: SensorPose | None = None) -> list[Track]:
        """The tracks after a frame of (N, 5) points: x, y, z, Doppler and SNR. The last two may be NaN."""
        table = self.update(t, points, pose)
        states = table.states
        columns = table.ids.tolist(), states[:, :3], states[:, 3:], table.covariances, table.coasting_s.tolist()
        return list(map(_make_track, zip(*columns, strict=True)))
