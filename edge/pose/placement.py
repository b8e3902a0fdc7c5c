"""Places the node in the world: its frame's origin, and its sensor's pose at any recent time."""

import logging
import math
from typing import TYPE_CHECKING

import numpy as np

from noctule.edge.measurements import SensorPose
from noctule.edge.pose import rotations
from noctule.edge.pose.history import KEPT_S, Motion, VehicleHistory
from noctule.edge.pose.samples import Attitude, PoseLost, PoseSample
from noctule.edge.pose.settings import MountSettings, PoseSettings
from noctule.firmware_bridge.frames import Floats

if TYPE_CHECKING:
    from noctule.edge.geodesy import WorldFrame

log = logging.getLogger(__name__)


class Placement:
    def __init__(self, pose: PoseSettings, mount: MountSettings, kept_s: float = KEPT_S) -> None:
        fixed = pose.position_m is not None or pose.heading_deg is not None
        self.follows_autopilot = pose.source == "autopilot" or (pose.source == "auto" and not fixed)
        self.flying = pose.source == "autopilot"
        self.placed = fixed or pose.origin is not None  # False while the sensor's axes stand in for the world's
        self.world: WorldFrame | None = None
        self.history = VehicleHistory(kept_s)
        self._mount = mount
        self._mounting = rotations.from_angles(*np.radians([mount.yaw_deg, mount.pitch_deg, mount.roll_deg]))
        self._lever_m = np.array(mount.offset_m)
        self._position_sigma_m = self._default_sigma_m = pose.position_sigma_m
        self._angle_variances = np.radians([pose.tilt_sigma_deg, pose.tilt_sigma_deg, pose.heading_sigma_deg]) ** 2
        self._lost: str | None = None
        facing = rotations.from_angles(math.radians(pose.heading_deg or 0.0), 0.0, 0.0)
        position_m = np.array(pose.position_m or (0.0, 0.0, 0.0)) + facing @ self._lever_m
        self.latest = SensorPose(position_m, facing @ self._mounting)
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
            self.history.attitudes.add(t, sample)
        elif isinstance(sample, PoseLost):
            if sample.reason != self._lost:
                log.info("no pose: %s", sample.reason)
            self._lost = sample.reason
            self.history.motions.end(t)
        else:
            self._lost = None
            self._position_sigma_m = sample.sigma_m or self._default_sigma_m
            self.history.motions.add(t, Motion(self.to_local(*sample.geodetic), sample.velocity_mps))

    def pose_at(self, t: float) -> SensorPose | None:
        """The sensor's pose for a frame that arrived at `t`, or None if the vehicle's is unknown."""
        if not self.flying:
            return self.latest
        vehicle = self.history.at(t - self._mount.delay_s)
        if vehicle is None:
            return None
        motion, attitude = vehicle.motion, vehicle.attitude
        swing_mps = _cross_matrix(attitude.rates_rad_per_s) @ self._lever_m
        sigmas = [vehicle.position_sigma_m, vehicle.attitude_sigma_rad, vehicle.velocity_sigma_mps]
        self.latest = SensorPose(
            motion.position_m + attitude.rotation @ self._lever_m,
            attitude.rotation @ self._mounting,
            motion.velocity_mps + attitude.rotation @ swing_mps,
            np.diag(np.square(sigmas).repeat(3)),
        )
        return self.latest

    def steady_error(self, positions_m: Floats) -> Floats:
        """The (N, 3, 3) covariance that the vehicle's GPS and compass biases give targets, however long seen."""
        arms = _cross_matrix(positions_m - self.latest.position_m)
        covariances: Floats = (arms * self._angle_variances) @ arms.transpose(0, 2, 1)
        covariances += self._position_sigma_m**2 * _IDENTITY
        return covariances


def _cross_matrix(vector: Floats) -> Floats:
    """For one vector or a stack: the matrix whose product with b is vector × b."""
    return np.reshape(vector @ _CROSS_BASIS, (*vector.shape, 3))


_IDENTITY = np.eye(3)
_CROSS_BASIS = np.array(
    [[0, 0, 0, 0, 0, -1, 0, 1, 0], [0, 0, 1, 0, 0, 0, -1, 0, 0], [0, -1, 0, 1, 0, 0, 0, 0, 0]], dtype=float
)
