"""Simulated searches for a beacon: flight patterns, and a radio with shadows that are fixed to the ground."""

from typing import NamedTuple

import numpy as np

READINGS = 120


def _along(corners):
    corners = np.array(corners, float)
    lengths = np.append(0, np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum())
    steps = np.linspace(0, lengths[-1], READINGS)
    return np.column_stack([np.interp(steps, lengths, axis) for axis in corners.T])


def _laps(count):
    angles = np.linspace(0, 2 * np.pi * count, READINGS)
    return np.column_stack([np.cos(angles), np.sin(angles)])


# East and north, in units of half the pattern's width.
PATTERNS = {
    "hover": np.zeros((READINGS, 2)),
    "line": _along([(-1, 0), (1, 0)]),
    "circle": _laps(1),
    "three laps": _laps(3),
    "L": _along([(-1, -1), (1, -1), (1, 1)]),
    "circle and cross": _along([*_laps(1), (-1, 0), (0, -1), (0, 1)]),
    "lawnmower": _along([(side * (-1) ** leg, leg / 2 - 1) for leg in range(5) for side in (-1, 1)]),
}


class Radio:
    """Levels by a path-loss law, with noise, and shadows whose correlation falls exponentially with distance."""

    def __init__(self, rng, beacon_m, exponent=2.2, scatter_db=4.0, shadow_db=0.0, shadow_m=30.0):
        self.beacon_m, self._rng = np.array(beacon_m, float), rng
        self._exponent, self._scatter_db, self._shadow_db = exponent, scatter_db, shadow_db
        self._waves = rng.normal(size=(100, 2)) / np.abs(rng.normal(size=(100, 1))) / shadow_m
        self._phases = rng.uniform(0, 2 * np.pi, 100)

    def dbm(self, position_m):
        shadow_db = self._shadow_db * np.sqrt(2 / 100) * np.cos(self._waves @ position_m[:2] + self._phases).sum()
        loss_db = 10 * self._exponent * np.log10(np.linalg.norm(position_m - self.beacon_m))
        return round(self._rng.normal(-40 - loss_db + shadow_db, self._scatter_db))


class Flight(NamedTuple):
    path_m: np.ndarray
    radio: Radio

    def readings(self):
        return [(float(t), tuple(place_m), self.radio.dbm(place_m)) for t, place_m in enumerate(self.path_m)]


def flight(pattern, seed):
    """A pattern of random size, heading and height. In half of them, heights count from the first reading's."""
    rng = np.random.default_rng(seed)
    half_width_m, height_m = 40 * 10 ** rng.uniform(0, 1), rng.uniform(10, 60)
    heading, bearing = rng.uniform(0, 2 * np.pi, 2)
    turn = np.array([[np.cos(heading), np.sin(heading)], [-np.sin(heading), np.cos(heading)]])
    up_m = height_m * (seed % 2)
    path_m = np.column_stack([half_width_m * PATTERNS[pattern] @ turn, np.full(READINGS, up_m)])
    away_m = half_width_m * rng.uniform(0.1, 1.6)
    beacon_m = (away_m * np.cos(bearing), away_m * np.sin(bearing), up_m - height_m)
    exponent, scatter_db, shadow_db = rng.uniform([2, 2, 0], [3.2, 6, 6])
    radio = Radio(rng, beacon_m, exponent, scatter_db, shadow_db, 10 * 10 ** rng.uniform(0, 1))
    return Flight(path_m + rng.normal(0, 0.5, path_m.shape), radio)


def state(search):
    """A search's horizontal position and covariance, from all its readings."""
    states, covariances = np.zeros((1, 6)), np.zeros((1, 6, 6))
    search.settle()
    search.report(states, covariances, 0)
    return states[0, :2], covariances[0, :2, :2]


def follow_advice(search, radio, readings=30):
    """Flies straight to the advised place, and on for half as far again."""
    advice = search.ambiguity
    bearing = np.radians(advice.bearing_deg)
    leg_m = 1.5 * advice.distance_m * np.array([np.sin(bearing), np.cos(bearing), 0])
    for place_m in np.linspace(advice.receiver_m, advice.receiver_m + leg_m, readings):
        search.add(tuple(place_m), radio.dbm(place_m))
