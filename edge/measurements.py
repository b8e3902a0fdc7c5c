"""What the trackers take, besides a radar's points."""

from dataclasses import dataclass, field

import numpy as np

from noctule.firmware_bridge.frames import Floats


@dataclass(slots=True)
class Echoes:
    """The targets in one beat frame, strongest first. NaN marks what the sensor cannot measure."""

    values: Floats  # (N, 3): range in m, azimuth in rad (positive to the right), speed in m/s (positive away)
    variances: Floats  # (N, 3)
    snr_db: Floats  # (N,)


@dataclass(slots=True)
class SensorPose:
    """Where a sensor was when it measured, in the east, north, up world frame."""

    position_m: Floats = field(default_factory=lambda: np.zeros(3))
    rotation: Floats = field(default_factory=lambda: np.eye(3))  # sensor axes to world axes
    velocity_mps: Floats = field(default_factory=lambda: np.zeros(3))
    covariance: Floats = field(default_factory=lambda: np.zeros((9, 9)))  # position, small world rotation, velocity
