"""Tracks many targets through a radar's points or echoes."""

from typing import Any

from numpy.typing import ArrayLike

from noctule.edge.core.tracks import Track
from noctule.edge.estimation._table import split_table
from noctule.edge.measurements import SensorPose
from noctule.edge.tracking._tracker import TrackerKernel
from noctule.edge.tracking.settings import TrackerSettings, with_keywords


class Tracker(TrackerKernel):
    """Takes a `TrackerSettings`, any of its fields as keywords, or both."""

    def __init__(self, settings: TrackerSettings | None = None, /, **keywords: Any) -> None:
        super().__init__(with_keywords(settings or TrackerSettings(), keywords))

    def step(self, t: float, points: ArrayLike, pose: SensorPose | None = None) -> list[Track]:
        """The tracks after a frame of (N, 5) points: x, y, z, Doppler and SNR. The last two may be NaN."""
        return split_table(self.update(t, points, pose))
