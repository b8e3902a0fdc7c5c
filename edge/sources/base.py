"""What the pipeline asks of every kind of sensor."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from noctule.edge.config import Settings
from noctule.edge.pose.placement import Placement
from noctule.edge.tracks import TrackTable

FrameT = TypeVar("FrameT")


class Source(ABC, Generic[FrameT]):
    """Turns one kind of frame into tracks in the world frame. It is built when the first such frame comes."""

    def __init__(self, settings: Settings, placement: Placement) -> None:
        self.settings = settings
        self.placement = placement

    @abstractmethod
    def step(self, t: float, frame: FrameT) -> TrackTable | None:
        """The tracks at `t`, or None if they are not to be reported yet. A frame may come a little late."""

    @abstractmethod
    def coast(self, t: float) -> TrackTable:
        """The tracks at `t`, when no frame has come for a while: they age and expire."""

    @property
    def dropped_frames(self) -> int:
        """Frames that were too late, past a limit or without a known position."""
        return 0

    @property
    def network_yielded(self) -> bool:
        """Whether a learned stage is switched on, but has handed over to the filter."""
        return False
