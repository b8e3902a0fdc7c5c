"""Radar point clouds with truth: people in a hall, and cars seen from a drone."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.edge.measurements import SensorPose
from noctule.edge.sim.radar import Radar, echoing, pose_errors, rotation_about
from noctule.firmware_bridge.frames import Floats, PointFrame

OCCLUSION_S = 2.0
BETWEEN_OCCLUSIONS_S = (4.0, 12.0)


class Moment(NamedTuple):
    t: float
    frame: PointFrame
    truth: dict[int, Floats]  # the centre of each target in the field of view, hidden or not, by id
    pose: SensorPose | None  # as the autopilot reports it, errors included; None for a sensor at the origin


def _times(seconds: float | None, rate_hz: float) -> Iterator[tuple[int, float]]:
    numbers = itertools.count() if seconds is None else range(round(seconds * rate_hz))
    return ((number, number / rate_hz) for number in numbers)


class _Cover:
    """Hides one target now and then."""

    def __init__(self, random: np.random.Generator, t: float) -> None:
        self._random = random
        self._next_s = t + random.uniform(*BETWEEN_OCCLUSIONS_S)

    def hides(self, t: float) -> bool:
        if t >= self._next_s + OCCLUSION_S:
            self._next_s = t + self._random.uniform(*BETWEEN_OCCLUSIONS_S)
        return t >= self._next_s


class Crowd:
    """People who head for one goal after another, step around each other, and sometimes stand still."""

    STEP_S = 0.05
    REACTION_S = 0.6
    ARRIVED_M = 0.6
    PERSONAL_SPACE_M = 1.0
    PAUSE_CHANCE = 0.25

    def __init__(self, random: np.random.Generator, count: int, low_m: Floats, high_m: Floats) -> None:
        self._random, self._low_m, self._high_m = random, low_m, high_m
        self.positions_m, self._goals_m = random.uniform(low_m, high_m, (2, count, 2))
        self._paces_mps = random.uniform(0.8, 1.6, (count, 1))
        self._waits_s = np.zeros((count, 1))
        self.velocities_mps = self._wishes_mps()

    @property
    def centres_m(self) -> Floats:
        return np.pad(self.positions_m, ((0, 0), (0, 1)))

    def scatterers(self, counts: NDArray[np.int64]) -> Floats:
        """So many on each person's body, whose centre is at height zero."""
        owners, random = np.repeat(np.arange(len(counts)), counts), self._random
        limbs_mps = np.pad(self.velocities_mps, ((0, 0), (0, 1)))[owners] * random.normal(1, 0.25, (len(owners), 1))
        limbs_mps += random.normal(0, 0.06, limbs_mps.shape)
        return echoing(random, random.normal(self.centres_m[owners], [0.14, 0.14, 0.35]), limbs_mps, 20)

    def walk(self, seconds: float) -> None:
        steps = math.ceil(seconds / self.STEP_S)
        for _ in range(steps):
            self._choose_goals()
            self._waits_s -= seconds / steps
            self.velocities_mps += (self._wishes_mps() - self.velocities_mps) * seconds / steps / self.REACTION_S
            self.positions_m += self.velocities_mps * seconds / steps

    def _choose_goals(self) -> None:
        for index in np.flatnonzero(np.linalg.norm(self._goals_m - self.positions_m, axis=1) < self.ARRIVED_M):
            self._goals_m[index] = self._random.uniform(self._low_m, self._high_m)
            self._waits_s[index] = self._random.uniform(1, 4) * (self._random.random() < self.PAUSE_CHANCE)

    def _wishes_mps(self) -> Floats:
        ahead_m = self._goals_m - self.positions_m
        onward = ahead_m / np.linalg.norm(ahead_m, axis=1, keepdims=True) * self._paces_mps * (self._waits_s <= 0)
        apart_m = self.positions_m[:, None] - self.positions_m
        gaps_m = np.linalg.norm(apart_m, axis=2, keepdims=True) + 1e-9
        aside: Floats = np.sum(apart_m / gaps_m * np.maximum(self.PERSONAL_SPACE_M - gaps_m, 0), axis=1)
        return np.asarray(onward + aside * 2 / self.REACTION_S)


