"""A Gaussian process for what the laws leave unexplained.

Two places share a shadow if they are near each other, or if they lie in the same direction from the anchor: behind the
same wall, or in the same lobe of its antenna.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from noctule.firmware_bridge.frames import Floats

FITTED_ANCHORS = 12  # enough to learn the kernel that all share
STEPS = (2.0, 2.0, 1.4, 1.2)  # the factors tried on each parameter, sweep by sweep
FITTED_SPOTS = 200  # of each, around one of them
# Neighbouring spots were surveyed in one pass, so they share errors of the hour and of how the tag was held.
# The likeliest kernel would draw those into the map. So this share of the shadows' variance is added to the multipath,
# for each spot along a shadow's length, up to a limit.
PASSING_SHARE, MOST_PASSING = 0.04, 0.5
JITTER_DB2 = 0.01
FINEST_SPACINGS = 4.0  # of the survey's spots
FIRST_BEARING_RAD = 0.35


class Kernel(NamedTuple):
    nearby_db: float
    nearby_m: float
    bearing_db: float
    bearing_rad: float
    local_db: float  # multipath, which no neighbour shares

    def covariance(self, apart_m: Floats, chord: Floats) -> Floats:
        nearby = self.nearby_db**2 * np.exp(-apart_m / self.nearby_m)
        return nearby + self.bearing_db**2 * np.exp(-chord / self.bearing_rad)


@dataclass(frozen=True, slots=True)
class Residuals:
    """One anchor's spots."""

    offsets_m: Floats  # (S, 2), from the anchor
    db: Floats
    noise2: Floats  # what the packets' scatter leaves in each mean

    def patch(self, rng: np.random.Generator) -> "Residuals":
        near = np.linalg.norm(self.offsets_m - rng.choice(self.offsets_m), axis=1).argsort()[:FITTED_SPOTS]
        return Residuals(self.offsets_m[near], self.db[near], self.noise2[near])

    def separations(self, offsets_m: Floats) -> tuple[Floats, Floats]:
        """The (N, S) distances from other places, and the chords between their bearings."""
        others, spots = (np.asarray(each @ (1, 1j), np.complex64) for each in (offsets_m, self.offsets_m))
        chords = np.abs(np.exp(1j * np.angle(others))[:, None] - np.exp(1j * np.angle(spots)))
        return np.abs(others[:, None] - spots), chords


class Shadows:
    """The process, given one anchor's spots."""

    def __init__(self, kernel: Kernel, spots: Residuals) -> None:
        self._kernel, self._spots = kernel, spots
        precision = np.linalg.inv(_gram(kernel, spots, spots.separations(spots.offsets_m)))
        self._precision, self._weights = precision.astype(np.float32), precision @ spots.db

    def at(self, offsets_m: Floats) -> tuple[Floats, Floats]:
        """The shadow, and its variance."""
        kernel = self._kernel
        shared = kernel.covariance(*self._spots.separations(offsets_m))
        variance = kernel.nearby_db**2 + kernel.bearing_db**2 - np.einsum("ns,ns->n", shared @ self._precision, shared)
        return shared @ self._weights.astype(np.float32), variance

    def left_out_variances(self) -> Floats:
        variances: Floats = 1 / np.diag(self._precision) - self._kernel.local_db**2 - self._spots.noise2
        return variances

    def left_out(self) -> Floats:
        """Each spot's shadow as the other spots predict it."""
        predicted: Floats = self._spots.db - self._weights / np.diag(self._precision)
        return predicted


def fit_kernel(anchors: list[Residuals], diagonal_m: float) -> Kernel:
    """The likeliest kernel, by a search along one parameter at a time."""
    rng = np.random.default_rng(0)
    chosen = [spots.patch(rng) for spots in sorted(anchors, key=lambda spots: -len(spots.db))[:FITTED_ANCHORS]]
    separations = [spots.separations(spots.offsets_m) for spots in chosen]

    def cost(kernel: Kernel) -> float:
        return sum(_surprise(_gram(kernel, s, apart), s.db) for s, apart in zip(chosen, separations, strict=True))

    part_db = math.sqrt(np.mean(np.concatenate([spots.db for spots in chosen]) ** 2) / 3 + JITTER_DB2)
    # What is finer than the survey cannot be told from multipath, and must not be drawn into the map.
    spacing_m = float(np.median(np.sort(separations[0][0], axis=1)[:, :2].max(axis=1)))
    finest_m = FINEST_SPACINGS * spacing_m
    best = Kernel(part_db, max(diagonal_m / 8, finest_m), part_db, FIRST_BEARING_RAD, part_db)
    least = cost(best)
    for step in STEPS:
        for index in range(len(best)):
            for factor in (step, 1 / step):
                trial = Kernel(*(value * factor if place == index else value for place, value in enumerate(best)))
                if trial.nearby_m >= finest_m and (found := cost(trial)) < least:
                    best, least = trial, found
                    break
    passing = min(PASSING_SHARE * best.nearby_m / max(spacing_m, 1e-6), MOST_PASSING)
    return best._replace(local_db=math.sqrt(best.local_db**2 + passing * (best.nearby_db**2 + best.bearing_db**2)))


def _gram(kernel: Kernel, spots: Residuals, separations: tuple[Floats, Floats]) -> Floats:
    return kernel.covariance(*separations) + np.diag(kernel.local_db**2 + spots.noise2 + JITTER_DB2)


def _surprise(gram: Floats, db: Floats) -> float:
    """Minus the log likelihood. Bordered by the data, one Cholesky factor gives both of its terms."""
    bordered = np.block([[gram, db[:, None]], [db, db @ db / JITTER_DB2 + 1]])
    factor = np.linalg.cholesky(bordered)
    return float(np.log(np.diag(factor)[:-1]).sum() + factor[-1, :-1] @ factor[-1, :-1] / 2)
