"""People in a hall, seen by a radar; some carry tags that the hall's anchors hear."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from noctule.edge.sim.points import walkers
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