def walkers(
    seconds: float | None = None,
    seed: int = 0,
    *,
    count: int = 6,
    rate_hz: float = 20.0,
    points_each: float = 6.0,
    false_alarms: float = 8.0,
    furniture: int = 6,
    ghosts: bool = True,
    occlusions: bool = False,
) -> Iterator[Moment]:
    """People who turn, stop and cross before a fixed radar, for ever if `seconds` is None.

    `points_each` and `false_alarms` are means a frame. Ghosts are weak mirror images in a side wall. Occlusions hide
    each person for 2 s at a time. The hall is 7 m square for up to six people, and grows with their number.
    """
    random = np.random.default_rng(seed)
    size = math.sqrt(max(count / 6, 1))
    low_m, high_m, wall_x_m = np.array([-3.5, 3.0]) * size, np.array([3.5, 10.0]) * size, 4.5 * size
    radar, pose = Radar(max_range_m=14 * size, range_noise_m=0.04), SensorPose()
    crowd = Crowd(random, count, low_m, high_m)
    covers = [_Cover(random, 0) for _ in range(count)]
    furniture_m = random.uniform([*low_m, -0.5], [*high_m, 0.5], (furniture, 3))
    for number, t in _times(seconds, rate_hz):
        shown = np.array([not (occlusions and cover.hides(t)) for cover in covers], dtype=bool)
        centres_m, bodies = crowd.centres_m, crowd.scatterers(random.poisson(points_each, count) * shown)
        mirrored = bodies[random.random(len(bodies)) < 0.2 * ghosts]
        mirrored = mirrored * [-1, 1, 1, -1, 1, 1, 1] + [2 * wall_x_m, 0, 0, 0, 0, 0, -8]
        still = echoing(random, furniture_m[random.random(furniture) < 0.8], np.zeros(3), 18)
        points = radar.measure(random, np.vstack([bodies, mirrored, still]), pose)
        points = random.permutation(np.vstack([points, radar.false_alarms(random, false_alarms, 3)]))
        yield Moment(t, PointFrame(number, points), dict(enumerate(centres_m, 1)), None)
        crowd.walk(1 / rate_hz)


class _Car:
    """Drives through the ground that the radar sees, with changes of speed and bends."""

    SIZE_M = np.array([4.4, 1.8, 1.2])
    SPEEDS_MPS = (5.0, 15.0)
    MAX_SIDEWAYS_MPS2 = 3.0

    def __init__(self, random: np.random.Generator, t: float, through_m: Floats, distance_m: float) -> None:
        self._random, self._change_s = random, t
        self._heading, self._speed_mps = random.uniform(0, 2 * math.pi), random.uniform(*self.SPEEDS_MPS)
        self._forward_mps2 = self._sideways_mps2 = 0.0
        self.centre_m = through_m - distance_m * self._axes()[0] + [0, 0, self.SIZE_M[2] / 2]
        self.cover = _Cover(random, t)

    def drive(self, t: float, dt: float) -> None:
        if t >= self._change_s:
            self._change_s = t + self._random.uniform(2, 5)
            self._forward_mps2 = self._random.uniform(-1.5, 1.5)
            self._sideways_mps2 = self._random.choice([-1, 0, 0, 1]) * self._random.uniform(1, self.MAX_SIDEWAYS_MPS2)
        self._speed_mps = float(np.clip(self._speed_mps + self._forward_mps2 * dt, *self.SPEEDS_MPS))
        self._heading += self._sideways_mps2 / self._speed_mps * dt
        self.centre_m = self.centre_m + self._axes()[0] * self._speed_mps * dt

    def scatterers(self, mean_count: float) -> Floats:
        offsets_m = self._random.uniform(-0.5, 0.5, (self._random.poisson(mean_count), 3)) * self.SIZE_M @ self._axes()
        spin_mps = np.cross([0, 0, self._sideways_mps2 / self._speed_mps], offsets_m)
        return echoing(self._random, self.centre_m + offsets_m, self._axes()[0] * self._speed_mps + spin_mps, 22)

    def _axes(self) -> Floats:
        return rotation_about(2, self._heading).T


def _drone(t: float) -> SensorPose:
    """Circles at 5 m/s, 20 m up, rocking a little, with its radar facing ahead and 30° down."""
    radius_m, speed_mps = 150.0, 5.0
    yaw = speed_mps * t / radius_m
    pitch, roll = math.radians(-30 + 2 * math.sin(1.3 * t)), math.radians(3 * math.sin(0.9 * t))
    return SensorPose(
        np.array([radius_m * (math.cos(yaw) - 1), radius_m * math.sin(yaw), 20.0]),
        rotation_about(2, yaw) @ rotation_about(1, roll) @ rotation_about(0, pitch),
        speed_mps * np.array([-math.sin(yaw), math.cos(yaw), 0]),
    )


