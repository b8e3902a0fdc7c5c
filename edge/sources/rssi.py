"""Signal strengths to tracks."""

import math

from noctule.edge.config import Settings
from noctule.edge.pose.placement import Placement
from noctule.edge.rssi.tracker import RssiTracker
from noctule.edge.sources.base import Source
from noctule.edge.tracks import TrackTable
from noctule.firmware_bridge.errors import NoctuleError
from noctule.firmware_bridge.frames import Floats, RssiReading

GATHER_S = 0.03  # the anchors' reports of one transmission arrive within this


class RssiSource(Source[RssiReading]):
    def __init__(self, settings: Settings, placement: Placement) -> None:
        super().__init__(settings, placement)
        self.tracker = RssiTracker(settings.rssi, settings.inference)
        self.names = self.tracker.names  # track id to tag
        self.due_s = math.inf  # once time has passed this, packets are waiting to be reported
        self._reported_s = -math.inf
        self._without_pose = 0

    def step(self, t: float, frame: RssiReading) -> TrackTable | None:
        position_m: Floats | tuple[float, float, float] | None = frame.anchor_position
        if frame.anchor_geodetic is not None:
            position_m = self.placement.to_local(*frame.anchor_geodetic)
        elif position_m is None and frame.anchor not in self.tracker.site.positions_m:
            position_m = self._own_position(t, frame.anchor)
            if position_m is None and self.placement.flying:
                self._without_pose += 1
                return None
        place = None if position_m is None else (float(position_m[0]), float(position_m[1]), float(position_m[2]))
        if self.tracker.add(t, frame.anchor, frame.tag, frame.dbm, place) and self.due_s == math.inf:
            self.due_s = max(t + GATHER_S, self._reported_s + self.settings.rssi.interval_s)
        return self.coast(t) if t > self.due_s and t >= self.tracker.latest_s else None

    def coast(self, t: float) -> TrackTable:
        self.due_s, self._reported_s = math.inf, t
        return self.tracker.tracks(t)

    @property
    def dropped_frames(self) -> int:
        return self.tracker.dropped + self._without_pose

    def _own_position(self, t: float, anchor: str) -> Floats | None:
        """On a vehicle, an anchor that the site does not list is the node's own gateway."""
        if self.placement.flying:
            pose = self.placement.pose_at(t)
            return pose.position_m if pose else None
        if not self.tracker.site.positions_m and not self.tracker.names:
            raise NoctuleError(
                f"RSSI needs the position of anchor {anchor!r}: give --config a site file from `noctule calibrate rssi "
                "--anchors ANCHORS.csv --out SITE.toml`, or add x, y or lat, lon to a moving receiver's readings; "
                'on a drone, set pose.source = "autopilot"'
            )
        return None
