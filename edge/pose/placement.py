"""Places the node in the world: its frame's origin, and its sensor's pose at any recent time."""

import logging
import math
from typing import TYPE_CHECKING

from noctule.edge.measurements import SensorPose
from noctule.edge.pose import rotations
from noctule.edge.pose._biases import with_biases
from noctule.edge.pose._history import VehicleHistory
from noctule.edge.pose.samples import Attitude, PoseLost, PoseSample
from noctule.edge.pose.settings import MountSettings, PoseSettings
from noctule.edge.tracks import Forecasts, TrackTable
from noctule.firmware_bridge.frames import Floats

if TYPE_CHECKING:
    from noctule.edge.geodesy import WorldFrame

log = logging.getLogger(__name__)

KEPT_S = 4.0


class Placement:
    def __init__(self, pose: PoseSettings, mount: MountSettings, kept_s: float = KEPT_S) -> None:
        fixed = pose.position_m is not None or pose.heading_deg is not None
        self.follows_autopilot = pose.source == "autopilot" or (pose.source == "auto" and not fixed)
        self.flying = pose.source == "autopilot"
        self.placed = fixed or pose.origin is not None  # False while the sensor's axes stand in for the world's
        self.world: WorldFrame | None = None
        self._mount = mount
        yaw_rad, pitch_rad, roll_rad = map(math.radians, (mount.yaw_deg, mount.pitch_deg, mount.roll_deg))
        self.history = VehicleHistory(kept_s, rotations.from_angles(yaw_rad, pitch_rad, roll_rad), mount.offset_m)
        self._position_sigma_m = self._default_sigma_m = pose.position_sigma_m
        sigmas_deg = pose.tilt_sigma_deg, pose.tilt_sigma_deg, pose.heading_sigma_deg
        self._angle_variances = [math.radians(sigma_deg) ** 2 for sigma_deg in sigmas_deg]
        self._lost: str | None = None
        heading_rad = math.radians(pose.heading_deg or 0.0)
        lever_m = rotations.from_angles(heading_rad, 0.0, 0.0) @ mount.offset_m
        rotation = rotations.from_angles(heading_rad + yaw_rad, pitch_rad, roll_rad)
        self.latest = SensorPose(lever_m + (pose.position_m or 0.0), rotation)
        if pose.origin is not None:
            self.to_local(*pose.origin)

    def to_local(self, lat: float, lon: float, alt: float) -> Floats:
        """A place in the world frame. The first one asked for is the origin; an unknown altitude is NaN."""
        if self.world is None:
            from noctule.edge.geodesy import world_at  # a node without coordinates never loads it

            self.world = world_at((lat, lon, 0.0 if math.isnan(alt) else alt))
            self.placed = True
        return self.world.to_local(lat, lon, alt)

    def add(self, t: float, sample: PoseSample) -> None:
        self.flying = True
        if isinstance(sample, Attitude):
            self.history.add_attitude(t, sample.angles_rad, sample.rates_rad_per_s)
        elif isinstance(sample, PoseLost):
            if sample.reason != self._lost:
                log.info("no pose: %s", sample.reason)
            self._lost = sample.reason
            self.history.end(t)
        else:
            self._lost = None
            self._position_sigma_m = sample.sigma_m or self._default_sigma_m
            self.history.add_motion(t, self.to_local(*sample.geodetic), sample.velocity_mps)

    def pose_at(self, t: float) -> SensorPose | None:
        """The sensor's pose for a frame that arrived at `t`, or None if the vehicle's is unknown."""
        if not self.flying:
            return self.latest
        pose = self.history.sensor_pose(t - self._mount.delay_s)
        self.latest = pose or self.latest
        return pose

    def with_biases(self, table: TrackTable, forecasts: Forecasts) -> tuple[Floats, Floats]:
        """The covariances of both, with the errors of the vehicle's GPS and compass."""
        return with_biases(table, forecasts, self.latest.position_m, self._position_sigma_m**2, self._angle_variances)
