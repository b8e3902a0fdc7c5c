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
LONGEST_GAP_S = 0.5  # between reports, while there are tracks


class RssiSource(Source[RssiReading]):
    def __init__(self, settings: Settings, placement: Placement) -> None:
        super().__init__(settings, placement)
        self.tracker = RssiTracker(settings.rssi, settings.inference)
        self.names = self.tracker.names
        self._waiting = False  # whether packets have come since the last report
        self._reported_s = -math.inf
        self._in_dbm = all(anchor.power_dbm < 0 for anchor in self.tracker.site.anchors.values())
        ranges = [sensor.gateway.valid_dbm for sensor in (settings.sensor, *settings.more_sensors)]
        self._valid_dbm = min(low for low, _ in ranges), max(high for _, high in ranges)

    def step(self, t: float, frame: RssiReading) -> None:
        position_m: Floats | tuple[float, float, float] | None = frame.anchor_position
        if frame.anchor_geodetic is not None:
            position_m = self.placement.to_local(*frame.anchor_geodetic)
        elif position_m is None and frame.anchor not in self.tracker.site.positions_m:
            position_m = self._own_position(t, frame.anchor)
            if position_m is None and self.placement.flying:
                self.tracker.drop("packets that came while the vehicle's position was unknown")
                return
        elif position_m is None and self._impossible(frame.dbm):
            self.tracker.drop("levels outside sensor.gateway.valid_dbm, such as %g", frame.dbm)
            return
        place = None if position_m is None else (float(position_m[0]), float(position_m[1]), float(position_m[2]))
        if (
            self.tracker.add(t, frame.anchor, frame.tag, frame.dbm, place)
            and not self._waiting
            and t > self._reported_s
        ):
            earliest_s = self._reported_s + self.settings.rssi.interval_s
            self._waiting, self.due_s = True, min(max(t + GATHER_S, earliest_s), self.due_s)

    def report(self) -> tuple[float, TrackTable]:
        """At the time of the latest packet, or between sparse packets when the gap has grown long enough."""
        t = self.tracker.latest_s if self._waiting else self.due_s
        table = self.tracker.tracks(t)
        self._waiting, self._reported_s = False, t
        self.due_s = t + max(LONGEST_GAP_S, self.settings.rssi.interval_s) if len(table.ids) else math.inf
        return t, table

    def coast(self, t: float) -> TrackTable:
        return self.tracker.carried(t)

    @property
    def network_yielded(self) -> bool:
        return self.tracker.network_yielded

    @property
    def dropped_frames(self) -> int:
        return self.tracker.dropped

    def _impossible(self, dbm: float) -> bool:
        """Tables pass no gateway's check. A site that was calibrated in other units is not held to dBm."""
        return self._in_dbm and not self._valid_dbm[0] <= dbm <= self._valid_dbm[1]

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
