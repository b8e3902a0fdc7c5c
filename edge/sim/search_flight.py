"""A drone that searches a field with a radar and a receiver, for people on foot and a beacon."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from noctule.edge.measurements import SensorPose
from noctule.edge.sim.radar import Radar, echoing, pose_errors, rotation_about
from noctule.firmware_bridge.frames import Floats, PointFrame, RssiReading

RATE_HZ = 10.0
HEIGHT_M, SPEED_MPS, TILT_DEG = 12.0, 7.0, 35.0
LEG_M, SPACING_M = 70.0, 30.0
LOOKS_AHEAD_M = HEIGHT_M / math.tan(math.radians(TILT_DEG))
MEETING_SHARES = (0.15, 0.45, 0.8)  # of the flight, at which it passes each walker
BEACON, BEACON_DBM, PATH_LOSS_EXPONENT, FADING_DB = "beacon", -35.0, 2.3, 2.5
LAP_RADIUS_M, BEACON_INTERVAL_S = 80.0, 0.5
GROUND_POINTS, BODY_POINTS, FALSE_ALARMS = 40.0, 7.0, 2.0  # means, in a frame


class Aloft(NamedTuple):
    """One moment. The aircraft's state is as its autopilot believes it."""

    t: float
    frame: PointFrame
    reading: RssiReading | None
    position_m: Floats
    velocity_mps: Floats
    heading_rad: float
    turn_rad_per_s: float


class SearchFlight:
    """Parallel legs, east and west in turn, each north of the last. The ground is level, at height zero."""

    def __init__(self, seed: int, seconds: float) -> None:
        self._seed, self._seconds = seed, seconds
        random = np.random.default_rng([seed, 0])
        self._walks = [self._walk(share * seconds, random) for share in MEETING_SHARES]
        flown_m = np.array([_lawnmower(t)[0] for t in np.linspace(0, seconds, 50)])
        self.beacon_m = np.append(random.normal(flown_m[:, :2].mean(0), 6), 0.0)

    def truth(self, t: float) -> dict[str, Floats]:
        people = {f"walker {number}": start_m + t * pace for number, (start_m, pace) in enumerate(self._walks, 1)}
        return people | {BEACON: self.beacon_m}

    def moments(self) -> Iterator[Aloft]:
        random, radar = np.random.default_rng([self._seed, 1]), Radar(max_range_m=40, range_noise_m=0.08)
        drifts = islice(pose_errors(random, 1 / RATE_HZ), round(self._seconds * RATE_HZ))
        for number, (errors, _) in enumerate(drifts):
            t = number / RATE_HZ
            position_m, heading_rad, turn_rad_per_s = _lawnmower(t)
            velocity_mps = SPEED_MPS * _ahead(heading_rad)
            axes = rotation_about(2, -heading_rad) @ rotation_about(0, -math.radians(TILT_DEG))
            pose = SensorPose(position_m, axes, velocity_mps)
            points = radar.measure(random, self._scatterers(t, position_m, random), pose)
            points = random.permutation(np.vstack([points, radar.false_alarms(random, FALSE_ALARMS, 10)]))
            reading = None if number % 2 else RssiReading("drone", BEACON, _level(position_m, self.beacon_m, random))
            believed = position_m + errors[:3], velocity_mps + errors[6:], heading_rad + errors[5], turn_rad_per_s
            yield Aloft(t, PointFrame(number, points), reading, *believed)

    def _scatterers(self, t: float, aircraft_m: Floats, random: np.random.Generator) -> Floats:
        ground_m = (aircraft_m + random.uniform(-40, 40, (random.poisson(4 * GROUND_POINTS), 3))) * [1, 1, 0]
        parts = [echoing(random, ground_m, np.zeros(3), 15)]
        for start_m, pace_mps in self._walks:
            body_m = random.normal(start_m + t * pace_mps, [0.14, 0.14, 0.35], (random.poisson(BODY_POINTS), 3))
            parts.append(echoing(random, body_m, pace_mps * random.normal(1, 0.25, (len(body_m), 1)), 20))
        return np.vstack(parts)

    @staticmethod
    def _walk(met_s: float, random: np.random.Generator) -> tuple[Floats, Floats]:
        """A start and a velocity that bring someone before the radar at that time."""
        position_m, heading_rad, _ = _lawnmower(met_s)
        met_m = position_m + LOOKS_AHEAD_M * _ahead(heading_rad) + random.normal(0, 2, 3)
        met_m[2] = 0.9
        pace_mps = random.uniform(1, 1.5) * _ahead(heading_rad + random.choice([0, math.pi]) + random.normal(0, 0.4))
        return met_m - met_s * pace_mps, pace_mps


def lap_and_crossing(seed: int) -> tuple[Floats, list[tuple[float, Floats, int]]]:
    """A beacon's place, and the times, places and levels of a receiver that circles it and then flies across."""
    random = np.random.default_rng([seed, 2])
    beacon_m = LAP_RADIUS_M * random.uniform(0.35, 0.55) * _ahead(random.uniform(0, math.tau))
    step_m = SPEED_MPS * BEACON_INTERVAL_S
    lap_m = [LAP_RADIUS_M * _ahead(heading) for heading in np.arange(0, math.tau, step_m / LAP_RADIUS_M)]
    crossing_m = np.linspace(lap_m[0], -lap_m[0], round(2 * LAP_RADIUS_M / step_m))
    path_m = np.vstack([lap_m, crossing_m]) + np.array([0, 0, HEIGHT_M])
    return beacon_m, [(n * BEACON_INTERVAL_S, at_m, _level(at_m, beacon_m, random)) for n, at_m in enumerate(path_m)]


def _level(receiver_m: Floats, beacon_m: Floats, random: np.random.Generator) -> int:
    mean_dbm = BEACON_DBM - 10 * PATH_LOSS_EXPONENT * math.log10(math.dist(receiver_m, beacon_m))
    return round(random.normal(mean_dbm, FADING_DB))


def _ahead(heading_rad: float) -> Floats:
    return np.array([math.sin(heading_rad), math.cos(heading_rad), 0])


def _lawnmower(t: float) -> tuple[Floats, float, float]:
    """The aircraft's position, heading and rate of turn."""
    radius_m = SPACING_M / 2
    leg, along_m = divmod(SPEED_MPS * t, LEG_M + math.pi * radius_m)
    turned_rad, eastward = max(along_m - LEG_M, 0) / radius_m, 1 - 2 * (leg % 2)
    east_m = eastward * (min(along_m, LEG_M) - LEG_M / 2 + radius_m * math.sin(turned_rad))
    north_m = leg * SPACING_M + radius_m * (1 - math.cos(turned_rad))
    turn_rad_per_s = -eastward * SPEED_MPS / radius_m * (turned_rad > 0)
    return np.array([east_m, north_m, HEIGHT_M]), eastward * (math.pi / 2 - turned_rad), turn_rad_per_s
