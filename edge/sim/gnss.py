"""Manoeuvring vehicles, and the coloured errors of the receivers that they carry."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from noctule.edge.geodesy import WorldFrame
from noctule.firmware_bridge.frames import Fix, Floats

ORIGIN = (47.3977, 8.5456, 488.0)
TICK_S = 0.05
SPEEDS_MPS = (2.0, 30.0)
LEG_S = (5.0, 30.0)
ACCELERATIONS_MPS2 = (0.2, 2.0)
TURN_RATES_DEG_PER_S = (1.0, 10.0)
STRETCH_S = 600.0  # the endless scene is made a stretch at a time


def coloured_noise(rng: np.random.Generator, count: int, axes: int = 2, exponent: float = 1.0) -> Floats:
    """(count, axes) noise of unit expected variance, with power as 1/f^exponent from one cycle a record upwards."""
    size = max(count, 2)
    gains = np.append(0.0, np.arange(1, size // 2 + 1) ** (-exponent / 2))
    gains /= np.linalg.norm(np.fft.irfft(gains, size))
    return np.fft.irfft(np.fft.rfft(rng.standard_normal((axes, size))) * gains, size).T[:count]


def manoeuvring_track(rng: np.random.Generator, count: int, step_s: float = 1.0) -> Floats:
    """(count, 2) positions along legs that are straight, change speed or turn, each equally likely."""
    ticks = math.ceil(count * step_s / TICK_S) + 1
    speeds, headings = [np.array([rng.uniform(*SPEEDS_MPS)])], [np.array([rng.uniform(0, 2 * np.pi)])]
    while sum(map(len, speeds)) < ticks:
        elapsed_s = TICK_S * np.arange(1, round(rng.uniform(*LEG_S) / TICK_S))
        kind, sign = rng.integers(3), rng.choice([-1, 1])
        acceleration = sign * rng.uniform(*ACCELERATIONS_MPS2) * (kind == 1)
        turn_rate = sign * math.radians(rng.uniform(*TURN_RATES_DEG_PER_S)) * (kind == 2)
        speeds.append(np.clip(speeds[-1][-1] + acceleration * elapsed_s, 0, SPEEDS_MPS[1]))
        headings.append(headings[-1][-1] + turn_rate * elapsed_s)
    path = np.cumsum(np.concatenate(speeds) * np.exp(1j * np.concatenate(headings))) * TICK_S
    path = np.interp(step_s * np.arange(count), TICK_S * np.arange(len(path)), path - path[0])
    return np.column_stack([path.real, path.imag])


def pink_tracks(count: int = 4200, fixes: int = 100, noise_m: float = 2.0, seed: int = 0) -> tuple[Floats, Floats]:
    """The stacked LSTM paper's data at 1 Hz: the truth (count, fixes, 2), and two receivers' (count, 2, fixes, 2)."""
    rng = np.random.default_rng(seed)
    truth = np.array([manoeuvring_track(rng, fixes) for _ in range(count)])
    noise = coloured_noise(rng, fixes, count * 4).T.reshape(count, 2, 2, fixes).swapaxes(2, 3)
    return truth, truth[:, None] + noise_m * noise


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
        level = (np.exp(1j * np.outer(angles, laps)) - 1) @ radii_m
        truth = np.column_stack([level.real, level.imag, 5 * np.sin(angles)])
        fixes = world.to_geodetic(truth + noise_m * coloured_noise(rng, count, 3) * [1, 1, 1.5]).tolist()
        for t, (lat, lon, alt), true in zip(times_s.tolist(), fixes, world.to_geodetic(truth).tolist(), strict=True):
            if seconds is not None and t >= seconds:
                return
            yield t, Fix(lat, lon, alt, quality=1, satellites=9, hdop=1.1, geoid_separation_m=47.0), tuple(true)
