"""People who enter, walk, stop, exercise and leave, and the scatterers of their bodies, for a whole scene at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from noctule.firmware_bridge.frames import Floats

Indices = NDArray[np.int64]
TURN_S = 0.35  # corners and stops are smoothed over so long


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def drift(random: Generator, along: Floats, scale: float) -> Floats:
    """Noise of about unit size that changes over `scale` of a rising quantity, such as time."""
    knots = np.arange(along[0], along[-1] + 2 * scale, scale)
    return np.interp(along, knots, random.normal(0, 1.2, len(knots)))


@dataclass
class Person:
    """The arrays have a row for each frame."""

    centres_m: Floats
    velocities_mps: Floats
    present: NDArray[np.bool_]
    limbs_mps: Floats  # the spread of velocity within the body
    spreads_m: Floats  # of the scatterers within a frame
    glints_m: Floats  # where on the body they gather

    def scatterers(self, random: Generator, counts: Indices) -> tuple[Indices, Floats, Floats]:
        """Their frames, positions and velocities. Most lie on the trunk; the fast ones are limbs."""
        frames = np.repeat(np.arange(len(counts)), counts * self.present)
        swing = np.where(random.random((len(frames), 1)) < 0.3, 1.6, 0.45)
        offsets_m = random.normal(self.glints_m[frames], self.spreads_m[frames] * (0.7 + 0.4 * swing))
        limbs_mps = random.normal(0, 1, offsets_m.shape) * swing * self.limbs_mps[frames, None]
        return frames, self.centres_m[frames] + offsets_m, self.velocities_mps[frames] + limbs_mps


def route(random: Generator, times: Floats, place: Callable[[], Floats], door: Floats, pace_mps: float) -> Floats:
    """Waypoints as rows of t, x and y. The person is there from the first to the last."""
    start_s, here = (-5.0, place()) if random.random() < 0.5 else (random.uniform(0, 0.6) * times[-1], door)
    end_s = times[-1] * (2 if random.random() < 0.6 else random.uniform(0.5, 1))
    pause_chance, longest_pause_s = random.choice([0, 0.2, 0.7]), random.choice([3, 10, 40])
    ends = [place(), place()] if random.random() < 0.4 else None  # to and fro
    rows = [[start_s, *here]]
    while True:
        leaves = rows[-1][0] > end_s
        goal = door if leaves else ends[len(rows) // 2 % 2] + random.normal(0, 0.1, 2) if ends else place()
        arrival_s = rows[-1][0] + 0.1 + np.linalg.norm(goal - here) / (pace_mps * random.uniform(0.85, 1.15))
        pause_s = random.uniform(0.5, longest_pause_s) if random.random() < pause_chance and not leaves else 0.01
        rows += [[arrival_s, *goal], [arrival_s + pause_s, *goal]]
        here = goal
        if leaves:
            return np.array(rows)


def follow(random: Generator, times: Floats, waypoints: Floats, height_m: float, gait: float) -> Person:
    """`gait` is the limbs' speed over the body's. Whoever stops sits still, fidgets or exercises."""
    lags = np.linspace(-2, 2, 17)
    weights = np.exp(-(lags**2) / 2) / np.exp(-(lags**2) / 2).sum()
    path_m = [np.interp(times[:, None] + TURN_S * lags, waypoints[:, 0], axis) @ weights for axis in waypoints.T[1:]]
    centres_m = np.column_stack([*path_m, np.full(len(times), height_m)])
    speeds_mps = np.linalg.norm(np.gradient(centres_m, times, axis=0), axis=1)
    limbs_mps = gait * np.minimum(speeds_mps, 1.8) + log_uniform(random, 0.005, 0.04) * np.exp(
        drift(random, times, 1.5)
    )
    if len(waypoints) == 2 or random.random() < 0.2:
        phase = 2 * np.pi * log_uniform(random, 0.3, 1.5) * times + 0.5 * drift(random, times, 2)
        resting = np.exp(-((speeds_mps / 0.2) ** 2))
        centres_m += np.outer(resting * np.sin(phase), random.uniform(-1, 1, 3) * [0.08, 0.15, 0.3] * random.random())
        limbs_mps += resting * log_uniform(random, 0.05, 0.9) * np.cos(phase) ** 2
    centres_m[:, :2] += random.uniform(0, 0.04) * np.column_stack([drift(random, times, 0.7) for _ in range(2)])
    present = (times >= waypoints[0, 0] + 2 * TURN_S) & (times <= waypoints[-1, 0] - 2 * TURN_S)  # under way
    size_m = np.array([1, 1, random.uniform(1, 2.8)]) * random.uniform(0.07, 0.2)
    # A body is a mirror at these wavelengths: the less it moves, the more its points come from one wandering glint.
    share = random.uniform(0.4, 1) * np.maximum(np.minimum(speeds_mps + limbs_mps, 1), log_uniform(random, 0.15, 1))
    glint_s = log_uniform(random, 0.05, 0.5)
    glints_m = np.column_stack([drift(random, times, glint_s) for _ in range(3)]) * size_m * random.uniform(0.3, 0.9)
    velocities_mps = np.gradient(centres_m, times, axis=0)
    return Person(
        centres_m,
        velocities_mps,
        present,
        limbs_mps,
        np.outer(share, size_m),
        glints_m * np.sqrt(1 - share**2)[:, None],
    )
