"""Whether rows that share a time are one target's, under a coarse clock, or lie too far apart for that."""

import math
from collections.abc import Sequence

APART_STEPS = 3  # times the target's step from one time to the next
RESOLUTION_M = 0.25  # rows that lie closer are not told apart
MAX_KEPT = 256  # of one time's places

Place = Sequence[float]


class ScatterTest:
    """One target's step between two rows of one time is like its step from the last of them to the next time."""

    def __init__(self, least_m: float) -> None:
        self._least_m = least_m
        self._t = math.nan
        self._places: list[Place] = []
        self._widest_m = self._latest_m = self._travelled_m = 0.0
        self.times = 0  # that are over

    def add(self, t: float, place_m: Place) -> float:
        """When a new time begins, how far the rows of the one before lay apart, if too far. Otherwise 0."""
        places = self._places
        if t == self._t:
            self._widest_m = max(self._widest_m, math.dist(places[-1], place_m))
            places[MAX_KEPT:] = [place_m]
            return 0.0
        self._t, self._places = t, [place_m]
        if not places:
            return 0.0
        if len(places) == 1:
            return self.finish(math.dist(places[0], place_m))
        return self.finish(min(math.dist(each, place_m) for each in places))

    def finish(self, step_m: float = 0.0) -> float:
        """The same for the last time."""
        self.times, self._travelled_m = self.times + 1, self._travelled_m + step_m
        widest_m, before_m, self._widest_m, self._latest_m = self._widest_m, self._latest_m, 0.0, step_m
        if widest_m <= self._least_m:
            return 0.0
        return widest_m if widest_m > APART_STEPS * max(step_m, before_m, self._travelled_m / self.times) else 0.0
