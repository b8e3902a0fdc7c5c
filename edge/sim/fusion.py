"""People before one radar or two; some carry tags that the anchors around them hear."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from noctule.edge.measurements import SensorPose
from noctule.edge.sim.points import Crowd, walkers
from noctule.edge.sim.radar import Radar, rotation_about
from noctule.edge.sim.rssi import TAG_HEIGHT_M, Hall
from noctule.firmware_bridge.frames import Floats, PointFrame, RssiReading

# As surveyed in a real hall of twelve BLE receivers.
HALL_M, SCATTER_DB, SHADOW_DB, EXPONENTS, PACKET_INTERVAL_S = (21.0, 18.0), 3.7, 3.4, (1.4, 2.0), 0.5
RADAR_M = (HALL_M[0] / 2, 2.5, TAG_HEIGHT_M)  # so that the people walk in the hall's middle


class TaggedMoment(NamedTuple):
    t: float
    frame: PointFrame
    readings: list[RssiReading]  # that come before the radar's next frame
    truth: dict[str, Floats]  # by the tag's name, or as "walker4" for one who has none


class TaggedHall:
    def __init__(self, seed: int = 0, *, count: int = 5, tagged: int = 3) -> None:
        self._seed, self._count, self._tagged = seed, count, tagged
        self.hall = Hall(seed, size_m=HALL_M, scatter_db=SCATTER_DB, shadow_db=SHADOW_DB, exponents=EXPONENTS)

    def settings(self) -> dict[str, Any]:
        """The radar is the first sensor, and the gateway the second."""
        return {"sensor": {"mount": {"offset_m": RADAR_M}}, "more_sensors": [{}], "rssi": self.hall.settings()}

    def moments(self, seconds: float | None = None) -> Iterator[TaggedMoment]:
        random = np.random.default_rng([self._seed, 2])
        due_s = {f"tag{number + 1}": random.uniform(0, PACKET_INTERVAL_S) for number in range(self._tagged)}
        for t, frame, places_m, _ in walkers(seconds, self._seed, count=self._count):
            truth = {f"tag{key}" if key <= self._tagged else f"walker{key}": m + RADAR_M for key, m in places_m.items()}
            sending = [tag for tag, due in due_s.items() if due <= t]
            due_s |= {tag: due_s[tag] + PACKET_INTERVAL_S * random.uniform(0.9, 1.1) for tag in sending}
            readings = [reading for tag in sending for reading in self.hall.hear(tag, truth[tag], random)]
            yield TaggedMoment(t, frame, readings, truth)


class RoomMoment(NamedTuple):
    t: float
    frames: list[PointFrame]  # one for each radar
    readings: list[RssiReading]
    truth: dict[str, Floats]


class TwoRadarRoom:
    """Radars on opposite walls, neither of which sees all the floor. East and north count from a corner."""

    SIZE_M, WALL_GAP_M, RATE_HZ = (8.0, 10.0), 1.0, 10.0
    RADARS = (((4.0, 0.0, 1.5), 0.0), ((5.5, 10.0, 1.5), -165.0))  # place, and yaw in degrees to the right
    BODY_POINTS, FALSE_ALARMS = 10.0, 3.0  # means, in a frame

    def __init__(self, seed: int = 0) -> None:
        self._seed = seed
        self.hall = Hall(seed, anchors=6, size_m=self.SIZE_M)

    def moments(self, seconds: float, people: list[str], tags: tuple[str, ...] = ()) -> Iterator[RoomMoment]:
        """Those of the `people` who are named in `tags` carry one."""
        random, radar = np.random.default_rng([self._seed, 3, len(people)]), Radar(max_range_m=8, range_noise_m=0.04)
        crowd = Crowd(random, len(people), np.full(2, self.WALL_GAP_M), np.subtract(self.SIZE_M, self.WALL_GAP_M))
        lift_m = np.array([0, 0, TAG_HEIGHT_M])
        poses = [SensorPose(at_m - lift_m, rotation_about(2, -math.radians(yaw))) for at_m, yaw in self.RADARS]
        for number in range(round(seconds * self.RATE_HZ)):
            truth, frames = dict(zip(people, crowd.centres_m + lift_m, strict=True)), []
            for pose in poses:
                points = radar.measure(random, crowd.scatterers(random.poisson(self.BODY_POINTS, len(people))), pose)
                frames.append(PointFrame(number, np.vstack([points, radar.false_alarms(random, self.FALSE_ALARMS, 3)])))
            sending = () if number % round(PACKET_INTERVAL_S * self.RATE_HZ) else tags
            readings = [reading for tag in sending for reading in self.hall.hear(tag, truth[tag], random)]
            yield RoomMoment(number / self.RATE_HZ, frames, readings, truth)
            crowd.walk(1 / self.RATE_HZ)
