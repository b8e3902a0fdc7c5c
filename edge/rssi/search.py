"""Finds a still beacon of unknown power from a receiver that moves.

Along a line or a circle, the distances to a place and to its mirror image keep one ratio, which an unknown power hides.
So the posterior is split along the path's circle, and both sides are reported for as long as both fit.
"""

import math
from typing import NamedTuple

import numpy as np

from noctule.edge.core.ambiguity import Ambiguity, Candidate
from noctule.edge.rssi.search_posterior import LEAST_SPAN_M, Posterior, locate
from noctule.firmware_bridge.frames import Floats

MAX_SPOTS = 64  # readings are pooled into spots along the path; past this many, spots grow and merge
FIRST_SPOT_M = 0.25
RENEWAL = 1.1  # the estimate is renewed at each new spot, or once the readings have grown by this factor
OUTLIER_DB = 25.0  # a reading counts for no more than this beyond its neighbours in time
STILL_MPS = 0.01
MIRROR_MISFIT = 0.1  # of the path's radius about its centroid: a path this near to a circle or a line has a mirror
LEAST_WEIGHT = (0.1, 0.05)  # to begin reporting two places, and to go on; they differ so that the report is steady
REACHED = 0.1  # of the distance between the places: a receiver this near to one is sent on to the other


class _Mirror(NamedTuple):
    """A circle or a line, as the zeros of a + bx + cy + d(x² + y²)."""

    origin_m: Floats
    coefficients: Floats

    def side(self, places_m: Floats) -> Floats:
        offsets_m = places_m - self.origin_m
        a, b, c, d = self.coefficients
        side: Floats = (a + offsets_m @ (b, c) + d * (offsets_m**2).sum(axis=1) > 0).astype(float)
        return side


class Search:
    def __init__(self, height_m: float | None) -> None:
        self._height_m = height_m
        self._spot_m = FIRST_SPOT_M
        self._spots: dict[tuple[int, ...], list[float]] = {}  # the count, and the sums of east, north, up and dBm
        self._recent_dbm: list[float] = []
        self._readings = self._renew_at = 0.0
        self._receiver_m = (0.0, 0.0, 0.0)
        self._position_m, self._covariance = np.zeros(3), np.zeros((3, 3))
        self._mirror: _Mirror | None = None
        self.ambiguity: Ambiguity | None = None  # as of the last `settle`

    def add(self, position_m: tuple[float, float, float], dbm: float) -> None:
        east, north, up = position_m
        self._receiver_m = east, north, (self._height_m or 0.0) if math.isnan(up) else up
        self._recent_dbm = [*self._recent_dbm[-2:], dbm]
        usual_dbm = sorted(self._recent_dbm)[len(self._recent_dbm) // 2]
        dbm = min(max(dbm, usual_dbm - OUTLIER_DB), usual_dbm + OUTLIER_DB)
        self._pool([1.0, *self._receiver_m, dbm])
        self._readings += 1
        while len(self._spots) > MAX_SPOTS:
            spots, self._spots, self._spot_m = self._spots, {}, self._spot_m * math.sqrt(2)
            for spot in spots.values():
                self._pool(spot)

    def settle(self) -> None:
        places = self.ambiguity.places if self.ambiguity else None
        if self._readings >= self._renew_at:
            sums = np.array(list(self._spots.values()))
            spots_m = sums[:, 1:4] / sums[:, :1]
            posterior, up_m, up_m2 = locate(spots_m, sums[:, 4] / sums[:, 0], sums[:, 0], self._height_m)
            centre_m = posterior.centre_m()
            self._position_m = np.append(centre_m, up_m)
            self._covariance[:2, :2], self._covariance[2, 2] = posterior.covariance(centre_m), up_m2
            # A receiver that leaves the circle has not yet told the places apart, so their mirror stays.
            self._mirror = _fit_mirror(spots_m[:, :2]) or (self._mirror if places else None)
            places = self._two_places(posterior, up_m)
            self._renew_at = self._readings * RENEWAL
        self.ambiguity = Ambiguity(places, np.array(self._receiver_m)) if places else None

    def report(self, states: Floats, covariances: Floats, row: int) -> None:
        states[row, :3] = self._position_m
        covariances[row] = STILL_MPS**2 * np.eye(6)
        covariances[row, :3, :3] = self._covariance

    def _pool(self, sums: list[float]) -> None:
        key = tuple(round(total / sums[0] / self._spot_m) for total in sums[1:4])
        if key not in self._spots:
            self._spots[key], self._renew_at = [0.0] * len(sums), 0.0
        self._spots[key] = [old + new for old, new in zip(self._spots[key], sums, strict=True)]

    def _two_places(self, posterior: Posterior, up_m: float) -> tuple[Candidate, Candidate] | None:
        """The place to fly to, and the other."""
        if self._mirror is None:
            return None
        going_on = self.ambiguity is not None
        side = self._mirror.side(posterior.centres_m)
        weight = float(posterior.weights @ side)
        if min(weight, 1 - weight) < LEAST_WEIGHT[going_on]:
            return None
        places, errors_m = [], []
        for share, part in ((weight, posterior.part(side)), (1 - weight, posterior.part(1 - side))):
            place_m = part.median_m()
            places.append(Candidate(np.append(place_m, up_m), share, part.radius_m(place_m, 0.95)))
            errors_m.append(part.radius_m(place_m, 0.5))
        # Two places begin once they stand clear of each other. That one of them grows vague does not end them.
        apart_m = math.dist(places[0].position_m, places[1].position_m)
        if apart_m < (2 * min(errors_m) if going_on else sum(errors_m)):
            return None
        if self.ambiguity:  # either place will do, so a pilot is not turned back and forth
            advised_m = self.ambiguity.places[0].position_m
            first, second = sorted(places, key=lambda place: math.dist(place.position_m, advised_m))
        else:
            first, second = sorted(
                places, key=lambda place: math.dist(place.position_m, self._receiver_m) / place.weight
            )
        reached = math.dist(first.position_m[:2], self._receiver_m[:2]) < REACHED * apart_m
        return (second, first) if reached else (first, second)


def _fit_mirror(path_m: Floats) -> _Mirror | None:
    """The circle or line that the path keeps to, if any, by Taubin's fit."""
    origin_m = path_m.mean(axis=0)
    offsets_m = path_m - origin_m
    squares_m2 = (offsets_m**2).sum(axis=1)
    radius_m = math.sqrt(squares_m2.mean())
    if 4 * radius_m < LEAST_SPAN_M:
        return None
    terms = np.column_stack([offsets_m, (squares_m2 - radius_m**2) / (2 * radius_m)])
    misfits_m2, axes = np.linalg.eigh(terms.T @ terms / len(terms))
    if misfits_m2[0] > (MIRROR_MISFIT * radius_m) ** 2:
        return None
    b, c, bend = axes[:, 0]
    return _Mirror(origin_m, np.array([-bend * radius_m / 2, b, c, bend / (2 * radius_m)]))
