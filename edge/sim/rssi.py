"""People who carry radio tags through a hall, and the packets that its anchors hear."""

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from noctule.edge.rssi.settings import AnchorSettings, RssiSettings
from noctule.firmware_bridge.frames import Floats, RssiReading

TAG_HEIGHT_M, ANCHOR_HEIGHT_M = 1.2, 2.5
SHADOW_WAVES = 24
SHADOW_LENGTH = 0.15  # of the hall's width: how far a wall's shadow reaches
LOSS = 0.05  # the share of packets that an anchor misses
SENSITIVITY_DBM = -105
LONGEST_REST_S = 6.0


class Packet(NamedTuple):
    t: float
    reading: RssiReading
    truth: dict[str, Floats]  # the position of each tag when it last sent


class Hall:
    """A seeded site. Its anchors differ in power and slope, and each has a fixed pattern of shadows."""

    def __init__(
        self,
        seed: int = 0,
        *,
        anchors: int = 12,
        size_m: tuple[float, float] = (30.0, 20.0),
        scatter_db: float = 3.0,
        shadow_db: float = 2.0,
        exponents: tuple[float, float] = (2.0, 2.8),
    ) -> None:
        rng = np.random.default_rng([seed, 0])
        self.seed, self.size_m, self.scatter_db, self.shadow_db = seed, np.array(size_m), scatter_db, shadow_db
        self._positions_m = np.column_stack([_spread_out(rng, anchors, self.size_m), np.full(anchors, ANCHOR_HEIGHT_M)])
        self.anchors = {f"A{index + 1}": position for index, position in enumerate(self._positions_m)}
        self._power_dbm = rng.normal(-45, 2, anchors)
        self._exponent = rng.uniform(*exponents, anchors)
        self._waves = rng.normal(0, 1 / (SHADOW_LENGTH * size_m[0]), (anchors, SHADOW_WAVES, 2))
        self._phases = rng.uniform(0, math.tau, (anchors, SHADOW_WAVES))

    def settings(self) -> RssiSettings:
        """What a calibration without a radio map would find."""
        laws = zip(self.anchors.items(), self._power_dbm.tolist(), self._exponent.tolist(), strict=True)
        anchors = {
            name: AnchorSettings(
                position_m=tuple(position.tolist()), power_dbm=power, exponent=exponent, scatter_db=self.scatter_db
            )
            for (name, position), power, exponent in laws
        }
        width, depth = self.size_m.tolist()
        return RssiSettings(
            anchors=anchors, area_m=(0.0, 0.0, width, depth), height_m=TAG_HEIGHT_M, shadow_db=self.shadow_db
        )

    def packets(
        self,
        seconds: float | None = None,
        *,
        tags: int = 3,
        rate_hz: float = 2.0,
        speed_mps: float = 1.0,
        walk: int = 0,
    ) -> Iterator[Packet]:
        """Packets in time order, without end if `seconds` is None. Each `walk` takes other paths."""
        rng = np.random.default_rng([self.seed, 1, walk])
        walkers = {f"tag{index + 1}": _Walker(rng, self.size_m, speed_mps) for index in range(tags)}
        due = sorted((float(rng.uniform(0, 1 / rate_hz)), tag) for tag in walkers)
        truth: dict[str, Floats] = {}
        while seconds is None or due[0][0] < seconds:
            t, tag = due[0]
            heapq.heapreplace(due, (t + float(rng.uniform(0.9, 1.1)) / rate_hz, tag))
            truth = {**truth, tag: np.append(walkers[tag].position(t), TAG_HEIGHT_M)}
            for reading in self.hear(tag, truth[tag], rng):
                yield Packet(t, reading, truth)

    def hear(self, tag: str, position_m: Floats, rng: np.random.Generator) -> list[RssiReading]:
        """One transmission, in whole dBm, at the anchors that catch it."""
        distances_m = np.linalg.norm(self._positions_m - position_m, axis=1)
        shadows = np.cos(self._waves @ position_m[:2] + self._phases).sum(axis=1) * math.sqrt(2 / SHADOW_WAVES)
        mean_dbm = self._power_dbm - 10 * self._exponent * np.log10(distances_m) + self.shadow_db * shadows
        levels = np.round(rng.normal(mean_dbm, self.scatter_db))
        caught = (rng.random(len(levels)) > LOSS) & (levels >= SENSITIVITY_DBM)
        heard = zip(self.anchors, levels.tolist(), caught, strict=True)
        return [RssiReading(anchor, tag, dbm) for anchor, dbm, ok in heard if ok]


class _Walker:
    """Goes straight to a random place, rests, and goes on."""

    def __init__(self, rng: np.random.Generator, size_m: Floats, speed_mps: float) -> None:
        self._rng, self._size_m, self._speed_mps = rng, size_m, speed_mps
        self._goal_m = self._anywhere()
        self._set_off(0.0)

    def position(self, t: float) -> Floats:
        while t > self._left_s + self._way_s + self._rest_s:
            self._set_off(self._left_s + self._way_s + self._rest_s)
        return self._start_m + (self._goal_m - self._start_m) * min(1.0, (t - self._left_s) / self._way_s)

    def _set_off(self, t: float) -> None:
        self._left_s, self._start_m, self._goal_m = t, self._goal_m, self._anywhere()
        speed_mps = self._speed_mps * self._rng.uniform(0.7, 1.3)
        self._way_s = math.dist(self._start_m, self._goal_m) / speed_mps if speed_mps else math.inf
        self._rest_s = self._rng.uniform(0, LONGEST_REST_S)

    def _anywhere(self) -> Floats:
        return self._rng.uniform(0.05, 0.95, 2) * self._size_m


def _spread_out(rng: np.random.Generator, count: int, size_m: Floats) -> Floats:
    """Places as an installer would pick them: each the farthest of a few candidates from those before."""
    places = rng.random((1, 2)) * size_m
    while len(places) < count:
        candidates = rng.random((30, 2)) * size_m
        clearance = np.linalg.norm(candidates[:, None] - places, axis=2).min(axis=1)
        places = np.vstack([places, candidates[clearance.argmax()]])
    return places.round(2)
