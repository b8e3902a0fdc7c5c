"""Manoeuvring vehicles, and the coloured errors of the receivers that they carry."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from noctule.edge.core.geodesy import WorldFrame
from noctule.edge.sim.motion import random_motion
from noctule.firmware_bridge.frames import Fix, Floats

ORIGIN = (47.3977, 8.5456, 488.0)
TICK_S = 0.05
SPEEDS_MPS = (2.0, 30.0)
LEG_S = (5.0, 30.0)
ACCELERATIONS_MPS2 = (0.2, 2.0)
TURN_RATES_DEG_PER_S = (1.0, 10.0)
VARIED_KINDS = ("legs", "walker", "car", "piloted drone", "still", "legs", "car", "banking drone", "roaming drone")
STRETCH_S = 600.0  # the endless scene is made a stretch at a time


def coloured_noise(rng: np.random.Generator, count: int, axes: int = 2, exponent: float = 1.0) -> Floats:
    """(count, axes) noise of unit expected variance, with power as 1/f^exponent from one cycle a record upwards."""
    size = max(count, 2)
    gains = np.append(0.0, np.arange(1, size // 2 + 1) ** (-exponent / 2))
    gains /= np.linalg.norm(np.fft.irfft(gains, size))
    return np.fft.irfft(np.fft.rfft(rng.standard_normal((axes, size))) * gains, size).T[:count]


@dataclass(slots=True)
class Leg:
    duration_s: float
    acceleration_mps2: float
    turn_rad_per_s: float


def draw_legs(rng: np.random.Generator, duration_s: float, leg_s: tuple[float, float] = LEG_S) -> list[Leg]:
    """Legs that are straight, change speed or turn, each equally likely."""
    legs: list[Leg] = []
    while sum(leg.duration_s for leg in legs) < duration_s:
        kind, sign = rng.integers(3), rng.choice([-1, 1])
        acceleration_mps2 = sign * rng.uniform(*ACCELERATIONS_MPS2) * (kind == 1)
        turn_rad_per_s = sign * math.radians(rng.uniform(*TURN_RATES_DEG_PER_S)) * (kind == 2)
        legs.append(Leg(rng.uniform(*leg_s), acceleration_mps2, turn_rad_per_s))
    return legs


def follow_legs(legs: list[Leg], speed_mps: float, heading_rad: float, times_s: Floats) -> Floats:
    """(len(times_s), 2) positions from the origin. The speed stays between zero and the fastest start."""
    speeds, headings = [np.array([speed_mps])], [np.array([heading_rad])]
    for leg in legs:
        elapsed_s = TICK_S * np.arange(1, math.ceil(leg.duration_s / TICK_S) + 1)
        speeds.append(np.clip(speeds[-1][-1] + leg.acceleration_mps2 * elapsed_s, 0, SPEEDS_MPS[1]))
        headings.append(headings[-1][-1] + leg.turn_rad_per_s * elapsed_s)
    path = np.cumsum(np.concatenate(speeds) * np.exp(1j * np.concatenate(headings))) * TICK_S
    path = np.interp(times_s, TICK_S * np.arange(len(path)), path - path[0])
    return np.column_stack([path.real, path.imag])


def manoeuvring_track(
    rng: np.random.Generator, count: int, step_s: float = 1.0, leg_s: tuple[float, float] = LEG_S
) -> Floats:
    legs = draw_legs(rng, count * step_s, leg_s)
    return follow_legs(legs, rng.uniform(*SPEEDS_MPS), rng.uniform(0, 2 * np.pi), _times_s(count, step_s))


def pink_tracks(count: int = 4200, fixes: int = 100, noise_m: float = 2.0, seed: int = 0) -> tuple[Floats, Floats]:
    """The stacked LSTM paper's data at 1 Hz: the truth (count, fixes, 2), and two receivers' (count, 2, fixes, 2)."""
    rng = np.random.default_rng(seed)
    truth = np.array([manoeuvring_track(rng, fixes) for _ in range(count)])
    noise = coloured_noise(rng, fixes, count * 4).T.reshape(count, 2, 2, fixes).swapaxes(2, 3)
    return truth, truth[:, None] + noise_m * noise


def track_of(kind: str, rng: np.random.Generator, count: int, step_s: float = 1.0) -> Floats:
    """(count, 2) positions of something still, on legs at some scale, or moving as one of `motion.KINDS`."""
    if kind == "still":
        return np.zeros((count, 2))
    if kind == "legs":
        return manoeuvring_track(rng, count, step_s) * math.exp(rng.uniform(-1.5, 1.5))
    return random_motion(kind, count * step_s, rng).at(_times_s(count, step_s))[:, :2]


def varied_tracks(count: int, fixes: int = 100, seed: int = 0) -> tuple[Floats, Floats]:
    """The truth and the fixes, of all kinds of motion, with noise from white to a random walk, of 0.5 to 5 m."""
    rng = np.random.default_rng(seed)
    truth, noise = np.empty((count, fixes, 2)), np.empty((count, fixes, 2))
    for track in range(count):
        truth[track] = track_of(VARIED_KINDS[track % len(VARIED_KINDS)], rng, fixes)
        size_m, exponent = 0.5 * 10 ** rng.random(), np.clip(rng.uniform(-0.4, 2), 0, None)
        # Cut from a longer record, the noise has a bias too.
        noise[track] = size_m * coloured_noise(rng, fixes * rng.choice([1, 4]), 2, exponent)[:fixes]
    return truth, truth + noise


def drive(
    seconds: float | None = None, seed: int = 0, *, rate_hz: float = 1.0, noise_m: float = 2.0
) -> Iterator[tuple[float, Fix, tuple[float, float, float]]]:
    """A car on a winding circuit with 1/f noise: the time, the fix, and the true latitude, longitude and altitude."""
    rng, world = np.random.default_rng(seed), WorldFrame(ORIGIN)
    laps = np.array([1, -2, 3, 5])  # the circuit is a sum of circles, driven in about three minutes
    radii_m = np.array([200, 50, 20, 6]) * rng.uniform(0.7, 1.3, 4) * np.exp(2j * np.pi * rng.random(4))
    count = math.ceil(STRETCH_S * rate_hz)
    for first in itertools.count(0, count):
        times_s = np.arange(first, first + count) / rate_hz
        angles = (times_s + 6 * np.sin(times_s / 11)) / 30
        horizontal = (np.exp(1j * np.outer(angles, laps)) - 1) @ radii_m
        truth = np.column_stack([horizontal.real, horizontal.imag, 5 * np.sin(angles)])
        fixes = world.to_geodetic(truth + noise_m * coloured_noise(rng, count, 3) * [1, 1, 1.5]).tolist()
        for t, (lat, lon, alt), true in zip(times_s.tolist(), fixes, world.to_geodetic(truth).tolist(), strict=True):
            if seconds is not None and t >= seconds:
                return
            yield t, Fix(lat, lon, alt, quality=1, satellites=9, hdop=1.1, geoid_separation_m=47.0), tuple(true)


def _times_s(count: int, step_s: float) -> Floats:
    return np.linspace(0, count * step_s, count, endpoint=False, dtype=np.float64)