def cars(
    seconds: float | None = None,
    seed: int = 0,
    *,
    count: int = 5,
    rate_hz: float = 10.0,
    points_each: float = 8.0,
    false_alarms: float = 5.0,
    ground_points: float = 60.0,
    occlusions: bool = False,
) -> Iterator[Moment]:
    """Cars that enter and leave the view of a flying radar, over ground that echoes too.

    A car echoes, and is in the truth, while its centre is in view. Counts and occlusions are as for walkers.
    """
    random = np.random.default_rng(seed)
    radar = Radar(max_range_m=80, range_noise_m=0.15)
    reach_m = 55.0  # cars start this far from the middle of the view, and are replaced beyond it
    ids = itertools.count(1)
    fleet: dict[int, _Car] = {}
    for (number, t), (errors, covariance) in zip(
        _times(seconds, rate_hz), pose_errors(random, 1 / rate_hz), strict=False
    ):
        pose = _drone(t)
        middle_m = (pose.position_m + 45 * pose.rotation[:, 1]) * [1, 1, 0]
        fleet = {key: car for key, car in fleet.items() if math.dist(car.centre_m, middle_m) < 1.2 * reach_m}
        while len(fleet) < count:
            through_m = middle_m + random.uniform(-15, 15, 3) * [1, 1, 0]
            fleet[next(ids)] = _Car(random, t, through_m, reach_m if number else random.uniform(0, reach_m))
        ground_m = middle_m + random.uniform(-50, 50, (random.poisson(2 * ground_points), 3)) * [1, 1, 0]
        in_view = {k: car for k, car in fleet.items() if radar.sees((car.centre_m - pose.position_m) @ pose.rotation)}
        echoes = [car.scatterers(points_each) for car in in_view.values() if not (occlusions and car.cover.hides(t))]
        points = radar.measure(random, np.vstack([*echoes, echoing(random, ground_m, np.zeros(3), 15)]), pose)
        points = random.permutation(np.vstack([points, radar.false_alarms(random, false_alarms, 20)]))
        tilt = rotation_about(0, errors[3]) @ rotation_about(1, errors[4]) @ rotation_about(2, errors[5])
        reported = SensorPose(
            pose.position_m + errors[:3], tilt @ pose.rotation, pose.velocity_mps + errors[6:], covariance
        )
        yield Moment(t, PointFrame(number, points), {k: car.centre_m for k, car in in_view.items()}, reported)
        for car in fleet.values():
            car.drive(t, 1 / rate_hz)


def plain(seconds: float = 10, seed: int = 0) -> Iterator[Moment]:
    """Rigid targets on straight lines before an ideal radar, each seed at another range, speed, rate and density.

    Some move like each other's mirror images. A much fainter copy of one is a ghost, and not in the truth.
    """
    random = np.random.default_rng(seed)
    rate_hz, each, size, spread_m = np.exp(random.uniform(np.log([1, 0.7, 0.8, 0.03]), np.log([100, 60, 15, 0.2])))
    size = size if random.random() < 0.4 else 1.0
    states = random.uniform([-3, 2, 0, -1, -1, 0], [3, 8, 0, 1, 1, 0], (random.integers(1, 4), 6)) * size
    states[:, 2] = random.uniform(-3, 3) * (random.random() < 0.3)
    mirrored = states[0] * [-1, 1, 1, -1, 1, 1] + [random.choice([0, random.uniform(3, 8)]) * size, 0, 0, 0, 0, 0]
    if random.random() < 0.5:
        states = np.vstack([states, mirrored if random.random() < 0.7 else 2 * states[0]])
    snr_db, counts = random.uniform(13, 22, len(states)), each * random.uniform(0.55, 1, len(states))
    real = len(states)
    if random.random() < 0.4:
        states = np.vstack(
            [states, random.choice([2 * states[0], states[0] * [-1, 1, 1, -1, 1, 1] + [9 * size, *[0] * 5]])]
        )
        snr_db, counts = np.append(snr_db, random.uniform(-5, 4)), np.append(counts, each * random.uniform(0.3, 1))
    height_m, alike = random.choice([0, 0.3]), random.random() < 0.5
    for number, t in _times(min(seconds, 400 / rate_hz), rate_hz):
        centres_m = states[:, :3] + t * states[:, 3:]
        owners = np.repeat(np.arange(len(states)), np.ceil(counts).astype(int) if alike else random.poisson(counts))
        positions_m = random.normal(centres_m[owners], [spread_m, spread_m, height_m])
        doppler = np.sum(positions_m * states[owners, 3:], axis=1) / np.linalg.norm(positions_m, axis=1)
        points = np.column_stack([positions_m, random.normal(doppler, 0.03), snr_db[owners]])
        yield Moment(t, PointFrame(number, points), dict(enumerate(centres_m[:real], 1)), None)
