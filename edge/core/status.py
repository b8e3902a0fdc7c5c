"""What a node says of itself, once a second."""

import math
from enum import Enum
from typing import Annotated

import msgspec

NAME_BYTES = 32
Count = Annotated[int, msgspec.Meta(ge=0)]


class Trouble(Enum):
    """A member's place in this list is its bit on the wire, so new ones go last."""

    NO_DATA = "no sensor data"
    NO_POSE = "no pose"
    OVERLOAD = "overloaded"
    LINK_DOWN = "a link is down"
    FORECASTER_YIELDED = "forecaster yielded to the filter"
    NETWORK_YIELDED = "network yielded to the filter"
    RECORDING_STOPPED = "recording stopped"
    SEVERAL_AUTOPILOTS = "several autopilots; set link.system_id"
    ANCHORS_UNHEARD = "anchors not heard"


class NodeStatus(msgspec.Struct, frozen=True):
    name: str
    run_id: Annotated[int, msgspec.Meta(ge=0, le=0xFFFF_FFFF)]  # drawn at each start, as track ids then begin again
    t: float
    placed: bool = False  # whether its positions are in a frame that other nodes share
    origin: tuple[float, float, float] | None = None
    position: tuple[float, float, float] = (0.0, 0.0, 0.0)
    troubles: tuple[Trouble, ...] = ()
    heading_deg: float = 0.0
    field_of_view_deg: float = 0.0  # zero without a radar
    range_m: float = 0.0
    frames: Count = 0
    bad_frames: Count = 0
    dropped_frames: Count = 0
    unheard_anchors: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        origin = self.origin or (0.0, 0.0, 0.0)
        numbers = (*origin, *self.position, self.heading_deg, self.field_of_view_deg, self.range_m)
        if not (math.isfinite(self.t) and all(abs(number) < 1e9 for number in numbers) and abs(origin[0]) <= 90):
            raise ValueError("a status with impossible numbers")

    @property
    def health(self) -> str:
        """The troubles in words; empty if there are none."""
        named = {Trouble.ANCHORS_UNHEARD: f": {' '.join(self.unheard_anchors)}" * bool(self.unheard_anchors)}
        return ", ".join(trouble.value + named.get(trouble, "") for trouble in self.troubles)
