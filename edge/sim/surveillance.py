"""The scene of the TCN-ResGRU-MHA paper: manoeuvring aircraft seen by a surveillance radar at the origin.

Its equations 46 to 60 and Table 6, with starts within ±100 km; the printed ±1,000 km cannot give its results.
"""

from dataclasses import dataclass

import numpy as np

from noctule.firmware_bridge.frames import Floats

GRAVITY_MPS2 = 9.81
HALF_WIDTH_M = 1e5
SPEED_MPS = (50.0, 500.0)
ACCELERATION_MPS2 = (-0.5 * GRAVITY_MPS2, 3 * GRAVITY_MPS2)
TURN_RATE_DPS = (-2.0, 2.0)
TURN_ACCELERATION_DPS2 = (-0.5, 0.5)
RANGE_SIGMA_M = 100.0
AZIMUTH_SIGMA_DEG = 0.2
SCAN_PERIOD_S = 2.0
SCANS = 100


@dataclass(frozen=True)
class SurveillanceScene:
    """Independent targets, each with one plot a scan."""

    t: Floats  # (scans,)
    truth_m: Floats  # (targets, scans, 2): east, north
    range_m: Floats  # (targets, scans)
    azimuth_deg: Floats  # (targets, scans), clockwise from north
    motion: Floats  # (targets, 5), at the start: speed, heading from east to north, acceleration, turn rate, its rate

    @property
    def plots_m(self) -> Floats:
        """The plots as east and north."""
        azimuth_rad = np.radians(self.azimuth_deg)
        directions = np.stack([np.sin(azimuth_rad), np.cos(azimuth_rad)], axis=-1)
        return np.asarray(self.range_m[..., None] * directions)


def simulate(
    targets: int,
    seed: int,
    scans: int = SCANS,
    period_s: float = SCAN_PERIOD_S,
    range_sigma_m: float = RANGE_SIGMA_M,
    azimuth_sigma_deg: float = AZIMUTH_SIGMA_DEG,
) -> SurveillanceScene:
    """Each target keeps its linear and angular acceleration, and flies straight between scans. Motion is in SI."""
    random = np.random.default_rng(seed)
    start_m = random.uniform(-HALF_WIDTH_M, HALF_WIDTH_M, (targets, 1, 2))
    bounds = [SPEED_MPS, (0, 2 * np.pi), ACCELERATION_MPS2, *np.radians([TURN_RATE_DPS, TURN_ACCELERATION_DPS2])]
    motion = np.stack([random.uniform(low, high, targets) for low, high in bounds], axis=1)
    speed, heading, acceleration, turn_rate, turn_acceleration = motion.T[..., None]

    t = period_s * np.arange(scans, dtype=float)
    leg_m = np.diff(speed * t + acceleration * t**2 / 2)
    leg_heading = (heading + turn_rate * t + turn_acceleration * t**2 / 2)[:, :-1]
    legs_m = leg_m[..., None] * np.stack([np.cos(leg_heading), np.sin(leg_heading)], axis=-1)
    truth_m = np.concatenate([start_m, legs_m], axis=1).cumsum(axis=1)

    east_m, north_m = np.moveaxis(truth_m, -1, 0)
    range_m = np.hypot(east_m, north_m) + random.normal(0, range_sigma_m, east_m.shape)
    azimuth_deg = np.degrees(np.arctan2(east_m, north_m)) + random.normal(0, azimuth_sigma_deg, east_m.shape)
    # Noise can carry a plot through the radar's own position.
    return SurveillanceScene(t, truth_m, np.abs(range_m), (azimuth_deg + 180 * (range_m < 0)) % 360, motion)
