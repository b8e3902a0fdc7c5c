"""What the picture hands to the history. Times are on the picture's clock, and the station's Unix time once stored."""

import math
from typing import NamedTuple

from noctule.edge.core.finds import Find, LoggedEvent
from noctule.edge.core.site_plan import SitePlan
from noctule.edge.core.status import NodeStatus
from noctule.edge.ground.nodes import Origin

POSE_STEP_M = 1.0
POSE_STEP_DEG = 10.0


class Batch(NamedTuple):
    at_s: float
    origin: Origin | None
    nodes: bytes
    lost_nodes: bytes
    points: bytes
    details: bytes


class Run(NamedTuple):
    run: int
    at_s: float
    name: str


class Plan(NamedTuple):
    run: int
    at_s: float
    plan: SitePlan


class Pose(NamedTuple):
    run: int
    at_s: float
    origin_lat: float | None
    origin_lon: float | None
    origin_alt: float | None
    east_m: float
    north_m: float
    up_m: float
    heading_deg: float
    tilt_deg: float
    field_of_view_deg: float
    range_m: float

    @classmethod
    def of(cls, status: NodeStatus, tilt_deg: float, now_s: float) -> "Pose":
        (lat, lon, alt), beam = status.origin or (None, None, None), (status.field_of_view_deg, status.range_m)
        return cls(status.run_id, now_s, lat, lon, alt, *status.position, status.heading_deg, tilt_deg, *beam)

    def differs_from(self, other: "Pose | None") -> bool:
        return (
            other is None
            or math.dist(self[5:8], other[5:8]) >= POSE_STEP_M
            or abs(math.remainder(self.heading_deg - other.heading_deg, 360)) >= POSE_STEP_DEG
        )


class Record(NamedTuple):
    record: Find | LoggedEvent
    at_s: float | None  # unknown until its node's status has come


class HeardFind(NamedTuple):
    find: Find
    first_s: float
    last_s: float
    node: str = ""
    acknowledged_s: float | None = None

    @property
    def run(self) -> int:
        return self.find.run

    @property
    def key(self) -> str:
        return f"find-{self.run:08x}-{self.find.id}"

    @property
    def label(self) -> str:
        return self.find.tag or str(self.find.id)

    @property
    def unix_s(self) -> tuple[float, float]:
        """When it was first and last seen: by the node's date if it knew one, and otherwise by the station's."""
        find, offset_s = self.find, self.find.utc_offset_s
        return (self.first_s, self.last_s) if offset_s is None else (find.first_t + offset_s, find.last_t + offset_s)


class HeardEvent(NamedTuple):
    logged: LoggedEvent
    at_s: float
    node: str = ""
    acknowledged_s: float | None = None

    @property
    def run(self) -> int:
        return self.logged.run

    @property
    def key(self) -> str:
        return f"event-{self.run:08x}-{self.logged.serial}"

    @property
    def unix_s(self) -> float:
        return self.at_s if self.logged.utc_offset_s is None else self.logged.t + self.logged.utc_offset_s


News = Batch | Run | Plan | Pose | Record
