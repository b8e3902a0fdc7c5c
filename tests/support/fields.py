"""A drone's radar over a field, with faults in the pose that its autopilot reports. The geometry is SciPy's."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from noctule.edge.measurements import SensorPose

RATE_HZ = 10
POSE_SIGMAS = np.repeat([0.2, math.radians(0.3), 0.05], 3)  # of errors that last for 5 s


def steady(value):
    return lambda t, heading_rad=None: value


def with_faults(pose, heading_deg=0.0, pitch_deg=0.0, velocity_mps=(0, 0, 0)):
    """The pose as a compass that reads too high, a mount that is stated too high and a biased GPS would give it."""
    compass = Rotation.from_euler("z", -heading_deg, degrees=True).as_matrix()
    mount = Rotation.from_euler("x", pitch_deg, degrees=True).as_matrix()
    return replace(pose, rotation=compass @ pose.rotation @ mount, velocity_mps=pose.velocity_mps + velocity_mps)


class Field(NamedTuple):
    """The radar flies 20 m up and looks 30° down. It sees 80 m, ±60° across, and ±40° up and down.

    One that measures no elevation has the beam that a tracker then assumes, of ±15°.
    """

    speed_mps: Callable = steady(5.0)  # of time
    turn_radps: float = 0.03
    crab_deg: float = 0.0  # from the course to the heading, as in a side wind
    ground_points: Callable = steady(60)  # a frame, of time
    compass_deg: Callable = steady(0.0)  # of time and the true heading
    pitch_deg: float = 0.0
    velocity_error_mps: tuple = (0, 0, 0)
    max_doppler_mps: float | None = None
    measures_elevation: bool = True
    ship_points: Callable = steady(0)  # of one rigid thing that fills the view
    ship_mps: tuple = (0, 0, 0)

    @property
    def settings(self):
        return {"max_doppler_mps": self.max_doppler_mps}

    def frames(self, seconds, seed):
        """Time, points, the reported pose and the true one."""
        random, position_m = np.random.default_rng(seed), np.array([0, 0, 20.0])
        first_course_rad, errors, kept = random.uniform(0, 2 * math.pi), random.normal(0, POSE_SIGMAS), math.exp(-0.02)
        for t in np.arange(0, seconds, 1 / RATE_HZ).tolist():
            course_rad = first_course_rad + self.turn_radps * t
            heading_rad = course_rad + math.radians(self.crab_deg)
            angles = [-heading_rad, math.radians(3 * math.sin(0.9 * t)), math.radians(2 * math.sin(1.3 * t) - 30)]
            attitude = Rotation.from_euler("ZYX", angles)
            velocity_mps = self.speed_mps(t) * np.array([math.sin(course_rad), math.cos(course_rad), 0])
            true = SensorPose(position_m, attitude.as_matrix(), velocity_mps)
            noisy = SensorPose(
                position_m + errors[:3],
                (Rotation.from_rotvec(errors[3:6]) * attitude).as_matrix(),
                velocity_mps + errors[6:],
                np.diag(POSE_SIGMAS**2),
            )
            reported = with_faults(noisy, self.compass_deg(t, heading_rad), self.pitch_deg, self.velocity_error_mps)
            yield t, self._points(random, t, true), reported, true
            position_m = position_m + velocity_mps / RATE_HZ
            errors = kept * errors + math.sqrt(1 - kept**2) * random.normal(0, POSE_SIGMAS)

    def _points(self, random, t, pose):
        ground, ship, alarms = random.poisson([self.ground_points(t), self.ship_points(t), 5])
        local_m = np.column_stack([random.uniform(-80, 80, (900, 2)), np.full(900, -20)]) @ pose.rotation
        range_m = np.linalg.norm(local_m, axis=1)
        polar = np.array([range_m, np.arctan2(*local_m.T[:2]), np.arcsin(local_m[:, 2] / range_m)]).T
        view = 80, math.radians(60), math.radians(40 if self.measures_elevation else 15)
        seen = np.flatnonzero((abs(polar) < view).all(axis=1))[: ground + ship]
        relative_mps = np.outer(np.arange(len(seen)) >= ground, self.ship_mps) - pose.velocity_mps
        doppler = np.sum(relative_mps @ pose.rotation * local_m[seen], axis=1) / range_m[seen]
        real = random.normal(np.column_stack([polar[seen], doppler]), [0.15, 0.026, 0.044, 0.04])
        false = random.uniform([0.3, -1, -0.35, -20], [80, 1, 0.35, 20], (alarms, 4))
        range_m, azimuth, elevation, doppler = random.permutation(np.vstack([real, false])).T
        if self.max_doppler_mps:
            doppler = (doppler + self.max_doppler_mps) % (2 * self.max_doppler_mps) - self.max_doppler_mps
        x, z = np.sin(azimuth) * np.cos(elevation), np.sin(elevation) * self.measures_elevation
        directions = np.column_stack([x, np.sqrt(1 - x**2 - z**2), z])
        return np.column_stack([directions * range_m[:, None], np.round(doppler / 0.08) * 0.08, np.full(len(x), 15.0)])


def attitude_errors_deg(pose, true):
    """Of heading and of tilt."""
    east, north, up = Rotation.from_matrix(pose.rotation @ true.rotation.T).as_rotvec(degrees=True)
    return -up, math.hypot(east, north)


OFF = steady(10.0)
FIELDS = {
    "Compass right": Field(),
    "Compass 3° off": Field(compass_deg=steady(3.0)),
    "Compass 10° off": Field(compass_deg=OFF),
    "Compass 45° off": Field(compass_deg=steady(-45.0)),
    "10°, at 1.5 m/s": Field(compass_deg=OFF, speed_mps=steady(1.5)),
    "10°, at 15 m/s, Doppler wraps at 4 m/s": Field(compass_deg=OFF, speed_mps=steady(15.0), max_doppler_mps=4.0),
    "10°, no elevation": Field(compass_deg=OFF, measures_elevation=False),
    "10°, 8 ground points a frame": Field(compass_deg=OFF, ground_points=steady(8)),
    "10°, flying sideways": Field(compass_deg=OFF, crab_deg=90),
    "10°, after a hover of 10 s": Field(compass_deg=OFF, speed_mps=lambda t: min(max(2 * (t - 10), 0), 5)),
    "10°, over water after 10 s": Field(compass_deg=OFF, ground_points=lambda t: 60 * (t < 10)),
    "±15° with the heading, circling in 20 s": Field(
        compass_deg=lambda t, heading_rad: 15 * math.sin(heading_rad), turn_radps=0.31
    ),
    "Steps of 15° every 10 s": Field(compass_deg=lambda t, heading_rad: 15 * (t // 10 % 2)),
    "Drifts by 0.5° a second": Field(compass_deg=lambda t, heading_rad: t / 2),
    "Mount's pitch 8° off": Field(pitch_deg=8),
    "Velocity 0.8 m/s off, in a hover": Field(speed_mps=steady(0.0), velocity_error_mps=(0.6, -0.5, 0.2)),
    "Compass, mount and velocity off": Field(compass_deg=OFF, pitch_deg=-5, velocity_error_mps=(0.3, 0.2, 0)),
}
