"""What the pipeline asks of every kind of sensor."""

import math
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from noctule.edge.config import Settings
from noctule.edge.core.tracks import TrackTable
from noctule.edge.pose.placement import Placement
from noctule.firmware_bridge.frames import Floats

FrameT = TypeVar("FrameT")


class Source(ABC, Generic[FrameT]):
    """Turns one kind of frame into tracks in the world frame. It is built when the first such frame comes."""

    measures_from_vehicle = False  # so that its tracks share the errors of the vehicle's pose

    def __init__(self, settings: Settings, placement: Placement) -> None:
        self.settings = settings
        self.placement = placement
        self.names: dict[int, str] = {}  # by track id, for targets that say who they are
        self.due_s = math.inf  # once time has passed this, `report` is called

    @abstractmethod
    def step(self, t: float, frame: FrameT) -> TrackTable | None:
        """The tracks at `t`, or None if they are left to `report`. A frame may come a little late."""

    @abstractmethod
    def coast(self, t: float) -> TrackTable:
        """The tracks at `t`, between frames: they age and expire, but no estimate changes."""

    def report(self) -> tuple[float, TrackTable]:
        """For a source that gathers frames: the time and tracks that have fallen due. It sets the next `due_s`."""
        due_s, self.due_s = self.due_s, math.inf
        return due_s, self.coast(due_s)

    def ahead(self, step_s: float, steps: int) -> Floats | None:
        """The source's own forecast of east and north, (N, steps, 2), if it knows better than a straight line."""
        return None

    def smoothed(self) -> tuple[float, TrackTable] | None:
        """The tracks at an earlier time, in the light of all frames since."""
        return None

    def coverage(self) -> tuple[float, float]:
        """The field of view in degrees and the range in metres, for the ground station to draw."""
        return 0.0, 0.0

    def unheard_anchors(self, t: float) -> list[str]:
        return []

    @property
    def dropped_frames(self) -> int:
        """Frames that were too late, past a limit or without a known position."""
        return 0

    @property
    def refusals(self) -> int:
        """Points and tracks that were past their limits."""
        return 0

    @property
    def network_yielded(self) -> bool:
        """Whether a learned stage is switched on, but has handed over to the filter."""
        return False
